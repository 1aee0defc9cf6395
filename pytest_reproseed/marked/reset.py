"""Watch what a test sends past the browser: which apps its fixtures reset, and whether its steps talk to any.

Only a request for a reset of the whole app counts. A query, a command or a request that names what it erases may
leave something that the test writes, and nothing outside the app can tell.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from socket import AF_INET, AF_INET6
from types import FrameType
from typing import Any
from urllib.parse import urlsplit

# A number that stands alone is an id.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|(?<=/)\d+")
_ERASING = {"clean", "cleanup", "clear", "flush", "purge", "reset", "truncate", "wipe"}
_NO_PART = {"all", "api", "app", "data", "database", "db", "debug", "dev", "e", "everything", "internal"}
_NO_PART |= {"admin", "reproseed", "seed", "server", "state", "test", "testing", "tests", "v"}
# These return the reply, which has its status by that name. `requests` and urllib go through `http.client`.
_ANSWERING = {("httpx", "request"): "status_code", ("aiohttp", "_request"): "status"}
_ANSWERING |= {("playwright", name): "status" for name in ("fetch", "get", "post", "put", "delete")}
_TALKING = ("execute", "executemany", "_execute_child", "system")
_SERVERS = {
    "mysql": (3306, "behind MySQLdb", "/mysqld.sock", "/mysql.sock"),
    "oracle": (1521, "behind oracledb"),
}


class ResetWatch:
    def __init__(self) -> None:
        self.resets: dict[int, str] = {}
        """The app on each of these ports was sent that request."""
        self.ports: set[int] = set()
        """Each of these got some request."""
        self.sent = 0
        """So many messages, queries and commands went out."""
        self._last_sent: tuple[int, str, str] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """No audit event tells of the requests of most clients, so every call is looked at."""
        profiler = sys.getprofile()
        sys.setprofile(self._hear)
        try:
            yield
        finally:
            sys.setprofile(profiler if callable(profiler) else None)

    def note_request(self, port: int | None, method: str, target: str, status: int | None) -> None:
        self.ports.update(filter(None, [port]))
        words = {word.lower() for word in _WORD.findall(target)}
        if port and status and status // 100 == 2 and words & _ERASING and words <= _ERASING | _NO_PART:
            self.resets[port] = f"{method.upper()} {target}"

    def _hear(self, frame: FrameType, event: str, reply: Any) -> None:
        if event == "c_call":
            name, owner = reply.__name__, getattr(reply, "__self__", None)
            # An event loop wakes itself through a socket pair.
            is_sent = name.startswith("send") and getattr(owner, "family", None) in (AF_INET, AF_INET6)
            self.sent += (
                is_sent or name in _TALKING or (name == "write" and type(owner).__name__ == "_SSLSocket")
            )
        elif event == "call":
            self.sent += frame.f_code.co_name in _TALKING
        if event != "return":
            return
        called = (str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_name)
        if called == ("http", "putrequest"):
            given = frame.f_locals
            self._last_sent = (given["self"].port, given["method"], given["url"])
        elif called == ("http", "getresponse") and reply and self._last_sent:
            self.note_request(*self._last_sent, reply.status)
        elif called in _ANSWERING and (status := getattr(reply, _ANSWERING[called], None)):
            url, given = urlsplit(str(reply.url)), frame.f_locals
            target = url._replace(scheme="", netloc="").geturl()
            self.note_request(url.port, given.get("method") or called[1], target, status)


def djangos_stores() -> Iterator[str]:
    """Yield how the names end of what Django empties for each test: its files, servers and drivers."""
    for database in sys.modules["django.conf"].settings.DATABASES.values():
        if "sqlite" in (engine := database.get("ENGINE", "")) or "spatialite" in engine:
            name = str(database.get("NAME")).rpartition("/")[2]
            yield from (f"/{name}{suffix}" for suffix in ("", "-journal", "-wal", "-shm"))
        elif "postg" in engine:
            # A child's test databases have this suffix.
            yield "_reproseed"
        for kind, (port, *names) in _SERVERS.items():
            if kind in engine:
                yield from (f":{database.get('PORT') or port}", *map(str, names))
