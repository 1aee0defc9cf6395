"""The kinds of fault that provoking tries. A new kind is a class here and its turn in `suspects.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.runtime.faults import Match
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.protocol import Fault, Replay, Timed

HOLD_MS = 1000


def arrival(exchange: Exchange) -> float:
    return exchange.delivered or float("inf")


def as_activity(exchange: Exchange) -> Activity:
    if exchange.is_message:
        way = "from" if exchange.method == "WS-IN" else "to"
        return Activity(
            "message", f"a WebSocket message {way} {exchange.target}", exchange.began, arrival(exchange)
        )
    return Activity("request", f"the request {exchange}", exchange.began, arrival(exchange))


def activities_of(replay: Replay) -> list[Activity]:
    return [*map(as_activity, replay.exchanges), *replay.activities]


class Provocation(Fault):
    """This is a fault, with what provoking needs to know of it. `str` says what it does."""

    noun: ClassVar[str]
    slows_the_page: ClassVar[bool] = False
    breaks_a_request: ClassVar[bool] = False

    @property
    def reorders(self) -> bool:
        return False

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        return []

    def late_in(self, replay: Replay) -> list[Activity]:
        """Return what this fault has delayed in that replay."""
        return list(map(as_activity, self.held_in(replay.exchanges)))

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        """Return whether a replay went as this fault's words say."""
        return True


@dataclass(frozen=True)
class _OnARequest(Provocation):
    method: str
    url: str
    nth: int | None = None

    def _options(self, **more: object) -> dict[str, object]:
        options = {"method": self.method, "url": self.url, "nth": self.nth, **more}
        return {name: value for name, value in options.items() if value is not None}

    def _request(self) -> str:
        return f"{self.method} {self.url}" + (f" (request {self.nth})" if self.nth else "")

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        match = Match(self.url, self.method, exact=True, nth=self.nth)
        return [exchange for exchange in exchanges if match.picks(exchange)]

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        return bool(self.held_in(exchanges))


@dataclass(frozen=True)
class HeldResponse(_OnARequest):
    noun = "held response(s)"

    until: str | None = None
    ms: float = HOLD_MS

    def call(self) -> tuple[str, dict[str, object]]:
        return "delay", self._options(until=self.until, ms=self.ms)

    def timed(self) -> Timed | None:
        return None if self.until else Timed(f"the hold on {self.method} {self.url}", self.ms, is_hold=True)

    @property
    def reorders(self) -> bool:
        return bool(self.until)

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        held = self.held_in(exchanges)
        if not self.until:
            return bool(held)
        # A hold also ends if nothing overtakes it.
        method, _, url = self.until.partition(" ")
        awaited = Match(url, method, exact=True)
        return any(
            awaited.fits(other) and late.began < arrival(other) < arrival(late)
            for late in held
            for other in exchanges
        )

    def __str__(self) -> str:
        how = f"arrives after the one to {self.until}" if self.until else f"is {self.ms:g} ms late"
        return f"the answer to {self._request()} {how}"


@dataclass(frozen=True)
class HeldRequest(_OnARequest):
    noun = "held request(s)"

    ms: float = HOLD_MS

    def call(self) -> tuple[str, dict[str, object]]:
        return "delay_request", self._options(ms=self.ms)

    def __str__(self) -> str:
        return f"{self._request()} reaches the app {self.ms:g} ms late"


@dataclass(frozen=True)
class RepeatedError(_OnARequest):
    """The app gave this reply by itself in the replays that failed, and in none that passed."""

    noun = "repeated error(s)"
    breaks_a_request = True

    status: int = 500

    def call(self) -> tuple[str, dict[str, object]]:
        return "fail", self._options(status=self.status)

    def __str__(self) -> str:
        return f"{self._request()} is answered with {self.status}"


@dataclass(frozen=True)
class HeldMessages(Provocation):
    noun = "direction(s) of WebSocket messages"

    direction: Literal["in", "out"]
    ms: float = HOLD_MS

    def call(self) -> tuple[str, dict[str, object]]:
        return "delay_messages", {"direction": self.direction, "ms": self.ms}

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        return [exchange for exchange in exchanges if exchange.method == f"WS-{self.direction.upper()}"]

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        return bool(self.held_in(exchanges))

    def __str__(self) -> str:
        return f"WebSocket messages {'to' if self.direction == 'in' else 'from'} the page are {self.ms:g} ms late"


@dataclass(frozen=True)
class StretchedTimers(Provocation):
    noun = "stretch(es) of the timers"
    acts_on_pages = True

    ms: float

    def call(self) -> tuple[str, dict[str, object]]:
        return "stretch_timers", {"ms": self.ms}

    def late_in(self, replay: Replay) -> list[Activity]:
        return [activity for activity in replay.activities if activity.kind == "timer"]

    def __str__(self) -> str:
        return f"the page's timers take {self.ms:g} ms longer"


@dataclass(frozen=True)
class SlowAnimations(Provocation):
    noun = "slowing(s) of the animations"
    acts_on_pages = True

    ms: float

    def call(self) -> tuple[str, dict[str, object]]:
        return "slow_animations", {"ms": self.ms}

    def late_in(self, replay: Replay) -> list[Activity]:
        return [activity for activity in replay.activities if activity.kind == "animation"]

    def __str__(self) -> str:
        return f"the page's animations take {self.ms:g} ms longer"


@dataclass(frozen=True)
class SlowCpu(Provocation):
    noun = "slow CPU(s)"
    acts_on_pages = True
    slows_the_page = True

    times: float

    def call(self) -> tuple[str, dict[str, object]]:
        return "throttle", {"cpu": self.times}

    def __str__(self) -> str:
        return f"the CPU is {self.times:g} times slower"
