"""How a run ended."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum

from pytest_reproseed.engine.events import Evaluated, Event, Phase, Replayed, Shortcut
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate


class Status(str, Enum):
    VERIFIED = "verified-one-minimal"
    VERIFIED_FLAKY = "verified-flaky"
    UNCONFIRMED = "unconfirmed"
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


class ControlKind(str, Enum):
    WITHOUT_FAULT = "passes-without-fault"
    SOMETIMES = "passes-sometimes"
    GOOD_BUILD = "passes-on-good-build"
    CRASH = "crash"
    NONE = "none"


class Why(str, Enum):
    NEEDED = "needed"
    BREAKS = "breaks-later-step"
    DEPENDENCY = "dependency"
    CONTROL = "control"
    PINNED = "pinned"
    STEADIES = "steadies"
    CAUTION = "caution"


@dataclass(frozen=True)
class Reason:
    """Why a step stays. `other` is the step that breaks without it, or that depends on it."""

    why: Why
    other: int | None = None


class Stop(Exception):
    """Ends a run early. The result carries the best list so far."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unstable(Stop):
    """Replays that should have agreed did not."""

    def __init__(self, message: str) -> None:
        super().__init__(Status.UNSTABLE, message)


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
        shortcuts: Counter[Shortcut | None] = Counter()
        for event in events:
            if isinstance(event, Replayed):
                phases[event.phase] += 1
            elif isinstance(event, Evaluated):
                shortcuts[event.shortcut] += 1
        baseline, verify = phases[Phase.BASELINE], phases[Phase.VERIFY]
        search = phases[Phase.SEARCH] + phases[Phase.PROOF]
        other = phases.total() - baseline - search - verify
        return cls(baseline, search, verify, other, shortcuts.total(), shortcuts[Shortcut.CACHED])


@dataclass(frozen=True)
class Proven:
    """What a run that reached its end adds to the ledger's best list."""

    status: Status
    message: str
    reasons: Mapping[int, Reason]
    control: ControlKind
    rate: Rate | None = None
    shortest: Steps | None = None


@dataclass(frozen=True)
class Result:
    status: Status
    message: str
    """The claim if verified, and otherwise what stopped the run."""
    kept: Steps
    signature: Hashable
    counts: Counts
    reasons: Mapping[int, Reason] = field(default_factory=dict)
    control: ControlKind = ControlKind.NONE
    rate: Rate | None = None
    """How often the kept steps failed in fresh replays. Only a `verified-flaky` result has one."""
    shortest: Steps | None = None
    """The fewest steps that failed the same way, if more than those are kept."""
