"""The method for a failure that comes only sometimes: search, measure the result, and prove it by counts.

One hit settles a candidate. One miss only shifts the odds.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import ceil, log, sqrt

from pytest_reproseed.engine.baseline import Measurement
from pytest_reproseed.engine.control import Control, ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Request
from pytest_reproseed.engine.outcome import Bug, Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.proof import Proof
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Reason, Result, Status, Unstable, Why, caveat
from pytest_reproseed.engine.search import SHORT, Prefixes, bisect_prefixes
from pytest_reproseed.engine.trials import Answer, Trial, Trials

ALPHA = 0.01
"""The chance that a step which makes no difference is taken for a needed one."""

# A list that fails this many times less often than the whole one has lost a step that matters.
_RARER = 3
# Wald's sequential test between the usual rate and the rarer one. Only a wrong "rare" keeps a step.
_SURE_USUAL, _SURE_RARE = log(20), -log(1000)
# Once anything is flaky, one failure without the fault no longer shows that the list cannot pass.
_FAULT_TRIES = 10
# What it takes to know the usual rate well enough for that test.
_USUAL_HITS, _USUAL_RUNS = 20, 150


@dataclass(frozen=True)
class Tally:
    hits: int
    misses: int
    broken: int

    @property
    def rate(self) -> Rate:
        """Return the rate among the replays that ran to their end."""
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
        self, problem: Problem, ledger: Ledger, bug: Bug, baseline: Sequence[Outcome], rules: Rules
    ) -> None:
        super().__init__(
            problem, ledger, bug, replace(rules, keep_steadying_steps=False, recheck_baseline=False)
        )
        self.seen[self.current] = list(baseline)
        self._baseline = list(baseline)
        self._confirm_runs = rules.confirm_runs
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
        """Return how often lists that are known to work ran to their end."""
        return self.tally(outcome for steps in self.history for outcome in self.seen[steps]).ran

    def probe(self, candidate: Steps) -> Trial:
        """Replay the candidate once more, unless it has reproduced before."""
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
        """Return how many broken replays show that a candidate cannot run: few, unless good lists break too."""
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
        """Replay the current list until it has that many fresh hits. Return None if it fails far too rarely."""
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
        """Return the log of the odds that these counts come from the usual rate and not the rarer one."""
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


# The doubt, per unit of the rate, at which a step is kept. The proof deletes one that was kept by
# mistake, but the rarer the failure, the more that costs.
_DOUBT = 0.08
# Flakiness has been seen, so a streak of hits must not make one miss look final.
_HIGHEST_RATE = 0.9
# The prior underflows far from where it expects the step, and no evidence could raise a zero.
_LEAST_WEIGHT = 1e-12


def search_flaky(trials: FlakyTrials) -> None:
    # A short list is left to the proof, where every miss counts towards the claim.
    if len(trials.current) > SHORT:
        bisect_prefixes(trials, partial(_shortest_prefix, trials))


def _shortest_prefix(trials: FlakyTrials, prefixes: Prefixes, prior: Sequence[float]) -> int:
    low, high = 0, len(prior) - 1
    missed: Counter[int] = Counter()
    broke: Counter[int] = Counter()
    rate, noise = _chances(trials)
    while low < high:
        # A miss at one cut speaks against that cut and every shorter one.
        belief, likelihood = [], 1.0
        for cut in range(high, low - 1, -1):
            if cut < high:
                likelihood *= (1 - rate) ** missed[cut] * noise ** broke[cut]
            belief.append(max(prior[cut], _LEAST_WEIGHT) * likelihood)
        belief.reverse()
        if belief[-1] >= (1 - _DOUBT * rate) * sum(belief):
            break
        cut = low + _most_telling(belief, rate)
        candidate = prefixes(cut)
        if candidate == trials.current or (trial := trials.probe(candidate)).adopted:
            high = cut
            rate, noise = _chances(trials)
        elif trial.answer is not Answer.MISSED:
            low = cut + 1
        elif trial.outcome and trial.outcome.verdict is Verdict.BROKEN:
            broke[cut] += 1
        else:
            missed[cut] += 1
    return high


def _chances(trials: FlakyTrials) -> tuple[float, float]:
    """Return the chances that a list with every needed step fails, and that it breaks all the same."""
    ran = trials.ran()
    return min(_HIGHEST_RATE, trials.pooled_rate().estimate), (ran.runs - ran.hits + 0.1) / (ran.runs + 1)


def _most_telling(belief: list[float], rate: float) -> int:
    """Return the cut whose replay tells the most. With a rare failure it lies well past the median."""
    total, luck = sum(belief), _entropy(rate)
    suffices = [mass / total for mass in accumulate(belief[:-1])]
    return max(range(len(suffices)), key=lambda cut: _entropy(rate * suffices[cut]) - suffices[cut] * luck)


def _entropy(chance: float) -> float:
    return -sum(part * log(part) for part in (chance, 1 - chance) if part > 0)


# The chance of giving up on a list that does pass sometimes, which keeps a step too many.
_TOO_SOON = 0.0001
# After a single pass in the baseline, that chance alone would ask for hundreds of replays.
_MOST_TRIES = 50


class SometimesPasses:
    """Without the step that makes its assertion true, a list fails every time, bug or no bug."""

    kind = ControlKind.SOMETIMES

    def __init__(self, trials: FlakyTrials) -> None:
        self._trials = trials
        self._never: set[Steps] = set()

    def admits(self, steps: Steps) -> bool:
        return True

    def has_passed(self, steps: Steps) -> bool:
        return any(outcome.verdict is Verdict.PASSED for outcome in self._trials.seen.get(steps, ()))

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        """This is also true where no longer list has passed either: then there is no control to lose."""
        if self.has_passed(steps) or not (passes := self._passes_before(steps)).hits:
            return True
        tries = min(_MOST_TRIES, passes.misses_needed(_TOO_SOON))
        seen = self._trials.seen[steps]
        while steps not in self._never and not self.has_passed(steps):
            tally = self._trials.tally(seen)
            if tally.rate.runs >= tries or tally.broken >= _MOST_TRIES:
                self._never.add(steps)
            else:
                self._trials.replay(Phase.CONTROL, steps)
        return self.has_passed(steps)

    def wavers(self, steps: Steps, runs: int) -> bool:
        return False

    def _passes_before(self, steps: Steps) -> Rate:
        """Return how often the longer lists passed, up to the last one that ever did: later ones may be unable."""
        longer = [earlier for earlier in self._trials.history if set(steps).issubset(earlier)]
        while longer and not self.has_passed(longer[-1]):
            longer.pop()
        verdicts = [outcome.verdict for earlier in longer for outcome in self._trials.seen[earlier]]
        return Rate(verdicts.count(Verdict.PASSED), len(verdicts) - verdicts.count(Verdict.BROKEN))


def fault_tries_for(baseline: Measurement, rules: Rules) -> int:
    """Return in how many replays a flaky list must pass once without its faults, or 0 for no such control."""
    if rules.control_tries > 1:
        return rules.control_tries
    # A list that passes even with its faults tells nothing about them by passing without.
    return 0 if baseline.sometimes_passes else _FAULT_TRIES


class FlakyReduction:
    """Minimizes the ledger's best list, which has shown the bug in some of the replays in `baseline`."""

    def __init__(
        self,
        problem: Problem,
        ledger: Ledger,
        rules: Rules,
        bug: Bug,
        baseline: Sequence[Outcome],
        controls: Sequence[Control] = (),
        resumed: Steps | None = None,
    ) -> None:
        if not any(map(bug.shown_by, baseline)):
            raise ValueError("none of the replays in `baseline` shows the bug")
        self.trials = trials = FlakyTrials(problem, ledger, bug, baseline, rules)
        self._hit = Measurement(tuple(baseline), bug).latest
        self._resumed = resumed
        self._controls = controls
        self._confirm_runs = rules.confirm_runs
        self._verify_hits = rules.verify_runs
        self._sometimes = SometimesPasses(trials)
        self._proof = Proof(trials, rules.confirm_runs)
        trials.controls = [*controls, self._sometimes]

    def search(self) -> None:
        """Shrink the list. Unlike for a reliable failure, nothing can be foretold of the result."""
        trials = self.trials
        trials.ledger.bug = trials.bug
        self._reserve()
        trials.truncate(self._hit)
        trials.resume(self._resumed, misses=ceil(3 / trials.pooled_rate().estimate))
        search_flaky(trials)

    def prove_and_verify(self, also: Sequence[Request] = ()) -> Result:
        """Measure the result, and show by counts that no step can go. No replays run in a batch."""
        trials = self.trials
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
                result = trials.ledger.result(Status.VERIFIED_FLAKY, claim)
                return replace(result, reasons=reasons, control=control, rate=rate)

    def _hits_wanted(self) -> int:
        """A better known rate spares each deletion some misses. Here the two costs add up to the least."""
        return max(self._verify_hits, ceil(-log(ALPHA) * sqrt(len(self.trials.current) / 2)))

    def _reserve(self) -> None:
        ledger = self.trials.ledger
        expected = ceil(self._verify_hits / self.trials.pooled_rate().estimate)
        # A run that cannot be verified should still get to shorten the list.
        ledger.reserve = max(self._verify_hits, min(expected, ledger.limits.max_replays // 4))

    def _shrinks(self, misses: int) -> bool:
        """Try each deletion until it has that many misses. They take turns, so no needless step waits long."""
        turn = ceil(0.5 / self.trials.pooled_rate().estimate)
        return any(self._proof.deletes_a_step(so_far) for so_far in (*range(turn, misses, turn), misses))

    def _back_off(self, complaint: str) -> None:
        if len(self.trials.history) == 1:
            raise Unstable(complaint)
        self._reserve()
        self.trials.back_off()
        search_flaky(self.trials)

    def _control(self) -> ControlKind:
        kind = self._controls[-1].kind if self._controls else ControlKind.NONE
        is_weaker = kind in (ControlKind.NONE, ControlKind.CRASH)
        return (
            ControlKind.SOMETIMES if is_weaker and self._sometimes.has_passed(self.trials.current) else kind
        )


def _claim(reasons: Mapping[int, Reason], control: ControlKind, rate: Rate, misses: int) -> str:
    which = "No single unpinned step" if Reason(Why.PINNED) in reasons.values() else "No single step"
    loss = "the failure" if control is ControlKind.NONE else "the failure or its control"
    return (
        f"{which} can be deleted without losing {loss}, or making it rarer; {rate.hits} of {rate.runs} "
        f"fresh replays failed the same way. A step counts as needed after {misses} replays without it "
        f"and without the failure, which happens to a needless step at most {ALPHA:.0%} of the time. "
        f"{caveat(reasons)}"
    )
