"""Every replay goes through here: it is paid for, retried if it could not run, and announced."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from pytest_reproseed.engine.batch import Batch, Ready, Wish
from pytest_reproseed.engine.budget import Limits
from pytest_reproseed.engine.events import Event, Moved, Pace, Phase, Replayed, Started
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Counts, Proven, Result, Status, Stop

Replay = Callable[[Steps, Phase], Outcome]


class ReplayError(Exception):
    """A replay could not be carried out. The message is fit to show as it is."""


class Misuse(TypeError):
    """The replay function breaks its contract. A retry cannot help, so this reaches the caller."""


@dataclass(frozen=True)
class Bug:
    """The failure being pursued. `accepts` widens it for a subject whose signatures have volatile parts."""

    signature: Hashable
    accepts: Callable[[Hashable], bool] | None = None

    def shown_by(self, outcome: Outcome) -> bool:
        if outcome.verdict is not Verdict.FAILED:
            return False
        return self.accepts(outcome.signature) if self.accepts else outcome.signature == self.signature


class Ledger:
    def __init__(
        self,
        steps: Steps,
        replay: Replay,
        limits: Limits,
        clock: Callable[[], float],
        listener: Callable[[Event], None] | None = None,
    ) -> None:
        self.best = steps
        self.bug: Bug | None = None
        self.limits = limits
        self.reserve = 0
        """Replays that only verification may spend."""
        self.skipping: Replay | None = None
        """A faster replay whose outcomes are guesses, if the subject has one."""
        self.batch: Batch | None = None
        self.ready = Ready()
        self.resumed: Steps | None = None
        """Where an earlier run had got to."""
        self.foresee: Callable[[Result], None] = lambda result: None
        """Hears of the result that the replays about to run will probably confirm."""
        self.wants_artifacts = False
        """The replay for the artifacts is to ride along with the first verifying batch."""
        self.events: list[Event] = []
        self._replay = replay
        self._clock = clock
        self._listener = listener
        self._began = clock()
        self._replays = 0
        self._failures: list[tuple[Outcome, float]] = []

    @property
    def elapsed(self) -> float:
        return self._clock() - self._began

    def emit(self, event: Event) -> None:
        self.events.append(event)
        if self._listener:
            self._listener(event)

    def move_to(self, steps: Steps) -> None:
        if steps != self.best:
            self.best = steps
            self.emit(Moved(steps))

    def replay(self, phase: Phase, steps: Steps, using: Replay | None = None) -> Outcome:
        """A replay that raises is evidence of nothing, so it gets one more try and then ends the run."""
        if not using and self.ready.has(phase, steps):
            return self.ready.take(phase, steps)
        pace = Pace.SKIPPING if using and using is self.skipping else Pace.ALONE
        errors: list[str] = []
        while len(errors) < 2:
            self._pay(phase)
            self.emit(Started(self._replays + 1, phase, steps))
            began = self._clock()
            try:
                outcome = (using or self._replay)(steps, phase)
            except (Stop, Misuse) as stop:
                self.enter(phase, steps, None, self._clock() - began, str(stop))
                raise
            except KeyboardInterrupt:
                self.enter(phase, steps, None, self._clock() - began, "interrupted")
                raise
            except Exception as error:
                known = isinstance(error, ReplayError)
                errors.append(str(error) if known else f"{type(error).__name__}: {error}")
                self.enter(phase, steps, None, self._clock() - began, errors[-1])
            else:
                self.enter(phase, steps, outcome, self._clock() - began, pace=pace)
                return outcome
        raise Stop(Status.ERROR, errors[-1])

    def prefetch(self, wishes: Sequence[Wish]) -> None:
        """Run these at once if the subject can, for `replay` to hand out. It may as well do nothing."""
        wanted = [wish for wish in wishes if not self.ready.has(wish.phase, wish.steps)]
        # There must be room to repeat them alone.
        if (
            not self.batch
            or len(wanted) < 2
            or self._replays + 2 * len(wanted) + self.reserve > self.limits.max_replays
        ):
            return
        self._pay(wanted[0].phase)
        self.emit(Started(self._replays + 1, wanted[0].phase, wanted[0].steps))
        granted = self.batch(wanted)
        for wish, one in zip(wanted, granted, strict=True):
            self.enter(wish.phase, wish.steps, one.outcome, one.seconds, one.error, Pace.PARALLEL)
        self.ready.add(wanted, granted)

    def enter(
        self,
        phase: Phase,
        steps: Steps,
        outcome: Outcome | None,
        seconds: float,
        error: str = "",
        pace: Pace = Pace.ALONE,
    ) -> None:
        """Count a replay, also one that ran before this ledger existed."""
        self._replays += 1
        if (
            outcome
            and outcome.verdict is Verdict.FAILED
            and phase is not Phase.CONTROL
            and pace is not Pace.SKIPPING
        ):
            self._failures.append((outcome, seconds))
        self.emit(Replayed(self._replays, phase, steps, outcome, seconds, error, pace))

    def _pay(self, phase: Phase) -> None:
        reserve = 0 if phase is Phase.VERIFY else self.reserve
        held = f", of which {reserve} replays are held back for verification" if reserve else ""
        if self._replays + reserve >= self.limits.max_replays:
            spent = f"{self.limits.max_replays} replays"
        elif self.elapsed + reserve * self._last_hit_seconds() >= self.limits.max_seconds:
            spent = f"{self.limits.max_seconds:g} seconds"
        else:
            return
        raise Stop(Status.BUDGET_EXHAUSTED, f"The budget ran out: {spent}{held}.")

    def _last_hit_seconds(self) -> float:
        # Looked up late, because the baseline replays run before anyone knows which failure is the bug.
        hits = (took for failure, took in reversed(self._failures) if self.bug and self.bug.shown_by(failure))
        return next(hits, 0.0)

    def conclude(self, work: Callable[[], Proven]) -> Result:
        """Run `work`, and turn every way in which it can end into a result."""
        try:
            proven = work()
        except Stop as stop:
            return self.ended(stop.status, str(stop))
        except KeyboardInterrupt:
            return self.ended(Status.INTERRUPTED, "Interrupted before the result was verified.")
        return self.result_of(proven)

    def result_of(self, proven: Proven) -> Result:
        result = self.ended(proven.status, proven.message)
        return replace(
            result, reasons=proven.reasons, control=proven.control, rate=proven.rate, shortest=proven.shortest
        )

    def ended(self, status: Status, message: str) -> Result:
        return Result(status, message, self.best, self.bug and self.bug.signature, Counts.of(self.events))
