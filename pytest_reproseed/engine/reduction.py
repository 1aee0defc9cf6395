"""The method for a failure that comes every time: search, prove, verify."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pytest_reproseed.engine.baseline import measure, require_agreement
from pytest_reproseed.engine.control import Control, ControlKind, NoGoodBuild, WithoutFault, find_controls
from pytest_reproseed.engine.events import Pace, Phase
from pytest_reproseed.engine.flaky import FlakyReduction, fault_tries_for
from pytest_reproseed.engine.ledger import Batch, Ledger, Replayer, Request
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.proof import Proof
from pytest_reproseed.engine.result import NotReliable, Reason, Result, Status, Stop, Unstable, Why, caveat
from pytest_reproseed.engine.search import search
from pytest_reproseed.engine.trials import ControlTrials, Trials

_FIRST_CHECK = 12


@dataclass(frozen=True)
class Shortcuts:
    """Each of these may cost replays, and none changes the claim."""

    skipping: Replayer | None = None
    """This replays faster, and its outcomes are guesses."""
    batch: Batch | None = None
    resumed: Steps | None = None
    """An earlier run had got as far as this list."""
    guesses: Sequence[Steps] = ()
    lanes: Callable[[], int] | None = None
    """This says how many replays a batch runs at once just now. Lanes that are free try the search's next candidates."""


def controls_for(
    problem: Problem,
    ledger: Ledger,
    fault_tries: int,
    good_build: Replayer | None = None,
    patient: Replayer | None = None,
) -> list[Control]:
    """Return the controls that hold for the ledger's best list."""
    try:
        return find_controls(
            ledger.best,
            problem.faults,
            fault_tries,
            lambda steps: ledger.replay(Phase.CONTROL, steps),
            (lambda steps: ledger.replay(Phase.CONTROL, steps, good_build)) if good_build else None,
            (lambda steps: ledger.replay(Phase.CONTROL, steps, patient)) if patient else None,
        )
    except NoGoodBuild as ending:
        message = "The test must pass on the good build before any step is deleted, and it did not."
        raise Stop(Status.ERROR, f"{message}\n{ending}".rstrip()) from None


class Reduction:
    """Minimizes the ledger's best list, which has shown the bug in every replay so far."""

    def __init__(
        self,
        problem: Problem,
        ledger: Ledger,
        rules: Rules,
        bug: Bug,
        hit: Outcome,
        controls: Sequence[Control] = (),
        shortcuts: Shortcuts | None = None,
    ) -> None:
        """`hit` is the replay that showed the bug at the latest step."""
        self._shortcuts = shortcuts = shortcuts or Shortcuts()
        self.trials = Trials(
            problem, ledger, bug, rules, controls, batch=shortcuts.batch, lanes=shortcuts.lanes
        )
        self._ledger = ledger
        self._rules = rules
        self._hit = hit
        self._control = controls[-1].kind if controls else ControlKind.NONE
        self._before_guessing: int | None = None
        """If time was skipped in the search, this is the place in the history to go back to."""

    def search(self) -> Result:
        """Shrink the list, and return the result that the proof will probably confirm."""
        trials = self.trials
        self._ledger.bug, self._ledger.reserve = trials.bug, self._rules.verify_runs
        trials.truncate(self._hit)
        start = len(trials.history) - 1
        for guess in (self._shortcuts.resumed, *self._shortcuts.guesses):
            if trials.resume(guess):
                break
        if self._searched_with_skipped_time():
            self._before_guessing = start
        else:
            _search_and_check(trials)
        return self._verified(dict.fromkeys(trials.problem.pinned, Reason(Why.PINNED)))

    def prove_and_verify(self, also: Sequence[Request] = ()) -> Result:
        """Show that no step can go and that the rest fails every time. `also` joins the first batch."""
        trials = self.trials
        ending = self._confirm(also)
        if isinstance(ending, Phase) and self._before_guessing is not None:
            trials.retreat(self._before_guessing)
            trials.guessed_misses = {}
            _search_and_check(trials)
            ending = self._confirm()
        while isinstance(ending, Phase):
            if ending is Phase.VERIFY:
                self._after_failed_verification()
            elif self._rules.keep_steadying_steps:
                trials.fall_back("The control passed once and then did not.")
            else:
                raise Unstable("The control passed once and then did not.")
            ending = self._confirm()
        self._ledger.reserve = 0
        return ending

    def _searched_with_skipped_time(self) -> bool:
        """Search like that, if the list still fails in the same way. Nothing is proven by it."""
        trials, ledger, skipping = self.trials, self._ledger, self._shortcuts.skipping
        if not skipping:
            return False

        def guess(steps: Steps, phase: Phase = Phase.CONTROL) -> Outcome:
            return ledger.replay(phase, steps, skipping, Pace.SKIPPING)

        controls = [
            WithoutFault(trials.problem.faults, guess, self._rules.control_tries)
            if isinstance(control, WithoutFault)
            else control
            for control in trials.controls
        ]
        rules = replace(self._rules, keep_steadying_steps=True, recheck_baseline=False)
        try:
            if not trials.bug.shown_by(guess(trials.current, Phase.CALIBRATE)):
                return False
            guesses = Trials(trials.problem, ledger, trials.bug, rules, controls, skipping)
            guesses.failing_step = trials.failing_step
            _search_and_check(guesses)
            Proof(guesses, 1).run()
        except Stop as stop:
            if stop.status is not Status.ERROR:
                raise
            # If the shortcut is not to blame, real time will meet the same error.
            ledger.best = trials.current
            return False
        trials.take_guesses(guesses)
        return True

    def _confirm(self, also: Sequence[Request] = ()) -> Result | Phase:
        """Prove, control and verify the current list in real time. Return the phase that failed, if one did."""
        trials, rules = self.trials, self._rules
        proof = Proof(trials, rules.confirm_runs)
        if self._shortcuts.batch and not (self._shortcuts.lanes and self._shortcuts.lanes() == 1):
            self._ledger.prefetch(self._shortcuts.batch, [*self._requests(proof), *also])
        reasons = proof.run()
        if not trials.controlled(trials.current, rules.confirm_runs):
            return Phase.CONTROL
        return self._verified(reasons) if trials.verify(rules.verify_runs) else Phase.VERIFY

    def _requests(self, proof: Proof) -> list[Request]:
        """Return every replay that the confirmation needs, supposing that the current list is the result."""
        trials, rules, steps = self.trials, self._rules, self.trials.current
        requests = [Request(Phase.VERIFY, steps, trials.bug.shown_by)] * rules.verify_runs + proof.requests()
        for control in trials.controls:
            if isinstance(control, WithoutFault):
                request = Request(Phase.CONTROL, control.without_faults(steps), Outcome.passed().__eq__)
                requests += [request] * control.replays_needed(steps, rules.confirm_runs)
        return requests

    def _after_failed_verification(self) -> None:
        trials = self.trials
        complaint = "The failure did not come in every one of the verifying replays."
        misled = not trials.has_reproduced(trials.current)
        if self._rules.may_be_flaky and not misled:
            raise NotReliable(complaint)
        trials.fall_back(complaint)
        if misled:
            # The search was spent on a wrongly truncated list, and the proof is a slow way to shrink.
            search(trials)

    def _verified(self, reasons: dict[int, Reason]) -> Result:
        loss = "the failure" if self._control is ControlKind.NONE else "the failure or its control"
        whys, runs = {reason.why for reason in reasons.values()}, self._rules.verify_runs
        if Why.STEADIES in whys:
            loss += ", or making it unreliable"
        claim = (
            f"{'No single unpinned step' if Why.PINNED in whys else 'No single step'} can be deleted without "
            f"losing {loss}; {runs} of {runs} fresh replays failed the same way. {caveat(reasons)}"
        )
        return replace(self._ledger.result(Status.VERIFIED, claim), reasons=reasons, control=self._control)


def _search_and_check(trials: Trials) -> None:
    """Most searches never lose the control, so the first one asks it only now and then, and at its end."""
    trials.next_check = _FIRST_CHECK
    search(trials)
    was_cut_off, trials.check_controls = trials.check_controls, True
    if trials.controlled(failing := trials.current):
        return
    trials.back_off()
    if trials.rules.control_tries == 1 and not was_cut_off:
        search(passing := ControlTrials(trials, failing))
        if passing.current == trials.current or trials.resume(passing.current):
            return
    search(trials)


def reduce_steps(
    problem: Problem,
    ledger: Ledger,
    rules: Rules,
    good_build: Replayer | None = None,
    shortcuts: Shortcuts | None = None,
) -> Result:
    """Run the whole method on steps of which nothing is known but their outcomes."""
    shortcuts = shortcuts or Shortcuts()
    if rules.may_be_flaky:
        found = measure(problem, ledger, rules)
    else:
        found = require_agreement(problem, ledger, rules, shortcuts.batch)
    bug, earlier = found.require_a_failure(), None
    if found.reliable:
        controls = controls_for(problem, ledger, rules.control_tries, good_build)
        reduction = Reduction(problem, ledger, rules, bug, found.latest, controls, shortcuts)
        try:
            reduction.search()
            return reduction.prove_and_verify()
        except Unstable:
            if not rules.may_be_flaky:
                raise
        ledger.best, earlier = problem.everything, reduction.trials
    controls = controls_for(problem, ledger, fault_tries_for(found, rules), good_build)
    flaky = FlakyReduction(problem, ledger, rules, bug, found.outcomes, controls, shortcuts.resumed)
    if earlier:
        flaky.trials.take_over(earlier)
    flaky.search()
    return flaky.prove_and_verify()
