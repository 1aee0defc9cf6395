"""Serve the address that an agent takes for its model API, and pass its requests on to the provider."""

import gzip
import itertools
import json
import os
import socket
import socketserver
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model_calls import (
    OPENAI_PREFIX,
    Dialect,
    ModelCall,
    ModelReply,
    inside,
    is_finished,
    join_pieces,
    parse_events,
)
from pytest_reproseed.extras.agent.paths import Folders
from pytest_reproseed.extras.agent.scrubbing import Scrubber, remember_credentials
from pytest_reproseed.scrub.redaction import redact

HOP_HEADERS = {
    *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"),
    *("transfer-encoding", "content-length", "content-encoding", "accept-encoding", "host", "expect"),
}
_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": gzip.decompress,
    "deflate": zlib.decompress,
}
_LARGEST_REQUEST = 256 * 2**20
_TOKEN_COUNTS = ("/count_tokens", "/responses/input_tokens")
# Clients act on these. The rest name accounts, set cookies or tell the time.
_KEPT_HEADERS = ("content-type", "x-should-retry", "request-id", "x-request-id")


@dataclass(frozen=True)
class AgentRequest:
    method: str
    path: str
    headers: list[tuple[str, str]]
    content: bytes

    @property
    def dialect(self) -> Dialect | None:
        return Dialect.of(self.method, self.path)

    @property
    def is_a_question(self) -> bool:
        """Return whether it costs nothing and changes nothing."""
        return self.method in ("GET", "HEAD") or self.path.partition("?")[0].endswith(_TOKEN_COUNTS)

    @property
    def is_for_the_api(self) -> bool:
        """Tell it from the telemetry that agents also send to the base URL."""
        return "/v1/" in self.path

    def body(self) -> Any:
        """Return a new copy of the body as JSON data, or else as text, or None if there is none."""
        try:
            return json.loads(self.content)
        except ValueError:
            return self.content.decode(errors="replace") or None


class Responder:
    """It sends an answer back to the agent. An answer that is not ended shows as a broken connection."""

    def __init__(self, handler: BaseHTTPRequestHandler) -> None:
        self._handler = handler
        handler.close_connection = True

    def whole(self, status: int, headers: Mapping[str, str], content: bytes) -> None:
        self._head(status, {**headers, "content-length": str(len(content))})
        if self._handler.command != "HEAD":
            self._handler.wfile.write(content)

    def refuse(self, status: int, message: str) -> None:
        """Send an error in a shape that both providers' clients show, and do not retry."""
        body = {"type": "error", "error": {"type": "reproseed_error", "message": f"reproseed: {message}"}}
        headers = {"content-type": "application/json", "x-should-retry": "false"}
        self.whole(status, headers, json.dumps(body).encode())

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._head(status, {**headers, "transfer-encoding": "chunked"})

    def send(self, piece: bytes) -> None:
        if piece:
            self._handler.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def end(self) -> None:
        self._handler.wfile.write(b"0\r\n\r\n")

    def _head(self, status: int, headers: Mapping[str, str]) -> None:
        self._handler.send_response_only(status)
        for name, value in {**headers, "connection": "close"}.items():
            if (name + value).isascii() and (name + value).isprintable():
                self._handler.send_header(name, value)
        self._handler.end_headers()


Answer = Callable[[AgentRequest, Responder], None]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    answer: Answer

    def _serve(self) -> None:
        responder = Responder(self)
        with suppress(ConnectionError):
            if self.headers.get("upgrade", "").lower() == "websocket":
                return responder.refuse(426, "WebSockets cannot be recorded. Make the agent use HTTP.")
            encoding = self.headers.get("content-encoding", "identity").lower()
            try:
                content = _DECODERS[encoding](self._content())
            except KeyError:
                return responder.refuse(
                    415, f"a request compressed with {encoding} cannot be read. Use gzip or none."
                )
            except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
                return responder.refuse(400, f"the request cannot be read: {error}")
            if not self.path.startswith("/"):
                return responder.refuse(400, "this is a base URL for model APIs, and no general proxy.")
            self.answer(AgentRequest(self.command, self.path, self.headers.items(), content), responder)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _content(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            return self._read(int(self.headers.get("content-length", 0)), 0)
        content = bytearray()
        while size := int(self.rfile.readline(100).partition(b";")[0], 16):
            content += self._read(size, len(content))
            self.rfile.readline(100)
        self.rfile.readline(100)
        return bytes(content)

    def _read(self, size: int, so_far: int) -> bytes:
        if not 0 <= size <= _LARGEST_REQUEST - so_far or len(content := self.rfile.read(size)) < size:
            raise ValueError("it is cut short, or too large")
        return content

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since the terminal is the agent's."""


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


@contextmanager
def serving(answer: Answer, socket_path: Path | None = None) -> Iterator[str]:
    """Serve on loopback and yield the origin. With a path, listen on that Unix socket and yield none."""
    handler = type("Handler", (_Handler,), {"answer": staticmethod(answer)})
    kind = type("Server", (_Server,), {"address_family": socket.AF_UNIX}) if socket_path else _Server
    address: Any = str(socket_path) if socket_path else ("127.0.0.1", 0)
    with kind(address, handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield "" if socket_path else f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@dataclass(eq=False)
class _Pending:
    """A request is under way, and this holds as much of its reply as has come."""

    keep: Callable[[ModelReply], None]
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

    def reply(self) -> ModelReply:
        headers = {name: self.headers[name] for name in _KEPT_HEADERS if name in self.headers}
        reply = ModelReply(status=self.status, headers=headers, cut=not self.whole)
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
        self._under_way: set[_Pending] = set()
        self._lock = threading.Lock()

    @cached_property
    def _client(self) -> httpx.Client:
        """Make a client with no limit on reading, since the agent knows how long it will wait."""
        direct: dict[str, httpx.BaseTransport | None] = {
            f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")
        }
        return httpx.Client(timeout=httpx.Timeout(None, connect=30), mounts=direct)

    def url_for(self, path: str) -> str:
        if not path.startswith(OPENAI_PREFIX):
            return self._anthropic.removesuffix("/v1") + path
        version = "" if urlsplit(self._openai).path else "/v1"
        return self._openai + version + path.removeprefix(OPENAI_PREFIX)

    def forward(
        self, request: AgentRequest, responder: Responder, keep: Callable[[ModelReply], None]
    ) -> None:
        """Pass a request on. `keep` gets the reply once, however it ends, and before the agent sees its end."""
        pending = _Pending(keep, inside(request.body(), "stream") is True)
        with self._lock:
            self._under_way.add(pending)
        try:
            self._receive(request, responder, pending)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if not pending.status:
                _fail(
                    pending, f"{self.url_for(request.path)} did not answer: {error or type(error).__name__}"
                )
        finally:
            self._finish(pending)
        if pending.whole and pending.is_stream:
            responder.end()
        elif pending.whole:
            responder.whole(pending.status, pending.headers, bytes(pending.content))

    def _receive(self, request: AgentRequest, responder: Responder, pending: _Pending) -> None:
        headers = [
            (name.encode("latin-1"), value.encode("latin-1"))
            for name, value in request.headers
            if name.lower() not in HOP_HEADERS
        ] + [(b"Accept-Encoding", b"gzip")]
        url = self.url_for(request.path)
        with self._client.stream(request.method, url, headers=headers, content=request.content) as response:
            encoding = response.headers.get("content-encoding", "identity").lower()
            if encoding not in ("identity", "gzip", "deflate"):
                return _fail(pending, f"{url} answered in the encoding {encoding}, which was not asked for.")
            if response.has_redirect_location:
                # The agent would follow it, past the recording and the budget.
                moved = response.headers["location"]
                return _fail(pending, f"{url} redirects to {moved}. Give that as the upstream.")
            pending.headers = {
                name: value for name, value in response.headers.items() if name not in HOP_HEADERS
            }
            pending.status = response.status_code
            if pending.is_stream:
                responder.begin(pending.status, pending.headers)
            for piece in response.iter_bytes():
                pending.content += piece
                if pending.is_stream:
                    responder.send(piece)
            pending.whole = True

    def _finish(self, pending: _Pending) -> None:
        with self._lock:
            if pending in self._under_way:
                self._under_way.remove(pending)
                pending.keep(pending.reply())

    def settle(self, seconds: float = 2) -> None:
        """Keep what is still under way as far as it came, once the agent has ended."""
        deadline = time.monotonic() + seconds
        while self._under_way and time.monotonic() < deadline:
            time.sleep(0.01)
        with self._lock:
            left = list(self._under_way)
        for pending in left:
            self._finish(pending)


def _fail(pending: _Pending, message: str) -> None:
    body = {"type": "error", "error": {"type": "api_error", "message": redact(f"reproseed: {message}")}}
    pending.status, pending.headers = 502, {"content-type": "application/json"}
    pending.content, pending.whole = bytearray(json.dumps(body).encode()), True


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


class Forwarder:
    """It forwards an agent's requests, and hands each finished call on without its secrets."""

    def __init__(self, upstream: Upstream, folders: Folders, keep: Callable[[ModelCall], None]) -> None:
        self.errors: list[Exception] = []
        """Each stands for a call that was not kept."""
        self._upstream = upstream
        self._scrubber = Scrubber(folders)
        self._keep = keep
        self._numbers = itertools.count(1)

    def answer(
        self,
        request: AgentRequest,
        responder: Responder,
        seen: Callable[[ModelReply], None] = lambda reply: None,
    ) -> None:
        number, began = next(self._numbers), time.monotonic()
        remember_credentials(request.headers)

        def keep(reply: ModelReply) -> None:
            try:
                seen(reply)
                ms = round(1000 * (time.monotonic() - began))
                method, path, body = request.method, request.path, request.body()
                call = ModelCall(number=number, method=method, path=path, request=body, reply=reply, ms=ms)
                self._keep(self._scrubber.call(call))
            except Exception as error:
                self.errors.append(error)

        self._upstream.forward(request, responder, keep)
