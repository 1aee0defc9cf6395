"""In every Python of a child, hear which servers and files it uses. They may outlive the process.

In a revision that the user did not name, also keep it from those that are not the test's own: with today's
fixtures, an old setting could have the developer's database emptied.
"""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from json import dumps, loads
from os.path import realpath
from typing import Any, cast

# These connect in C, where no event tells of it. The first three can be made to say where to.
_DRIVERS = ("psycopg", "psycopg2", "uvloop", "MySQLdb", "mariadb", "pyodbc", "oracledb")
_CLIENT_PROGRAM = re.compile(
    r"(?:^|[\s/])(psql|dropdb|pg_restore|mysql|mysqladmin|mongosh|redis-cli)(?:\s|$)"
)
_NO_DATA = re.compile(r"\.pyc$|__pycache__|^/(proc|sys|dev)/|reproseed-\w+\.lock$")
_CODE = (".py", ".so")
_STREAM = 1
_EVENTS = ("open", "os.", "shutil.rmtree", "sqlite3.connect", "http.client.", "socket.connect", "subprocess.")
_HANDED_ON = ("REPROSEED_SITE", "REPROSEED_AT_START")


class Refused(PermissionError):
    """The fence is in the way."""


@contextmanager
def _harmlessly() -> Iterator[None]:
    """The tests may have mocked what we call, or deleted their folder. Only a refusal is to reach them."""
    try:
        yield
    except Refused:
        raise
    except Exception:
        return


class Listener:
    def __init__(self, record: str, since: float, until: float, fence: dict[str, Any] | None) -> None:
        """A file is a leftover if it was written between those two moments. `fence` has a `Fence`'s fields."""
        self._record = record
        self._since = since
        self._until = until
        self._fence = fence
        self._noted: set[str] = set()
        self._stat = os.stat
        self._variables = {name: os.environ[name] for name in _HANDED_ON}

    def note(self, kind: str, what: object) -> None:
        if (line := dumps([kind, what]) + "\n") not in self._noted:
            self._noted.add(line)
            with suppress(OSError):
                record = os.open(self._record, os.O_WRONLY | os.O_APPEND)
                os.write(record, line.encode())
                os.close(record)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(_EVENTS):
            with _harmlessly():
                self._hear(event, arguments)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            flags = arguments[2]
            reads, changes = not flags & (os.O_WRONLY | os.O_TRUNC), bool(flags & (os.O_WRONLY | os.O_RDWR))
            self._file(arguments[0], reads=reads, changes=changes)
        elif event == "sqlite3.connect":
            name, options = os.fsdecode(arguments[0]), ""
            if name.startswith("file:"):
                from urllib.parse import unquote, urlsplit

                name, options = unquote(urlsplit(name).path), urlsplit(name).query
            self._file(name, reads=True, changes="mode=ro" not in options)
        elif event in ("os.remove", "os.truncate", "os.mkdir", "os.rename", "shutil.rmtree"):
            # A name may start from a folder's descriptor, as within a tree whose removal was heard already.
            is_from_a_descriptor = (
                event != "os.truncate" and isinstance(arguments[-1], int) and arguments[-1] >= 0
            )
            for path in arguments[: 2 if event == "os.rename" else 1]:
                if os.path.isabs(path) or not is_from_a_descriptor:
                    self._file(path, changes=True, folders_too=event in ("os.rename", "shutil.rmtree"))
        elif event in ("os.listdir", "os.scandir"):
            # The importer lists each folder on its path.
            if arguments[0] not in sys.path and not isinstance(arguments[0], int):
                self.note("listed", realpath(os.fsdecode(arguments[0] or ".")))
        elif event == "http.client.connect":
            self.note("request", arguments[1:3])
        elif event == "socket.connect":
            self._socket(*arguments)
        elif event == "subprocess.Popen":
            self._program(arguments[1], arguments[3])

    # Files

    def notice(self, path: Any, found: os.stat_result) -> None:
        if stat.S_ISREG(found.st_mode) and self._is_left_over(found):
            with _harmlessly():
                self.note("seen", realpath(os.fsdecode(path)))

    def _is_left_over(self, found: os.stat_result) -> bool:
        return self._since <= found.st_mtime < self._until

    def _file(self, name: Any, *, changes: bool, reads: bool = False, folders_too: bool = False) -> None:
        if isinstance(name, int) or _NO_DATA.search(name := os.fsdecode(name)):
            return
        if (name.endswith(_CODE) and not changes) or _NO_DATA.search(path := realpath(name)):
            return
        try:
            found = self._stat(path)
        except OSError:
            if changes:
                self.note("made", path)
            return
        if not (folders_too or stat.S_ISREG(found.st_mode)):
            return
        if reads and self._is_left_over(found) and path != self._record:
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
            or f'["made", {dumps(path)}]\n' in self._noted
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
        self._connection(*(address[:2] if isinstance(address, tuple) else [address]))

    def _connection(self, host: Any, port: Any = None, database: str = "") -> None:
        """With no port, `host` is the path of a socket."""
        host = os.fsdecode(host)
        if port is not None:
            self._server(f"{host}:{port}{database}", not host or self._was_listening(host, port))
        elif not host.startswith("\0"):
            self._server(f"{os.path.abspath(host)}{database}", self._is_older(host))

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        """As a finder, this has each driver adapted once it has been loaded."""
        spec: Any = PathFinder.find_spec(name, path) if name in _DRIVERS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: Any) -> None:
                execute(module)
                self._adapt(module)

            spec.loader.exec_module = execute_and_adapt
        return cast("ModuleSpec | None", spec)

    def _adapt(self, driver: Any) -> None:
        if driver.__name__ == "uvloop":
            loop = driver.Loop
            loop.create_connection = _after(self._by_a_loop, loop.create_connection)
            loop.create_unix_connection = _after(self._by_a_loop, loop.create_unix_connection)
        elif driver.__name__ == "psycopg2":
            parse = driver.extensions.parse_dsn
            driver.connect = _after(
                lambda dsn="", *_, **given: self._postgres(parse(dsn or ""), given), driver.connect
            )
        elif driver.__name__ == "psycopg":
            parse = driver.conninfo.conninfo_to_dict
            for kind in (driver.Connection, driver.AsyncConnection):
                tell = lambda _, conninfo="", **given: self._postgres(parse(conninfo), given)
                kind.connect = classmethod(_after(tell, kind.connect.__func__))
            driver.connect = driver.Connection.connect
        else:
            self._server(f"behind {driver.__name__}", was_there=True)

    def _by_a_loop(self, _: Any, __: Any, host: Any = None, port: Any = None, **given: Any) -> None:
        self._connection(host or given["path"], port)

    def _postgres(self, parsed: dict[str, Any], given: dict[str, Any]) -> None:
        given = {**parsed, **given}
        host = str(given.get("hostaddr") or given.get("host") or os.environ.get("PGHOST", ""))
        port = given.get("port") or os.environ.get("PGPORT", "5432")
        database = (
            f", database {given.get('dbname') or given.get('database') or os.environ.get('PGDATABASE', '')}"
        )
        if not _is_djangos_upkeep():
            host, port = (f"{host}/.s.PGSQL.{port}", None) if host.startswith("/") else (host, port)
            self._connection(host, port, database)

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
        raise Refused(errno.EACCES, f"pytest-reproseed keeps this revision away from {what}")


class _Stat:
    """This replaces `os.stat`. That a file exists can be all of the state, and no event tells who has asked.

    A function would become a method where a class keeps it, as one in pathlib does.
    """

    __module__ = "os"

    def __init__(self, listener: Listener) -> None:
        self._listener, self._stat = listener, os.stat
        self.__name__ = self.__qualname__ = "stat"

    def __call__(self, path: Any, **options: Any) -> os.stat_result:
        found = self._stat(path, **options)
        self._listener.notice(path, found)
        return found

    def __reduce__(self) -> str:
        return "stat"


def _after(tell: Callable[..., None], connect: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(connect)
    def telling(*arguments: Any, **options: Any) -> Any:
        with _harmlessly():
            tell(*arguments, **options)
        return connect(*arguments, **options)

    return telling


def _is_djangos_upkeep() -> bool:
    """Django connects to another database in order to make and to drop the test's."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "_nodb_cursor":
        frame = frame.f_back
    return bool(frame)


def install(record: str, since: float, until: float, fence: dict[str, Any] | None) -> None:
    listener = Listener(record, since, until, fence)
    listener.note("python", os.getpid())
    noticing = _Stat(listener)
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if os.stat in abilities:
            abilities.add(noticing)
    os.stat = noticing
    sys.meta_path.insert(0, listener)
    sys.addaudithook(listener.hear)


def heard(record: str, kind: str) -> Iterator[Any]:
    with open(record, "rb") as lines:
        # Another process may be in the middle of the last line.
        start = f'["{kind}"'.encode()
        return iter([loads(line)[1] for line in lines if line.startswith(start) and line.endswith(b"\n")])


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
                and not (_NO_DATA.search(path) or path.endswith(_CODE))
            ):
                yield path
