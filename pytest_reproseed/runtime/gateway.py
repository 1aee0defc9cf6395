"""The gateway is a forward proxy on loopback. Everything that a context sends passes it, or goes nowhere.

It reads just enough HTTP/1.1 to know where a message ends, and bodies pass through byte for byte.
"""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from pytest_reproseed.runtime.faults import FAULT_HEADER, Hold, Refusal
from pytest_reproseed.runtime.origins import open_socket
from pytest_reproseed.runtime.traffic import Exchange, Traffic

CHUNK = 65536
ACCEPT_AGAIN_SECONDS = 0.05


@dataclass
class Head:
    words: list[str]
    """The request or status line."""
    lines: list[str]

    def get(self, name: str) -> str:
        pairs = (line.partition(":") for line in self.lines)
        return ",".join(value.strip().lower() for key, _, value in pairs if key.lower() == name)

    def encode(self) -> bytes:
        return "\r\n".join([" ".join(self.words), *self.lines, "", ""]).encode("latin-1")

    @property
    def chunked(self) -> bool:
        return "chunked" in self.get("transfer-encoding")

    @property
    def length(self) -> int | None:
        text = self.get("content-length")
        return int(text.split(",")[0]) if text and not self.chunked else None


class Wire:
    """A wire is one end of a connection. Reading past the end of the stream raises ConnectionError."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.buffer = b""
        self._reader: Wire | None = None

    @contextmanager
    def read_for(self, reader: "Wire") -> Iterator[None]:
        """Inside, a wait for data ends with ConnectionError once `reader`, whom they are for, has closed."""
        self._reader = reader
        try:
            yield
        finally:
            self._reader = None

    def fill(self) -> None:
        while self._reader and self not in readable(self, self._reader):
            self._reader.fill()
        data = self.socket.recv(CHUNK)
        if not data:
            raise ConnectionError("closed")
        self.buffer += data

    def peek(self) -> bytes:
        """Return the next byte, and leave it to be read."""
        if not self.buffer:
            self.fill()
        return self.buffer[:1]

    def take(self, at_most: int = CHUNK) -> bytes:
        if not self.buffer:
            self.fill()
        data, self.buffer = self.buffer[:at_most], self.buffer[at_most:]
        return data

    def line(self) -> bytes:
        while b"\n" not in self.buffer:
            if len(self.buffer) > 16 * CHUNK:
                raise ConnectionError("not HTTP")
            self.fill()
        return self.take(self.buffer.index(b"\n") + 1)

    def head(self) -> Head:
        lines: list[str] = []
        while (line := self.line().rstrip(b"\r\n")) or not lines:
            lines += [line.decode("latin-1")] if line else []
        return Head(lines[0].split(" ", 2), lines[1:])

    def pass_body(self, head: Head, send: Callable[[bytes], object]) -> None:
        """Pass on a body whose end the head declares."""
        if not head.chunked:
            self._pass_bytes(head.length or 0, send)
            return
        while True:
            send(line := self.line())
            if not (size := int(line.split(b";")[0], 16)):
                break
            self._pass_bytes(size + 2, send)
        while line.strip():
            send(line := self.line())

    def _pass_bytes(self, count: int, send: Callable[[bytes], object]) -> None:
        while count > 0:
            send(data := self.take(count))
            count -= len(data)

    def offer(self, data: bytes) -> None:
        """Send, unless the other end has stopped listening."""
        with suppress(OSError):
            self.socket.sendall(data)

    def join(self, other: "Wire") -> None:
        """Pass bytes both ways until either end closes."""
        # One thread would deadlock as soon as both ends send more than the sockets hold.
        back = threading.Thread(target=other._pour, args=(self,), daemon=True)
        back.start()
        self._pour(other)
        back.join()

    def _pour(self, other: "Wire") -> None:
        with suppress(OSError):
            while True:
                other.offer(self.take())
        self.hang_up()
        other.hang_up()

    def hang_up(self) -> None:
        # Unlike close, this wakes a thread that is blocked on the socket.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


def first_to_speak(*wires: Wire) -> Wire:
    """Wait until one has data or has closed. The earlier argument wins a tie."""
    return min([wire for wire in wires if wire.buffer] or readable(*wires), key=wires.index)


def readable(*wires: Wire) -> list[Wire]:
    """Wait until a socket can be read, and return those that can."""
    with selectors.DefaultSelector() as selector:
        for wire in wires:
            selector.register(wire.socket, selectors.EVENT_READ, wire)
        return [key.data for key, _ in selector.select()]


class Gateway:
    def __init__(self, allows: Callable[[str, int], bool]) -> None:
        self.allows = allows
        self.traffic = Traffic()
        self.faults: list[Hold | Refusal] = []
        self.wires: set[Wire] = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self._stopped = False
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, name="reproseed-gateway", daemon=True).start()

    def _accept(self) -> None:
        with self._listener:
            while not self._stopped:
                try:
                    relay = Relay(self, Wire(self._listener.accept()[0]))
                    threading.Thread(target=relay.run, daemon=True).start()
                except (OSError, RuntimeError):
                    # A lack of file descriptors or of threads lasts until other connections have ended.
                    time.sleep(ACCEPT_AGAIN_SECONDS)

    def clear(self) -> None:
        """Forget the faults and the traffic, and drop every connection."""
        traffic, self.traffic, self.faults = self.traffic, Traffic(), []
        for wire in self.wires.copy():
            wire.hang_up()
        traffic.close()

    def stop(self) -> None:
        self._stopped = True
        with suppress(OSError):
            open_socket("127.0.0.1", self.port, 1).close()  # Wakes the thread that accepts.
        self.clear()


class Relay:
    """A relay serves one connection from the browser, through a connection to the server that mirrors it."""

    def __init__(self, gateway: Gateway, client: Wire) -> None:
        self.gateway = gateway
        self.client = client
        self.server: Wire | None = None
        self.address = ("", 0)
        self.tunnel = ""
        """What a CONNECT named, if plain HTTP came through it."""

    def run(self) -> None:
        self.gateway.wires.add(self.client)
        # Every refusal and error ends in a closed connection, never in an answer of ours:
        # Chromium treats any response as a successful navigation.
        with suppress(OSError, ValueError, IndexError):
            while self._serve():
                pass
        self._drop(self.client)
        self._drop(self.server)

    def _drop(self, wire: Wire | None) -> None:
        if wire:
            self.gateway.wires.discard(wire)
            wire.socket.close()

    def _serve(self) -> bool:
        # A server that closes an idle connection must be seen to, or Chromium will not retry.
        if self.server and first_to_speak(self.server, self.client) is self.server:
            return False
        request = self.client.head()
        method, target = request.words[:2]
        if self.tunnel:
            if request.get("upgrade"):
                server = self._connect(self.address)
                server.socket.sendall(request.encode())
                self.client.join(server)
                return False
            target = f"http://{self.tunnel}{target}"
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        address = (url.hostname or "", url.port or 80)
        traffic = self.gateway.traffic
        if not self.gateway.allows(*address):
            scheme = url.scheme or ("https" if address[1] == 443 else "http")
            traffic.blocked.append(f"{scheme}://{url.netloc.removesuffix(':443')}")
            return False
        if method == "CONNECT":
            server = self._connect(address)
            self.client.socket.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            # Playwright's own requests, such as `route.fetch()`, are tunnelled even if they are plain HTTP.
            if first_to_speak(self.client, server) is self.client and self.client.peek().isupper():
                self.tunnel = target
                return True
            self.client.join(server)
            return False
        request.words[1] = target[len(f"{url.scheme}://{url.netloc}") :] or "/"
        exchange = Exchange(method, request.words[1], request.get("sec-fetch-mode") == "navigate")
        with traffic.changed:
            traffic.update(exchange)
            faults = [fault for fault in self.gateway.faults if fault.match.picks(exchange)]
            exchange.faulted = bool(faults)
        try:
            if refusal := next((fault for fault in faults if isinstance(fault, Refusal)), None):
                exchange.refused = True
                return self._refuse(request, refusal)
            server = self._connect(address)
            response = self._ask(server, request, exchange)
            holds = [fault for fault in faults if isinstance(fault, Hold)]
            return self._deliver(server, response, exchange, holds, traffic)
        finally:
            traffic.update(exchange, ended=time.monotonic(), held=False)

    def _connect(self, address: tuple[str, int]) -> Wire:
        if not self.server or address != self.address:
            self._drop(self.server)
            self.server, self.address = Wire(open_socket(*address, timeout=10)), address
            self.gateway.wires.add(self.server)
        return self.server

    def _refuse(self, request: Head, refusal: Refusal) -> bool:
        # Closing with the body unread would reset the connection before the answer is seen.
        self.client.pass_body(request, lambda _: None)
        lines = ["Content-Length: 0", "Cache-Control: no-store", "Connection: close", f"{FAULT_HEADER}: 1"]
        if not refusal.status:
            # If a used connection just closes, Chromium sends the request again and the page sees
            # nothing. Two lengths are a network error that it does not retry.
            lines.append("Content-Length: 1")
        self.client.socket.sendall(Head(["HTTP/1.1", str(refusal.status or 502), "Fault"], lines).encode())
        return False

    def _ask(self, server: Wire, request: Head, exchange: Exchange) -> Head:
        # Proxy-Connection is how Chromium says Connection to a proxy.
        request.lines = [
            line[len("proxy-") :] if line.lower().startswith("proxy-connection:") else line
            for line in request.lines
        ]
        server.socket.sendall(request.encode())
        # A server may answer and close before an upload has ended, and that answer counts.
        self.client.pass_body(request, server.offer)
        while True:
            # A read that the page gave up is over. A write stays pending until the server has done it.
            if exchange.method == "GET" and first_to_speak(server, self.client) is self.client:
                self.client.fill()
            response = server.head()
            if not 100 <= int(response.words[1]) < 200 or response.words[1] == "101":
                return response
            self.client.socket.sendall(response.encode())

    def _deliver(
        self, server: Wire, response: Head, exchange: Exchange, holds: list[Hold], traffic: Traffic
    ) -> bool:
        status = int(response.words[1])
        traffic.update(exchange, status=status, answered=time.monotonic(), held=bool(holds))
        for hold in holds:
            hold.keep(exchange)

        def send(data: bytes) -> None:
            if status >= 400 and len(exchange.error_reply) < CHUNK:
                exchange.error_reply += data
            self.client.socket.sendall(data)

        send(response.encode())
        traffic.update(
            exchange,
            delivered=time.monotonic(),
            held=False,
            open_ended=response.length is None,
            content_type=response.get("content-type"),
        )
        if exchange.method != "HEAD" and status not in (204, 304):
            if response.length is None and not response.chunked:
                self.client.join(server)
                return False
            with server.read_for(self.client):
                server.pass_body(response, send)
        connection = response.get("connection")
        return "close" not in connection and (response.words[0] == "HTTP/1.1" or "keep-alive" in connection)
