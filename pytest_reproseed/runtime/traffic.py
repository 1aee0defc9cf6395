"""Record the requests and messages that pass the gateway, for its threads and the test's to share."""

import threading
import time
from dataclasses import dataclass, field

# A body of unknown length that is still open after this long is taken for a stream.
STREAM_SECONDS = 1.0
# A WebSocket message has one of these for a method. "in" is towards the page.
MESSAGE_METHODS = {"in": "WS-IN", "out": "WS-OUT"}


@dataclass(eq=False)
class Exchange:
    """This is a request with its response, or a message: one chunk that a WebSocket sent."""

    method: str
    target: str
    """Path and query. A message has the path of its socket."""
    navigates: bool = False
    began: float = field(default_factory=time.monotonic)
    status: int | None = None
    content_type: str = ""
    answered: float | None = None
    delivered: float | None = None
    ended: float | None = None
    held: bool = False
    faulted: bool = False
    """It was held or refused, whether or not that is over."""
    refused: bool = False
    due: float | None = None
    open_ended: bool = False
    error_reply: bytes = field(default=b"", repr=False)
    """The start of a response of 400 and above, as it was sent."""
    forwarded: float | None = None
    """When a request that was held went on to the server."""
    arrived: float | None = None
    """When a message came, by the clock that holds go by."""
    server: tuple[str, int] | None = None
    size: int = 0
    """The body of its response had so many bytes, if it came whole."""

    def __str__(self) -> str:
        return f"{self.method} {self.target}"

    @property
    def is_message(self) -> bool:
        return self.method in MESSAGE_METHODS.values()

    @property
    def is_write(self) -> bool:
        return self.method not in ("GET", "HEAD", "OPTIONS") and not self.is_message

    @property
    def pending(self) -> bool:
        if self.is_message:
            # A socket may talk all the time, so only what we keep from its receiver is waited for.
            return self.faulted and not self.ended
        if self.ended or self.content_type.startswith("text/event-stream"):
            return False
        return not (self.open_ended and self.delivered and time.monotonic() - self.delivered > STREAM_SECONDS)


def arrival(exchange: Exchange) -> float:
    return exchange.delivered or float("inf")


class Traffic:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.exchanges: list[Exchange] = []
        self.requests: list[Exchange] = []
        """These are the exchanges that are not messages."""
        self.blocked: list[str] = []
        self.unread: dict[str, str] = {}
        """These hosts were reached through TLS that stayed closed, each for that reason."""
        self.last_change = time.monotonic()
        self.closed = False
        self.skipped = 0.0
        self._open: dict[Exchange, None] = {}

    def now(self) -> float:
        """Read the clock that holds go by. A search may move it on."""
        return time.monotonic() + self.skipped

    def update(self, exchange: Exchange, **values: object) -> None:
        with self.changed:
            if not values:
                self.exchanges.append(exchange)
                self._open[exchange] = None
                if not exchange.is_message:
                    self.requests.append(exchange)
            vars(exchange).update(values)
            if exchange.ended:
                self._open.pop(exchange, None)
            if not exchange.is_message or (exchange.faulted and exchange.delivered):
                self.last_change = time.monotonic()
            self.changed.notify_all()

    def pending(self) -> list[Exchange]:
        with self.changed:
            return [exchange for exchange in self._open if exchange.pending]

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()
