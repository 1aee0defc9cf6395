"""Try one fault at a time, until one makes the same failure come every time."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.provoke.finding import Diagnosis, diagnose
from pytest_reproseed.provoke.stage import Fault, Stage, Trace
from pytest_reproseed.provoke.suspects import Suspects

# The long test is slow to replay, so the short one supplies the rest of the streak.
_LEAST_IN_A_ROW, _MOST_IN_A_ROW, _LONGEST_STREAK = 5, 15, 60
# The chance that a fault with no effect gets its run of failures by luck.
_LUCK = 0.001
# For a test that has not failed by itself: this, plus the time of as many runs.
_PROBING_SECONDS, _PROBING_RUNS = 90, 20


def streak_beyond_luck(rate: Rate) -> int:
    """How many failures in a row a fault with no effect is unlikely to get, given how little `rate` tells."""
    streak, chance = 0, 1.0
    while chance > _LUCK and streak < _LONGEST_STREAK:
        chance *= Rate(rate.hits + streak, rate.runs + streak).estimate
        streak += 1
    return streak


@dataclass(frozen=True)
class Provoked:
    faults: dict[int, Fault]
    """By step."""
    failures: list[Trace[Any]]
    diagnosis: Diagnosis


class Provoker:
    def __init__(
        self, ledger: Ledger, stage: Stage, rate: Rate, wanted: Callable[[Trace[Any], Sequence[Fault]], bool]
    ) -> None:
        """`rate` is how often the failure comes with no fault."""
        self.sporadic = False
        """Whether a failure came under a fault, and then did not."""
        self._ledger = ledger
        self._stage = stage
        self._wanted = wanted
        self._fails_anyway = rate.hits > 0
        self._in_a_row = min(_MOST_IN_A_ROW, max(_LEAST_IN_A_ROW, streak_beyond_luck(rate)))
        self._tried: Counter[str] = Counter()
        self._untried = 0

    def run(self, suspects: Suspects, *, seconds_a_run: float | None) -> Provoked | None:
        """With `seconds_a_run`, give up after a time that suits a test of that length."""
        whole = self._ledger.best
        seconds = _PROBING_SECONDS + _PROBING_RUNS * seconds_a_run if seconds_a_run else float("inf")
        deadline = self._ledger.elapsed + seconds
        for faults in suspects:
            # A page with many requests would otherwise never get to the slow CPU.
            if self._ledger.elapsed > deadline and not faults[0].cpu:
                self._untried += 1
                continue
            self._tried["slow" if faults[0].cpu else "pair" if len(faults) > 1 else "hold"] += 1
            added = {self._stage.add(fault): fault for fault in faults}
            if provoked := self._try((*whole, *added), added):
                return provoked
        self._untried += suspects.left_out
        return None

    def _try(self, steps: Steps, added: dict[int, Fault]) -> Provoked | None:
        faults = list(added.values())
        failures: list[Trace[Any]] = []
        diagnosis = None
        while len(failures) < self._in_a_row:
            self._ledger.replay(Phase.PROVOKE, steps)
            trace = self._stage.traces[-1]
            if not (
                trace.outcome.verdict is Verdict.FAILED
                and all(fault.came_about(trace.exchanges) for fault in faults)
                and self._wanted(trace, faults)
                and self._alike(trace, failures)
            ):
                self.sporadic |= bool(failures)
                return None
            failures.append(trace)
            # Before the rest of the runs, each of which would sit out a timeout if the fault is too harsh.
            if len(failures) == 2 and not (
                diagnosis := diagnose(self._ledger, self._stage, steps, faults, trace)
            ):
                # A test that fails by itself may have passed the control by luck.
                self._tried["harsh"] += not self._fails_anyway
                return None
        assert diagnosis
        return Provoked(added, failures, diagnosis)

    def _alike(self, trace: Trace[Any], earlier: list[Trace[Any]]) -> bool:
        kind = self._stage.kind
        return not earlier or kind(trace.outcome.signature) == kind(earlier[0].outcome.signature)

    def account(self) -> str:
        """What was tried, in words."""
        words = {"hold": "held response(s)", "slow": "slow CPU(s)", "pair": "pair(s) of holds"}
        tried = ", ".join(f"{self._tried[key]} {text}" for key, text in words.items() if self._tried[key])
        if not tried:
            return "There was no browser traffic to disturb."
        harsh = (
            f" {self._tried['harsh']} only outlasted the test's own timeouts." if self._tried["harsh"] else ""
        )
        untried = f" {self._untried} more were left out to save time." if self._untried else ""
        return f"Tried, one at a time: {tried}.{harsh}{untried}"
