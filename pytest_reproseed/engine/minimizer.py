"""The method: reproduce, search, prove, verify."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.batch import Wish
from pytest_reproseed.engine.control import Control, OnGoodBuild, WithoutFault
from pytest_reproseed.engine.events import Phase, Replayed
from pytest_reproseed.engine.flaky import FlakyReduction, FlakyTrials
from pytest_reproseed.engine.ledger import Bug, Ledger, Replay
from pytest_reproseed.engine.measurement import Group, Measurement, measure
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.proof import Proof
from pytest_reproseed.engine.result import ControlKind, Proven, Reason, Result, Status, Stop, Unstable, Why
from pytest_reproseed.engine.search import search
from pytest_reproseed.engine.trials import Trials
from pytest_reproseed.engine.wording import claim_of, in_words, nothing_failed

# Once anything is flaky, one failure without the fault no longer shows that the list cannot pass.
_FLAKY_CONTROL_TRIES = 10
_COUNTS = ("baseline_runs", "confirm_runs", "verify_runs", "control_tries", "reliable_runs", "measure_runs")


@dataclass(frozen=True)
class Rules:
    baseline_runs: int = 3
    confirm_runs: int = 2
    verify_runs: int = 5
    flaky: bool = False
    keep_steadying_steps: bool = False
    """Keep a step without which the failure comes only sometimes, instead of ending as unstable."""
    control_tries: int = 1
    """Above 1, a list need pass only once without its faults, in up to this many replays."""
    reliable_runs: int = 10
    """So many failures in a row make a failure that might be flaky count as reliable, for the time being."""
    measure_runs: int = 40
    """Measuring ends here. A failure that comes one time in five stays unseen once in 7,500 runs."""

    def __post_init__(self) -> None:
        # With no runs a stage would pass on no evidence.
        for name in _COUNTS:
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, not {getattr(self, name)!r}")


class Minimizer:
    def __init__(
        self,
        problem: Problem,
        ledger: Ledger,
        rules: Rules,
        good_build: Replay | None = None,
        on_waver: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_waver` hears of a list that reproduced and then did not, and may raise to end the reduction."""
        self._on_waver = on_waver
        self._problem = problem
        self._ledger = ledger
        self._rules = rules
        self._good_build = good_build

    def run(self, seen: Sequence[Outcome] = ()) -> Result:
        """`seen` are replays of the whole list that have been made already."""
        if self._rules.flaky:
            return self._ledger.conclude(lambda: self._reduce_measured(self.measure(seen)))
        return self._ledger.conclude(lambda: self.reduce(*self.reproduce(seen)))

    def reproduce(self, seen: Sequence[Outcome]) -> tuple[Bug, Outcome]:
        outcomes = list(seen)
        if outcomes and outcomes[0].verdict is Verdict.FAILED:
            whole = self._ledger.best
            again = [Wish(Phase.BASELINE, whole, outcomes[0].__eq__)] * (
                self._rules.baseline_runs - len(outcomes)
            )
            self._ledger.prefetch(again + WithoutFault(self._problem, self._ledger).wishes(whole, 1))
        while len(outcomes) < self._rules.baseline_runs and not _starts_broken(outcomes):
            outcomes.append(self._ledger.replay(Phase.BASELINE, self._ledger.best))
        found = Measurement.of(outcomes)
        if not found.bug:
            raise Stop(Status.NO_FAILURE, nothing_failed(outcomes))
        self._ledger.bug = found.bug
        if not found.reliable:
            told = "; ".join(map(in_words, outcomes))
            raise Stop(Status.FLAKY_BASELINE, f"The {len(outcomes)} baseline replays disagreed: {told}.")
        return found.bug, found.latest

    def measure(self, seen: Sequence[Outcome] = (), group: Group | None = None) -> Measurement:
        """Replay the ledger's best list until there is a usable rate, or it is clear that nothing fails."""
        rules = self._rules
        in_a_row = max(rules.reliable_runs, rules.baseline_runs)
        return measure(
            self._ledger, seen, group, hits=rules.baseline_runs, in_a_row=in_a_row, most=rules.measure_runs
        )

    def _reduce_measured(self, found: Measurement) -> Proven:
        if not found.bug:
            raise Stop(Status.NO_FAILURE, nothing_failed(found.outcomes))
        if found.reliable:
            return self.reduce(found.bug, found.latest)
        return self.reduce_flaky(found.bug, found.outcomes)

    def reduce(self, bug: Bug, baseline: Outcome) -> Proven:
        """Minimize the ledger's best list, which has shown `bug` in every baseline replay.

        Under `Rules.flaky`, what would end the run as unstable switches it to the statistical rules.
        """
        self._ledger.bug = bug
        self._ledger.reserve = self._rules.verify_runs
        controls = self._controls(self._rules.control_tries, self._ledger.best)
        trials = Trials(self._problem, self._ledger, bug, tolerate_mixed=self._rules.keep_steadying_steps)
        trials.on_waver, trials.controls = self._on_waver, controls
        try:
            return self._reduce_reliable(trials, baseline)
        except Unstable:
            if not self._rules.flaky:
                raise
        trials.ledger.move_to(trials.history[0])
        return self._reduce_flaky(bug, self._baseline_hits(bug) or [baseline], trials)

    def _reduce_reliable(self, trials: Trials, baseline: Outcome) -> Proven:
        rules = self._rules
        trials.truncate(baseline)
        start = len(trials.history) - 1
        trials.resume()
        if self._scouted(trials):
            if isinstance(proven := self._confirm(trials), Proven):
                return proven
            trials.retreat(start)
            trials.guessed_misses = {}
        self._search(trials)
        while not isinstance(proven := self._confirm(trials), Proven):
            if proven is Phase.VERIFY:
                self._after_failed_verification(trials)
            elif rules.keep_steadying_steps:
                trials.fall_back("The control passed once and then did not.")
            else:
                raise Unstable("The control passed once and then did not.")
        return proven

    def _scouted(self, trials: Trials) -> bool:
        """Search with skipped time, if the list fails the same way like that. Nothing is proven by it."""
        try:
            return bool(self._ledger.skipping) and self._scout(trials)
        except Stop as stop:
            if stop.status is not Status.ERROR:
                raise
            # If the shortcut is not to blame, real time will meet the same error.
            self._ledger.move_to(trials.current)
            return False

    def _scout(self, trials: Trials) -> bool:
        ledger = self._ledger
        if not trials.bug.shown_by(ledger.replay(Phase.CALIBRATE, trials.current, ledger.skipping)):
            return False
        scout = Trials(trials.problem, ledger, trials.bug, tolerate_mixed=True)
        scout.using, scout.failing_step = ledger.skipping, trials.failing_step
        scout.controls = [
            WithoutFault(self._problem, ledger, self._rules.control_tries, ledger.skipping)
            if isinstance(control, WithoutFault)
            else control
            for control in trials.controls
        ]
        self._search(scout)
        Proof(scout, 1).run()
        trials.take_guesses(scout)
        return True

    def _confirm(self, trials: Trials) -> Proven | Phase:
        """Prove, control and verify the current list in real time. Returns the phase that failed, if one did."""
        rules = self._rules
        proof = Proof(trials, rules.confirm_runs)
        kind = trials.controls[-1].kind if trials.controls else ControlKind.NONE
        if self._ledger.batch:
            self._confirm_at_once(trials, proof, kind)
        reasons = proof.run()
        if not trials.controlled(trials.current, rules.confirm_runs):
            return Phase.CONTROL
        if not trials.verify(rules.verify_runs):
            return Phase.VERIFY
        return Proven(Status.VERIFIED, claim_of(reasons, kind, rules.verify_runs), reasons, kind)

    def _confirm_at_once(self, trials: Trials, proof: Proof, kind: ControlKind) -> None:
        """Ask for every replay that the confirmation needs, supposing that the current list is the result."""
        rules, ledger, steps = self._rules, self._ledger, trials.current
        # With no control, the subject decides later what is written, and any forecast would be wrong.
        if kind is not ControlKind.NONE:
            likely = dict.fromkeys(trials.problem.pinned, Reason(Why.PINNED))
            claim = claim_of(likely, kind, rules.verify_runs)
            ledger.foresee(ledger.result_of(Proven(Status.VERIFIED, claim, likely, kind)))
        wishes = [Wish(Phase.VERIFY, steps, trials.bug.shown_by)] * rules.verify_runs + proof.wishes()
        for control in trials.controls:
            wishes += control.wishes(steps, rules.confirm_runs) if isinstance(control, WithoutFault) else []
        if ledger.wants_artifacts:
            ledger.wants_artifacts = False
            wishes.append(Wish(Phase.ARTIFACTS, steps, trials.bug.shown_by))
        ledger.prefetch(wishes)

    def _after_failed_verification(self, trials: Trials) -> None:
        complaint = "The failure did not come in every one of the verifying replays."
        misled = not trials.has_reproduced(trials.current)
        if self._rules.flaky and not self._rules.keep_steadying_steps and not misled:
            raise Unstable(complaint)
        trials.fall_back(complaint)
        if misled:
            # The search was spent on a wrongly truncated list, and the proof is a slow way to shrink.
            search(trials)

    def reduce_flaky(self, bug: Bug, seen: Sequence[Outcome]) -> Proven:
        """Minimize the ledger's best list. `seen` are its replays so far, and some have shown `bug`."""
        if not any(map(bug.shown_by, seen)):
            raise ValueError("none of the replays in `seen` shows the bug")
        self._ledger.bug = bug
        return self._reduce_flaky(bug, seen)

    def _reduce_flaky(self, bug: Bug, seen: Sequence[Outcome], earlier: Trials | None = None) -> Proven:
        rules = self._rules
        trials = FlakyTrials(self._problem, self._ledger, bug, seen, rules.confirm_runs)
        if earlier:
            trials.take_over(earlier)
        # A list that passes even with its faults tells nothing about them by passing without.
        fault_tries = 0 if Outcome.passed() in seen else _FLAKY_CONTROL_TRIES
        if rules.control_tries > 1:
            fault_tries = rules.control_tries
        controls = self._controls(fault_tries, trials.history[0])
        reduction = FlakyReduction(
            trials, controls, confirm_runs=rules.confirm_runs, verify_hits=rules.verify_runs
        )
        return reduction.run(Measurement(tuple(seen), bug).latest)

    def _baseline_hits(self, bug: Bug) -> list[Outcome]:
        return [
            event.outcome
            for event in self._ledger.events
            if isinstance(event, Replayed)
            and (event.phase, event.steps) == (Phase.BASELINE, self._ledger.best)
            if event.outcome and bug.shown_by(event.outcome)
        ]

    def _controls(self, fault_tries: int, whole: Steps) -> list[Control]:
        """The controls that hold for the whole list, the strongest last."""
        controls: list[Control] = []
        without_fault = WithoutFault(self._problem, self._ledger, fault_tries)
        if fault_tries and without_fault.admits(whole) and without_fault.holds(whole):
            controls.append(without_fault)
        if self._good_build:
            on_good_build = OnGoodBuild(self._good_build, self._ledger)
            on_good_build.require(whole)
            controls.append(on_good_build)
        return controls

    def _search(self, trials: Trials) -> None:
        search(trials)
        trials.check_controls = True
        if not trials.controlled(trials.current):
            trials.back_off()
            search(trials)


def _starts_broken(outcomes: list[Outcome]) -> bool:
    return bool(outcomes) and all(outcome.verdict is Verdict.BROKEN for outcome in outcomes)
