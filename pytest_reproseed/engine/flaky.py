"""The method for a failure that comes only sometimes: search, measure the result, prove it by counts."""

from collections.abc import Mapping, Sequence
from math import ceil, log, sqrt

from pytest_reproseed.engine.control import Control
from pytest_reproseed.engine.flaky_control import SometimesPasses
from pytest_reproseed.engine.flaky_search import search_flaky
from pytest_reproseed.engine.flaky_trials import ALPHA, FlakyTrials
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.proof import Proof
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import ControlKind, Proven, Reason, Status, Unstable, Why


class FlakyReduction:
    def __init__(
        self, trials: FlakyTrials, controls: Sequence[Control], *, confirm_runs: int, verify_hits: int
    ) -> None:
        self._trials = trials
        self._controls = controls
        self._confirm_runs = confirm_runs
        self._verify_hits = verify_hits
        self._sometimes = SometimesPasses(trials)
        self._proof = Proof(trials, confirm_runs)
        trials.controls = [*controls, self._sometimes]

    def run(self, baseline: Outcome) -> Proven:
        trials = self._trials
        self._reserve()
        trials.truncate(baseline)
        trials.resume(misses=ceil(3 / trials.pooled_rate().estimate))
        search_flaky(trials)
        while True:
            self._reserve()
            # Verifying is wasted if the list shrinks afterwards, and a needless step usually shows soon.
            if self._shrinks(ceil(2 / trials.pooled_rate().estimate)):
                continue
            rate = trials.measure_afresh(self._hits_wanted())
            trials.ledger.reserve = 0
            if rate is None:
                self._back_off("The failure became far rarer than it was in the baseline.")
            elif not trials.controlled(trials.current, self._confirm_runs):
                self._back_off("The control passed once and then did not.")
            elif not self._shrinks(misses := max(self._confirm_runs, rate.misses_needed(ALPHA))):
                reasons, control = self._proof.reasons, self._control()
                claim = _claim(reasons, control, rate, misses)
                return Proven(Status.VERIFIED_FLAKY, claim, reasons, control, rate)

    def _hits_wanted(self) -> int:
        """A better known rate spares each deletion some misses. Here the two costs add up to the least."""
        return max(self._verify_hits, ceil(-log(ALPHA) * sqrt(len(self._trials.current) / 2)))

    def _reserve(self) -> None:
        ledger = self._trials.ledger
        expected = ceil(self._verify_hits / self._trials.pooled_rate().estimate)
        # A run that cannot be verified should still get to shorten the list.
        ledger.reserve = max(self._verify_hits, min(expected, ledger.limits.max_replays // 4))

    def _shrinks(self, misses: int) -> bool:
        """Try each deletion until it has that many misses. They take turns, so no needless step waits long."""
        turn = ceil(0.5 / self._trials.pooled_rate().estimate)
        return any(self._proof.deletes_a_step(so_far) for so_far in (*range(turn, misses, turn), misses))

    def _back_off(self, complaint: str) -> None:
        if len(self._trials.history) == 1:
            raise Unstable(complaint)
        self._reserve()
        self._trials.back_off()
        search_flaky(self._trials)

    def _control(self) -> ControlKind:
        if self._controls:
            return self._controls[-1].kind
        return ControlKind.SOMETIMES if self._sometimes.has_passed(self._trials.current) else ControlKind.NONE


def _claim(reasons: Mapping[int, Reason], control: ControlKind, rate: Rate, misses: int) -> str:
    which = "No single unpinned step" if Reason(Why.PINNED) in reasons.values() else "No single step"
    loss = "the failure" if control is ControlKind.NONE else "the failure or its control"
    return (
        f"{which} can be deleted without losing {loss}, or making it rarer; {rate.hits} of {rate.runs} "
        f"fresh replays failed the same way. A step counts as needed after {misses} replays without it "
        f"and without the failure, which happens to a needless step at most {ALPHA:.0%} of the time. "
        "A shorter reproduction may exist."
    )
