"""Give an installer its only way out of the sandbox: an HTTP proxy on the host, behind a Unix socket.

It may connect to the internet, and to the user's package indexes wherever they are.

It looks up each name itself, and connects to the address that it checked. Plain HTTP is limited to GET and
HEAD, and at a private index to what lies below the index's path and the files and redirects that it names. A
CONNECT tunnel cannot be looked into, so it may carry anything to an allowed host and port. What is allowed
goes on through the user's own proxy, unless no_proxy names it. A tool that ignores https_proxy, such as ssh,
reaches nothing.
"""

import ipaddress
import json
import os
import re
import shutil
import socket
import sys
import threading
import urllib.request
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from html.parser import HTMLParser
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit, urlunsplit

from pytest_reproseed.extras.sandbox import relay
from pytest_reproseed.extras.sandbox.model import MIB, SandboxError

_PORTS = {"http": 80, "https": 443}
_ARCHIVE = re.compile(r"\.(?:whl|zip|tgz|tar(?:\.\w+)?)(?:$|[?#])")


class Destination(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def of(cls, url: str) -> "Destination":
        """Raise ValueError for anything but an HTTP or HTTPS address."""
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or not parts.hostname:
            raise ValueError(f"{url!a} is no HTTP address")
        # The path of an HTTPS request cannot be seen from outside.
        path = unquote(parts.path).rstrip("/") if parts.scheme == "http" else ""
        return cls(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], path)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def holds(self, other: "Destination") -> bool:
        climbs = any(part.startswith("..") for part in other.path.replace("\\", "/").split("/"))
        return self[:3] == other[:3] and f"{other.path}/".startswith(f"{self.path}/") and not climbs


class Reach:
    """`indexes` are the addresses that the user's settings name, and `hosts` are allowed as a whole."""

    def __init__(self, indexes: Collection[str], hosts: Collection[str]) -> None:
        self._indexes = list(_places(indexes))
        self._hosts = {host.lower() for host in hosts}
        self._linked: set[Destination] = set()

    def is_index(self, place: Destination) -> bool:
        return place in self._linked or any(index.holds(place) for index in self._indexes)

    def vouches_for(self, place: Destination) -> bool:
        """Tell whether the user's settings lead here, so that it need not be on the internet."""
        return self.is_index(place) or not self._hosts.isdisjoint((place.host, place.address))

    def learn(self, page: str, links: Collection[str]) -> None:
        """Allow what a page of an index links to, since its files often lie outside its own path."""
        for link in links:
            with suppress(ValueError):
                place = Destination.of(urljoin(page, link))
                self._linked |= {place, place._replace(path=f"{place.path}.metadata")}


def is_on_the_internet(address: str) -> bool:
    """Tell whether this IP address is neither this machine's nor one of a private network."""
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    if not parsed.is_global or parsed.is_multicast:
        return False
    # A server may have a public address of its own, and only such a one can be bound.
    family = socket.AF_INET if parsed.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family) as trial:
        trial.bind((str(parsed), 0))
        return False
    return True


def files_listed_in(page: bytes, is_json: bool) -> list[str]:
    """Return the links to a package's files. Other addresses in its metadata are its author's choice."""
    text = page.decode(errors="replace")
    if not is_json:
        anchors = _Anchors()
        anchors.feed(text)
        return list(filter(_ARCHIVE.search, anchors.links))
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        data = json.loads(text)
        if isinstance(data.get("versions"), dict):
            return [str(version["dist"]["tarball"]) for version in data["versions"].values()]
        return [str(file["url"]) for file in data["files"]]
    return []


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


def _places(urls: Collection[str]) -> Iterator[Destination]:
    for url in urls:
        with suppress(ValueError):
            yield Destination.of(url)


_SECONDS = 300
_LARGEST_PAGE = 128 * MIB
_NOT_PASSED_ON = ("host", "connection", "keep-alive", "transfer-encoding", "upgrade", "proxy-connection")


class _Refused(Exception):
    pass


class InstallerProxy(ThreadingMixIn, TCPServer):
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

    def connection_to(self, place: Destination) -> tuple[socket.socket, bool]:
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

    def _upstream_for(self, place: Destination) -> Destination | None:
        url = self._upstream.get(place.scheme)
        bypassed = urllib.request.proxy_bypass_environment(place.address, self._upstream)  # type: ignore[attr-defined]
        return Destination.of(url) if url and not bypassed else None

    def handle_error(self, *_: object) -> None:
        """Say nothing of an installer that hangs up or sends nonsense, to it or to the terminal."""


class _Handler(BaseHTTPRequestHandler):
    server: InstallerProxy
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
    def _connected(self, url: str) -> Iterator[tuple[Destination, socket.socket, bool]]:
        """Connect, or tell the installer why there is no way and end its connection with the exception."""
        try:
            place = Destination.of(url)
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
