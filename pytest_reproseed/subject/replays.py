"""A subject in the engine's terms: step numbers go in, and outcomes come out, each with its record attached.

The faults that we add are steps too. They have the numbers after the subject's own.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from pytest_reproseed.browser.artifacts import ArtifactRecorder
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Limits, Replayer, ReplayError, Reply, Request
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result
from pytest_reproseed.runtime.faults import Fault
from pytest_reproseed.subject.protocol import (
    Replay,
    ReplayOptions,
    StepLabel,
    Subject,
    Target,
    Waiting,
    WriteOptions,
    Written,
)

_WAITING = {
    Phase.SEARCH: Waiting.SHORT,
    Phase.PROOF: Waiting.UNTIL_IDLE,
    Phase.CONTROL: Waiting.UNTIL_IDLE,
    # A trace is to show the test's own calls, and none of ours.
    Phase.ARTIFACTS: Waiting.FULL,
}


def record_of(outcome: Outcome | None) -> Replay | None:
    """A replay on the good build has no record."""
    return outcome.record if outcome and isinstance(outcome.record, Replay) else None


def records_of(outcomes: Sequence[Outcome]) -> list[Replay]:
    return list(filter(None, map(record_of, outcomes)))


class Replays:
    def __init__(
        self,
        subject: Subject,
        limits: Limits,
        *,
        real_time: bool = False,
        announce: Callable[[Phase], None] = lambda phase: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.subject = subject
        self.announce = announce
        self.whole = subject.listing.problem.everything
        self.ledger = Ledger(self.whole, self.using(), limits, clock)
        self.faults: dict[int, Fault] = {}
        self.inlined: dict[int, str] = {}
        self.target: Target | None = None
        self.scene: tuple[str, str] | None = None
        """The bug has already been named by this route and seam."""
        self._in_new_process = False
        self._times: dict[int, float] = {}
        self.real_time = real_time
        """Only the search may end a wait early."""
        if first := subject.listing.first:
            self.ledger.enter(Phase.BASELINE, self.whole, _reply(first))

    def pursue(self, target: Target | None, steps: Steps, *, in_new_process: bool = False) -> None:
        """Go on with that failure, from those steps."""
        self.target, self._in_new_process = target, in_new_process
        self.ledger.best, self.ledger.reserve, self.inlined = steps, 0, {}
        self.ledger.forget_prefetched()
        if target:
            self.ledger.bug = target.bug

    def run(self, phase: Phase, steps: Steps, **options: Any) -> Replay:
        """Make one replay, with other `ReplayOptions` than that phase has by itself."""
        record = record_of(self.ledger.replay(phase, steps, self.using(**options) if options else None))
        assert record
        return record

    def shows_the_bug(self, replay: Replay) -> bool:
        return bool(self.ledger.bug and self.ledger.bug.shown_by(replay.outcome))

    def using(self, **options: Any) -> Replayer:
        def replay(steps: Steps, phase: Phase) -> Outcome:
            self.announce(phase)
            with ExitStack() as stack:
                record = self.subject.replay(
                    self._own(steps), replace(self._options(steps, phase, stack), **options)
                )
            return replace(record.outcome, record=record)

        return replay

    def batch(self, requests: Sequence[Request]) -> list[Reply]:
        at_once = self.subject.listing.replay_at_once
        assert at_once
        self.announce(requests[0].phase)
        with ExitStack() as stack:
            asked = [(self._own(ask.steps), self._options(ask.steps, ask.phase, stack)) for ask in requests]
            return [_reply(ending) for ending in at_once(asked)]

    def lanes(self) -> int:
        """Return how many replays a batch would run at once just now."""
        lanes = self.subject.listing.lanes
        assert lanes
        with ExitStack() as stack:
            return lanes(replace(self._options(self.whole, Phase.PROOF, stack), inlined={}))

    def add(self, fault: Fault) -> int:
        """Make a fault a step, and return its number."""
        name, taken = f"fault-{len(self.faults) + 1}", {label.id for label in self.labels()}
        while name in taken:
            name += "+"
        self.faults[step := len(self.whole) + len(self.faults)] = replace(fault, id=name)
        return step

    def retime(self, step: int, ms: float) -> None:
        if step in self.faults:
            self.faults[step] = replace(self.faults[step], ms=ms)  # type: ignore[call-arg]
        else:
            self._times[step] = ms

    def labels(self) -> list[StepLabel]:
        added = [StepLabel(fault.id, fault.source, fault.timed()) for fault in self.faults.values()]
        labels = [*self.subject.labels(self._times), *added]
        for step, source in self.inlined.items():
            labels[step] = replace(
                labels[step], source=re.sub(r"(?<!:)\n\s*", "; ", source).replace("\n   ", "")
            )
        return labels

    def baseline(self) -> list[Outcome]:
        """Return the outcomes of all steps with no fault of ours, in this process."""
        outcomes = self.ledger.outcomes(Phase.BASELINE)
        return [
            outcome
            for outcome in outcomes
            if (record := record_of(outcome)) and not record.options.in_new_process
        ]

    def failures_of(self, steps: Steps) -> Iterator[Replay]:
        """Yield the replays of those steps that showed the bug, the latest first."""
        for event in reversed(self.ledger.replays):
            record = record_of(event.outcome)
            is_usable = record and not (event.set_aside or record.options.treatment)
            if record and is_usable and event.steps == steps and self.shows_the_bug(record):
                yield record

    def failure_of(self, steps: Steps) -> Replay | None:
        """Return the latest of those that ran in this process."""
        return next((record for record in self.failures_of(steps) if not record.options.in_new_process), None)

    def scene_of(self, result: Result) -> Replay | None:
        """Return the replay whose route and seam name the bug.

        It is one of the shortest steps, so that a step which was deleted cannot change the fingerprint.
        """
        whole = (replay for replay in self._known() if self.shows_the_bug(replay))
        failures = self.target.failures if self.target else ()
        found = self.failure_of(result.fewest) or next(whole, None) or next(iter(failures), None)
        return replace(found, route=self.scene[0], seam=self.scene[1]) if found and self.scene else found

    def write(self, steps: Steps, options: WriteOptions) -> Written:
        options = replace(
            options,
            target=self.target,
            faults=self._faults_in(steps),
            times=dict(self._times),
            inlined=dict(self.inlined),
            known=self._known(),
            failure=self.failure_of(steps),
        )
        return self.subject.write(self._own(steps), options)

    def _options(self, steps: Steps, phase: Phase, stack: ExitStack) -> ReplayOptions:
        waiting = _WAITING.get(phase) or (Waiting.UNTIL_IDLE if self._has_failed_in_full() else Waiting.FULL)
        is_watched = phase is Phase.ARTIFACTS
        return ReplayOptions(
            faults=self._faults_in(steps),
            times=dict(self._times),
            inlined={} if phase is Phase.BASELINE else dict(self.inlined),
            waiting=Waiting.FULL if self.real_time and waiting is Waiting.UNTIL_IDLE else waiting,
            target=None if phase is Phase.BASELINE else self.target,
            known=self._known(),
            in_new_process=self._in_new_process and not is_watched,
            artifacts=stack.enter_context(closing(ArtifactRecorder())) if is_watched else None,
        )

    def _has_failed_in_full(self) -> bool:
        """A marked test that has failed with its own timeouts need not sit them out in every replay."""
        own = self.subject.listing.own_run
        return bool(own and (own.failed or any(replay.outcome.signature for replay in self._known())))

    def _known(self) -> list[Replay]:
        records = records_of([*self.baseline(), *self.ledger.outcomes(Phase.PROVOKE)])
        return [record for record in records if not (record.options.target or record.options.treatment)]

    def _own(self, steps: Steps) -> Steps:
        return tuple(step for step in steps if step not in self.faults)

    def _faults_in(self, steps: Steps) -> dict[int, Fault]:
        return {step: self.faults[step] for step in steps if step in self.faults}


def _reply(ending: Replay | ReplayError) -> Reply:
    if isinstance(ending, ReplayError):
        return Reply(None, 0, str(ending))
    return Reply(replace(ending.outcome, record=ending), ending.seconds)
