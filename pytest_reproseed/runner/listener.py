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
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

# These connect in C, where nothing hears them.
_NAMING_DRIVERS = ("psycopg", "psycopg2")
_DRIVERS = (*_NAMING_DRIVERS, "MySQLdb", "mariadb", "pyodbc", "oracledb")
_CLIENT_PROGRAM = re.compile(
    r"(?:^|[\s/])(psql|dropdb|pg_restore|mysql|mysqladmin|mongosh|redis-cli)(?:\s|$)"
)
_NO_STATE = re.compile(r"\.(py|pyc|so)$|__pycache__|^/(proc|sys|dev)/|reproseed-\w+\.lock$")
_STREAM = 1
_HANDED_ON = ("REPROSEED_SITE", "REPROSEED_AT_START")


class Listener:
    def __init__(self, record: str, since: float, until: float, fence: dict[str, Any] | None) -> None:
        """A file is a leftover if it was written between those two moments. `fence` has a `Fence`'s fields."""
        self._record = record
        self._since = since
        self._until = until
        self._fence = fence
        self._noted: set[str] = set()
        self._drivers: set[str] = set()
        self._stat = os.stat
        self._variables = {name: os.environ[name] for name in _HANDED_ON}

    def note(self, kind: str, what: object) -> None:
        if (line := json.dumps([kind, what]) + "\n") not in self._noted:
            self._noted.add(line)
            with suppress(OSError):
                record = os.open(self._record, os.O_WRONLY | os.O_APPEND)
                os.write(record, line.encode())
                os.close(record)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            flags = arguments[2]
            reads, changes = not flags & (os.O_WRONLY | os.O_TRUNC), bool(flags & (os.O_WRONLY | os.O_RDWR))
            self._file(arguments[0], reads=reads, changes=changes)
        elif event == "sqlite3.connect":
            name, _, options = os.fsdecode(arguments[0]).partition("?")
            self._file(re.sub("^file:", "", name), reads=True, changes="mode=ro" not in options)
        elif event in ("os.remove", "os.truncate", "os.mkdir"):
            self._file(arguments[0], changes=True)
        elif event in ("os.rename", "shutil.rmtree"):
            for path in arguments[: 2 if event == "os.rename" else 1]:
                self._file(path, changes=True, folders_too=True)
        elif event in ("os.listdir", "os.scandir"):
            # The importer lists each folder on its path.
            if arguments[0] not in sys.path and not isinstance(arguments[0], int):
                self.note("listed", os.path.realpath(os.fsdecode(arguments[0] or ".")))
        elif event == "http.client.connect":
            self.note("request", arguments[1:3])
        elif event == "socket.connect":
            self._socket(*arguments)
        elif event == "subprocess.Popen":
            self._program(arguments[1], arguments[3])
        elif event == "import" and (driver := arguments[0].partition(".")[0]) in _DRIVERS:
            self._driver(driver)

    # Files

    def stat(self, path: Any, *arguments: Any, **options: Any) -> os.stat_result:
        """That a file exists can be all of the state, and no event tells that somebody has asked."""
        found = self._stat(path, *arguments, **options)
        if stat.S_ISREG(found.st_mode) and self._is_left_over(found) and not isinstance(path, int):
            self.note("seen", os.path.realpath(os.fsdecode(path)))
        return found

    def _is_left_over(self, found: os.stat_result) -> bool:
        return self._since <= found.st_mtime < self._until

    def _file(self, name: Any, *, changes: bool, reads: bool = False, folders_too: bool = False) -> None:
        if isinstance(name, int) or _NO_STATE.search(name := os.fsdecode(name)) or "\0" in name:
            return
        if _NO_STATE.search(path := os.path.realpath(name)) or path == self._record:
            return
        try:
            found = self._stat(path)
        except OSError:
            if changes:
                self.note("made", path)
            return
        if not (folders_too or stat.S_ISREG(found.st_mode)):
            return
        if reads and self._is_left_over(found):
            self.note("leftover", path)
        if changes and not self._is_own(path):
            if self._fence and path not in self._fence["permitted"]:
                self._refuse(path)
            self.note("changed", path)

    def _is_own(self, path: str) -> bool:
        """Return whether it lies in the child's own folders, or any of its processes has made it."""
        if self._fence and (path + os.sep).startswith(self._fence["folder"] + os.sep):
            return True
        if (
            path.startswith(os.path.dirname(self._record) + os.sep)
            or f'["made", {json.dumps(path)}]\n' in self._noted
        ):
            return True
        # Only a fence needs to be sure, at the price of reading what the other processes have noted.
        return bool(self._fence) and any(
            (path + os.sep).startswith(made + os.sep) for made in heard(self._record, "made")
        )

    # Servers

    def _socket(self, connection: Any, address: Any) -> None:
        # What the gateway passes on is the page's doing.
        if connection.type != _STREAM or threading.current_thread().name.startswith("reproseed-"):
            return
        if isinstance(address, tuple):
            self._server(f"{address[0]}:{address[1]}", self._was_listening(*address[:2]))
        elif not (path := os.fsdecode(address)).startswith("\0"):
            self._server(path := os.path.abspath(path), self._is_older(path))

    def _driver(self, name: str) -> None:
        # An import is heard even if it is about to fail.
        if name in self._drivers or not PathFinder.find_spec(name):
            return
        self._drivers.add(name)
        if name not in _NAMING_DRIVERS or name in sys.modules:
            self._drivers.remove(name)
            self._server(f"behind {name}", was_there=True)
            return
        driver: Any = import_module(name)
        if name == "psycopg2":
            parse = driver.extensions.parse_dsn
            driver.connect = self._naming(driver.connect, 0, "dsn", parse)
            return
        for kind in (driver.Connection, driver.AsyncConnection):
            parse = driver.conninfo.conninfo_to_dict
            kind.connect = classmethod(self._naming(kind.connect.__func__, 1, "conninfo", parse))
        driver.connect = driver.Connection.connect

    def _naming(
        self, connect: Callable[..., Any], place: int, keyword: str, parse: Callable[[str], dict[str, Any]]
    ) -> Callable[..., Any]:
        """Wrap a PostgreSQL driver's function, which has its connection string at that place or keyword."""

        @wraps(connect)
        def named(*arguments: Any, **options: Any) -> Any:
            given = {**parse("".join(arguments[place : place + 1]) or options.get(keyword) or ""), **options}
            host = str(given.get("hostaddr") or given.get("host") or os.environ.get("PGHOST", ""))
            port = str(given.get("port") or os.environ.get("PGPORT", "5432"))
            database = given.get("dbname") or given.get("database") or os.environ.get("PGDATABASE", "")
            if not _is_djangos_upkeep():
                if is_a_folder := host.startswith("/"):
                    host = f"{host}/.s.PGSQL.{port}"
                is_new = not (self._is_older(host) if is_a_folder else self._was_listening(host, port))
                self._server(
                    f"{host if is_a_folder else f'{host}:{port}'}, database {database}", not (host and is_new)
                )
            return connect(*arguments, **options)

        return named

    def _program(self, words: Any, env: Any) -> None:
        # A Python that a fixture starts with variables of its own is to be heard too.
        if isinstance(env, dict) and all(isinstance(name, str) for name in env):
            env.update({name: value for name, value in self._variables.items() if name not in env})
        command = " ".join(map(os.fsdecode, words if isinstance(words, (list, tuple)) else [words]))
        if _CLIENT_PROGRAM.search(command):
            given = os.environ if env is None else env
            settings = [
                f"{name}={given[name]}" for name in ("PGHOST", "PGPORT", "PGDATABASE") if name in given
            ]
            self._server(f"behind `{' '.join([*settings, command])}`", was_there=True)

    def _was_listening(self, host: str, port: int | str) -> bool:
        if host in ("", "::1", "::", "0.0.0.0") or host.startswith("127.") or host.endswith("localhost"):
            return bool(self._fence and str(port) in map(str, self._fence["ports"]))
        return True

    def _is_older(self, path: str) -> bool:
        return os.path.exists(path) and self._stat(path).st_mtime < self._since

    def _server(self, name: str, was_there: bool) -> None:
        if was_there and self._fence and not name.endswith(tuple(self._fence["permitted"])):
            self._refuse(f"the server {name}")
        self.note("server", name)

    def _refuse(self, what: str) -> None:
        self.note("refused", what)
        raise PermissionError(errno.EACCES, f"pytest-reproseed keeps this revision away from {what}")


def _is_djangos_upkeep() -> bool:
    """Django connects to another database in order to make and to drop the test's."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "_nodb_cursor":
        frame = frame.f_back
    return bool(frame)


def install(record: str, since: float, until: float, fence: dict[str, Any] | None) -> None:
    listener = Listener(record, since, until, fence)
    listener.note("python", os.getpid())
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if os.stat in abilities:
            abilities.add(listener.stat)
    os.stat = listener.stat
    sys.addaudithook(listener.hear)


def heard(record: str, kind: str) -> Iterator[Any]:
    with open(record, "rb") as lines:
        # Another process may be in the middle of the last line.
        start = f'["{kind}"'.encode()
        return iter(
            [json.loads(line)[1] for line in lines if line.startswith(start) and line.endswith(b"\n")]
        )


def leftovers(record: str, since: float, until: float) -> Iterator[str]:
    """Yield the files from that time that were read, or that were noticed and then left as they were."""
    yield from heard(record, "leftover")
    noticed = [*heard(record, "seen")]
    for folder in heard(record, "listed"):
        with suppress(OSError):
            noticed += (os.path.join(folder, name) for name in os.listdir(folder))
    for path in noticed:
        with suppress(OSError):
            if (
                os.path.isfile(path)
                and since <= os.stat(path).st_mtime < until
                and not _NO_STATE.search(path)
            ):
                yield path
