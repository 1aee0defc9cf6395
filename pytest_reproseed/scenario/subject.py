"""List, replay and write the steps of a scenario file for the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import get_args

import pytest
from pydantic import ConfigDict, TypeAdapter
from pydantic.alias_generators import to_camel

from pytest_reproseed.browser.liveness import Liveness
from pytest_reproseed.browser.skipped_time import SAVED_SECONDS
from pytest_reproseed.engine.baseline import Measurement
from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.ledger import Budget, ReplayError
from pytest_reproseed.engine.outcome import kind_of
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.report.folder import SCENARIO
from pytest_reproseed.runner.endings import RecordedFailure
from pytest_reproseed.runner.item import ItemRun, ItemRunner, error_text
from pytest_reproseed.runner.messages import ExpectedValue
from pytest_reproseed.runtime.faults import Fault, Timed
from pytest_reproseed.scenario import emitter
from pytest_reproseed.scenario.app_pool import AppPool, obstacle, width_for
from pytest_reproseed.scenario.collector import PLAN, PLAYED, name_for, require_inputs
from pytest_reproseed.scenario.errors import quoted
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.oracles import NoErrors
from pytest_reproseed.scenario.replay import Plan, Seen
from pytest_reproseed.scenario.state_leak import accepted_writes
from pytest_reproseed.scenario.steps import (
    AnyStep,
    Click,
    Delay,
    DelayMessages,
    DelayRequest,
    Fail,
    Offline,
    Role,
    Wait,
)
from pytest_reproseed.subject.crashes import signs_in_output
from pytest_reproseed.subject.emitted import xfail_marker
from pytest_reproseed.subject.protocol import (
    Flakiness,
    Listing,
    Replay,
    ReplayOptions,
    StepLabel,
    Style,
    Target,
    Waiting,
    WriteOptions,
    Written,
)
from pytest_reproseed.subject.python_source import identifier

# Below this, the extra replay that checks skipped time costs more than skipping saves.
_WORTH_SKIPPING_SECONDS = 0.25
# Opening and closing a context takes about this much of the CPU.
_OPENING_SECONDS = 0.1
_STEP = TypeAdapter[AnyStep](AnyStep, config=ConfigDict(defer_build=True))


class ScenarioSubject:
    def __init__(
        self, file: ScenarioFile, runner: ItemRunner, own_run: ItemRun, style: Style, instances: int | None
    ) -> None:
        """`instances` is the number of copies of the app that the user has asked for."""
        require_inputs(file)
        self._file = file
        self._scenario = scenario = file.scenario
        self._runner = runner
        self._style = style
        self._instances = instances
        self._liveness = Liveness()
        # The test's own run began from a reset too, so it is the first baseline replay.
        played = runner.item.stash.get(PLAYED, None)
        first = replace(played, seconds=own_run.seconds) if played else None
        # Where nothing else resets the app, it is started anew for each replay.
        self._restarts = bool(first and self._writes_unreset([first]) and runner.end_servers())
        wants_copies = bool(first) and instances != 1 and bool(instances or scenario.target.isolated)
        why_not = obstacle(file, runner.own_fixtures(), first.exchanges) if first and wants_copies else None
        clicks, budget = sum(isinstance(step, Click) for step in scenario.steps), scenario.budget
        self.listing = Listing(
            self._problem(),
            first,
            Flakiness.DECLARED if scenario.flaky else Flakiness.REFUSED,
            rules=Rules(budget.baseline_runs, budget.reduction_confirm_runs, budget.verify_runs),
            budget=Budget(
                budget.max_replay_executions, budget.max_wall_clock_ms and budget.max_wall_clock_ms / 1000
            ),
            setup=[step.call().in_brief() for step in scenario.setup],
            gains_by_skipping_time=_idle_seconds(scenario.steps) + SAVED_SECONDS * clicks
            >= _WORTH_SKIPPING_SECONDS,
            replay_at_once=self._replay_at_once if wants_copies and not why_not else None,
            is_isolated=scenario.target.isolated,
            can_add=_has_a_step,
            starts_clean=scenario.reset == "none" and "reproseed_reset" in runner.own_fixtures(),
            notes=[f"No copies of the app were run side by side, because {why_not}."] if why_not else [],
        )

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

    def labels(self, times: Mapping[int, float]) -> list[StepLabel]:
        chosen = self._chosen(tuple(range(len(self._scenario.steps))), {}, times)
        return [StepLabel(step.id, step.call().in_brief(), _timed(step)) for _, step in chosen]

    def replay(self, steps: Steps, options: ReplayOptions) -> Replay:
        plan, items = self._plan(steps, options), list[pytest.Function]()

        def prepare(item: pytest.Function) -> None:
            item.stash[PLAN] = plan
            items.append(item)

        if self._restarts:
            self._runner.end_servers()
        ending = self._runner.rerun(prepare, None)
        error = ending.setup or ending.teardown
        if error or isinstance(ending.call, RecordedFailure) or PLAYED not in items[0].stash:
            raise ReplayError(error_text(error or ending.call or RuntimeError("the scenario did not run")))
        played = items[0].stash[PLAYED]
        if played.crash is None:
            return played
        # An app that a fixture has started prints its stacks here.
        return replace(played, crash=played.crash | signs_in_output(ending.output))

    def _replay_at_once(self, asked: Sequence[tuple[Steps, ReplayOptions]]) -> list[Replay | ReplayError]:
        steps, options = asked[0]
        # The first replay met a cold browser, so the quickest of each step tells most.
        quickest: dict[int, float] = {}
        for span in (span for replay in options.known for span in replay.spans):
            quickest[span.step] = min(span.ended - span.began, quickest.get(span.step, float("inf")))
        chosen = self._chosen(steps, {}, options.times)
        busy = sum(quickest.get(index, 0) for index, step in chosen if not isinstance(step, Wait))
        width = width_for(_OPENING_SECONDS + busy, _idle_seconds([step for _, step in chosen]))
        # After the baseline comes the largest batch, with the verification.
        return self._pool.play_all([self._plan(*ask) for ask in asked], width, more_follow=not options.target)

    @cached_property
    def _pool(self) -> AppPool:
        return AppPool(self._file, self._runner, self._style.allow, self._instances)

    def _plan(self, steps: Steps, options: ReplayOptions) -> Plan:
        known, timeout = _seen_in(options.known), self._scenario.budget.step_timeout_ms
        if options.waiting is Waiting.SHORT:
            timeout = min(timeout, max([1000, *(3 * seen.slowest_ms for seen in known)]))
        return Plan(
            self._file,
            self._chosen(steps, options.faults, options.times),
            timeout,
            options,
            self._liveness,
            impatient=_impatient(options.known) if options.target or options.faults else None,
            consequences={seen.breakage.index for seen in known if seen.breakage} if options.target else None,
        )

    def _chosen(
        self, steps: Steps, faults: Mapping[int, Fault], times: Mapping[int, float]
    ) -> list[tuple[int, AnyStep]]:
        """Return the steps with their numbers. Our own faults come first."""
        chosen = [(index, _as_step(fault)) for index, fault in faults.items()]
        for index in steps:
            step = self._scenario.steps[index]
            chosen.append(
                (index, step.model_copy(update={"ms": float(times[index])}) if index in times else step)
            )
        return chosen

    def recognize(self, failures: Sequence[Replay], baseline: Sequence[Replay]) -> Target:
        scenario, problem, seen = self._scenario, self.listing.problem, _seen_in(failures)
        signatures = {failure.outcome.signature for failure in failures}
        # A correct app fails too while its requests do, so passing without that fault vouches for no later step.
        steps = list(enumerate(scenario.steps))
        broken = min((index for index, step in steps if isinstance(step, Fail | Offline)), default=len(steps))
        recovery = [
            index for index, step in steps[broken + 1 :] if not step.is_fault or isinstance(step, Offline)
        ]
        found = Measurement.of([failure.outcome for failure in failures], kind_of)
        last = problem.size if found.latest.index is None else found.latest.index
        actuals = list(dict.fromkeys(scenario.oracle.fact(failure.actual) for failure in seen))
        return Target(
            found.require_a_failure(),
            failures,
            ExpectedValue(actuals, scenario.oracle.id, scenario.secrets()),
            signatures.__contains__,
            agreed=len(signatures) == 1,
            start=problem.everything,
            cautious=[problem.up_to(problem.everything, last), problem.everything],
            is_surely_reset=not self._writes_unreset([*failures, *baseline]),
            waits=frozenset(index for index, step in steps if step.role in (Role.PAUSE, Role.AWAIT)),
            same_build_pins={} if seen[0].anomaly else dict.fromkeys(recovery, "it follows a broken request"),
        )

    def _writes_unreset(self, replays: Sequence[Replay]) -> bool:
        is_reset = self._scenario.reset != "none" or "reproseed_reset" in self._runner.own_fixtures()
        return not is_reset and any(accepted_writes(replay.exchanges) for replay in replays)

    def write(self, steps: Steps, options: WriteOptions) -> Written:
        file, result, scenario = self._file, options.result, self._scenario
        style = options.style if result else replace(options.style, defect=False)
        if result and result.control is ControlKind.CRASH and isinstance(scenario.oracle, NoErrors):
            file = replace(
                file, scenario=scenario.model_copy(update={"oracle": scenario.oracle.only_crashes()})
            )
        numbered = self._chosen(steps, options.faults, options.times)
        chosen = [step for _, step in numbered]
        seen = _seen_in(
            [*filter(None, [options.failure]), *(options.target.failures if options.target else ())]
        )
        is_xfail = (style.xfail or scenario.xfail) and not style.defect
        source = emitter.as_test(
            file,
            chosen,
            style,
            options.docstring,
            xfail_marker(result, "AssertionError", scenario.xfail) if result and is_xfail else "",
            options.runs,
            impatient=_impatient(options.known),
            unanswered={step for failure in seen for step in failure.unanswered},
            actual=seen[0].actual if seen else None,
            spare={step.id for index, step in numbered if result and index not in result.fewest},
        )
        files = {SCENARIO: emitter.as_scenario(file, chosen, options.folder)} if options.folder else {}
        return Written(source, files=files)

    def file_names(self) -> Iterator[str]:
        yield f"{name_for(self._file)}_minimized.py"
        if (folder := identifier(self._file.path.parent.name)) and folder != identifier(self._scenario.id):
            yield f"{name_for(self._file)}_{folder}_minimized.py"


def _seen_in(replays: Sequence[Replay]) -> list[Seen]:
    return [replay.details for replay in replays]


def _impatient(known: Sequence[Replay]) -> set[str]:
    """Return the clicks that landed on a page that was leaving, in a replay of the whole list."""
    return {click for seen in _seen_in(known) for click in seen.landed}


def _as_step(fault: Fault) -> AnyStep:
    """A step's kind and keys are the method's name and options in camelCase."""
    method, options = fault.call()
    keys = {to_camel(name): value for name, value in options.items()}
    return _STEP.validate_python({"id": fault.id, "kind": to_camel(method), **keys})


def _has_a_step(fault: Fault) -> bool:
    kinds = (get_args(step.model_fields["kind"].annotation) for step in get_args(AnyStep))
    return any(to_camel(fault.name) in names for names in kinds)


def _timed(step: AnyStep) -> Timed | None:
    if isinstance(step, Wait) or (isinstance(step, Delay) and not step.until):
        return Timed(quoted(step.id), step.ms, is_hold=isinstance(step, Delay))
    return None


def _idle_seconds(steps: Sequence[AnyStep]) -> float:
    """Return about how long a replay of these steps sleeps."""
    held = max(
        (step.ms for step in steps if isinstance(step, Delay | DelayRequest | DelayMessages)), default=0
    )
    return (held + sum(step.ms for step in steps if isinstance(step, Wait))) / 1000
