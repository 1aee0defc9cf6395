"""Replays of a marked test in the engine's terms: steps go in, and outcomes come out."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from playwright.sync_api import TimeoutError as PlaywrightTimeout

from pytest_reproseed.browser.calls import Call, Caps, Kind
from pytest_reproseed.browser.idle import Idleness, is_obstruction
from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Replay
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.marked.baseline import failure_in_words, in_words
from pytest_reproseed.marked.caution import Checks
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.likeness import Likeness, kind_of
from pytest_reproseed.marked.replay import Plan, Replayer, Run
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.marked.tracker import Place
from pytest_reproseed.provoke.finding import before_read, before_replay
from pytest_reproseed.provoke.stage import Fault, Read, Trace, Treatment, arrival
from pytest_reproseed.subject.contract import StepLabel
from pytest_reproseed.subject.course import Course, Courses, Stretch

_LEAST_TIMEOUT_MS = 1000
_TIMEOUT_FACTOR = 3
_SHORTENED = (Phase.SEARCH, Phase.PROOF, Phase.CONTROL)
_SEVERAL_INPUTS = ("dblclick", "type", "press_sequentially")
# These look at the page, and are not among the calls that we watch.
_UNWATCHED_READ = re.compile(r"\.(evaluate\w*|eval_on_\w+|query_selector\w*|url|title|content|cookies)\b")


class Replays:
    def __init__(self, replayer: Replayer, first: Run, courses: Courses) -> None:
        self.table = StepTable(replayer.outline, first.loops)
        self.labels = self.table.labels()
        self.faults: dict[int, Fault] = {}
        self.traces: list[Trace[Run]] = []
        self.blocked: set[str] = set()
        self.scenes: dict[Steps, tuple[str, str]] = {}
        """The route and the seam, for each list that failed."""
        self.target: Place | None = None
        """Once this is known, an error anywhere else is a broken step."""
        self.caps: Caps | None = None
        self.fresh: Replay | None = None
        """If this is set, each replay runs in a process of its own."""
        self.checks = Checks(Idleness(replayer.network).is_idle)
        self._replayer = replayer
        self._courses = courses
        self._longest = first.seconds
        self._note(first, tuple(range(len(self.labels))), Phase.BASELINE)

    def __call__(self, steps: Steps, phase: Phase) -> Outcome:
        if self.fresh:
            return self.fresh(steps, phase)
        return self._note(self._replayer.run(self._plan(steps, phase)), steps, phase)

    def observed(self, observer: Observer, steps: Steps, phase: Phase) -> Outcome:
        plan = replace(self._plan(steps, phase), observer=observer)
        return self._note(self._replayer.run(plan), steps, phase)

    def add(self, fault: Fault) -> int:
        self.faults[len(self.labels)] = fault
        self.labels.append(StepLabel(f"fault-{len(self.faults)}", fault.source, added=True))
        return len(self.labels) - 1

    def retime(self, step: int, ms: float) -> None:
        self.faults[step] = replace(self.faults[step], ms=ms)
        self.labels[step] = replace(self.labels[step], source=self.faults[step].source)

    def faults_in(self, steps: Steps) -> list[Fault]:
        return [self.faults[step] for step in steps if step in self.faults]

    def treated(self, treatment: Treatment, failing: Trace[Run], read: Read) -> Replay:
        place = failing.run.place

        def replay(steps: Steps, phase: Phase) -> Outcome:
            faults = self.faults_in(steps)
            calls: Counter[Place] = Counter()

            def wait_at(here: Place, call: int) -> None:
                if (here, call) == read.key:
                    before_read(self._replayer.network, faults)

            def before_call(call: Call[Place]) -> None:
                calls[call.place] += 1
                wait_at(call.place, calls[call.place])

            plan = self._plan(steps, phase)
            plan.before_fixtures = [*plan.before_fixtures, partial(before_replay, treatment)]
            plan.before_call, plan.before_statement = before_call, partial(wait_at, call=0)
            run = self._replayer.run(plan)
            if not run.error:
                return Outcome.passed()
            if run.place != place:
                # The same fault may be too much for a later statement as well.
                return Outcome.passed() if run.failure and place in run.entered else Outcome.broken()
            held = [one for fault in faults for one in fault.held_in(run.exchanges)]
            if not run.failure or any(one.began < run.failed_at < arrival(one) for one in held):
                return Outcome.broken(None, "it failed before the held response had arrived")
            return Outcome.failed(run.failure)

        return replay

    def waits(self, failing: Trace[Run]) -> set[int]:
        run = failing.run
        places = {call.place for call in run.calls if call.kind in (Kind.WAIT, Kind.CHECK)}
        places |= {place for place in run.entered if re.search(r"\bsleep\(", place.statement.text)}
        return {step for place in places for step in self.table.at(place)}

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
        plan = Plan(self.table.selection(steps), self.target is None, seconds=60 + 20 * self._longest)
        # Watching takes a moment, which a race would notice, so one replay has to do.
        if phase is Phase.BASELINE and len(self.traces) == 1:
            plan.before_statement, plan.before_call = self.checks.before_statement, self.checks.before_call
        plan.before_fixtures = [fault.apply for fault in faults if fault.early]
        plan.before_body = [fault.apply for fault in faults if not fault.early]
        return replace(plan, caps=self.caps, seconds=2 + 3 * self._longest) if phase in _SHORTENED else plan

    def _note(self, run: Run, steps: Steps, phase: Phase) -> Outcome:
        self.blocked.update(run.blocked)
        outcome = self._outcome(run, steps)
        if phase in (Phase.BASELINE, Phase.PROVOKE):
            self.traces.append(_trace_of(run, outcome))
        if outcome.verdict is Verdict.FAILED:
            self.scenes[steps] = (run.route, run.seam)
        if phase not in (Phase.SEARCH, Phase.PROOF):
            self._courses.note(self._course(run, steps, phase, outcome))
        return outcome

    def _course(self, run: Run, steps: Steps, phase: Phase, outcome: Outcome) -> Course:
        # A statement's own time would take in our look at the page after it has failed.
        end = run.failed_at if run.error and run.failed_at else float("inf")
        acting = {call.place for call in run.calls if call.kind.acts or call.name.startswith("evaluate")}
        watching = {call.place for call in run.calls} - acting
        stretches = [
            Stretch(
                self.table.index(place.statement),
                began,
                min(end, began + run.visited[place]),
                only_watches=place in watching,
            )
            for place, began in run.entered.items()
            if not place.statement.suites and began <= end
        ]
        selectors = [(call.began, call.selector) for call in run.calls if call.kind.acts and call.selector]
        ended = max((one.ended for one in stretches), default=run.body_began)
        return Course(phase, steps, outcome, stretches, selectors, run.exchanges, ended)

    def _outcome(self, run: Run, steps: Steps) -> Outcome:
        if not run.error:
            return Outcome.passed()
        if run.failure and self.target in (None, run.place):
            return Outcome.failed(run.failure)
        at = self.table.blame(run.place, steps) if run.place else None
        return replace(
            Outcome.broken(at, f"the test {in_words(run)}"), obstructed=is_obstruction(str(run.error))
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
            self.caps = Caps(action, expect, Idleness(self._replayer.network))


def runs_of(traces: Sequence[Trace[Run]]) -> list[Run]:
    return [trace.run for trace in traces]


def _trace_of(run: Run, outcome: Outcome) -> Trace[Run]:
    last = run.calls[-1] if run.calls else None
    return Trace(
        exchanges=run.exchanges,
        actions=[
            (call.began + (call.seconds if call.name in _SEVERAL_INPUTS else 0), call.began + call.seconds)
            for call in run.calls
            if call.kind.acts and call.kind is not Kind.NAVIGATION and not call.error
        ],
        awaited_loads=[
            (call.began, call.began + call.seconds) for call in run.calls if call.kind is Kind.NAVIGATION
        ],
        body_began=run.body_began,
        least_timeout_ms=min(
            (call.timeout_ms for call in run.calls if call.name != "wait_for_timeout"), default=5000
        ),
        timed_out=isinstance(run.error, PlaywrightTimeout)
        or bool(last and last.error and last.seconds * 1000 >= 0.9 * last.timeout_ms),
        reads=_reads_of(run),
        outcome=outcome,
        run=run,
    )


def _reads_of(run: Run) -> list[Read]:
    """A key is a place and the number of a call there, or 0 for the start of the statement."""
    reads = []
    calls: Counter[Place] = Counter()
    for call in run.calls:
        calls[call.place] += 1
        # A check that held has done its own waiting, perhaps for something that does not last.
        if call.kind is Kind.READ or (call.error and call is run.calls[-1]):
            reads.append((call.began, call.place, calls[call.place]))
    for place, moment in run.entered.items():
        if not calls[place] and _UNWATCHED_READ.search(place.statement.text):
            reads.append((moment, place, 0))
    # With no read since the last action, the statement that failed looks at something other than the page.
    acted = max((call.began for call in run.calls if call.kind.acts and not call.error), default=0)
    if run.place in run.entered and not any(moment > acted for moment, *_ in reads):
        reads.append((run.entered[run.place], run.place, 0))
    reads.sort(key=lambda read: read[0])
    return [Read(f"line {place.statement.line}", moment, (place, call)) for moment, place, call in reads]
