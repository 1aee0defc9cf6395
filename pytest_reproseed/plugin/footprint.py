"""Inside a child pytest, note what the test uses that may outlive the process."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from socket import SOCK_STREAM
from typing import Any

from pytest_reproseed.browser.liveness import origins_among
from pytest_reproseed.runtime.origins import is_loopback

_CODE = (".py", ".pyc", ".so")
_C_DRIVERS = ("psycopg", "psycopg2", "MySQLdb", "mariadb", "pyodbc", "oracledb")


class Footprint:
    def __init__(self, since: float, until: float) -> None:
        """A file is a leftover if it was written between those two moments."""
        self.page_ports: set[int] = set()
        self.client_ports: set[int] = set()
        self.leftovers: set[str] = set()
        self._peers: set[str | tuple[str, int]] = set()
        self._since = since
        self._until = until
        sys.addaudithook(self._hear)

    def note_addresses(self, values: Iterable[object], *, of_pages: bool) -> None:
        (self.page_ports if of_pages else self.client_ports).update(
            origin.port for origin in origins_among(values)
        )

    def note_connections(self) -> None:
        """Drivers that are written in C, and an app in another process, connect unheard. Most keep a pool open."""
        import psutil

        self._peers.update(f"behind {driver}" for driver in _C_DRIVERS if driver in sys.modules)
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp")
                self._peers.update((peer.ip, peer.port) for socket in sockets if (peer := socket.raddr))

    def servers(self) -> list[str]:
        """Return whatever else than a web server was connected to."""
        web = {80, 443, *self.page_ports, *self.client_ports}
        others = (peer for peer in self._peers.copy() if isinstance(peer, str) or peer[1] not in web)
        return sorted(peer if isinstance(peer, str) else f"{peer[0]}:{peer[1]}" for peer in others)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "http.client.connect" and is_loopback(str(arguments[1])):
            self.client_ports.add(arguments[2])
        elif event == "socket.connect" and arguments[0].type == SOCK_STREAM:
            address = arguments[1]
            self._peers.add(address[:2] if isinstance(address, tuple) else os.fsdecode(address))
        elif event == "sqlite3.connect" or (
            event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC)
        ):
            with suppress(OSError, TypeError, ValueError):
                path = os.path.realpath(os.fsdecode(arguments[0]))
                is_data = os.path.isfile(path) and not path.endswith(_CODE) and "__pycache__" not in path
                is_system = path.startswith(("/proc/", "/sys/", "/dev/"))
                if is_data and not is_system and self._since <= os.stat(path).st_mtime < self._until:
                    self.leftovers.add(path)
