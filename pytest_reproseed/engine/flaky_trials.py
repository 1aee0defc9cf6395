"""Trials of a failure that comes only sometimes: one hit settles a candidate, and one miss does not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Bug, Ledger
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Unstable
from pytest_reproseed.engine.trials import Answer, Trial, Trials

ALPHA = 0.01
"""The chance that a step which makes no difference is taken for a needed one."""

# A list that fails this many times less often than the whole one has lost a step that matters.
_RARER = 3
# Wald's sequential test between the usual rate and the rarer one. Only a wrong "rare" keeps a step.
_SURE_USUAL, _SURE_RARE = log(20), -log(1000)
# What it takes to know the usual rate well enough for that test.
_USUAL_HITS, _USUAL_RUNS = 20, 150


@dataclass(frozen=True)
class Tally:
    hits: int
    misses: int
    broken: int

    @property
    def rate(self) -> Rate:
        """Among the replays that ran to their end."""
        return Rate(self.hits, self.hits + self.misses)

    @property
    def overall(self) -> Rate:
        return Rate(self.hits, self.hits + self.misses + self.broken)

    @property
    def ran(self) -> Rate:
        return Rate(self.rate.runs, self.overall.runs)


class FlakyTrials(Trials):
    """Every list in the history has been seen to fail, truncated ones included."""

    def __init__(
        self, problem: Problem, ledger: Ledger, bug: Bug, baseline: Sequence[Outcome], confirm_runs: int
    ) -> None:
        super().__init__(problem, ledger, bug, tolerate_mixed=False)
        self.seen[self.current] = list(baseline)
        self._baseline = list(baseline)
        self._confirm_runs = confirm_runs
        self._usual_rate: float | None = None
        self._rare: set[Steps] = set()

    def take_over(self, earlier: Trials) -> None:
        """Go on from where the rules for a reliable failure stopped, with all that they saw."""
        for steps, outcomes in earlier.seen.items():
            self.seen.setdefault(steps, []).extend(outcomes)
        for steps in filter(self.has_reproduced, earlier.history[1:]):
            self._advance(steps)
        # The candidate whose replays disagreed did reproduce, and may be the only proof that a list can pass.
        for steps in filter(self.has_reproduced, earlier.seen):
            if set(steps) < set(self.current) and Outcome.passed() in self.seen[steps]:
                self._advance(steps)

    def replay(self, phase: Phase, steps: Steps) -> Outcome:
        outcome = self.ledger.replay(phase, steps)
        self.seen.setdefault(steps, []).append(outcome)
        return outcome

    def tally(self, outcomes: Iterable[Outcome]) -> Tally:
        hits = misses = broken = 0
        for outcome in outcomes:
            if self.bug.shown_by(outcome):
                hits += 1
            elif outcome.verdict is Verdict.BROKEN:
                broken += 1
            else:
                misses += 1
        return Tally(hits, misses, broken)

    def pooled_rate(self) -> Rate:
        """Every list that holds the current one had the chance to fail, also one that was passed over."""
        current = set(self.current)
        supersets = (seen for steps, seen in self.seen.items() if current.issubset(steps))
        return self.tally(outcome for seen in supersets for outcome in seen).rate

    def ran(self) -> Rate:
        """How often lists that are known to work ran to their end."""
        return self.tally(outcome for steps in self.history for outcome in self.seen[steps]).ran

    def probe(self, candidate: Steps) -> Trial:
        """One more replay, unless the candidate has reproduced before."""
        before = len(self.seen.get(candidate, ()))

        def judge(seen: list[Outcome]) -> Answer | None:
            if any(map(self.bug.shown_by, seen)):
                return Answer.ADOPTED
            return Answer.MISSED if len(seen) > before else None

        return self._decide(candidate, Phase.SEARCH, judge, confirm_runs=1)

    def attempt(self, candidate: Steps, phase: Phase, *, hits: int = 1, misses: int = 1) -> Trial:
        """One reproduction is enough whatever `hits` says, and broken replays are not misses."""

        def judge(seen: list[Outcome]) -> Answer | None:
            tally = self.tally(seen)
            if tally.hits:
                return Answer.ADOPTED
            if tally.misses >= misses:
                return Answer.MISSED
            # A candidate that has run to its end once is not simply short of a step.
            patience = misses if tally.misses else 0
            return Answer.MISSED if tally.broken and tally.broken >= self._breaks() + patience else None

        trial = self._decide(candidate, phase, judge, self._confirm_runs)
        if trial.answer is not Answer.MISSED:
            return trial
        ran = [outcome for outcome in self.seen[candidate] if outcome.verdict is not Verdict.BROKEN]
        return Trial(Answer.MISSED, ran[-1]) if ran else trial

    def _breaks(self) -> int:
        """How many broken replays show that a candidate cannot run: few, unless good lists break too."""
        own = self.tally(self.seen[self.current]).ran
        evidence = [self.ran(), own] if own.hits < own.runs else [self.ran()]
        return max(self._confirm_runs, *(rate.misses_needed(ALPHA) for rate in evidence))

    def truncate(self, hit: Outcome) -> None:
        """The shorter list has to reproduce: a search on one that cannot would cost hundreds of replays."""
        if hit.index is None or hit.index not in self.current or not self._trust_failing_step:
            return
        self.failing_step = hit.index
        shorter = self.problem.up_to(self.current, hit.index)
        if shorter == self.current:
            return
        if not self.attempt(shorter, Phase.SEARCH, misses=self.pooled_rate().misses_needed(ALPHA)).adopted:
            self._trust_failing_step = False
            self.failing_step = None

    def _objection(self, candidate: Steps, confirm_runs: int) -> Answer | None:
        if self.check_controls and not self._frequent(candidate):
            return Answer.MIXED
        return super()._objection(candidate, confirm_runs)

    def acceptable(self, steps: Steps) -> bool:
        return self._frequent(steps) and self.controlled(steps)

    def measure_afresh(self, hits: int) -> Rate | None:
        """Fresh replays of the current list up to that many hits. None if it fails far too rarely."""
        fresh: list[Outcome] = []
        while (tally := self.tally(fresh)).hits < hits:
            if self._usual_rate is None and self._looks_rarer(tally.overall):
                self._learn_usual_rate()
            if self._evidence(tally.overall) <= _SURE_RARE:
                self._rare.add(self.current)
                return None
            fresh.append(self.replay(Phase.VERIFY, self.current))
        return tally.rate

    def _looks_rarer(self, fresh: Rate) -> bool:
        usual = self.tally(self._baseline).overall
        if _RARER * fresh.hits * usual.runs >= usual.hits * fresh.runs:
            return False
        return fresh.interval(0.9)[1] < usual.interval(0.8)[0]

    def _learn_usual_rate(self) -> None:
        """The few baseline replays may just have been lucky, so they are not counted again."""
        fresh: list[Outcome] = []
        while self.tally(fresh).hits < _USUAL_HITS and len(fresh) < _USUAL_RUNS:
            fresh.append(self.replay(Phase.BASELINE, self.history[0]))
        usual = self.tally(fresh).overall
        if not usual.hits:
            raise Unstable(
                f"The failure stopped coming: none of {usual.runs} more baseline replays showed it."
            )
        self._usual_rate = usual.interval(0.8)[0]

    def _evidence(self, rate: Rate) -> float:
        """The log of the odds that these counts come from the usual rate and not the rarer one."""
        if (usual := self._usual_rate) is None:
            return 0.0
        return rate.hits * log(_RARER) + (rate.runs - rate.hits) * log((1 - usual) / (1 - usual / _RARER))

    def _frequent(self, steps: Steps) -> bool:
        while self._usual_rate is not None and steps not in self._rare:
            evidence = self._evidence(self.tally(self.seen[steps]).overall)
            if evidence >= _SURE_USUAL:
                break
            if evidence <= _SURE_RARE:
                self._rare.add(steps)
            else:
                self.replay(Phase.SEARCH, steps)
        return steps not in self._rare
