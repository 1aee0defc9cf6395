"""Replays of a scenario in the engine's terms: steps go in, and outcomes come out."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil

from playwright.sync_api import Error

from pytest_reproseed.browser.liveness import Liveness
from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.batch import Granted, Wish
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Replay, ReplayError
from pytest_reproseed.engine.outcome import Outcome, Signature, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.provoke.finding import before_read, before_replay
from pytest_reproseed.provoke.stage import Fault, Read, Trace, Treatment
from pytest_reproseed.scenario.app_pool import AppPool, width_for
from pytest_reproseed.scenario.collector import PLAN
from pytest_reproseed.scenario.course import note_course
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.steps import AnyStep, Delay, Role, Throttle, Wait
from pytest_reproseed.subject.contract import Observations, StepLabel, Workbench, error_text
from pytest_reproseed.subject.overdue import Overdue

# The CPU time of opening and closing a context.
_OPENING_SECONDS = 0.1
# Five verifications, a few deletions, two controls and the artifacts.
_USUAL_BATCH = 11
_CROWDING = 1.6


class Replays:
    def __init__(self, file: ScenarioFile, bench: Workbench, seen: Observations) -> None:
        self.steps = list(file.scenario.steps)
        self.faults: dict[int, Fault] = {}
        self.traces: list[Trace[Run]] = []
        self.restarts = False
        """Whether the app is started anew for each replay, since nothing else resets it."""
        self.impatient: set[str] = set()
        """The ids of the clicks that landed on a page that was leaving, in a replay of the whole list."""
        self.failures: dict[tuple[frozenset[int], Hashable], Run] = {}
        """The last run of each list that gave each signature."""
        self._file = file
        self._bench = bench
        self._seen = seen
        self._slowest_ms = 0.0
        self._liveness = Liveness()
        self._consequences: set[int | None] = set()
        """The steps that broke in a replay of the whole list."""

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

    def skipping(self, steps: Steps, phase: Phase) -> Outcome:
        return self.note(self._play(replace(self._run(steps, Phase.SEARCH), skips=True)), phase)

    def observed(self, observer: Observer, steps: Steps, phase: Phase) -> Outcome:
        return self.note(self._play(replace(self._run(steps, phase), observer=observer)), phase)

    def idle_seconds(self, steps: Steps) -> float:
        """About how long a replay of these steps sleeps."""
        chosen = [self.steps[index] for index in steps]
        held = max((step.ms for step in chosen if isinstance(step, Delay)), default=0)
        return (held + sum(step.ms for step in chosen if isinstance(step, Wait))) / 1000

    def width(self, steps: Steps) -> int:
        """How many replays like this one the machine can run at once."""
        # The first replay met a cold browser, so the quickest of each step tells most.
        busy = [
            min((one.run.spans[step].seconds for one in self.traces if step in one.run.spans), default=0)
            for step in steps
            if not isinstance(self.steps[step], Wait)
        ]
        return width_for(_OPENING_SECONDS + sum(busy), self.idle_seconds(steps))

    def batch(self, fleet: AppPool, instances: int | None, wishes: Sequence[Wish]) -> list[Granted]:
        width = instances or self.width(wishes[0].steps)
        # A second wave would sit out every hold again, which costs more than some crowding does.
        utmost = instances or min(round(_CROWDING * width), _USUAL_BATCH)
        # Even waves, since a small last one would take as long as a full one.
        size = len(wishes) if len(wishes) <= utmost else ceil(len(wishes) / ceil(len(wishes) / width))
        # After the baseline comes the largest batch, with the verification.
        following = min(utmost, _USUAL_BATCH) if wishes[0].phase is Phase.BASELINE else 0
        granted = []
        for first in range(0, len(wishes), size):
            wave = [(wish.phase, self._run(wish.steps, wish.phase)) for wish in wishes[first : first + size]]
            for phase, run in wave:
                run.observer = self._bench.observer if phase is Phase.ARTIFACTS else None
            try:
                with self._bench.time_limit():
                    endings = fleet.play([run for _, run in wave], following)
            except (ReproseedError, Error, Overdue) as error:
                endings = [ReplayError(str(error))] * len(wave)
            for (phase, run), ending in zip(wave, endings, strict=True):
                if isinstance(ending, Exception):
                    granted.append(Granted(None, 0, str(ending)))
                else:
                    granted.append(
                        Granted(self._judged(run), ending, on_taken=partial(self.note, run, phase))
                    )
        with suppress(ReproseedError):
            fleet.start(following)
        return granted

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
        return {index for index, step in failing.run.steps if step.role in (Role.PAUSE, Role.AWAIT)}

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
        hurried = phase is Phase.SEARCH or (phase is Phase.PROOF and not self._bench.speed.real_time)
        impatient = None if phase is Phase.BASELINE else self.impatient
        return Run(
            self._file,
            self.chosen(steps),
            timeout,
            watched=True,
            hurried=hurried,
            impatient=impatient,
            liveness=self._liveness,
            is_whole=phase in (Phase.BASELINE, Phase.PROVOKE),
        )

    def _play(self, run: Run) -> Run:
        if self.restarts:
            self._bench.end_servers()
        ending = self._bench.rerun(lambda item: item.stash.__setitem__(PLAN, run), None)
        error = ending.setup or ending.teardown
        if error or not run.outcome:
            raise ReplayError(error_text(error or ending.call or RuntimeError("the scenario did not run")))
        return run

    def note(self, run: Run, phase: Phase) -> Outcome:
        outcome = run.outcome
        assert outcome
        self._seen.blocked.update(run.blocked)
        note_course(self._seen.courses, run, phase)
        if phase is Phase.BASELINE and outcome.verdict is not Verdict.BROKEN:
            for match in run.unmatched:
                self._seen.warn(f"The fault on {match} matched no request.")
            if run.doubt:
                self._seen.warn(run.doubt)
        if phase in (Phase.BASELINE, Phase.PROVOKE):
            self._slowest_ms = max(self._slowest_ms, run.slowest_ms)
            reads = [Read(f"the oracle ({self._file.at_oracle})", float("inf"))]
            timeout = self._file.scenario.budget.step_timeout_ms
            actions = run.spans_of(Role.TRIGGER, Role.CHOICE, Role.ENTRY, Role.POINT)
            self.traces.append(
                Trace(run, outcome, run.exchanges, actions, run.spans_of(Role.LOAD), reads, timeout)
            )
            self.impatient |= run.landed
            self._consequences |= {run.breakage.index} if run.breakage else set()
        outcome = self._judged(run)
        if outcome.verdict is Verdict.FAILED:
            self.failures[frozenset(index for index, _ in run.steps), outcome.signature] = run
        return outcome

    def _judged(self, run: Run) -> Outcome:
        outcome = run.outcome
        assert outcome
        # Such a step may only have passed the time until an anomaly, and would break after the fix too.
        if run.breakage and run.breakage.index not in self._consequences:
            outcome = run.breakage
        return (
            replace(outcome, hasty=True) if outcome.verdict is Verdict.BROKEN and run.cut_short else outcome
        )
