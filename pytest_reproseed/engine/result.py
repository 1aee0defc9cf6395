"""How a run ended."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Evaluated, Event, NoReplay, Phase, Replayed
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate


class Status(str, Enum):
    VERIFIED = "verified-one-minimal"
    VERIFIED_FLAKY = "verified-flaky"
    UNCONFIRMED = "unconfirmed"
    ORDER_DEPENDENT = "order-dependent"
    NO_FAILURE = "no-reproducible-failure"
    FLAKY_BASELINE = "flaky-baseline"
    UNSTABLE = "unstable"
    BUDGET_EXHAUSTED = "budget-exhausted"
    INTERRUPTED = "interrupted"
    ERROR = "error"

    def __str__(self) -> str:
        return self.value

    @property
    def verified(self) -> bool:
        return self in (Status.VERIFIED, Status.VERIFIED_FLAKY)

    @property
    def has_test(self) -> bool:
        """Whether a run that ends like this writes a test."""
        return self.verified or self is Status.UNCONFIRMED


class Why(str, Enum):
    NEEDED = "needed"
    BREAKS = "breaks-later-step"
    DEPENDENCY = "dependency"
    CONTROL = "control"
    PINNED = "pinned"
    STEADIES = "steadies"
    CAUTION = "caution"
    COUNTED = "counted"


@dataclass(frozen=True)
class Reason:
    """Why a step stays. `other` is the step that breaks without it, or that depends on it."""

    why: Why
    other: int | None = None


def caveat(reasons: Mapping[int, Reason]) -> str:
    """Return the end of a claim."""
    counted = "Of a long loop, only four rounds were tried. "
    return counted * (Reason(Why.COUNTED) in reasons.values()) + "A shorter reproduction may exist."


class Stop(Exception):
    """Ends a run early. The result carries the best list so far."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unstable(Stop):
    """Replays that should have agreed did not."""

    def __init__(self, message: str) -> None:
        super().__init__(Status.UNSTABLE, message)


class Misled(Unstable):
    """A shortcut has changed a verdict. It is no longer taken, so the same way can be tried again."""


class NotReliable(Unstable):
    """The whole list has passed, or failed differently, after all."""


@dataclass(frozen=True)
class Counts:
    baseline: int
    search: int
    verify: int
    other: int
    candidates: int
    cache_hits: int

    @property
    def replays(self) -> int:
        return self.baseline + self.search + self.verify + self.other

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Counts":
        phases: Counter[Phase] = Counter()
        shortcuts: Counter[NoReplay | None] = Counter()
        for event in events:
            if isinstance(event, Replayed):
                phases[event.phase] += 1
            elif isinstance(event, Evaluated):
                shortcuts[event.shortcut] += 1
        baseline, verify = phases[Phase.BASELINE], phases[Phase.VERIFY]
        search = phases[Phase.SEARCH] + phases[Phase.PROOF]
        other = phases.total() - baseline - search - verify
        return cls(baseline, search, verify, other, shortcuts.total(), shortcuts[NoReplay.CACHED])


@dataclass(frozen=True)
class Result:
    status: Status
    message: str
    """This is the claim if the status is a verified one, and otherwise what stopped the run."""
    kept: Steps
    signature: Hashable = None
    reasons: Mapping[int, Reason] = field(default_factory=dict)
    control: ControlKind = ControlKind.NONE
    rate: Rate | None = None
    """How often the kept steps failed in fresh replays. Only a flaky failure has one."""
    shortest: Steps | None = None
    """These are the fewest steps that failed the same way, if more than those are kept."""

    @property
    def fewest(self) -> Steps:
        return self.kept if self.shortest is None else self.shortest
