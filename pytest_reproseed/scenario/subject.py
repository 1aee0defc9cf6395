"""Minimize a scenario."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Bug, Ledger, Replay
from pytest_reproseed.engine.measurement import Measurement
from pytest_reproseed.engine.minimizer import Minimizer, Rules
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import ControlKind, Proven, Result, Status
from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.flaky.pursuit import Pursuit
from pytest_reproseed.flaky.stage import Trace
from pytest_reproseed.flaky.tuning import Timed, passes_once, tune
from pytest_reproseed.scenario import anchors, emitter
from pytest_reproseed.scenario.collector import PLAYED, name_for
from pytest_reproseed.scenario.complaints import quoted
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.replays import Replays
from pytest_reproseed.scenario.shortcuts import note_pace, speed_up
from pytest_reproseed.scenario.shortfall import Shortfall, is_shortfall
from pytest_reproseed.scenario.steps import AnyStep, Delay, Wait
from pytest_reproseed.subject.contract import (
    Ending,
    Observations,
    StepLabel,
    Style,
    Workbench,
)
from pytest_reproseed.subject.emitted import describe, repeats_for, xfail_marker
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
        self._replays: Replays
        self._signatures: list[Hashable] = []

    def file_names(self) -> Iterator[str]:
        yield f"{name_for(self._file)}_minimized.py"
        if (folder := identifier(self._file.path.parent.name)) and folder != identifier(self._scenario.id):
            yield f"{name_for(self._file)}_{folder}_minimized.py"

    def minimize(self, bench: Workbench) -> Result:
        budget, problem = self._scenario.budget, self._problem()
        seconds = budget.max_wall_clock_ms / 1000 if budget.max_wall_clock_ms else None
        replays = self._replays = Replays(self._file, bench, self.seen)
        ledger = bench.open_ledger(problem.everything, replays, Budget(budget.max_replay_executions, seconds))
        # The test's own run began from a reset too, so it is the first baseline replay.
        if self._first and self._first.outcome:
            first = replays.note(self._first, Phase.BASELINE)
            ledger.enter(Phase.BASELINE, problem.everything, first, self._first_seconds)
        result = ledger.conclude(lambda: self._work(bench, ledger))
        self.steps = replays.labels()
        note_pace(ledger, self.seen)
        selectors = [call.selector for step in self._chosen(result.kept) if (call := step.call()).selector]
        self.seen.seam = selectors[-1] if selectors else ""
        failing = [trace for trace in replays.traces if trace.outcome.signature == result.signature]
        self.seen.route = urlsplit(failing[0].run.url).path if failing else ""
        if result.status.verified and result.control is ControlKind.NONE and not selectors:
            self.seen.warn("No action is left. Check that the test expects what a correct app would show.")
        return result

    def _work(self, bench: Workbench, ledger: Ledger) -> Proven:
        budget, replays = self._scenario.budget, self._replays
        rules = Rules(
            budget.baseline_runs, budget.reduction_confirm_runs, budget.verify_runs, self._scenario.flaky
        )
        good_build = bench.good_build(
            lambda steps: emitter.as_test(self._file, self._chosen(steps), bench.style)
        )
        pursue = partial(self._pursue, guard=not good_build)
        if rules.flaky:
            bench.allow_for_flakiness(ledger)
            pursuit = Pursuit(ledger, replays, pursue, self.seen, rules, good_build)
            pursuit.measure(known_to_fail=False)
            if not pursuit.measured.reliable or len({one.outcome for one in pursuit.baseline}) > 1:
                return self._tuned(bench, ledger, pursuit.run(), good_build, pursuit.control_tries)
        speed_up(self._file, bench, ledger, replays, self.seen)
        outcomes = [trace.outcome for trace in replays.traces]
        agreed, baseline = Minimizer(self._problem(), ledger, rules).reproduce(outcomes)
        # A parallel replay that disagreed was repeated alone, but has left its trace.
        problem, bug = pursue([one for one in replays.traces if agreed.shown_by(one.outcome)], provoked=False)
        proven = Minimizer(problem, ledger, rules, good_build).reduce(bug, baseline)
        return self._tuned(bench, ledger, proven, good_build, 1)

    def _pursue(self, failures: Sequence[Trace[Run]], *, provoked: bool, guard: bool) -> tuple[Problem, Bug]:
        problem = self._problem()
        bug = Measurement.of([trace.outcome for trace in failures], self._replays.kind).bug
        assert bug
        self._signatures = [trace.outcome.signature for trace in failures]
        return (self._guarded(problem, failures) if guard else problem), bug

    def _guarded(self, problem: Problem, failures: Sequence[Trace[Run]]) -> Problem:
        """With no good build to ask, keep the search from steps that fail with no bug involved."""
        run, signature = failures[0].run, failures[0].outcome.signature
        assert isinstance(signature, Signature)
        pins = dict(anchors.after_a_breakage(run))
        if is_shortfall(signature):
            shortfall = self._replays.shortfall = Shortfall(self._scenario, run.exchanges)
            pins |= dict.fromkeys(shortfall.pinned, "makes the record")
            self.seen.notes.append(Shortfall.NOTE)
            if shortfall.unsent:
                self.seen.warn(
                    "Nothing was sent, so a field that a correct app requires may have been deleted."
                )
        self._replays.must_be_at_rest = not any(trace.run.timer_pending for trace in failures)
        if not self._replays.must_be_at_rest:
            self.seen.warn(
                "A timer of the page was still pending when the oracle read it. Should a wait come first?"
            )
        intent = dict(anchors.intent(run, signature)) if signature.code == "DOM_MISMATCH" else {}
        self.seen.pins = {step: why for step, why in (intent | pins).items() if step not in problem.pinned}
        return replace(problem, pinned=problem.pinned | set(pins), anchors=frozenset(intent))

    def _tuned(
        self, bench: Workbench, ledger: Ledger, proven: Proven, good_build: Replay | None, tries: int
    ) -> Proven:
        steps = [
            (index, step)
            for index, step in self._replays.chosen(ledger.best)
            if index not in self._replays.faults
        ]
        timed = {
            index: Timed(quoted(step.id), step.ms, isinstance(step, Delay))
            for index, step in steps
            if isinstance(step, Wait) or (isinstance(step, Delay) and not step.until)
        }
        if bench.tune and proven.status is Status.VERIFIED_FLAKY:
            self.seen.warn("Nothing was tuned, since that needs a failure that comes every time.")
        elif bench.tune and timed:
            # Where we added a fault, the control leaves out only that one.
            added = len(steps) < len(ledger.best)
            calm = tuple(index for index, step in steps if added or not step.is_fault)

            def control() -> bool:
                if good_build:
                    return passes_once(ledger, ledger.best, 1, good_build)
                return proven.control is ControlKind.NONE or passes_once(ledger, calm, tries)

            self.seen.notes += tune(ledger, self._replays, timed, control, self._scenario.budget.verify_runs)
        return proven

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
        return [step for _, step in self._replays.chosen(steps)]

    def observed(self, observer: Observer) -> Replay:
        return partial(self._replays.observed, observer)

    def source(self, result: Result, style: Style) -> str:
        marker = xfail_marker(result, "AssertionError") if style.xfail else ""
        steps, docstring = self._chosen(result.kept), describe(result, self.seen)
        return emitter.as_test(self._file, steps, style, docstring, marker, repeats_for(result))

    def expectation(self, result: Result) -> dict[str, Any]:
        actuals = [dict(one.facts)["actual"] for one in self._signatures if isinstance(one, Signature)]
        return {"kind": "scenario", "actuals": list(dict.fromkeys(actuals))}

    def files(self, result: Result, folder: Path) -> Mapping[str, str]:
        return {MINIMIZED_NAME: emitter.as_scenario(self._file, self._chosen(result.kept), folder)}
