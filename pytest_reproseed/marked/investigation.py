"""From a marked test's first replay to its proven result."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Bug, Ledger, Replay
from pytest_reproseed.engine.minimizer import Minimizer, Rules
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import Proven, Status, Stop, Unstable
from pytest_reproseed.marked.baseline import OwnFailure, in_words, refuse_hang, refuse_leak, require_likeness
from pytest_reproseed.marked.caution import (
    asserts_no_crash,
    up_to_the_failure,
    wait_for_a_read,
    waits_before,
    without_checks,
)
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.fresh import FreshReplays
from pytest_reproseed.marked.likeness import Likeness
from pytest_reproseed.marked.replay import Run
from pytest_reproseed.marked.replays import Replays, runs_of
from pytest_reproseed.marked.tracker import Place
from pytest_reproseed.marked.verdict import expectation_of
from pytest_reproseed.provoke.pursuit import Pursuit
from pytest_reproseed.provoke.stage import Trace
from pytest_reproseed.subject.confirming import confirmed, despite_a_leak
from pytest_reproseed.subject.contract import Observations, Workbench
from pytest_reproseed.subject.file_run import FileRun

_RULES = Rules(keep_steadying_steps=True)
# Three values can count up by chance, and a flaky test can fail three times in a row.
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
        source_of: Callable[[Steps], str],
    ) -> None:
        self.likeness: Likeness
        self._bench = bench
        self._ledger = ledger
        self._replays = replays
        self._seen = seen
        self._source_of = source_of
        self._whole = ledger.best
        self._good_build: Replay | None = None
        self._pursuit = Pursuit(ledger, replays, self._pursue, seen, _RULES)
        self._problem = replays.table.problem()
        self._start = ledger.best
        """The steps up to the failure."""

    def run(self, own: OwnFailure | None) -> Proven:
        pursuit = self._pursuit
        pursuit.replay(_RULES.baseline_runs)
        refuse_hang(runs_of(pursuit.baseline))
        if own and (likeness := self._steady()) and own.is_like(likeness):
            try:
                return self._reliably(own)
            except _Flaky:
                self._replays.target = None
                pursuit.replay(len(pursuit.baseline) + _RULES.baseline_runs - 1)
        # Before any fresh process runs, since that would leave a gap in a count that is kept outside this one.
        if self._leaks():
            pursuit.replay(_RUNS_FOR_A_LEAK, lambda: not self._leaks())
        if own and self._has_stopped_failing_so(own) and (proven := self._in_fresh_processes(own)):
            return proven
        return self._confirmed(self._unreliably(own))

    def _reliably(self, own: OwnFailure) -> Proven:
        self.likeness = self._likeness()
        self._look_for_a_good_build()
        failures = self._pursuit.failures()
        problem, bug = self._pursue(failures)
        minimizer = Minimizer(problem, self._ledger, _RULES, self._good_build, on_waver=self._measure_again)
        try:
            proven = minimizer.reduce(bug, failures[0].outcome)
        except Unstable:
            if fresh := self._in_fresh_processes(own):
                return fresh
            raise
        if self._ledger.best == self._start:
            return self._confirmed(proven)
        # What an earlier replay left behind can stand in for a deleted step. A new process has none of it.
        run = self._bench.processes.run(self._source_of(self._ledger.best), expectation_of(self.likeness))
        if not run.as_expected:
            return self._in_fresh_processes(own) or self._confirmed(proven)
        return self._unless_state_lasts(proven, run)

    def _look_for_a_good_build(self) -> None:
        expected, seconds = expectation_of(self.likeness), self._ledger.limits.max_seconds
        self._good_build = self._bench.good_builds.found(self._source_of, self._whole, expected, seconds)

    def _has_stopped_failing_so(self, own: OwnFailure) -> bool:
        latest = runs_of(self._pursuit.baseline[-_RULES.baseline_runs :])
        if self._leaks() or any(not run.failure or not own.is_at(run.failure) for run in latest):
            return self._leaks() or not any(run.failure and own.is_at(run.failure) for run in latest)
        return not own.is_like(Likeness([run.failure for run in latest if run.failure]))

    def _in_fresh_processes(self, own: OwnFailure) -> Proven | None:
        """Start again with a new pytest for each replay, if the whole test fails there as it did at first."""
        ledger, replays = self._ledger, self._replays
        fresh = FreshReplays(self._bench.processes, replays.table, self._source_of, replays.caps)
        self._bench.allow_for_flakiness(ledger)
        failures: list[Failure] = []
        while len(failures) < _RUNS_FOR_A_LEAK:
            try:
                failure = ledger.replay(Phase.BASELINE, self._whole, fresh).signature
            except Stop as stop:
                if stop.status is Status.ERROR:
                    return None
                raise
            if not (isinstance(failure, Failure) and own.is_at(failure)):
                return None
            failures.append(failure)
        if not ((likeness := Likeness(failures)).agreed and own.is_like(likeness)):
            return None
        self.likeness, replays.fresh, fresh.target = likeness, fresh, likeness.first.place
        self._seen.notes.append(
            "State outlived a replay in one process, so each replay ran in a pytest of its own. "
            "Resetting that state in a function-scoped fixture would be much faster."
        )
        self._look_for_a_good_build()
        proven = Minimizer(
            self._begin(runs_of(self._pursuit.baseline)), ledger, _RULES, self._good_build
        ).reduce(likeness.bug(), Outcome.failed(failures[0]))
        if ledger.best == self._start:
            return self._confirmed(proven)
        return self._unless_state_lasts(proven, fresh.runs[ledger.best])

    def _unless_state_lasts(self, proven: Proven, run: FileRun) -> Proven:
        first = self._pursuit.baseline[0].run
        leak = self._bench.processes.lasting_state(
            run,
            self._source_of(self._ledger.best),
            self._source_of(self._start),
            expectation_of(self.likeness),
            is_reset=self._bench.may_reset(),
            writes=any(exchange.is_write for exchange in first.exchanges) or bool(run.client_ports),
        )
        return despite_a_leak(self._ledger, proven, self._start, leak) if leak else self._confirmed(proven)

    def _unreliably(self, own: OwnFailure | None) -> Proven:
        pursuit = self._pursuit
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
        self._good_build = self._bench.good_builds.given(self._source_of, self._whole)
        proven = pursuit.run(self._good_build, own.is_at if own else None)
        # Where replays failed by themselves, their values are the measure, and one run more may well differ.
        if own and not (own.is_at(self.likeness.first) if pursuit.failures() else own.is_like(self.likeness)):
            self._seen.provoked_only = not pursuit.failures()
            self._seen.warn(f"In its own run the test {own}, which is not the failure that was minimized.")
        return proven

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

    def _measure_again(self) -> None:
        """A candidate wavers. Is that because of what was deleted, or was the baseline lucky?"""
        target, self._replays.target = self._replays.target, None
        self._pursuit.replay(_RULES.reliable_runs, lambda: not self._steady())
        if not self._steady():
            raise _Flaky
        self._replays.target = target

    def _pursue(self, failures: Sequence[Trace[Run]]) -> tuple[Problem, Bug]:
        replays, runs = self._replays, runs_of(failures)
        self.likeness = Likeness([one.failure for one in runs if one.failure])
        replays.target = runs[0].place
        # A replay that passed shows how long the failing statement needs when it does succeed.
        replays.fit_timeouts([*runs, *runs_of(self._pursuit.baseline)])
        self._seen.route, self._seen.seam = runs[0].route, runs[0].seam
        return self._begin(runs), self.likeness.bug()

    def _begin(self, runs: Sequence[Run]) -> Problem:
        """Go to the steps up to the failure, and pin those that no replay could show to be needless."""
        table, place = self._replays.table, self.likeness.first.place
        assert place
        waits: list[Place] = []
        if run := next((run for run in runs if run.place and run.place.statement is place.statement), None):
            if self._good_build:
                waits = wait_for_a_read(run)
            elif self._pursuit.sometimes_passes:
                waits = list(waits_before(run))
        pins = {index: "a wait before the failure" for wait in waits for index in table.at(wait)}
        self._seen.pins = pins | dict.fromkeys(table.at(place), "the failing statement")
        problem = table.problem()
        self._problem = problem = replace(problem, pinned=problem.pinned | set(self._seen.pins))
        self._start = up_to_the_failure(table, problem, place)
        self._ledger.move_to(
            (*self._start, *(step for step in self._ledger.best if step in self._replays.faults))
        )
        return problem

    def _confirmed(self, proven: Proven) -> Proven:
        replays, seen = self._replays, self._seen
        seen.notes.append("A call of a helper or page object is one step. Nothing inside it was minimized.")
        if caps := replays.caps:
            seen.notes.append(
                f"In the search and the proof, timeouts were cut to {caps.action / 1000:.1f} s for actions and "
                f"{caps.expect / 1000:.1f} s for expect, and a wait ended early on a page with nothing left to do. "
                "Verification used the test's own."
            )
        lean = without_checks(replays.table, self._problem, self._start, replays.checks.needless)
        is_crash = asserts_no_crash(self.likeness.first, replays.table.outline.statements)
        return confirmed(
            self._ledger, proven, [lean, self._start], is_crash=is_crash, emit_shortest=self._bench.shortest
        )
