"""The extra replay of a verified result, and the files that it leaves. It has no say in the verdict."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pytest_reproseed.browser.artifacts import ArtifactRecorder
from pytest_reproseed.browser.trace_masking import masked_traces
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result, Status, Stop
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.folder import HAR, SCREENSHOT, TRACE
from pytest_reproseed.report.model import AnomalyRecord, environment_of
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.subject.contract import Subject

_FLAKY_TRIES = 5
_MOST_ANOMALIES = 200
_MESSAGE_LENGTH = 2000
_NONE = "There is no trace, screenshot or HAR"


class Artifacts:
    def __init__(self, subject: Subject, ledger: Ledger, folder: Path, early: ArtifactRecorder) -> None:
        """`early` has watched the replay, if that rode along with the verification."""
        self.anomalies: list[AnomalyRecord] = []
        self._subject = subject
        self._seen = subject.seen
        self._ledger = ledger
        self._folder = folder
        self._gatherer = early

    def make(self, result: Result) -> None:
        """Raises nothing but KeyboardInterrupt."""
        try:
            outcome = self._replay_until_it_fails(result)
            self._keep(outcome, result)
        except Stop as stop:
            if stop.status is Status.BUDGET_EXHAUSTED:
                self._seen.notes.append(f"{_NONE}, since the budget had no room for their replay.")
            else:
                self._seen.warn(f"{_NONE}, since their replay could not be carried out: {stop}")
        except KeyboardInterrupt:
            self._seen.notes.append("The replay for the trace, the screenshot and the HAR was interrupted.")
            raise
        except Exception as error:
            self._seen.warn(f"The artifacts could not all be written: {type(error).__name__}: {error}")

    def _replay_until_it_fails(self, result: Result) -> Outcome:
        ledger = self._ledger
        ledger.reserve = 0
        if ledger.ready.has(Phase.ARTIFACTS, result.kept):
            return ledger.ready.take(Phase.ARTIFACTS, result.kept)
        outcome = ledger.replay(Phase.ARTIFACTS, result.kept, self._replay)
        for _ in range(_FLAKY_TRIES - 1 if result.rate else 0):
            if self._shows_the_bug(outcome):
                break
            outcome = ledger.replay(Phase.ARTIFACTS, result.kept, self._replay)
        return outcome

    def _replay(self, steps: Steps, phase: Phase) -> Outcome:
        with closing(ArtifactRecorder()) as self._gatherer:
            return self._subject.observed(self._gatherer)(steps, phase)

    def _shows_the_bug(self, outcome: Outcome) -> bool:
        return bool(self._ledger.bug and self._ledger.bug.shown_by(outcome))

    def _keep(self, outcome: Outcome, result: Result) -> None:
        gatherer = self._gatherer
        # This comes first, since the traces show secrets that the other files must not have either.
        traces = masked_traces(gatherer.traces)
        self.anomalies = list(self._records())
        for trouble in gatherer.troubles:
            self._seen.warn(trouble)
        if not self._shows_the_bug(outcome):
            self._seen.warn(_missed(outcome, result))
        elif gatherer.screenshot:
            write_atomically(self._folder / SCREENSHOT, gatherer.screenshot)
        for number, trace in enumerate(traces, 1):
            write_atomically(self._folder / (TRACE if number == 1 else f"trace-{number}.zip"), trace)
        har = gatherer.har.as_data(environment_of(None, None).reproseed)
        write_atomically(self._folder / HAR, json.dumps(har, indent=1) + "\n")

    def _records(self) -> Iterator[AnomalyRecord]:
        found, course = self._gatherer.anomalies.found, self._seen.courses.observed()
        if len(found) > _MOST_ANOMALIES:
            self._seen.notes.append(f"Of {len(found)} anomalies, the first {_MOST_ANOMALIES} are listed.")
        for one in found[:_MOST_ANOMALIES]:
            step = course.step_before(one.at) if course else None
            yield AnomalyRecord(
                kind=one.kind.value,
                message=redact(one.message)[:_MESSAGE_LENGTH],
                step_id=None if step is None else self._subject.steps[step].id,
                selector=course.selector_before(one.at) if course else None,
                page_url=one.page_url or None,
                source=one.source or None,
                method=one.method or None,
                url=one.url or None,
                status=one.status,
                body=self._gatherer.har.snippet(one.response) if one.response else None,
                ms=max(0, round((one.at - course.began) * 1000)) if course else 0,
            )


def _missed(outcome: Outcome, result: Result) -> str:
    went = {
        Verdict.PASSED: "passed",
        Verdict.FAILED: "failed in another way",
        Verdict.BROKEN: "had a step that could not run",
    }[outcome.verdict]
    why = (
        "The failure comes only sometimes"
        if result.rate
        else "Tracing slows the page, and may have disturbed the race"
    )
    return (
        f"The replay with tracing on {went}, so the trace and the HAR do not show the failure, and there is "
        f"no screenshot. {why}. The verdict stands."
    )
