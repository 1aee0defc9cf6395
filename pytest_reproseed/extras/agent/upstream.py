"""Pass requests on to the provider, and its replies back as they arrive."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

import httpx

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.dialects import OPENAI_PREFIX, inside
from pytest_reproseed.extras.agent.model import Reply
from pytest_reproseed.extras.agent.proxy import HOP_HEADERS, Outlet, Request
from pytest_reproseed.extras.agent.streams import is_finished, join_pieces, parse_events
from pytest_reproseed.scrub.redaction import redact

# Clients act on these. The rest name accounts, set cookies or tell the time.
_KEPT_HEADERS = ("content-type", "x-should-retry", "request-id", "x-request-id")


@dataclass(eq=False)
class _Flight:
    """A request that is under way, and as much of its reply as has come."""

    keep: Callable[[Reply], None]
    wants_stream: bool
    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    content: bytearray = field(default_factory=bytearray)
    whole: bool = False

    @property
    def is_stream(self) -> bool:
        """Some servers do not label a stream, and its secrets are in pieces all the same."""
        label = self.headers.get("content-type", "").lower()
        return "text/event-stream" in label or (
            self.wants_stream and self.status == 200 and "json" not in label
        )

    def reply(self) -> Reply:
        headers = {name: self.headers[name] for name in _KEPT_HEADERS if name in self.headers}
        reply = Reply(status=self.status, headers=headers, cut=not self.whole)
        text = bytes(self.content).decode(errors="replace")
        if self.is_stream:
            reply.events = join_pieces(parse_events(text))
            reply.cut = reply.cut and not is_finished(reply.events)
        elif self.whole:
            try:
                reply.body = json.loads(text)
            except ValueError:
                reply.text = text
        return reply


class Upstream:
    def __init__(self, url: str | None) -> None:
        """Without a URL, each provider's requests go where the agent alone would have sent them."""
        self._anthropic = (
            _base(url, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE") or "https://api.anthropic.com"
        )
        self._openai = _base(url, "OPENAI_BASE_URL", "OPENAI_API_BASE") or "https://api.openai.com"
        self._flights: set[_Flight] = set()
        self._lock = threading.Lock()

    @cached_property
    def _client(self) -> httpx.Client:
        """No limit on reading: the agent knows how long it will wait."""
        direct: dict[str, httpx.BaseTransport | None] = {
            f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")
        }
        return httpx.Client(timeout=httpx.Timeout(None, connect=30), mounts=direct)

    def url_for(self, path: str) -> str:
        if not path.startswith(OPENAI_PREFIX):
            return self._anthropic.removesuffix("/v1") + path
        version = "" if urlsplit(self._openai).path else "/v1"
        return self._openai + version + path.removeprefix(OPENAI_PREFIX)

    def forward(self, request: Request, outlet: Outlet, keep: Callable[[Reply], None]) -> None:
        """`keep` gets the reply exactly once, however it ends, and before the agent sees its end."""
        flight = _Flight(keep, inside(request.body(), "stream") is True)
        with self._lock:
            self._flights.add(flight)
        try:
            self._receive(request, outlet, flight)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if not flight.status:
                _fail(flight, f"{self.url_for(request.path)} did not answer: {error or type(error).__name__}")
        finally:
            self._land(flight)
        if flight.whole and flight.is_stream:
            outlet.end()
        elif flight.whole:
            outlet.whole(flight.status, flight.headers, bytes(flight.content))

    def _receive(self, request: Request, outlet: Outlet, flight: _Flight) -> None:
        headers = [
            (name.encode("latin-1"), value.encode("latin-1"))
            for name, value in request.headers
            if name.lower() not in HOP_HEADERS
        ] + [(b"Accept-Encoding", b"gzip")]
        url = self.url_for(request.path)
        with self._client.stream(request.method, url, headers=headers, content=request.content) as response:
            encoding = response.headers.get("content-encoding", "identity").lower()
            if encoding not in ("identity", "gzip", "deflate"):
                return _fail(flight, f"{url} answered in the encoding {encoding}, which was not asked for.")
            if response.has_redirect_location:
                # The agent would follow it, past the recording and the budget.
                moved = response.headers["location"]
                return _fail(flight, f"{url} redirects to {moved}. Give that as the upstream.")
            flight.headers = {
                name: value for name, value in response.headers.items() if name not in HOP_HEADERS
            }
            flight.status = response.status_code
            if flight.is_stream:
                outlet.begin(flight.status, flight.headers)
            for piece in response.iter_bytes():
                flight.content += piece
                if flight.is_stream:
                    outlet.send(piece)
            flight.whole = True

    def _land(self, flight: _Flight) -> None:
        with self._lock:
            if flight in self._flights:
                self._flights.remove(flight)
                flight.keep(flight.reply())

    def settle(self, seconds: float = 2) -> None:
        """The agent has ended. What is still under way is kept as far as it came."""
        deadline = time.monotonic() + seconds
        while self._flights and time.monotonic() < deadline:
            time.sleep(0.01)
        with self._lock:
            left = list(self._flights)
        for flight in left:
            self._land(flight)


def _fail(flight: _Flight, message: str) -> None:
    body = {"type": "error", "error": {"type": "api_error", "message": redact(f"reproseed: {message}")}}
    flight.status, flight.headers = 502, {"content-type": "application/json"}
    flight.content, flight.whole = bytearray(json.dumps(body).encode()), True


def _base(given: str | None, *variables: str) -> str:
    sources = [("--upstream", given), *((name, os.environ.get(name) or None) for name in variables)]
    for source, url in sources:
        if url is None:
            continue
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query:
                return url.rstrip("/")
        raise ReproseedError(f"{source} is {redact(url)!r}. Give a base URL such as http://127.0.0.1:8080.")
    return ""
