"""Record a context's requests as HAR 1.2.

Playwright's own recorder must be asked for when the context is made, which is the user's business,
and it writes cookies and bodies as they are.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from http.client import HTTPException, HTTPResponse
from io import BytesIO
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import Error, Request, Response

from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.redaction import redact, redact_headers

SNIPPET = 500
# Far more than the snippet, since a secret that is cut in two would no longer be known.
_READ = 20_000


@dataclass
class _Entry:
    request: Request
    started: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    began: float = field(default_factory=time.monotonic)
    response: Response | None = None
    answered: float | None = None
    ended: float | None = None
    body: bytes | None = None
    """This is the start of an error reply. It is masked at the end, when the most secrets are known."""
    size: int = 0

    @property
    def snippet(self) -> str | None:
        return None if self.body is None else snippet_of(self.body)


class Har:
    """Its handlers take a context's events."""

    def __init__(self) -> None:
        self._entries: dict[Request, _Entry] = {}
        self.handlers: dict[Any, Any] = {
            "request": self._began,
            "response": self._answered,
            "requestfinished": self._finished,
            "requestfailed": self._ended,
        }

    def snippet(self, response: Response) -> str | None:
        """Return the redacted start of an error reply."""
        entry = self._entries.get(response.request)
        return entry.snippet if entry else None

    def _began(self, request: Request) -> None:
        if request.url.startswith(("http:", "https:")):
            self._entries[request] = _Entry(request)

    def _answered(self, response: Response) -> None:
        if entry := self._entries.get(response.request):
            entry.response, entry.answered = response, time.monotonic()

    def _ended(self, request: Request) -> None:
        if entry := self._entries.get(request):
            entry.ended = time.monotonic()

    def _finished(self, request: Request) -> None:
        self._ended(request)
        entry = self._entries.get(request)
        # Now, because the browser forgets a body when the page moves on.
        if entry and entry.response and entry.response.status >= 400:
            with suppress(Error):
                body = entry.response.body()
                entry.size, entry.body = len(body), body[:_READ]

    def complete(self, exchanges: Sequence[Exchange]) -> None:
        """Chromium never gives up a `no-store` body that the page did not read, but the gateway saw it."""
        replies: defaultdict[tuple[str, str, int | None], list[bytes]] = defaultdict(list)
        for exchange in exchanges:
            replies[exchange.method, exchange.target, exchange.status].append(exchange.error_reply)
        for entry in self._entries.values():
            if entry.response and entry.response.status >= 400:
                target = "/" + entry.request.url.split("/", 3)[-1]
                alike = replies[entry.request.method, target, entry.response.status]
                if alike and (reply := alike.pop(0)) and not entry.body:
                    entry.body = body_of(reply) or entry.body

    def as_data(self, version: str) -> dict[str, Any]:
        creator = {"name": "pytest-reproseed", "version": version}
        entries = [_as_data(entry) for entry in self._entries.values()]
        return {"log": {"version": "1.2", "creator": creator, "entries": entries}}


def body_of(reply: bytes) -> bytes:
    """Return as much as can be read of a reply that may be cut off."""
    socket: Any = SimpleNamespace(makefile=lambda *_: BytesIO(reply))
    response, body = HTTPResponse(socket), b""
    with suppress(HTTPException, OSError, ValueError):
        response.begin()
        while part := response.read1(_READ):
            body += part
    if response.headers and (encoding := response.headers.get("content-encoding", "").lower()):
        with suppress(zlib.error):
            if encoding in ("gzip", "deflate"):
                return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, _READ)
        return b""
    return body


def snippet_of(body: bytes) -> str | None:
    text: str = redact(body[:_READ].decode(errors="replace"))
    return None if "\0" in text else text[:SNIPPET]


def _as_data(entry: _Entry) -> dict[str, Any]:
    request, response = entry.request, entry.response
    last = entry.ended or entry.answered or time.monotonic()
    wait = round(((entry.answered or last) - entry.began) * 1000)
    receive = round((last - (entry.answered or last)) * 1000)
    headers = response.headers if response else {}
    length = headers.get("content-length", "")
    content = {
        "size": entry.size or (int(length) if length.isdecimal() else 0),
        "mimeType": redact(headers.get("content-type", "x-unknown")),
    }
    if (snippet := entry.snippet) is not None:
        content |= {"text": snippet, "comment": f"At most the first {SNIPPET} characters, redacted."}
    url = redact(request.url).replace("<", "%3C").replace(">", "%3E")
    data = {
        "startedDateTime": entry.started.isoformat(timespec="milliseconds"),
        "time": wait + receive,
        "request": {
            **_message(request.headers),
            "method": request.method,
            "url": url,
            "queryString": _pairs(parse_qsl(urlsplit(url).query, keep_blank_values=True)),
        },
        "response": {
            **_message(headers),
            "status": response.status if response else 0,
            "statusText": redact(response.status_text) if response else "",
            "content": content,
            "redirectURL": redact(headers.get("location", "")),
        },
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
    }
    if request.failure or not response:
        data["comment"] = request.failure or "The replay ended before the answer came."
    return data


def _message(headers: dict[str, str]) -> dict[str, Any]:
    """Cookies are left out, and so is a request's body, where any field may be a password."""
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": _pairs(list(headers.items())),
        "headersSize": -1,
        "bodySize": -1,
    }


def _pairs(pairs: list[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in redact_headers(pairs)]
