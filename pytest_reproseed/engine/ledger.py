"""Every replay goes through the ledger, which charges the budget, retries what could not run, and records it."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from pytest_reproseed.engine.events import Event, Pace, Phase, Replayed
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result, Status, Stop

# Telling a rare failure from none takes about this many times the replays.
_FLAKY_FACTOR = 10


class Limit(str, Enum):
    REPLAYS = "replays"
    SECONDS = "seconds"


@dataclass(frozen=True)
class Limits:
    max_replays: int
    max_seconds: float


@dataclass(frozen=True)
class Budget:
    """Limits for one run. One that is left out grows with the number of steps."""

    max_replays: int | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("max_replays", self.max_replays), ("max_seconds", self.max_seconds)):
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value!r}")

    def for_steps(self, count: int, *, flaky: bool = False) -> Limits:
        factor = _FLAKY_FACTOR if flaky else 1
        return Limits(
            self.max_replays or (60 + 10 * count) * factor,
            self.max_seconds or (300 + 30 * count) * factor,
        )


class ReplayError(Exception):
    """A replay could not be carried out. The message is fit to show as it is."""


class Misuse(TypeError):
    """The replay function breaks its contract. A retry cannot help, so this reaches the caller."""


@dataclass(frozen=True)
class Request:
    """A replay that the method expects to need, and that may run beside others."""

    phase: Phase
    steps: Steps
    agrees: Callable[[Outcome], bool]
    """Load distorts timing, so any other outcome is checked by replaying alone."""


@dataclass(frozen=True)
class Reply:
    outcome: Outcome | None
    seconds: float
    error: str = ""


Replayer = Callable[[Steps, Phase], Outcome]
Batch = Callable[[Sequence[Request]], Sequence[Reply]]


class Ledger:
    """It also knows the best list so far and the bug, so that a run which ends early has a result."""

    def __init__(self, steps: Steps, replay: Replayer, limits: Limits, clock: Callable[[], float]) -> None:
        self.best = steps
        self.bug: Bug | None = None
        self.limits = limits
        self.reached: Limit | None = None
        """This limit refused a replay."""
        self.reserve = 0
        """So many replays are held back for verification."""
        self.events: list[Event] = []
        self.replays: list[Replayed] = []
        self._replay = replay
        self._clock = clock
        self._began = clock()
        self._prefetched: defaultdict[tuple[Phase, Steps], deque[Outcome]] = defaultdict(deque)

    @property
    def elapsed(self) -> float:
        return self._clock() - self._began

    def replay(
        self, phase: Phase, steps: Steps, using: Replayer | None = None, pace: Pace = Pace.ALONE
    ) -> Outcome:
        """Run one replay. One that raises is evidence of nothing, so it gets one more try and then ends the run."""
        if not using and self.has_prefetched(phase, steps):
            return self._prefetched[phase, steps].popleft()
        errors: list[str] = []
        while len(errors) < 2:
            self._pay(phase)
            began = self._clock()
            try:
                outcome = (using or self._replay)(steps, phase)
            except (Stop, Misuse, KeyboardInterrupt) as stop:
                self.enter(phase, steps, Reply(None, self._clock() - began, str(stop) or "interrupted"))
                raise
            except Exception as error:
                known = isinstance(error, ReplayError)
                errors.append(str(error) if known else f"{type(error).__name__}: {error}")
                self.enter(phase, steps, Reply(None, self._clock() - began, errors[-1]))
            else:
                self.enter(phase, steps, Reply(outcome, self._clock() - began), pace)
                return outcome
        raise Stop(Status.ERROR, errors[-1])

    def has_prefetched(self, phase: Phase, steps: Steps) -> bool:
        return bool(self._prefetched.get((phase, steps)))

    def forget_prefetched(self) -> None:
        """Call this when the same steps have come to mean other replays."""
        self._prefetched.clear()

    def prefetch(self, batch: Batch | None, requests: Sequence[Request]) -> None:
        """Run these at once if that is possible, for `replay` to hand out later."""
        wanted = [request for request in requests if not self.has_prefetched(request.phase, request.steps)]
        # There must be room to repeat them alone.
        room = self.limits.max_replays - len(self.replays) - self.reserve
        if not batch or len(wanted) < 2 or 2 * len(wanted) > room:
            return
        self._pay(wanted[0].phase)
        pairs = list(zip(wanted, batch(wanted), strict=True))
        # Replays of one list stand or fall together, since picking those that agree would hide flakiness.
        odd = {
            (request.phase, request.steps)
            for request, reply in pairs
            if not (reply.outcome and request.agrees(reply.outcome))
        }
        # If the failure itself did not survive the load, then its absence elsewhere shows nothing.
        is_spoilt = any(phase in (Phase.BASELINE, Phase.VERIFY) for phase, _ in odd)
        for request, reply in pairs:
            set_aside = is_spoilt or (request.phase, request.steps) in odd
            self.enter(request.phase, request.steps, reply, Pace.PARALLEL, set_aside=set_aside)
            if reply.outcome and not set_aside:
                # The search accepts any outcome, so nothing has shown that its misses owe nothing to the load.
                is_guess = reply.outcome.hasty or request.phase is Phase.SEARCH
                self._prefetched[request.phase, request.steps].append(replace(reply.outcome, hasty=is_guess))

    def enter(
        self, phase: Phase, steps: Steps, reply: Reply, pace: Pace = Pace.ALONE, *, set_aside: bool = False
    ) -> None:
        """Record a replay, also one that ran before this ledger existed."""
        number = len(self.replays) + 1
        event = Replayed(number, phase, steps, reply.outcome, reply.seconds, reply.error, pace, set_aside)
        self.replays.append(event)
        self.events.append(event)

    def outcomes(self, phase: Phase) -> list[Outcome]:
        """Return the outcomes of that phase which count."""
        counted = (event for event in self.replays if event.phase is phase and not event.set_aside)
        return [event.outcome for event in counted if event.outcome]

    def result(self, status: Status, message: str) -> Result:
        return Result(status, message, self.best, self.bug and self.bug.signature)

    def conclude(self, work: Callable[[], Result]) -> Result:
        """Run `work`, and turn every way in which it can end into a result."""
        try:
            return work()
        except Stop as stop:
            return self.result(stop.status, str(stop))
        except KeyboardInterrupt:
            return self.result(Status.INTERRUPTED, "Interrupted before the result was verified.")

    def _pay(self, phase: Phase) -> None:
        reserve = 0 if phase is Phase.VERIFY else self.reserve
        held = f", of which {reserve} replays are held back for verification" if reserve else ""
        if len(self.replays) + reserve >= self.limits.max_replays:
            self.reached, spent = Limit.REPLAYS, f"{self.limits.max_replays} replays"
        elif self.elapsed + reserve * self._last_hit_seconds() >= self.limits.max_seconds:
            self.reached, spent = Limit.SECONDS, f"{self.limits.max_seconds:g} seconds"
        else:
            return
        raise Stop(Status.BUDGET_EXHAUSTED, f"The budget ran out: {spent}{held}.")

    def _last_hit_seconds(self) -> float:
        for event in reversed(self.replays) if self.bug else ():
            is_real = event.phase is not Phase.CONTROL and event.pace is not Pace.SKIPPING
            if is_real and self.bug and event.outcome and self.bug.shown_by(event.outcome):
                return event.seconds
        return 0.0
