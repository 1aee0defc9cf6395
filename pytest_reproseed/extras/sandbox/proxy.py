"""An installer's only way out of the sandbox: an HTTP proxy on the host, behind a Unix socket."""

import os
import shutil
import socket
import sys
import threading
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from urllib.parse import urlsplit, urlunsplit

from pytest_reproseed.extras.sandbox import relay
from pytest_reproseed.extras.sandbox.model import MIB, SandboxError
from pytest_reproseed.extras.sandbox.reach import Place, Reach, files_listed_in, is_on_the_internet

_SECONDS = 300
_LARGEST_PAGE = 128 * MIB
_NOT_PASSED_ON = ("host", "connection", "keep-alive", "transfer-encoding", "upgrade", "proxy-connection")


class _Refused(Exception):
    pass


class Proxy(ThreadingMixIn, TCPServer):
    """`upstream` has the user's own proxies by scheme, and under "no" the hosts that go round them."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, reach: Reach, upstream: Mapping[str, str]) -> None:
        self.address_family = socket.AF_UNIX
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.reach = reach
        self.refused: set[str] = set()
        self._upstream = upstream

    @contextmanager
    def serving(self, folder: Path) -> Iterator[None]:
        """Listen in that folder, and put the relay beside the socket."""
        with ExitStack() as stack:
            stack.enter_context(self)
            try:
                folder.mkdir(exist_ok=True)
                shutil.copyfile(relay.__file__, folder / "relay.py")
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                # A socket's path may have about 100 characters, and a temporary folder's can be longer.
                short = Path(f"/proc/self/fd/{descriptor}") if sys.platform == "linux" else folder
                self.socket.bind(str(short / relay.SOCKET))
                stack.callback((folder / relay.SOCKET).unlink)
                self.server_activate()
                for path in (folder, *folder.iterdir()):
                    path.chmod(0o777 if path.is_socket() else 0o755)
            except OSError as error:
                raise SandboxError(f"The installer's proxy cannot start in {folder}: {error}") from None
            threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(self.shutdown)
            yield

    def connection_to(self, place: Place) -> tuple[socket.socket, bool]:
        """Return a socket that leads there, and whether its other end is the user's own proxy."""
        upstream = self._upstream_for(place)
        try:
            found = socket.getaddrinfo(place.host, place.port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            # Behind a company's proxy, only that proxy can look up a name of the internet.
            if not upstream:
                raise
            found = []
        addresses = [str(entry[4][0]) for entry in found]
        if not (self.reach.vouches_for(place) or all(map(is_on_the_internet, addresses))):
            self.refused.add(place.address)
            raise _Refused
        if upstream:
            if upstream.scheme != "http":
                raise OSError("only a proxy with an http address can be used")
            return socket.create_connection((upstream.host, upstream.port), _SECONDS), True
        # The addresses that were checked, since the name could stand for another one a moment later.
        for address in addresses[:-1]:
            with suppress(OSError):
                return socket.create_connection((address, place.port), 10), False
        return socket.create_connection((addresses[-1], place.port), _SECONDS), False

    def _upstream_for(self, place: Place) -> Place | None:
        url = self._upstream.get(place.scheme)
        bypassed = urllib.request.proxy_bypass_environment(place.address, self._upstream)  # type: ignore[attr-defined]
        return Place.of(url) if url and not bypassed else None

    def handle_error(self, *_: object) -> None:
        """An installer that hangs up or sends nonsense is told nothing, and neither is the terminal."""


class _Handler(BaseHTTPRequestHandler):
    server: Proxy
    rbufsize = 0

    def do_CONNECT(self) -> None:
        with self._connected(f"https://{self.path}") as (place, far, is_proxy):
            if is_proxy:
                far.sendall(f"CONNECT {place.address} HTTP/1.1\r\nHost: {place.address}\r\n\r\n".encode())
            else:
                self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            relay.join(self.connection, far)

    def do_GET(self) -> None:
        with self._connected(self.path) as (place, far, is_proxy):
            parts = urlsplit(self.path)
            target = urlunsplit(("", "", parts.path or "/", parts.query, ""))
            headers = {name.lower(): value for name, value in self.headers.items()}
            # A page of an index is read here, so it must come unpacked.
            for name in (*_NOT_PASSED_ON, "content-length", "accept-encoding"):
                headers.pop(name, None)
            headers["host"] = place.address.removesuffix(":80")
            with closing(HTTPConnection(place.host, place.port)) as connection:
                connection.sock = far
                origin = f"http://{place.address}" if is_proxy else ""
                connection.request(self.command, origin + target, headers=headers)
                reply, page = connection.getresponse(), b""
                if self.server.reach.is_index(place):
                    kind = reply.headers.get_content_subtype()
                    page = reply.read(_LARGEST_PAGE) if kind.endswith(("html", "json")) else b""
                    links = files_listed_in(page, kind.endswith("json")) if reply.status == 200 else []
                    self.server.reach.learn(self.path, [*links, *reply.headers.get_all("location", [])])
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in _NOT_PASSED_ON:
                        self.send_header(name, value)
                self.send_header("Connection", "close")
                self.end_headers()
                self.connection.sendall(page)
                while piece := reply.read(65536):
                    self.connection.sendall(piece)

    do_HEAD = do_GET

    @contextmanager
    def _connected(self, url: str) -> Iterator[tuple[Place, socket.socket, bool]]:
        """If there is no way there, the installer is told why, and the exception ends its connection."""
        try:
            place = Place.of(url)
            if (place.scheme == "https") != (self.command == "CONNECT"):
                raise ValueError("HTTPS needs a tunnel")
            far, is_proxy = self.server.connection_to(place)
        except _Refused:
            self.send_error(403, "The sandbox keeps installers off this machine and its network")
            raise
        except (OSError, ValueError) as error:
            self.send_error(502, ascii(str(error))[1:-1])
            raise
        with far:
            far.settimeout(_SECONDS)
            yield place, far, is_proxy

    def log_message(self, *_: object, **__: object) -> None:
        pass
