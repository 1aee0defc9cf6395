"""In every Python of a child, hear which servers and files it uses. They may outlive the process.

In a revision that the user did not name, also keep it from those that are not the test's own: with today's
fixtures, an old setting could have the developer's database emptied.
"""

from __future__ import annotations

import errno
import json
import os
import re
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any

C_DRIVERS = ("psycopg", "psycopg2", "MySQLdb", "mariadb", "pyodbc", "oracledb")
"""These connect unheard, so only their import tells of a server."""
WEB_PORTS = (80, 443)
_NO_STATE = re.compile(r"\.(py|pyc|so)$|__pycache__|^/(proc|sys|dev)/|reproseed-\w+\.lock$")
_STREAM = 1
_DESTROYING = ("os.remove", "os.rename", "os.truncate", "shutil.rmtree")


class Listener:
    def __init__(self, record: str, since: float, until: float, fence: dict[str, Any] | None) -> None:
        """A file is a leftover if it was written between those two moments. `fence` has a `Fence`'s fields."""
        self._record = record
        self._since = since
        self._until = until
        self._fence = fence
        self._noted: set[str] = set()

    def note(self, kind: str, what: object) -> None:
        if (line := json.dumps([kind, what]) + "\n") not in self._noted:
            self._noted.add(line)
            with suppress(OSError):
                record = os.open(self._record, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
                os.write(record, line.encode())
                os.close(record)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            flags = arguments[2]
            self._file(
                arguments[0],
                reads=not flags & (os.O_WRONLY | os.O_TRUNC),
                changes=bool(flags & (os.O_WRONLY | os.O_RDWR)),
            )
        elif event == "sqlite3.connect":
            name, _, options = os.fsdecode(arguments[0]).partition("?")
            name = name.removeprefix("file:")
            self._file(name, reads=True, changes="mode=ro" not in options)
        elif event in _DESTROYING:
            for path in arguments[: 2 if event == "os.rename" else 1]:
                self._file(path, reads=False, changes=True, folders_too=True)
        elif event == "http.client.connect":
            self.note("request", arguments[1:3])
        # What the gateway passes on is the page's doing.
        elif event == "socket.connect" and not threading.current_thread().name.startswith("reproseed-"):
            if arguments[0].type == _STREAM:
                address = arguments[1]
                self._server(list(address[:2]) if isinstance(address, tuple) else os.fsdecode(address))
        elif event == "import" and (driver := arguments[0].partition(".")[0]) in C_DRIVERS:
            self._driver(driver)

    def _driver(self, name: str) -> None:
        # An import is heard even if it is about to fail.
        if PathFinder.find_spec(name):
            self._server(f"behind {name}")

    def _file(self, name: Any, *, reads: bool, changes: bool, folders_too: bool = False) -> None:
        try:
            if _NO_STATE.search(name := os.fsdecode(name)):
                return
            found = os.stat(path := os.path.realpath(name))
        except (OSError, TypeError, ValueError):
            return
        if _NO_STATE.search(path) or not (folders_too or stat.S_ISREG(found.st_mode)):
            return
        if reads and self._since <= found.st_mtime < self._until:
            self.note("leftover", path)
        # Whatever today's test changes has been changed since its own run began.
        is_outside = self._fence and not (path + os.sep).startswith(self._fence["folder"] + os.sep)
        if changes and is_outside and found.st_mtime < self._since:
            self._refuse(path)

    def _server(self, address: Any) -> None:
        name = address if isinstance(address, str) else f"{address[0]}:{address[1]}"
        if self._fence and not name.endswith(tuple(self._fence["servers"])) and self._was_there(address):
            self._refuse(f"the server {name}")
        self.note("peer", address)

    def _was_there(self, address: Any) -> bool:
        """Return whether that server is older than the tests."""
        assert self._fence
        if isinstance(address, str):
            is_old = os.path.exists(address) and os.stat(address).st_mtime < self._since
            return is_old or address.startswith("behind ")
        host, port = address
        is_here = (
            host in ("", "::1", "::", "0.0.0.0") or host.startswith("127.") or host.endswith("localhost")
        )
        return bool(port in self._fence["ports"] if is_here else port not in WEB_PORTS)

    def _refuse(self, what: str) -> None:
        self.note("refused", what)
        raise PermissionError(errno.EACCES, f"pytest-reproseed keeps this revision away from {what}")


def install(record: str, since: float, until: float, fence: dict[str, Any] | None) -> None:
    listener = Listener(record, since, until, fence)
    listener.note("python", os.getpid())
    sys.addaudithook(listener.hear)


def heard(record: str, kind: str) -> Iterator[Any]:
    with open(record, "rb") as lines:
        # Another process may be in the middle of the last line.
        notes = [json.loads(line) for line in lines if line.endswith(b"\n")]
    return (what for found, what in notes if found == kind)
