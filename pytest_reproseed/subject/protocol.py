"""What the pipeline asks of a subject: to list its steps, to replay some of them, and to write some out."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol

from pytest_reproseed.browser.activity import Activity, Change
from pytest_reproseed.browser.artifacts import ArtifactRecorder
from pytest_reproseed.engine.ledger import Budget, ReplayError
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.result import Result
from pytest_reproseed.runner.messages import Expected
from pytest_reproseed.runtime.faults import Fault, Timed
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange


class Subject(Protocol):
    """A scenario file or a marked test. It keeps no verdicts: all that it learns comes back as values."""

    @property
    def listing(self) -> "Listing": ...

    def labels(self, times: Mapping[int, float]) -> list["StepLabel"]:
        """Return how its steps read, with these milliseconds in place of their own."""

    def replay(self, steps: Steps, options: "ReplayOptions") -> "Replay":
        """Run those steps from a clean state. Raise ReplayError for what is evidence of nothing."""

    def recognize(self, failures: Sequence["Replay"], baseline: Sequence["Replay"]) -> "Target":
        """Return what replays that failed in one way have in common."""

    def write(self, steps: Steps, options: "WriteOptions") -> "Written": ...

    def file_names(self) -> Iterator[str]:
        """Yield names for the emitted test, the plainest first."""


# Listing the steps


class Flakiness(Enum):
    REFUSED = auto()
    """Replays that disagree end the run."""
    POSSIBLE = auto()
    DECLARED = auto()
    """A few failures in a row are not taken for a reliable one."""


class OwnRun(Protocol):
    """How a test ended when pytest ran it, with no gateway and nobody watching. `str` gives it in words."""

    @property
    def failed(self) -> bool: ...

    def is_at(self, signature: Hashable) -> bool:
        """Return whether it failed in the same place as that failure, with the same kind of error."""

    def is_like(self, target: "Target") -> bool:
        """Return whether it also had the same values."""


class Repairer(Protocol):
    """A subject whose source can be given a wait has one of these."""

    def candidates(self, point: "WaitPoint", cured: "Replay", late: Sequence[Exchange]) -> Iterator[str]:
        """Yield texts for the subject's file, the best first. `cured` waited at that point, for `late`."""

    def as_test(self, text: str, faults: Sequence["Fault"], runs: int) -> str:
        """Return a module that runs the test in that text so many times, under those faults."""


AtOnce = Callable[[Sequence[tuple[Steps, "ReplayOptions"]]], Sequence["Replay | ReplayError"]]


@dataclass(frozen=True)
class PastTheBrowser:
    """What a test sends in other ways than through a page."""

    resets: Mapping[int, str] = field(default_factory=dict)
    """With no steps, the app on each of those ports got that request to reset itself."""
    steps_talk: bool = False
    """Its steps send a request, a query or a command."""
    ports: frozenset[int] = frozenset()
    """The apps on these got a request."""


@dataclass(frozen=True)
class Listing:
    """What is known of a subject once it has run for the first time."""

    problem: Problem
    first: "Replay | None"
    """This is a replay of all steps, which counts towards the baseline."""
    flakiness: Flakiness
    own_run: OwnRun | None = None
    """It is None if the test's own run was that first replay."""
    rules: Rules = field(default_factory=Rules)
    budget: Budget = field(default_factory=Budget)
    setup: Sequence[str] = ()
    gains_by_skipping_time: bool = False
    replay_at_once: AtOnce | None = None
    lanes: "Callable[[ReplayOptions], int] | None" = None
    """If replays run at once only on spare workers, this says how many can just now."""
    is_isolated: bool = False
    """Another process can run its test while this one replays."""
    repairer: "Repairer | None" = None
    can_add: Callable[[Fault], bool] = lambda fault: True
    """It says whether the subject can be replayed and written with that fault."""
    past_the_browser: Callable[[], PastTheBrowser] = PastTheBrowser
    """This takes a few replays."""
    emptied: tuple[str, ...] = ()
    """The test's framework empties the servers and files whose names end so."""
    starts_clean: bool = False
    """The user has said so, by the subject's own means."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class StepLabel:
    id: str
    source: str
    timed: Timed | None = None


# Replaying some of them


@dataclass(frozen=True)
class WaitPoint:
    """Here the test reads the page or acts on it, and could have waited first."""

    where: str
    moment: float
    key: Hashable = None
    """By this the subject finds it again in another replay."""


@dataclass(frozen=True)
class Treatment:
    """This is done to a replay, to see whether it then gets past a failure."""

    failure: Hashable
    point: WaitPoint | None
    """With None, the test waits before each of its reads and actions, and must pass to its end."""
    before_replay: Callable[[Network], object]
    wait: Callable[[Network], object]


class Waiting(Enum):
    """How long a step waits for something that does not come."""

    FULL = auto()
    UNTIL_IDLE = auto()
    """It has its full time, but gives up once the page has nothing left to do."""
    SHORT = auto()
    """It also gives up after a few times what the whole test needed. Such a miss is only a guess."""


@dataclass(frozen=True)
class ReplayOptions:
    faults: Mapping[int, Fault] = field(default_factory=dict)
    times: Mapping[int, float] = field(default_factory=dict)
    """These steps get other milliseconds than their own."""
    inlined: Mapping[int, str] = field(default_factory=dict)
    """These steps are calls, and that source runs in their place."""
    waiting: Waiting = Waiting.FULL
    target: "Target | None" = None
    """With none, all steps are replayed to see how they fail. With one, any other error is a broken step."""
    known: Sequence["Replay"] = ()
    """These are the replays of all steps so far."""
    skips_time: bool = False
    in_new_process: bool = False
    treatment: Treatment | None = None
    artifacts: ArtifactRecorder | None = None


@dataclass(frozen=True)
class StepSpan:
    step: int
    began: float
    ended: float
    only_watches: bool = False
    """It waits or checks, so whatever happens meanwhile follows from an earlier step."""


@dataclass(frozen=True, eq=False)
class Replay:
    """All that one replay showed. Moments are by `time.monotonic`."""

    outcome: Outcome
    options: ReplayOptions = field(default_factory=ReplayOptions)
    seconds: float = 0.0
    in_words: str = ""
    """This completes "the replay ...", as in "failed at line 3"."""
    hung: bool = False
    crash: frozenset[str] | None = None
    """If the app crashed and the failure says no more than that, these signs tell its cause from others."""
    has_a_broken_step: bool = False
    """A step could not run, and the outcome is a failure all the same."""
    route: str = ""
    """This is the page's path at the failure."""
    seam: str = ""
    """This selector was acted on last before the failure."""
    spans: Sequence[StepSpan] = ()
    """They are in order, and a step in a loop has several."""
    selectors: Sequence[tuple[float, str]] = ()
    """Each was acted on at that moment."""
    exchanges: Sequence[Exchange] = ()
    blocked: Sequence[str] = ()
    actions: Sequence[tuple[float, float]] = ()
    """Each action gave its last input between these two moments."""
    loads: Sequence[tuple[float, float]] = ()
    """In these times the test was loading a page, and so waiting for its document."""
    action_points: Sequence[WaitPoint] = ()
    """There is one before each of the actions."""
    activities: Sequence[Activity] = ()
    """These are the timers and animations of the last documents. The replays of a search have none."""
    changes: Sequence[Change] = ()
    """These came about while a treatment made the test wait at one point."""
    page_name: str = ""
    """The test's source has this expression for the page in which they did."""
    reads: Sequence[WaitPoint] = ()
    """They are in order. The last is the failure's own, or else the closest before it."""
    least_timeout_ms: float = 5000
    failed_waiting: bool = False
    """The last read is the call that failed, and it did its own waiting."""
    timed_out: bool = False
    """The failure came from a call that waited for as long as the test allows."""
    body_began: float = 0.0
    failed_at: float = float("inf")
    ended: float = 0.0
    has_browser: bool = True
    warnings: Sequence[str] = ()
    details: Any = None
    """Only the subject that made the replay looks at this."""

    @property
    def began(self) -> float:
        """A fixture may have opened the page before the first step."""
        firsts = [span.began for span in self.spans[:1]] + [sent.began for sent in self.exchanges[:1]]
        return min(firsts, default=self.ended)


def blocked_hint(blocked: Sequence[str]) -> str:
    origins = ", ".join(sorted(set(blocked)))
    return (
        f"\nReplays could not reach {origins}. If the test needs that, list it in reproseed_allow."
        if blocked
        else ""
    )


@dataclass(frozen=True, eq=False)
class InnerStep:
    """This is one statement of a helper."""

    text: str
    """The test could have it like this. It is empty if the statement cannot stand there."""
    bare_text: str
    """This serves if nothing uses the names that it binds."""
    binds: frozenset[str]
    uses: frozenset[str]
    """Other statements of the helper bind these names."""


@dataclass(frozen=True)
class Target:
    """The failure that is pursued, and what its replays say about the steps."""

    bug: Bug
    failures: Sequence[Replay]
    expected: Expected
    """By this another process can tell the same failure."""
    has_values: Callable[[Hashable], bool]
    """It says whether a failure has the values of one that was seen."""
    agreed: bool
    """All of them had the same values."""
    start: Steps
    """The search starts from these steps."""
    cautious: Sequence[Steps]
    """These lists keep every action before the failure. The shortest comes first."""
    guesses: Sequence[Steps] = ()
    """The search tries these lists first, until one fails in the same way."""
    helpers: Mapping[int, Sequence[InnerStep]] = field(default_factory=dict)
    """These steps call a helper, which has those statements."""
    never_repeats: bool = False
    growth: str | None = None
    """If a value grows from each replay to the next, this says how."""
    is_surely_reset: bool = True
    """Otherwise an earlier replay may have left state."""
    waits: frozenset[int] = frozenset()
    """These steps waited for something."""
    pins: Mapping[int, str] = field(default_factory=dict)
    """These steps stay, each for that reason."""
    good_build_pins: Mapping[int, str] = field(default_factory=dict)
    """These stay too if the control is a good build, which could pass without them by luck."""
    same_build_pins: Mapping[int, str] = field(default_factory=dict)
    """These stay too if the control runs on this build, which cannot tell whether a correct app needs them."""


# Writing some of them out


@dataclass(frozen=True)
class Style:
    standalone: bool = False
    xfail: bool = False
    allow: tuple[str, ...] = ()
    defect: bool = False
    """The test asserts the bug, and so passes until that is fixed."""


@dataclass(frozen=True)
class WriteOptions:
    style: Style
    target: Target | None = None
    faults: Mapping[int, Fault] = field(default_factory=dict)
    times: Mapping[int, float] = field(default_factory=dict)
    inlined: Mapping[int, str] = field(default_factory=dict)
    known: Sequence[Replay] = ()
    failure: Replay | None = None
    """This is a replay of those very steps that showed the bug, if there is one."""
    runs: int = 1
    result: Result | None = None
    """It is given for the test that the user gets, and not for one that is only run as a control."""
    docstring: str = ""
    folder: Path | None = None
    """Further files are to stand in this folder."""


@dataclass(frozen=True)
class Written:
    source: str
    diff: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
