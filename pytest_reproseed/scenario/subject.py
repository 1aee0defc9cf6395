"""Minimize a scenario."""

from collections.abc import Iterator, Mapping, Sequence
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
from pytest_reproseed.provoke.pursuit import Pursuit
from pytest_reproseed.provoke.stage import Trace
from pytest_reproseed.provoke.tuning import Timed, passes_once, tune
from pytest_reproseed.runtime.anomalies import AnomalyKind
from pytest_reproseed.scenario import emitter
from pytest_reproseed.scenario.collector import PLAYED, name_for, require_inputs
from pytest_reproseed.scenario.errors import quoted
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.oracles import NoErrors
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.replays import Replays
from pytest_reproseed.scenario.shortcuts import note_pace, speed_up
from pytest_reproseed.scenario.state_leak import accepted_writes
from pytest_reproseed.scenario.steps import AnyStep, Delay, Fail, Offline, Wait
from pytest_reproseed.subject.confirming import confirmed, despite_a_leak
from pytest_reproseed.subject.contract import (
    Ending,
    Observations,
    StepLabel,
    Style,
    Workbench,
)
from pytest_reproseed.subject.emitted import describe, repeats_for, xfail_marker
from pytest_reproseed.subject.python_source import identifier, literal

MINIMIZED_NAME = "minimized.scenario.json"


class ScenarioSubject:
    def __init__(self, file: ScenarioFile, item: pytest.Item, ending: Ending) -> None:
        require_inputs(file)
        self.steps = [StepLabel(step.id, step.call().in_brief()) for step in file.scenario.steps]
        self.seen = Observations(setup=[step.call().in_brief() for step in file.scenario.setup])
        self._file = file
        self._scenario = file.scenario
        self._first = item.stash.get(PLAYED, None)
        self._first_seconds = ending.seconds
        self._replays: Replays
        self._failures: list[Run] = []
        self._good_build: Replay | None = None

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
        note_pace(ledger, self.seen, verified=result.status.has_test)
        self._locate(result)
        return result

    def _failure(self, result: Result) -> Run | None:
        """A replay of the kept steps that showed the bug, or else one of the whole list."""
        whole = (one.run for one in self._replays.traces if one.outcome.signature == result.signature)
        kept = self._replays.failures.get((frozenset(result.shortest or result.kept), result.signature))
        return (kept or next(whole, None) or next(iter(self._failures), None)) if result.signature else None

    def _locate(self, result: Result) -> None:
        run = self._failure(result)
        moment = run.anomaly.at if run and run.anomaly else float("inf")
        selectors = [
            step.acts_on
            for index, step in self._replays.chosen(result.shortest or result.kept)
            if step.acts_on and (not run or (index in run.spans and run.spans[index].began < moment))
        ]
        self.seen.seam = selectors[-1] if selectors else ""
        self.seen.route = urlsplit(run.url).path if run else ""

    def _work(self, bench: Workbench, ledger: Ledger) -> Proven:
        budget, replays = self._scenario.budget, self._replays
        rules = Rules(
            budget.baseline_runs, budget.reduction_confirm_runs, budget.verify_runs, self._scenario.flaky
        )
        source_of = partial(self._control_source, bench.style)
        whole = ledger.best
        replays.restarts = self._writes_unreset(bench) and bench.end_servers()
        if rules.flaky:
            bench.allow_for_flakiness(ledger)
            pursuit = Pursuit(ledger, replays, self._pursue, self.seen, rules)
            pursuit.measure(known_to_fail=False)
            # One anomaly may be seen a step sooner or later.
            endings = {(one.outcome.verdict, one.outcome.signature) for one in pursuit.baseline}
            if not pursuit.measured.reliable or len(endings) > 1:
                self._good_build = bench.good_builds.given(source_of, whole)
                proven = self._confirmed(bench, ledger, pursuit.run(self._good_build))
                return self._tuned(bench, ledger, proven, pursuit.control_tries)
        speed_up(self._file, bench, ledger, replays, self.seen)
        outcomes = [trace.outcome for trace in replays.traces]
        _, baseline = Minimizer(self._problem(), ledger, rules).reproduce(outcomes)
        self._failures = [trace.run for trace in replays.traces]
        self._good_build = bench.good_builds.found(
            source_of, whole, self.expectation(), ledger.limits.max_seconds
        )
        problem, bug = self._pursue(replays.traces)
        proven = Minimizer(problem, ledger, rules, self._good_build).reduce(bug, baseline)
        return self._tuned(bench, ledger, self._confirmed(bench, ledger, proven), 1)

    def _control_source(self, style: Style, steps: Steps) -> str:
        return emitter.as_test(
            self._file,
            self._chosen(steps),
            replace(style, defect=False),
            impatient=self._replays.impatient,
            unanswered=self._unanswered(),
        )

    def _writes_unreset(self, bench: Workbench) -> bool:
        sent = (one for trace in self._replays.traces for one in trace.run.exchanges)
        is_reset = self._scenario.reset != "none" or "reproseed_reset" in bench.own_fixtures()
        return not is_reset and bool(accepted_writes(sent))

    def _pursue(self, failures: Sequence[Trace[Run]]) -> tuple[Problem, Bug]:
        problem = self._problem()
        bug = Measurement.of([trace.outcome for trace in failures], self._replays.kind).bug
        assert bug
        self._failures = [trace.run for trace in failures]
        if self._good_build or self._failures[0].anomaly:
            return problem, bug
        # A correct app fails too while its requests do, so passing without that fault vouches for no later step.
        steps = list(enumerate(self._scenario.steps))
        broken = min((index for index, step in steps if isinstance(step, Fail | Offline)), default=len(steps))
        recovery = {
            index for index, step in steps[broken + 1 :] if not step.is_fault or isinstance(step, Offline)
        }
        self.seen.pins = dict.fromkeys(recovery - problem.pinned, "it follows a broken request")
        return replace(problem, pinned=problem.pinned | recovery), bug

    def _confirmed(self, bench: Workbench, ledger: Ledger, proven: Proven) -> Proven:
        problem, added = self._problem(), tuple(step for step in ledger.best if step in self._replays.faults)
        shown_at = [run.outcome.index for run in self._failures if run.anomaly and run.outcome]
        last = max((problem.size if index is None else index for index in shown_at), default=problem.size)
        whole, cautious = (*problem.everything, *added), (*problem.up_to(problem.everything, last), *added)
        if self._writes_unreset(bench) and ledger.best != cautious:
            short, expected = self._control_source(bench.style, ledger.best), self.expectation()
            run = bench.processes.run(short, expected)
            long = self._control_source(bench.style, whole)
            leak = bench.processes.lasting_state(run, short, long, expected, is_reset=False, writes=True)
            if leak or not (run.as_expected or proven.rate):
                return despite_a_leak(ledger, proven, whole, leak or "Give the scenario a reset.")
        failure = self._replays.failures.get((frozenset(ledger.best), ledger.bug and ledger.bug.signature))
        anomaly = failure.anomaly if failure and not failure.breakage else None
        is_crash = bool(anomaly and (anomaly.kind is AnomalyKind.UNCAUGHT or (anomaly.status or 0) >= 500))
        proven = confirmed(ledger, proven, [cautious, whole], is_crash=is_crash, emit_shortest=bench.shortest)
        if proven.control is ControlKind.CRASH and isinstance(oracle := self._scenario.oracle, NoErrors):
            self._scenario = self._scenario.model_copy(update={"oracle": oracle.only_crashes()})
            self._file = replace(self._file, scenario=self._scenario)
        return proven

    def _tuned(self, bench: Workbench, ledger: Ledger, proven: Proven, tries: int) -> Proven:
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
        elif bench.tune and not proven.status.verified:
            self.seen.warn("Nothing was tuned, since a correct app may need the waits as they are.")
        elif bench.tune and timed:
            # Where we added a fault, the control leaves out only that one.
            added = len(steps) < len(ledger.best)
            calm = tuple(index for index, step in steps if added or not step.is_fault)

            def control() -> bool:
                if self._good_build:
                    return passes_once(ledger, ledger.best, 1, self._good_build)
                return proven.control is ControlKind.CRASH or passes_once(ledger, calm, tries)

            self.seen.notes += tune(ledger, self._replays, timed, control, self._scenario.budget.verify_runs)
        return proven

    def _problem(self) -> Problem:
        steps = list(enumerate(self._scenario.steps))
        places = {step.id: index for index, step in steps}
        return Problem(
            len(steps),
            requires={
                n: frozenset(places[name] for name in step.depends_on if name in places)
                for n, step in steps
                if step.depends_on
            },
            pinned=frozenset(index for index, step in steps if step.keep),
            faults=frozenset(index for index, step in steps if step.is_fault),
        )

    def _chosen(self, steps: Steps) -> list[AnyStep]:
        return [step for _, step in self._replays.chosen(steps)]

    def _unanswered(self) -> set[str]:
        runs = [*self._failures, *self._replays.failures.values()]
        return {step for run in runs for step in run.unanswered}

    def observed(self, observer: Observer) -> Replay:
        return partial(self._replays.observed, observer)

    def source(self, result: Result, style: Style) -> str:
        self._locate(result)
        marker = ""
        if (style.xfail or self._scenario.xfail) and not style.defect:
            marker = xfail_marker(result, "AssertionError")
            if reason := self._scenario.xfail:
                marker = f"{marker.partition('reason=')[0]}reason={literal(reason)})"
        failure = self._failure(result)
        return emitter.as_test(
            self._file,
            self._chosen(result.kept),
            style,
            describe(result, self.seen, style),
            marker,
            repeats_for(result),
            impatient=self._replays.impatient,
            unanswered=self._unanswered(),
            actual=failure and failure.actual,
            spare={step.id for step in self._chosen(result.kept)}
            - {step.id for step in self._chosen(result.shortest or result.kept)},
        )

    def expectation(self) -> dict[str, Any]:
        oracle = self._scenario.oracle
        actuals = dict.fromkeys(oracle.fact(run.actual) for run in self._failures)
        secrets = self._scenario.secrets()
        return {"kind": "scenario", "oracle": oracle.id, "actuals": list(actuals), "secrets": secrets}

    def files(self, result: Result, folder: Path) -> Mapping[str, str]:
        return {MINIMIZED_NAME: emitter.as_scenario(self._file, self._chosen(result.kept), folder)}
