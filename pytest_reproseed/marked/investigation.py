"""From a marked test's first replay to its proven result."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_reproseed.engine.ledger import Bug, Ledger, Replay
from pytest_reproseed.engine.minimizer import Minimizer, Rules
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.result import ControlKind, Proven, Status, Stop
from pytest_reproseed.flaky.pursuit import Pursuit
from pytest_reproseed.flaky.stage import Trace
from pytest_reproseed.marked import anchors
from pytest_reproseed.marked.baseline import OwnFailure, in_words, refuse_hang, refuse_leak, require_likeness
from pytest_reproseed.marked.flow import loop_exits
from pytest_reproseed.marked.likeness import Likeness
from pytest_reproseed.marked.replay import Run
from pytest_reproseed.marked.replays import Replays, runs_of
from pytest_reproseed.subject.contract import Observations, Workbench

_RULES = Rules(keep_steadying_steps=True)
# Three values can count up by chance.
_RUNS_FOR_A_LEAK = 5


class _Flaky(Exception):
    """The whole test has passed, or failed differently, after all."""


class Investigation:
    def __init__(
        self,
        bench: Workbench,
        ledger: Ledger,
        replays: Replays,
        seen: Observations,
        good_build: Replay | None,
    ) -> None:
        self.likeness: Likeness
        self._bench = bench
        self._ledger = ledger
        self._replays = replays
        self._seen = seen
        self._good_build = good_build
        self._pursuit = Pursuit(ledger, replays, self._pursue, seen, _RULES, good_build)
        self._run: Run
        self._same_state = False

    def run(self, own: OwnFailure | None) -> Proven:
        pursuit = self._pursuit
        pursuit.replay(_RULES.baseline_runs)
        refuse_hang(runs_of(pursuit.baseline))
        if own and (likeness := self._steady()) and own.is_like(likeness):
            try:
                return self._noted(self._reduce())
            except _Flaky:
                self._replays.target = None
        if self._leaks():
            pursuit.replay(_RUNS_FOR_A_LEAK, lambda: not self._leaks())
        if self._leaks():
            refuse_leak(self._likeness())
        self._bench.allow_for_flakiness(self._ledger)
        pursuit.measure(known_to_fail=False)
        runs = runs_of(pursuit.baseline)
        missed = own and not any(run.failure and own.is_at(run.failure) for run in runs)
        if missed and (self._replays.blocked or not pursuit.sometimes_passes):
            require_likeness(own, runs)
        if not pursuit.sometimes_passes:
            self._require_one_failure(own, runs)
        pursuit.measure(known_to_fail=own is not None)
        proven = pursuit.run(own.is_at if own else None)
        # Where replays failed by themselves, their values are the measure, and one run more may well differ.
        if own and not (own.is_at(self.likeness.first) if pursuit.failures() else own.is_like(self.likeness)):
            self._seen.provoked_only = not pursuit.failures()
            self._seen.warn(f"In its own run the test {own}, which is not the failure that was minimized.")
        return self._noted(proven)

    def _likeness(self) -> Likeness:
        return Likeness([run.failure for run in runs_of(self._pursuit.failures()) if run.failure])

    def _steady(self) -> Likeness | None:
        """If every replay of the whole test has failed in one and the same way."""
        return likeness if self._pursuit.measured.reliable and (likeness := self._likeness()).agreed else None

    def _leaks(self) -> bool:
        return self._pursuit.measured.reliable and self._likeness().leak() is not None

    def _require_one_failure(self, own: OwnFailure | None, runs: Sequence[Run]) -> None:
        """For a test that no replay has seen pass."""
        if not self._pursuit.failures():
            raise Stop(
                Status.NO_FAILURE, f"There is no failure to minimize: each replay {in_words(runs[0])}."
            )
        if self._steady():
            require_likeness(own, runs)
        elif self._likeness().never_repeats():
            told = "; ".join(map(in_words, runs[:3]))
            raise Stop(
                Status.FLAKY_BASELINE,
                f"The test is flaky, and no two replays failed with the same values: {told}.",
            )

    def _reduce(self) -> Proven:
        failures = self._pursuit.failures()
        problem, bug = self._pursue(failures, provoked=False)
        minimizer = Minimizer(problem, self._ledger, _RULES, self._good_build, on_waver=self._measure_again)
        return minimizer.reduce(bug, failures[0].outcome)

    def _measure_again(self) -> None:
        """A candidate wavers. Is that because of what was deleted, or was the baseline lucky?"""
        target, self._replays.target = self._replays.target, None
        self._pursuit.replay(_RULES.reliable_runs, lambda: not self._steady())
        if not self._steady():
            raise _Flaky
        self._replays.target = target

    def _pursue(self, failures: Sequence[Trace[Run]], *, provoked: bool) -> tuple[Problem, Bug]:
        replays, runs = self._replays, runs_of(failures)
        run = self._run = runs[0]
        assert run.place
        self.likeness = Likeness([one.failure for one in runs if one.failure])
        replays.target = run.place
        # A replay that passed shows how long the failing statement needs when it does succeed.
        replays.fit_timeouts([*runs, *runs_of(self._pursuit.baseline)])
        controlled = bool(self._good_build) or self._pursuit.sometimes_passes
        self._same_state = not self._good_build and (provoked or not controlled)
        # A control cannot stand in for a loop's exit: without it, the control would hang.
        pins = [(run.place, "the failing statement"), *loop_exits(run)]
        pins += [] if self._good_build else anchors.waits(run)
        pins += [] if controlled else anchors.intent(run)
        self._seen.pins = {index: why for place, why in reversed(pins) for index in replays.table.at(place)}
        problem = replays.table.problem()
        problem = replace(problem, pinned=problem.pinned | set(self._seen.pins))
        # What never ran before the failure has no part in it, unless it is how the control passes.
        places = [place for one in runs for place in one.visited] + [
            place for place, _ in anchors.intent(run)
        ]
        reached = {index for place in places for index in replays.table.at(place)}
        faults = [step for step in self._ledger.best if step in replays.faults]
        self._ledger.move_to(problem.viable(problem.with_ancestors({*reached, *problem.pinned, *faults})))
        self._seen.route = run.page.route
        self._seen.seam = next(
            (call.selector for call in reversed(run.calls) if call.kind.acts and call.selector), ""
        )
        return problem, self.likeness.bug(same_state=self._same_state)

    def _noted(self, proven: Proven) -> Proven:
        seen = self._seen
        seen.notes.append("A call of a helper or page object is one step. Nothing inside it was minimized.")
        if caps := self._replays.caps:
            seen.notes.append(
                f"In the search and the proof, timeouts were cut to {caps.action / 1000:.1f} s for actions and "
                f"{caps.expect / 1000:.1f} s for expect, and a wait ended early on a page with nothing left to do. "
                "Verification used the test's own."
            )
        if self._same_state and not self.likeness.state:
            seen.warn(
                "The page around the failure differed in every replay, so candidates were not compared by it."
            )
        if (
            self._replays.last_writes < sum(one.is_write for one in self._run.exchanges)
            and not self._bench.may_reset()
        ):
            seen.warn(
                "Steps that wrote to the app were deleted, and the test has no function-scoped fixture that could "
                "reset it. If the app still holds what they wrote, the result may fail only because of that."
            )
        last = anchors.last_trigger(self._run)
        if (
            last
            and proven.control is ControlKind.NONE
            and self._replays.table.index(last.place.statement) not in self._ledger.best
        ):
            seen.warn(
                f"The last action, on line {last.place.statement.line}, was deleted. If the bug is that it has "
                "no effect, pin it with `# reproseed: keep` and minimize again."
            )
        return proven
