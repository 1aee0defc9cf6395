"""Record the requests that pass the gateway, for its threads and the test's to share."""

import threading
import time
from dataclasses import dataclass, field

# A body of unknown length that is still open after this long is taken for a stream.
STREAM_SECONDS = 1.0


@dataclass(eq=False)
class Exchange:
    method: str
    target: str
    """Path and query."""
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

    def __str__(self) -> str:
        return f"{self.method} {self.target}"

    @property
    def is_write(self) -> bool:
        return self.method not in ("GET", "HEAD", "OPTIONS")

    @property
    def pending(self) -> bool:
        if self.ended or self.content_type.startswith("text/event-stream"):
            return False
        return not (self.open_ended and self.delivered and time.monotonic() - self.delivered > STREAM_SECONDS)


class Traffic:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.exchanges: list[Exchange] = []
        self.blocked: list[str] = []
        self.last_change = time.monotonic()
        self.closed = False
        self.skipped = 0.0

    def now(self) -> float:
        """Read the clock that holds go by. A search may move it on."""
        return time.monotonic() + self.skipped

    def update(self, exchange: Exchange, **values: object) -> None:
        with self.changed:
            if not values:
                self.exchanges.append(exchange)
            vars(exchange).update(values)
            self.last_change = time.monotonic()
            self.changed.notify_all()

    def pending(self) -> list[Exchange]:
        with self.changed:
            return [exchange for exchange in self.exchanges if exchange.pending]

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()
