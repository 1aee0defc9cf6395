"""Try one fault at a time until one makes the same failure come every time, and check what it leads to."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Verdict, kind_of
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Unstable
from pytest_reproseed.provoke.diagnosis import Diagnosis, diagnose, is_forced
from pytest_reproseed.provoke.suspects import Suspects
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runtime.faults import Fault, Suspect
from pytest_reproseed.subject.protocol import Replay, Waiting
from pytest_reproseed.subject.replays import Replays

# The long test is slow to replay, so the short one supplies the rest of the streak.
_LEAST_IN_A_ROW, _MOST_IN_A_ROW, _LONGEST_STREAK = 5, 15, 60
# The chance that a fault with no effect gets its run of failures by luck.
_LUCK = 0.001
# For a test that has not failed by itself: this, plus the time of as many runs.
_PROBING_SECONDS, _PROBING_RUNS = 90, 20
# Such a test fails under any fault, so each one costs a whole diagnosis.
_MOST_IF_IT_ALWAYS_FAILS = 2

_PAIRS = "pair(s) of holds"
# These are ever more the test's own doing. None is a fault that is merely too harsh.
_BLAME = (
    Finding.ERROR_REPLY,
    Finding.APP_RACE,
    Finding.UNDECIDED,
    Finding.ACTED_WHILE_PENDING,
    Finding.IMPATIENT_TEST,
    None,
)


@dataclass(frozen=True)
class Provoked:
    faults: dict[int, Fault]
    failures: list[Replay]
    diagnosis: Diagnosis
    is_forced: bool = False
    """The replays show that the fault decides the race, so no long streak has to."""

    def after_a_broken_request(self) -> list[int]:
        """A correct app fails too while its requests do, so passing without that fault vouches for no later step."""
        replay, faults = self.failures[0], self.faults.values()
        broken = [
            sent.began
            for fault in faults
            if fault.breaks_a_request
            for sent in fault.held_in(replay.exchanges)
        ]
        return [span.step for span in replay.spans if broken and span.ended > broken[0]]


class Provoker:
    def __init__(
        self, replays: Replays, rate: Rate, is_wanted: Callable[[Replay, Sequence[Fault]], bool]
    ) -> None:
        """`rate` is how often the failure comes with no fault."""
        self.sporadic = False
        """A failure came under a fault, and then did not."""
        self._replays = replays
        self._is_wanted = is_wanted
        self._fails_anyway = rate.hits > 0
        self._always_fails = rate.hits == rate.runs
        self._needs_force = self._always_fails
        self._in_a_row = min(_MOST_IN_A_ROW, max(_LEAST_IN_A_ROW, _streak_beyond_luck(rate)))
        self._tried: Counter[str] = Counter()
        self._too_harsh = 0
        self._untried = 0
        self._seen: set[Suspect] = set()

    def run(self, suspects: Suspects, *, seconds_a_run: float | None) -> Provoked | None:
        """Try the suspects that are new. With `seconds_a_run`, give up after a time that suits such a test."""
        ledger = self._replays.ledger
        seconds = _PROBING_SECONDS + _PROBING_RUNS * seconds_a_run if seconds_a_run else float("inf")
        deadline = ledger.elapsed + seconds
        for faults in suspects.raced()[:_MOST_IF_IT_ALWAYS_FAILS] if self._always_fails else suspects:
            if faults in self._seen or not all(map(self._replays.subject.listing.can_add, faults)):
                continue
            self._seen.add(faults)
            # A page with many requests would otherwise never get to its timers, or to the slow CPU.
            if ledger.elapsed > deadline and not faults[0].acts_on_pages:
                self._untried += 1
                continue
            is_pair = len(faults) > 1 and not faults[0].acts_on_pages
            self._tried.update([_PAIRS] if is_pair else [fault.noun for fault in faults])
            if provoked := self._try({self._replays.add(fault): fault for fault in faults}):
                self._needs_force = True
                return provoked
        self._untried += 0 if self._always_fails else suspects.left_out
        return None

    def account(self) -> str:
        """Return what was tried, in words."""
        if not (tried := ", ".join(f"{count} {noun}" for noun, count in self._tried.items())):
            return "There was no browser traffic to disturb."
        harsh = f" {self._too_harsh} only outlasted the test's own timeouts." if self._too_harsh else ""
        untried = f" {self._untried} more were left out to save time." if self._untried else ""
        return f"Tried, one at a time: {tried}.{harsh}{untried}"

    def _try(self, added: dict[int, Fault]) -> Provoked | None:
        steps, faults = (*self._replays.whole, *added), list(added.values())
        failures: list[Replay] = []
        diagnosis, forced = None, False
        while len(failures) < (_LEAST_IN_A_ROW if forced else self._in_a_row):
            replay = self._replays.run(Phase.PROVOKE, steps)
            if not (
                replay.outcome.verdict is Verdict.FAILED
                and all(fault.came_about(replay.exchanges) for fault in faults)
                and self._is_wanted(replay, faults)
                and len({kind_of(failure.outcome.signature) for failure in (*failures, replay)}) == 1
            ):
                self.sporadic |= bool(failures)
                return None
            failures.append(replay)
            # Before the rest of the runs, each of which would sit out a timeout if the fault is too harsh.
            if len(failures) == 2 and not (diagnosis := diagnose(self._replays, steps, faults, replay)):
                # A test that fails by itself may have passed the control by luck.
                self._too_harsh += not self._fails_anyway
                return None
            if diagnosis:
                forced = all(is_forced(failure, faults, diagnosis) for failure in failures)
                # No streak can show that a fault matters to a test that has never passed, or whose luck has misled us.
                if self._needs_force and not forced:
                    return None
        assert diagnosis
        return Provoked(added, failures, diagnosis, forced)


def rule_out_luck(replays: Replays, steps: Steps, rate: Rate, streak: int) -> None:
    """A failure that is frequent anyway can come many times in a row under a fault that does nothing."""
    wanted, misses = _streak_beyond_luck(rate), 0
    while streak < wanted:
        if replays.shows_the_bug(replays.run(Phase.PROVOKE, steps, waiting=Waiting.SHORT)):
            streak += 1
        elif (misses := misses + 1) > 1:
            raise Unstable("Under the fault, the failure still did not come every time.")
        else:
            streak = 0


def diagnose_again(replays: Replays, steps: Steps, provoked: Provoked) -> Diagnosis | None:
    """Deleted steps can change what the fault shows, and it is the short test that gets read."""
    faults = list(provoked.faults.values())
    for _ in range(2):
        replay = replays.run(Phase.PROVOKE, steps)
        if replays.shows_the_bug(replay) and all(fault.came_about(replay.exchanges) for fault in faults):
            return diagnose(replays, steps, faults, replay)
    return None


def blames_the_test_more(later: Diagnosis | None, first: Diagnosis) -> bool:
    return _BLAME.index(later.finding if later else None) > _BLAME.index(first.finding)


def _streak_beyond_luck(rate: Rate) -> int:
    """Return how many failures in a row a fault with no effect is unlikely to get, given how little `rate` tells."""
    streak, chance = 0, 1.0
    while chance > _LUCK and streak < _LONGEST_STREAK:
        chance *= Rate(rate.hits + streak, rate.runs + streak).estimate
        streak += 1
    return streak
