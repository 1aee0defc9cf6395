"""Read just enough HTTP/1.1 from a socket to know where a request or a response ends."""

import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

CHUNK = 65536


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

    def pass_body(self, head: Head, send: Callable[[bytes], object]) -> int:
        """Pass on a body whose end the head declares, and return its length."""
        if not head.chunked:
            self._pass_bytes(length := head.length or 0, send)
            return length
        length = 0
        while True:
            send(line := self.line())
            if not (size := int(line.split(b";")[0], 16)):
                break
            self._pass_bytes(size + 2, send)
            length += size
        while line.strip():
            send(line := self.line())
        return length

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
