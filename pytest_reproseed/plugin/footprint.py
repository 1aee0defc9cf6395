"""Inside a child pytest, sum up what the test uses that may outlive the process."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_reproseed.browser.liveness import origins_among
from pytest_reproseed.runner.listener import heard, leftovers
from pytest_reproseed.runner.messages import WEB_ELSEWHERE, FileRun, port_of
from pytest_reproseed.runtime.origins import is_loopback


class Footprint:
    def __init__(self, record: Path, written_between: tuple[float, float]) -> None:
        """The listener of each Python writes to that file."""
        self._record = str(record)
        self._written_between = written_between
        self._page_ports: set[int] = set()
        self._connected: set[str] = set()
        self._unheard_ports: set[int] = set()

    def note_addresses(self, values: Iterable[object]) -> None:
        self._page_ports.update(origin.port for origin in origins_among(values))

    def note_connections(self) -> None:
        """A library in C and a program that is not Python connect unheard, but most keep a pool open."""
        import psutil

        pythons, us = set(heard(self._record, "python")), psutil.Process()
        for process in (us, *us.children(recursive=True)):
            with suppress(psutil.Error):
                # A worker that was forked has its parent's listener.
                if (
                    process.ppid() in pythons
                    and process.cmdline() == psutil.Process(process.ppid()).cmdline()
                ):
                    pythons.add(process.pid)
                for socket in process.net_connections("tcp"):
                    if socket.raddr:
                        self._connected.add(f"{socket.raddr.ip}:{socket.raddr.port}")
                    elif socket.status == psutil.CONN_LISTEN and process.pid not in pythons:
                        self._unheard_ports.add(socket.laddr.port)

    def added_to(self, run: FileRun) -> FileRun:
        servers = set(heard(self._record, "server"))
        reached = set(map(port_of, servers))
        clients = {port for host, port in heard(self._record, "request") if is_loopback(str(host))}
        clients |= self._page_ports & reached
        web = self._page_ports | clients
        named = (f":{server.partition(',')[0].rpartition(':')[2]}" for server in servers)
        known = (*WEB_ELSEWHERE, *named)
        pools = {server for server in self._connected if not server.endswith(known)}
        return replace(
            run,
            page_ports=sorted(self._page_ports),
            client_ports=sorted(clients),
            servers=sorted(server for server in servers | pools if port_of(server) not in web),
            leftovers=sorted(set(leftovers(self._record, *self._written_between))),
            changed=sorted(set(heard(self._record, "changed"))),
            has_an_unheard_app=not self._unheard_ports.isdisjoint({*self._page_ports, *reached}),
        )
