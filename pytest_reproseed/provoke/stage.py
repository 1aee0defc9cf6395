"""What a subject must offer to be provoked and tuned."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Bug, Replay
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.runtime.faults import Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.python_source import arguments


@dataclass(frozen=True)
class Fault:
    """A hold or, with `cpu`, a slow CPU. Breaking a request would make a different bug."""

    method: str | None = None
    url: str | None = None
    nth: int | None = None
    until: str | None = None
    ms: float | None = None
    cpu: float | None = None
    early: bool = False
    """It must be in place before the test's fixtures run."""

    @property
    def options(self) -> dict[str, object]:
        given = {name: getattr(self, name) for name in ("method", "url", "nth", "until", "ms", "cpu")}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def name(self) -> str:
        return "throttle" if self.cpu else "delay"

    def apply(self, network: Network) -> None:
        getattr(network, self.name)(**self.options)

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        match = Match(self.url or "", self.method, exact=True, nth=self.nth)
        return [exchange for exchange in exchanges if match.picks(exchange)]

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        """Whether a replay went as this fault's words say. A hold also ends if nothing overtakes it."""
        held = self.held_in(exchanges)
        if not self.until:
            return bool(self.cpu or held)
        method, _, url = self.until.partition(" ")
        awaited = Match(url, method, exact=True)
        return any(
            awaited.fits(other) and one.began < arrival(other) < arrival(one)
            for one in held
            for other in exchanges
        )

    @property
    def source(self) -> str:
        return f"{self.name}({arguments((), self.options)})"

    def __str__(self) -> str:
        if self.cpu:
            return f"the CPU is {self.cpu:g} times slower"
        answer = f"the answer to {self.method} {self.url}" + (f" (request {self.nth})" if self.nth else "")
        return (
            f"{answer} arrives after the one to {self.until}"
            if self.until
            else f"{answer} is {self.ms:g} ms late"
        )


def arrival(exchange: Exchange) -> float:
    return exchange.delivered or float("inf")


@dataclass(frozen=True)
class Read:
    """A place where the test looks at the page, and could have waited first."""

    where: str
    """In words."""
    moment: float
    key: Hashable = None
    """By which the subject finds it again in another replay."""


RunT = TypeVar("RunT")


@dataclass(frozen=True, eq=False)
class Trace(Generic[RunT]):
    """The timing of one replay. Moments are by `time.monotonic`."""

    run: RunT
    """The subject's own record of it."""
    outcome: Outcome
    exchanges: Sequence[Exchange]
    actions: Sequence[tuple[float, float]]
    """The earliest and the latest moment at which each one gave its last input."""
    awaited_loads: Sequence[tuple[float, float]]
    """When the test was loading a page, and so waiting for its document."""
    reads: Sequence[Read]
    """In order. The last is the failure's own, or else the closest before it."""
    least_timeout_ms: float
    body_began: float = 0.0
    timed_out: bool = False
    """The failure came from a call that waited for as long as the test allows."""


class Treatment(Enum):
    SETTLE = auto()
    """Wait for a quiet network before a read."""
    IN_ORDER = auto()
    """That, and later responses queue behind a held one."""


class Stage(Protocol):
    traces: list[Trace[Any]]
    """One for each baseline and provoking replay so far."""
    faults: dict[int, Fault]
    """Those that were added, by step."""

    def __call__(self, steps: Steps, phase: Phase) -> Outcome: ...

    def add(self, fault: Fault) -> int:
        """Make it a step, and return its index."""

    def retime(self, step: int, ms: float) -> None: ...

    def treated(self, treatment: Treatment, failing: Trace[Any], read: Read) -> Replay:
        """Replays that pass if they get past that failure, and are broken if they do not put it to the test."""

    def waits(self, failing: Trace[Any]) -> set[int]:
        """The steps that waited for something."""

    def kind(self, signature: Hashable) -> Hashable:
        """Equal for failures that differ only in their values."""

    def has_values(self, signature: Hashable, seen: Sequence[Hashable]) -> bool:
        """Whether a failure has the values of one that was seen."""

    def in_words(self, signature: Hashable) -> str: ...


class Pursue(Protocol):
    def __call__(self, failures: Sequence[Trace[Any]]) -> tuple[Problem, Bug]:
        """Learn the bug from replays that failed in one way."""
