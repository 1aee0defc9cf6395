"""The gateway can refuse a request, or hold it, its response or a message. A `Match` picks which."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_plus

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.traffic import MESSAGE_METHODS, Exchange, Traffic

# Time for the page to act on one response before the held one follows.
OVERTAKE_SECONDS = 0.05
# Marks an answer that is ours and not the app's.
FAULT_HEADER = "x-reproseed-fault"


def require_number(name: str, value: object, least: float, most: float = float("inf")) -> None:
    """Refuse a wrong value, which would otherwise show only in the gateway's thread, as a lost request."""
    if value is not None and not (isinstance(value, int | float) and least <= value <= most):
        span = f"of {least} or more" if most == float("inf") else f"from {least} to {most}"
        raise ReproseedError(f"{name} must be a number {span}, not {value!r}.")


@dataclass
class Match:
    text: str
    method: str | None = None
    exact: bool = False
    """The whole path and query, where `*` stands for any one part of it."""
    nth: int | None = None
    seen: int = 0

    def __str__(self) -> str:
        return " ".join(filter(None, [self.method, self.text]))

    def fits(self, exchange: Exchange) -> bool:
        if self.method != exchange.method and (self.method or exchange.is_message):
            return False
        if self.exact:
            pattern = "^" + "[^/?&]*".join(map(re.escape, self.text.split("*"))) + "$"
        else:
            # The boundary keeps q=alpha from matching q=alphabet.
            pattern = re.escape(self.text) + ("($|[&#?])" if exchange.method == "GET" else "")
        spellings = (exchange.target, unquote(exchange.target), unquote_plus(exchange.target))
        return any(re.search(pattern, spelling) for spelling in spellings)

    def picks(self, exchange: Exchange) -> bool:
        if not self.fits(exchange):
            return False
        self.seen += 1
        return self.nth in (None, self.seen)

    @property
    def used(self) -> bool:
        return self.seen >= (self.nth or 1)


@dataclass
class Refusal:
    """The request never reaches the server. Without a status, the page sees a network error."""

    match: Match
    status: int | None


@dataclass
class Hold:
    """The request reaches the server at once, and its response waits in the gateway. So does a message."""

    match: Match
    traffic: Traffic = field(repr=False)
    ms: float | None = None
    until: Match | None = None
    released: bool = False

    def release(self) -> None:
        """Deliver what is being held, and hold nothing more."""
        with self.traffic.changed:
            self.released = True
            self.traffic.changed.notify_all()

    def keep(self, exchange: Exchange) -> None:
        """Return when the response or the message may be delivered."""
        # A message has been waiting since it came, behind the earlier ones of its socket.
        due = None if self.ms is None else (exchange.arrived or self.traffic.now()) + self.ms / 1000
        self.traffic.update(exchange, held=True, due=due)
        if self._wait(lambda: self.overtaken(exchange), due) and self.until:
            self.traffic.update(exchange, held=False)  # It is on its way, so settling waits for it.
            self.wait_for(lambda: False, OVERTAKE_SECONDS * 1000)

    def wait_for(self, condition: Callable[[], bool], ms: float | None) -> bool:
        return self._wait(condition, None if ms is None else self.traffic.now() + ms / 1000)

    def _wait(self, condition: Callable[[], bool], due: float | None) -> bool:
        deadline = due or float("inf")
        with self.traffic.changed:
            while not (self.released or self.traffic.closed) and (left := deadline - self.traffic.now()) > 0:
                if condition():
                    return True
                # A stream stops being pending by the clock alone, with nothing to wake us.
                self.traffic.changed.wait(min(left, 0.25))
        return False

    def overtaken(self, held: Exchange) -> bool:
        if not (until := self.until):
            return False
        others = self.traffic.exchanges if until.method in MESSAGE_METHODS.values() else self.traffic.requests
        return any(
            other is not held and (other.delivered or 0) > held.began and until.fits(other)
            for other in others
        ) and all(other is held or other.held for other in self.traffic.pending())


class RequestHold(Hold):
    """The request waits in the gateway, and the server knows nothing of it until then."""
