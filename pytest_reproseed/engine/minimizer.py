"""The method: reproduce, search, prove, verify."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.control import Control, OnGoodBuild, WithoutFault
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Bug, Ledger, Replay
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.proof import Proof
from pytest_reproseed.engine.result import ControlKind, Proven, Reason, Result, Status, Stop, Why
from pytest_reproseed.engine.search import search
from pytest_reproseed.engine.trials import Trials


@dataclass(frozen=True)
class Rules:
    baseline_runs: int = 3
    confirm_runs: int = 2
    verify_runs: int = 5
    flaky: bool = False
    keep_steadying_steps: bool = False
    """Keep a step without which the failure comes only sometimes, instead of ending as unstable."""

    def __post_init__(self) -> None:
        # With no runs a stage would pass on no evidence.
        for name in ("baseline_runs", "confirm_runs", "verify_runs"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, not {getattr(self, name)!r}")


class Minimizer:
    def __init__(
        self, problem: Problem, ledger: Ledger, rules: Rules, good_build: Replay | None = None
    ) -> None:
        self._problem = problem
        self._ledger = ledger
        self._rules = rules
        self._good_build = good_build

    def run(self, seen: Sequence[Outcome] = ()) -> Result:
        """`seen` are replays of the whole list that have been made already."""
        return self._ledger.conclude(lambda: self.reduce(*self.reproduce(seen)))

    def reproduce(self, seen: Sequence[Outcome]) -> tuple[Bug, Outcome]:
        outcomes = list(seen)
        while len(outcomes) < self._rules.baseline_runs and not _starts_broken(outcomes):
            outcomes.append(self._ledger.replay(Phase.BASELINE, self._ledger.best))
        failures = [outcome for outcome in outcomes if outcome.verdict is Verdict.FAILED]
        if not failures:
            raise Stop(Status.NO_FAILURE, _nothing_failed(outcomes))
        signature, count = Counter(failure.signature for failure in failures).most_common(1)[0]
        self._ledger.bug = Bug(signature)
        if count < len(outcomes):
            told = "; ".join(map(_in_words, outcomes))
            raise Stop(Status.FLAKY_BASELINE, f"The {len(outcomes)} baseline replays disagreed: {told}.")
        return self._ledger.bug, max(failures, key=_lateness)

    def reduce(self, bug: Bug, baseline: Outcome) -> Proven:
        """Minimize the ledger's best list, which has shown `bug` in every baseline replay."""
        rules = self._rules
        self._ledger.bug = bug
        self._ledger.reserve = rules.verify_runs
        trials = Trials(self._problem, self._ledger, bug, tolerate_mixed=rules.keep_steadying_steps)
        trials.controls = self._controls()
        trials.truncate(baseline)
        self._search(trials)
        while True:
            reasons = Proof(trials, rules.confirm_runs).run()
            if not trials.controlled(trials.current, rules.confirm_runs):
                if not rules.keep_steadying_steps:
                    raise Stop(Status.UNSTABLE, "The control passed once and then did not.")
                trials.fall_back("The control passed once and then did not.")
            elif trials.verify(rules.verify_runs):
                kind = trials.controls[-1].kind if trials.controls else ControlKind.NONE
                return Proven(Status.VERIFIED, _claim(reasons, kind, rules.verify_runs), reasons, kind)
            else:
                misled = not trials.has_reproduced(trials.current)
                trials.fall_back("The failure did not come in every one of the verifying replays.")
                if misled:
                    # The search was spent on a wrongly truncated list, and the proof is a slow way to shrink.
                    search(trials)

    def _controls(self) -> list[Control]:
        """The controls that hold for the whole list, the strongest last."""
        whole = self._ledger.best
        controls: list[Control] = []
        without_fault = WithoutFault(self._problem, self._ledger)
        if without_fault.admits(whole) and without_fault.holds(whole):
            controls.append(without_fault)
        if self._good_build:
            on_good_build = OnGoodBuild(self._good_build, self._ledger)
            on_good_build.require(whole)
            controls.append(on_good_build)
        return controls

    def _search(self, trials: Trials) -> None:
        search(trials)
        trials.check_controls = True
        if trials.controlled(trials.current):
            return
        good, bad = 0, len(trials.history) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if trials.controlled(trials.history[middle]) else (good, middle)
        trials.retreat(good)
        search(trials)


def _starts_broken(outcomes: list[Outcome]) -> bool:
    return bool(outcomes) and all(outcome.verdict is Verdict.BROKEN for outcome in outcomes)


def _lateness(failure: Outcome) -> float:
    return float("inf") if failure.index is None else failure.index


def _nothing_failed(outcomes: list[Outcome]) -> str:
    if broken := [outcome for outcome in outcomes if outcome.verdict is Verdict.BROKEN]:
        return f"There is no failure to minimize, because {_in_words(broken[0])}"
    return f"All {len(outcomes)} baseline replays passed, so there is no failure to minimize."


def _in_words(outcome: Outcome) -> str:
    if outcome.verdict is Verdict.BROKEN:
        return outcome.detail or "a step could not run"
    return "passed" if outcome.verdict is Verdict.PASSED else str(outcome.signature)


def _claim(reasons: dict[int, Reason], control: ControlKind, runs: int) -> str:
    loss = "the failure" if control is ControlKind.NONE else "the failure or its control"
    whys = {reason.why for reason in reasons.values()}
    if Why.STEADIES in whys:
        loss += ", or making it unreliable"
    which = "No single unpinned step" if Why.PINNED in whys else "No single step"
    return (
        f"{which} can be deleted without losing {loss}; {runs} of {runs} fresh replays failed "
        "the same way. A shorter reproduction may exist."
    )
