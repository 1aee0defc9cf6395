"""Minimize a scenario."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.minimizer import Minimizer, Rules
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import ControlKind, Proven, Result
from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.scenario import emitter
from pytest_reproseed.scenario.collector import PLAN, PLAYED, name_for
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.shortfall import Shortfall, is_shortfall
from pytest_reproseed.scenario.steps import AnyStep
from pytest_reproseed.subject.contract import (
    Ending,
    Observations,
    StepLabel,
    Style,
    Workbench,
    error_text,
)
from pytest_reproseed.subject.emitted import describe, xfail_marker
from pytest_reproseed.subject.literals import identifier

MINIMIZED_NAME = "minimized.scenario.json"


class ScenarioSubject:
    def __init__(self, file: ScenarioFile, item: pytest.Item, ending: Ending) -> None:
        self.steps = [StepLabel(step.id, step.call().in_brief()) for step in file.scenario.steps]
        self.seen = Observations()
        self._file = file
        self._scenario = file.scenario
        self._first = item.stash.get(PLAYED, None)
        self._first_seconds = ending.seconds
        self._slowest_ms = 0.0
        self._routes: dict[Signature, str] = {}
        self._baseline: Run | None = None
        self._shortfall: Shortfall | None = None

    def file_names(self) -> Iterator[str]:
        yield f"{name_for(self._file)}_minimized.py"
        if (folder := identifier(self._file.path.parent.name)) and folder != identifier(self._scenario.id):
            yield f"{name_for(self._file)}_{folder}_minimized.py"

    def minimize(self, bench: Workbench) -> Result:
        budget, problem = self._scenario.budget, self._problem()
        seconds = budget.max_wall_clock_ms / 1000 if budget.max_wall_clock_ms else None
        ledger = bench.open_ledger(
            problem.everything,
            lambda steps, phase: self._replay(bench, steps, phase),
            Budget(budget.max_replay_executions, seconds),
        )
        seen = []
        # The test's own run began from a reset too, so it is the first baseline replay.
        if self._first and self._first.outcome:
            seen.append(self._observe(self._first, self._first.outcome, Phase.BASELINE))
            ledger.enter(Phase.BASELINE, problem.everything, seen[0], self._first_seconds)
        rules = Rules(budget.baseline_runs, budget.reduction_confirm_runs, budget.verify_runs)
        unmarked = replace(bench.style, xfail=False)
        good_build = bench.good_build(
            lambda steps: emitter.as_test(self._file, self._chosen(steps), unmarked)
        )

        def work() -> Proven:
            bug, baseline = Minimizer(problem, ledger, rules).reproduce(seen)
            if not good_build and self._baseline and is_shortfall(bug.signature):
                self._shortfall = Shortfall(self._scenario, self._baseline.exchanges)
                self.seen.notes.append(Shortfall.NOTE)
            pinned = problem.pinned | (self._shortfall.pinned if self._shortfall else set())
            return Minimizer(replace(problem, pinned=pinned), ledger, rules, good_build).reduce(bug, baseline)

        result = ledger.conclude(work)
        self._conclude(result)
        return result

    def _problem(self) -> Problem:
        steps = list(enumerate(self._scenario.steps))
        places = {step.id: index for index, step in steps}
        return Problem(
            len(steps),
            requires={
                n: frozenset(places[name] for name in step.depends_on) for n, step in steps if step.depends_on
            },
            pinned=frozenset(index for index, step in steps if step.keep),
            faults=frozenset(index for index, step in steps if step.is_fault),
        )

    def _chosen(self, steps: Steps) -> list[AnyStep]:
        return [self._scenario.steps[index] for index in steps]

    def _replay(self, bench: Workbench, steps: Steps, phase: Phase) -> Outcome:
        timeout = self._scenario.budget.step_timeout_ms
        if phase in (Phase.SEARCH, Phase.PROOF):
            # Many candidates lack an element, and each would sit out the whole timeout.
            timeout = min(timeout, max(1000, 3 * self._slowest_ms))
        run = Run(self._file, list(zip(steps, self._chosen(steps), strict=True)), timeout)
        ending = bench.rerun(lambda item: item.stash.__setitem__(PLAN, run), None)
        error = ending.setup or ending.teardown
        if error or not run.outcome:
            raise ReplayError(error_text(error or ending.call or RuntimeError("the scenario did not run")))
        return self._observe(run, run.outcome, phase)

    def _observe(self, run: Run, outcome: Outcome, phase: Phase) -> Outcome:
        self.seen.blocked.update(run.blocked)
        if phase is Phase.BASELINE:
            self._slowest_ms = max(self._slowest_ms, run.slowest_ms)
            for match in run.unmatched if outcome.verdict is not Verdict.BROKEN else ():
                self.seen.warn(f"The fault on {match} matched no request.")
        if not isinstance(signature := outcome.signature, Signature):
            return outcome
        self._routes[signature] = urlsplit(run.url).path
        if phase is Phase.BASELINE:
            self._baseline = run
        if self._shortfall and not self._shortfall.attempted(run.exchanges):
            return Outcome.failed(Signature("NOT_ATTEMPTED", signature.facts))
        return outcome

    def _conclude(self, result: Result) -> None:
        selectors = [call.selector for step in self._chosen(result.kept) if (call := step.call()).selector]
        self.seen.seam = selectors[-1] if selectors else ""
        if isinstance(result.signature, Signature):
            self.seen.route = self._routes.get(result.signature, "")
        if result.status.verified and result.control is ControlKind.NONE and not selectors:
            self.seen.warn("No action is left. Check that the test expects what a correct app would show.")

    def source(self, result: Result, style: Style) -> str:
        marker = xfail_marker(result, "AssertionError") if style.xfail else ""
        return emitter.as_test(self._file, self._chosen(result.kept), style, describe(result), marker)

    def expectation(self, result: Result) -> dict[str, Any]:
        assert isinstance(result.signature, Signature)
        return {"kind": "scenario", "actual": dict(result.signature.facts)["actual"]}

    def files(self, result: Result, folder: Path) -> Mapping[str, str]:
        return {MINIMIZED_NAME: emitter.as_scenario(self._file, self._chosen(result.kept), folder)}
