"""Show that no single step of the current list can go, and find out why each one stays."""

from functools import partial

from pytest_reproseed.engine.control import WithoutFault
from pytest_reproseed.engine.events import Evaluated, NoReplay, Phase
from pytest_reproseed.engine.ledger import Request
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Reason, Why
from pytest_reproseed.engine.trials import Answer, Trial, Trials

# How many broken steps are deleted along with the one that they needed.
_CHAIN = 3


def _is_inner_round(step: int, rounds: list[int]) -> bool:
    """Of a long loop, four rounds are tried. If one can go, the others get their turn."""
    return bool(rounds) and step not in [rounds[third * (len(rounds) - 1) // 3] for third in range(4)]


class Proof:
    def __init__(self, trials: Trials, confirm_runs: int) -> None:
        self._trials = trials
        self._problem = trials.problem
        self._confirm_runs = confirm_runs
        self.reasons: dict[int, Reason] = {}
        self._passes_without: set[int] = set()
        self._dead_ends: dict[int, list[int]] = {}
        """For a step, the steps that broke in turn when it was deleted with them, to no avail."""
        self._group_misses = 1
        """For deletions of several steps at once, which the claim does not rest on."""

    def run(self) -> dict[int, Reason]:
        # Confirming a miss is wasted if the list shrinks afterwards, so single replays come first.
        self._sweep(misses=1)
        while self._sweep(misses=self._confirm_runs):
            pass
        return self.reasons

    def requests(self) -> list[Request]:
        """Return the replays that `run` is going to ask for, if no step can go."""
        trials, problem = self._trials, self._problem
        requests = []
        for step in trials.current:
            candidate = problem.without(trials.current, [step])
            held = problem.dependents(step, trials.current) or not problem.pinned.issubset(candidate)
            if not (held or trials.has_reproduced(candidate)) and all(
                control.admits(candidate) for control in trials.controls
            ):
                trials.set_haste_aside(candidate)
                missing = trials.real_misses(candidate, self._confirm_runs) - len(
                    trials.seen.get(candidate, ())
                )
                requests += [
                    Request(Phase.PROOF, candidate, partial(self._misses_as_before, candidate))
                ] * missing
        return requests

    def _misses_as_before(self, candidate: Steps, outcome: Outcome) -> bool:
        """Load can break a step or change a value, and that says nothing about the deleted step."""
        trials = self._trials
        before = [*trials.seen.get(candidate, ()), *filter(None, [trials.guessed_misses.get(candidate)])]
        return not trials.bug.shown_by(outcome) and all(
            earlier.verdict is outcome.verdict for earlier in before
        )

    def deletes_a_step(self, misses: int) -> bool:
        """Make one round for a flaky failure, where no miss is final. If nothing goes, `reasons` is complete."""
        self.reasons, self._passes_without, self._group_misses = {}, set(), misses
        for step in reversed(self._trials.current):
            if not (reason := self._why_it_stays(step, misses)):
                return True
            self.reasons[step] = reason
        return False

    def _sweep(self, misses: int) -> bool:
        """Go round, right to left, until every step of one and the same list has a reason."""
        start = self._trials.current
        self.reasons, self._passes_without = {}, set()
        place = self._problem.size
        while unexplained := [step for step in self._trials.current if step not in self.reasons]:
            place = max((step for step in unexplained if step < place), default=unexplained[-1])
            if reason := self._why_it_stays(place, misses):
                self.reasons[place] = reason
            else:
                self.reasons, self._passes_without = {}, set()
        return self._trials.current != start

    def _why_it_stays(self, step: int, misses: int) -> Reason | None:
        """Return None if the step could go, and has gone."""
        current = self._trials.current
        if step in self._problem.pinned:
            return Reason(Why.PINNED)
        if _is_inner_round(step, self._problem.rounds_with(step, current)):
            return Reason(Why.COUNTED)
        candidate = self._problem.without(current, [step])
        if dependents := self._problem.dependents(step, current):
            lacking = tuple(other for other in current if other != step)
            self._trials.ledger.events.append(Evaluated(Phase.PROOF, lacking, NoReplay.DEPENDENCY))
            # The step and its dependents may cancel out, unless the bug is known to need one of them.
            if self._passes_without.issubset(candidate) and self._chain(
                step, self._try(candidate), candidate
            ):
                return None
            return Reason(Why.DEPENDENCY, dependents[0])

        trial = self._try(candidate, misses)
        if trial.adopted or (not self._is_dead_end(step, trial) and self._chain(step, trial, candidate)):
            return None
        if trial.answer is Answer.LOSES_PINNED:
            return Reason(Why.DEPENDENCY, min(self._problem.pinned.difference(candidate)))
        if trial.answer is Answer.MIXED:
            return Reason(Why.STEADIES)
        if trial.answer is Answer.LOSES_CONTROL:
            return Reason(Why.NEEDED if self._is_the_control(candidate) else Why.CONTROL)
        if trial.outcome and trial.outcome.verdict is Verdict.BROKEN:
            return Reason(Why.BREAKS, trial.outcome.index)
        if trial.outcome == Outcome.passed():
            self._passes_without.add(step)
        return Reason(Why.NEEDED)

    def _try(self, candidate: Steps, misses: int | None = None) -> Trial:
        if misses is None and candidate in self._trials.guessed_misses:
            return Trial(Answer.MISSED, self._trials.guessed_misses[candidate])
        misses = misses or self._group_misses
        return self._trials.attempt(candidate, Phase.PROOF, hits=self._confirm_runs, misses=misses)

    def _is_dead_end(self, step: int, trial: Trial) -> bool:
        """Every removal restarts the proof, and a chain that it did not touch would only fail again."""
        chain = self._dead_ends.get(step)
        same_start = bool(chain and trial.outcome and trial.outcome.index == chain[0])
        return same_start and self._group_misses == 1 and set(chain or ()).issubset(self._trials.current)

    def _chain(self, step: int, trial: Trial, candidate: Steps) -> bool:
        """Delete the step that broke as well. That removes pairs such as open and close."""
        chain = self._dead_ends[step] = []
        for link in range(_CHAIN):
            if trial.adopted or not trial.outcome or trial.outcome.verdict is not Verdict.BROKEN:
                break
            broken = trial.outcome.index
            if broken is None or broken not in candidate or broken == self._trials.failing_step:
                break
            # The second half of a pair may look needed (switch on, switch off). Further links rarely do.
            if link and self.reasons.get(broken) in (Reason(Why.NEEDED), Reason(Why.CONTROL)):
                break
            chain.append(broken)
            candidate = self._problem.without(candidate, [broken])
            trial = self._try(candidate)
        return trial.adopted

    def _is_the_control(self, candidate: Steps) -> bool:
        """Deleting the only fault gives the very list that the control has seen pass."""
        return any(
            isinstance(control, WithoutFault) and control.without_faults(self._trials.current) == candidate
            for control in self._trials.controls
        )
