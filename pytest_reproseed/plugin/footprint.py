"""Inside a child pytest, sum up what the test uses that may outlive the process."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_reproseed.browser.liveness import origins_among
from pytest_reproseed.runner.listener import WEB_PORTS, heard
from pytest_reproseed.runner.messages import FileRun
from pytest_reproseed.runtime.origins import is_loopback


class Footprint:
    def __init__(self, record: Path) -> None:
        """The listener of each Python has written to that file."""
        self._record = str(record)
        self._page_ports: set[int] = set()
        self._connected: list[str | tuple[str, int]] = []
        self._listeners: dict[int, set[int]] = {}

    def note_addresses(self, values: Iterable[object]) -> None:
        self._page_ports.update(origin.port for origin in origins_among(values))

    def note_connections(self) -> None:
        """A driver in C and a program that is not Python connect unheard, but most keep a pool open."""
        import psutil

        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.Error):
                for socket in process.net_connections("tcp"):
                    if socket.raddr:
                        self._connected.append((socket.raddr.ip, socket.raddr.port))
                    elif socket.status == psutil.CONN_LISTEN:
                        self._listeners.setdefault(socket.laddr.port, set()).add(process.pid)

    def added_to(self, run: FileRun) -> FileRun:
        peers, pythons = [*heard(self._record, "peer")], set(heard(self._record, "python"))
        clients = {port for host, port in heard(self._record, "request") if is_loopback(str(host))}
        clients |= self._page_ports.intersection(peer[1] for peer in peers if not isinstance(peer, str))
        web = {*WEB_PORTS, *self._page_ports, *clients}
        others = (peer for peer in (*peers, *self._connected) if isinstance(peer, str) or peer[1] not in web)
        return replace(
            run,
            page_ports=sorted(self._page_ports),
            client_ports=sorted(clients),
            servers=sorted({peer if isinstance(peer, str) else f"{peer[0]}:{peer[1]}" for peer in others}),
            leftovers=sorted(set(heard(self._record, "leftover"))),
            has_an_unheard_app=any(
                pids.isdisjoint(pythons) for port, pids in self._listeners.items() if port in web
            ),
        )
