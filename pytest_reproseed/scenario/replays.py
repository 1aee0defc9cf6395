"""Replays of a scenario in the engine's terms: steps go in, and outcomes come out."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Replay, ReplayError
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.flaky.finding import before_read, before_replay
from pytest_reproseed.flaky.stage import Fault, Read, Trace, Treatment
from pytest_reproseed.scenario.collector import PLAN
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.shortfall import Shortfall
from pytest_reproseed.scenario.steps import AnyStep, Delay, Throttle, Wait
from pytest_reproseed.subject.contract import Observations, StepLabel, Workbench, error_text


class Replays:
    def __init__(self, file: ScenarioFile, bench: Workbench, seen: Observations) -> None:
        self.steps = list(file.scenario.steps)
        self.faults: dict[int, Fault] = {}
        self.traces: list[Trace[Run]] = []
        self.shortfall: Shortfall | None = None
        self.must_be_at_rest = False
        """A wrong value counts only once the page has no timer that may still correct it."""
        self._file = file
        self._bench = bench
        self._seen = seen
        self._slowest_ms = 0.0

    def labels(self) -> list[StepLabel]:
        return [
            StepLabel(step.id, step.call().in_brief(), index in self.faults)
            for index, step in enumerate(self.steps)
        ]

    def chosen(self, steps: Steps) -> list[tuple[int, AnyStep]]:
        """Our own faults have the last indexes, and come first."""
        return [
            (index, self.steps[index]) for index in sorted(steps, key=lambda step: step not in self.faults)
        ]

    def __call__(self, steps: Steps, phase: Phase) -> Outcome:
        return self.note(self._play(self._run(steps, phase)), phase)

    def add(self, fault: Fault) -> int:
        name = f"fault-{len(self.faults) + 1}"
        while any(step.id == name for step in self.steps):
            name += "+"
        self.faults[len(self.steps)] = fault
        self.steps.append(
            (Throttle if fault.cpu else Delay).model_validate(
                {"id": name, "kind": fault.name, **fault.options}
            )
        )
        return len(self.steps) - 1

    def retime(self, step: int, ms: float) -> None:
        self.steps[step] = self.steps[step].model_copy(update={"ms": float(ms)})
        if step in self.faults:
            self.faults[step] = replace(self.faults[step], ms=ms)

    def treated(self, treatment: Treatment, failing: Trace[Run], read: Read) -> Replay:
        def replay(steps: Steps, phase: Phase) -> Outcome:
            run = self._run(steps, phase)
            run.before_steps = partial(before_replay, treatment)
            run.before_oracle = partial(
                before_read, faults=[self.faults[step] for step in steps if step in self.faults]
            )
            return self._play(run).outcome or Outcome.broken()

        return replay

    def waits(self, failing: Trace[Run]) -> set[int]:
        return {index for index, step in failing.run.steps if isinstance(step, Wait)}

    def kind(self, signature: Hashable) -> Hashable:
        return signature.code if isinstance(signature, Signature) else None

    def has_values(self, signature: Hashable, seen: Sequence[Hashable]) -> bool:
        return signature in seen

    def in_words(self, signature: Hashable) -> str:
        return str(signature)

    def _run(self, steps: Steps, phase: Phase) -> Run:
        timeout = self._file.scenario.budget.step_timeout_ms
        # Many candidates lack an element. The search may guess that it will not come; the proof may not.
        if phase is Phase.SEARCH:
            timeout = min(timeout, max(1000, 3 * self._slowest_ms))
        hurried = phase in (Phase.SEARCH, Phase.PROOF)
        return Run(self._file, self.chosen(steps), timeout, watched=True, hurried=hurried)

    def _play(self, run: Run) -> Run:
        ending = self._bench.rerun(lambda item: item.stash.__setitem__(PLAN, run), None)
        error = ending.setup or ending.teardown
        if error or not run.outcome:
            raise ReplayError(error_text(error or ending.call or RuntimeError("the scenario did not run")))
        return run

    def note(self, run: Run, phase: Phase) -> Outcome:
        outcome = run.outcome
        assert outcome
        self._seen.blocked.update(run.blocked)
        if phase is Phase.BASELINE and outcome.verdict is not Verdict.BROKEN:
            for match in run.unmatched:
                self._seen.warn(f"The fault on {match} matched no request.")
            if run.doubt:
                self._seen.warn(run.doubt)
        if phase in (Phase.BASELINE, Phase.PROVOKE):
            self._slowest_ms = max(self._slowest_ms, run.slowest_ms)
            reads = [Read(f"the oracle ({self._file.at_oracle})", float("inf"))]
            timeout = self._file.scenario.budget.step_timeout_ms
            self.traces.append(Trace(run, outcome, run.exchanges, run.actions, run.loads, reads, timeout))
        if isinstance(signature := outcome.signature, Signature):
            if self.shortfall and not self.shortfall.attempted(run.exchanges):
                return Outcome.failed(Signature("NOT_ATTEMPTED", signature.facts))
            if self.must_be_at_rest and run.timer_pending:
                return Outcome.failed(Signature("READ_TOO_EARLY", signature.facts))
        return outcome
