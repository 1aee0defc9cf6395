"""The loopback server that an agent takes for its model API. Whoever starts it says how to answer."""

import gzip
import json
import socket
import socketserver
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from pytest_reproseed.extras.agent.dialects import Dialect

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


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: list[tuple[str, str]]
    content: bytes

    @property
    def dialect(self) -> Dialect | None:
        return Dialect.of(self.method, self.path)

    @property
    def is_a_question(self) -> bool:
        """It costs nothing and changes nothing."""
        return self.method in ("GET", "HEAD") or self.path.partition("?")[0].endswith(_TOKEN_COUNTS)

    @property
    def is_for_the_api(self) -> bool:
        """Agents also send their telemetry to the base URL."""
        return "/v1/" in self.path

    def body(self) -> Any:
        """A new copy each time: JSON data, or else text, or None if there is none."""
        try:
            return json.loads(self.content)
        except ValueError:
            return self.content.decode(errors="replace") or None


class Outlet:
    """The way back to the agent. An answer that is not ended shows as a broken connection."""

    def __init__(self, handler: BaseHTTPRequestHandler) -> None:
        self._handler = handler
        handler.close_connection = True

    def whole(self, status: int, headers: Mapping[str, str], content: bytes) -> None:
        self._head(status, {**headers, "content-length": str(len(content))})
        if self._handler.command != "HEAD":
            self._handler.wfile.write(content)

    def refuse(self, status: int, message: str) -> None:
        """In a shape that both providers' clients show, and do not retry."""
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


Answer = Callable[[Request, Outlet], None]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    answer: Answer

    def _serve(self) -> None:
        outlet = Outlet(self)
        with suppress(ConnectionError):
            if self.headers.get("upgrade", "").lower() == "websocket":
                return outlet.refuse(426, "WebSockets cannot be recorded. Make the agent use HTTP.")
            encoding = self.headers.get("content-encoding", "identity").lower()
            try:
                content = _DECODERS[encoding](self._content())
            except KeyError:
                return outlet.refuse(
                    415, f"a request compressed with {encoding} cannot be read. Use gzip or none."
                )
            except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
                return outlet.refuse(400, f"the request cannot be read: {error}")
            if not self.path.startswith("/"):
                return outlet.refuse(400, "this is a base URL for model APIs, and no general proxy.")
            self.answer(Request(self.command, self.path, self.headers.items(), content), outlet)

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
        """The terminal is the agent's."""


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


@contextmanager
def serving(answer: Answer, socket_path: Path | None = None) -> Iterator[str]:
    """Gives the origin. With a path it listens on that Unix socket instead, and has none."""
    handler = type("Handler", (_Handler,), {"answer": staticmethod(answer)})
    kind = type("Server", (_Server,), {"address_family": socket.AF_UNIX}) if socket_path else _Server
    address: Any = str(socket_path) if socket_path else ("127.0.0.1", 0)
    with kind(address, handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield "" if socket_path else f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
