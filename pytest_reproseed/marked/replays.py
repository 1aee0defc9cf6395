"""Replays of a marked test in the engine's terms: steps go in, and outcomes come out."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from pytest_reproseed.browser.calls import Call, Caps, Kind
from pytest_reproseed.browser.patience import Patience
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Replay
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.flaky.finding import before_last_read, before_replay
from pytest_reproseed.flaky.stage import Fault, Trace, Treatment
from pytest_reproseed.marked.baseline import failure_in_words, in_words
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.likeness import Likeness, kind_of
from pytest_reproseed.marked.replay import Plan, Replayer, Run
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.marked.tracker import Place
from pytest_reproseed.subject.contract import StepLabel

_LEAST_TIMEOUT_MS = 1000
_TIMEOUT_FACTOR = 3
_SHORTENED = (Phase.SEARCH, Phase.PROOF, Phase.CONTROL)


class Replays:
    def __init__(self, replayer: Replayer, first: Run) -> None:
        self.table = StepTable(replayer.outline, first.loops)
        self.labels = self.table.labels()
        self.faults: dict[int, Fault] = {}
        self.traces: list[Trace[Run]] = []
        self.blocked: set[str] = set()
        self.target: Place | None = None
        """Once this is known, an error anywhere else is a broken step."""
        self.caps: Caps | None = None
        self._replayer = replayer
        self._longest = first.seconds
        self._last_read: Call[Place] | None = None
        self._note(first, tuple(range(len(self.labels))), Phase.BASELINE)

    def __call__(self, steps: Steps, phase: Phase) -> Outcome:
        return self._note(self._replayer.run(self._plan(steps, phase)), steps, phase)

    def add(self, fault: Fault) -> int:
        self.faults[len(self.labels)] = fault
        self.labels.append(StepLabel(f"fault-{len(self.faults)}", fault.source, added=True))
        return len(self.labels) - 1

    def retime(self, step: int, ms: float) -> None:
        self.faults[step] = replace(self.faults[step], ms=ms)
        self.labels[step] = replace(self.labels[step], source=self.faults[step].source)

    def faults_in(self, steps: Steps) -> list[Fault]:
        return [self.faults[step] for step in steps if step in self.faults]

    def treated(self, treatment: Treatment) -> Replay:
        network, read = self._replayer.network, self._last_read

        def replay(steps: Steps, phase: Phase) -> Outcome:
            def before_call(call: Call[Place]) -> None:
                if read and (call.place, call.name) == (read.place, read.name):
                    before_last_read(network, self.faults_in(steps))

            plan = self._plan(steps, phase)
            plan.before_fixtures = [*plan.before_fixtures, partial(before_replay, treatment)]
            return self._outcome(self._replayer.run(replace(plan, before_call=before_call)), steps)

        return replay

    def kind(self, signature: Hashable) -> Hashable:
        return kind_of(signature) if isinstance(signature, Failure) else None

    def has_values(self, signature: Hashable, seen: Sequence[Hashable]) -> bool:
        failures = [one for one in seen if isinstance(one, Failure)]
        return isinstance(signature, Failure) and Likeness(failures).same_values(signature)

    def in_words(self, signature: Hashable) -> str:
        assert isinstance(signature, Failure)
        return f"it {failure_in_words(signature)}"

    def _plan(self, steps: Steps, phase: Phase) -> Plan:
        faults = self.faults_in(steps)
        plan = Plan(self.table.selection(steps), seconds=60 + 20 * self._longest)
        plan.look_at_page = lambda place: self.target in (None, place)
        plan.before_fixtures = [fault.apply for fault in faults if fault.early]
        plan.before_body = [fault.apply for fault in faults if not fault.early]
        return replace(plan, caps=self.caps, seconds=2 + 3 * self._longest) if phase in _SHORTENED else plan

    def _note(self, run: Run, steps: Steps, phase: Phase) -> Outcome:
        self.blocked.update(run.blocked)
        outcome = self._outcome(run, steps)
        if phase in (Phase.BASELINE, Phase.PROVOKE):
            self.traces.append(_trace_of(run, outcome))
            if run.failure and run.calls:
                self._last_read = run.calls[-1]
        return outcome

    def _outcome(self, run: Run, steps: Steps) -> Outcome:
        if not run.error:
            return Outcome.passed()
        if run.failure and self.target in (None, run.place):
            return Outcome.failed(run.failure)
        return Outcome.broken(
            self.table.blame(run.place, steps) if run.place else None, f"the test {in_words(run)}"
        )

    def fit_timeouts(self, runs: Sequence[Run]) -> None:
        """A missing element costs 30 s and a failing expect 5 s, and most candidates have one."""
        self._longest = max(run.seconds for run in runs)
        slowest = {True: 0.0, False: 0.0}
        for run in runs:
            for call in run.calls:
                if not call.error and call.name != "wait_for_timeout":
                    # expect_download and its kin wait for as long as their block takes.
                    waits_for_block = call.name.startswith("expect_") and call.place != run.place
                    seconds = run.visited.get(call.place, 0) if waits_for_block else call.seconds
                    slowest[call.kind is Kind.CHECK] = max(slowest[call.kind is Kind.CHECK], seconds)
        if any(run.calls for run in runs):
            action, expect = (
                max(_LEAST_TIMEOUT_MS, _TIMEOUT_FACTOR * 1000 * slowest[checks]) for checks in (False, True)
            )
            self.caps = Caps(action, expect, Patience(self._replayer.network))


def runs_of(traces: Sequence[Trace[Run]]) -> list[Run]:
    return [trace.run for trace in traces]


def _trace_of(run: Run, outcome: Outcome) -> Trace[Run]:
    last = run.calls[-1] if run.calls else None
    return Trace(
        exchanges=run.exchanges,
        actions=[
            call.began + call.seconds
            for call in run.calls
            if call.kind.acts and call.kind is not Kind.NAVIGATION
        ],
        awaited_loads=[
            (call.began, call.began + call.seconds) for call in run.calls if call.kind is Kind.NAVIGATION
        ],
        body_began=run.body_began,
        least_timeout_ms=min(
            (call.timeout_ms for call in run.calls if call.name != "wait_for_timeout"), default=5000
        ),
        timed_out=bool(last and last.error and last.seconds * 1000 >= 0.9 * last.timeout_ms),
        where=f"line {last.place.statement.line}" if last else "its last read",
        outcome=outcome,
        run=run,
    )
