"""Find out whether a test's fixtures reset its app, by watching what they send.

A server cannot be asked whether it is clean, and a fixture that signs in or seeds data talks to it just as a reset does.
So only a request, a query or a command that erases data counts. In doubt the result is `unconfirmed`.
"""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from pytest_reproseed.subject.protocol import Reset

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ERASING = frozenset(["clean", "cleanup", "clear", "flush", "purge", "reset", "restore", "truncate", "wipe"])
_SIGNING_IN = re.compile(r"session|token|auth|password|(log|sign)[_-]?(in|out)", re.IGNORECASE)
_QUERY = re.compile(
    r"(?im)(^|;)\s*(truncate\b|drop\s+(table|schema|database)\b|delete\s+from\s+(?P<table>\S+?)\s*(;|\Z)|flush(db|all)\Z)"
)
_AROUND_THE_PATH = re.compile(r"^\w+://[^/]*|\?.*")
_ONE_RECORD = re.compile(r"(?<!/)/[^/]*\d[^/]*/?$|\?")
# Each client's requests pass through one of these functions.
_HTTP_CLIENTS = {
    "http": ("putrequest",),
    "httpx": ("build_request",),
    "aiohttp": ("_request",),
    "playwright": ("fetch", "get", "post", "put", "delete"),
}
_DEFAULT_PORTS = ("5432", "3306", "1521", "mysqld.sock", "mysql.sock")


class ResetWatch:
    def __init__(self) -> None:
        self.reset: Reset | None = None
        """Django's own does not count here, since it clears less."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """No audit event tells of a query, and a driver may be written in C, so every call is looked at."""
        profiler = sys.getprofile()
        sys.setprofile(self._hear)
        try:
            yield
        finally:
            sys.setprofile(profiler if callable(profiler) else None)

    def note_request(self, method: str, url: str) -> None:
        path = _AROUND_THE_PATH.sub("", url)
        is_a_collection = bool(path) and not _ONE_RECORD.search(url)
        if (
            (method.upper() == "DELETE" and is_a_collection) or _says_it_erases(path)
        ) and not _SIGNING_IN.search(path):
            self.reset = Reset(f"{method.upper()} {path}")

    def _hear(self, frame: FrameType, event: str, called: object) -> None:
        if event == "c_call" and getattr(called, "__name__", "").startswith("execute"):
            # The arguments of a C function cannot be seen, but its caller holds them.
            code = frame.f_code
            self._note_queries(
                frame, [*frame.f_locals.values(), *code.co_consts, *map(frame.f_globals.get, code.co_names)]
            )
        elif event == "call":
            name, package = frame.f_code.co_name, _module_of(frame).partition(".")[0]
            if name in _HTTP_CLIENTS.get(package, ()):
                given = frame.f_locals
                url = given.get("url") or given.get("str_or_url") or given.get("url_or_request") or ""
                self.note_request(str(given.get("method") or name), str(url))
            elif (package, name) == ("subprocess", "_execute_child"):
                self._note_command(list(_texts([frame.f_locals["args"]])))
            elif package == "pymongo" and name in ("drop", "drop_collection", "drop_database", "delete_many"):
                self.reset = Reset(name)
            elif "execute" in name:
                self._note_queries(frame, list(frame.f_locals.values()))

    def _note_command(self, arguments: list[str]) -> None:
        # A folder can have any name, such as that of the test.
        words = [os.path.basename(word) for argument in arguments for word in argument.split()]
        if any(map(_says_it_erases, words)) or any(map(_QUERY.search, arguments)):
            self.reset = Reset(" ".join(words[:6]))

    def _note_queries(self, frame: FrameType, values: list[object]) -> None:
        for query in filter(None, map(_QUERY.search, _texts(values))):
            is_djangos = any(
                _module_of(caller).startswith("django.test") for caller, _ in traceback.walk_stack(frame)
            )
            if not (is_djangos or _SIGNING_IN.search(query["table"] or "")):
                self.reset = Reset(" ".join(query.string[query.start(2) :].split()[:3]))


def by_django() -> Reset:
    """Django clears its own databases, and no other server."""
    databases = sys.modules["django.conf"].settings.DATABASES.values()
    return Reset(
        "Django", (*_DEFAULT_PORTS, *(str(port) for found in databases if (port := found.get("PORT"))))
    )


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _says_it_erases(text: str) -> bool:
    return not _ERASING.isdisjoint(word.lower() for word in _WORD.findall(text))


def _texts(values: list[object]) -> Iterator[str]:
    """A command and Redis's queries come as lists of words."""
    for value in values:
        parts = value if type(value) in (list, tuple) else [value]
        yield from (part for part in parts if type(part) is str)  # type: ignore[attr-defined]
