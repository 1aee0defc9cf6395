"""The extra replay of a result, and the files that it leaves. It has no say in the verdict."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_reproseed.browser.artifacts import ArtifactRecorder
from pytest_reproseed.browser.trace_masking import masked_traces
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.result import Result, Status, Stop
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.folder import HAR, SCREENSHOT, TRACE
from pytest_reproseed.report.model import AnomalyRecord, environment_of
from pytest_reproseed.report.summary import plain_selector
from pytest_reproseed.runtime.anomalies import Anomaly
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.subject.protocol import Replay, StepLabel
from pytest_reproseed.subject.replays import Replays, records_of

_FLAKY_TRIES = 5
_MOST_ANOMALIES = 200
_MESSAGE_LENGTH = 2000
_NONE = "There is no trace, screenshot or HAR"


@dataclass
class Artifacts:
    """What the report says of that replay."""

    anomalies: list[AnomalyRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    interrupted: bool = False


def make_artifacts(replays: Replays, result: Result, folder: Path) -> Artifacts:
    """Write the trace, the screenshot and the HAR. Nothing that goes wrong here may cost the user the test."""
    if not any(replay.has_browser for replay in records_of(replays.baseline())):
        return Artifacts()
    try:
        for _ in range(_FLAKY_TRIES if result.rate else 1):
            if replays.shows_the_bug(replay := replays.run(Phase.ARTIFACTS, result.kept)):
                break
        return _keep(replays, replay, result, folder)
    except Stop as stop:
        if stop.status is Status.BUDGET_EXHAUSTED:
            return Artifacts(notes=[f"{_NONE}, since the budget had no room for their replay."])
        return Artifacts(warnings=[f"{_NONE}, since their replay could not be carried out: {stop}"])
    except KeyboardInterrupt:
        return Artifacts(
            notes=["The replay for the trace, the screenshot and the HAR was interrupted."], interrupted=True
        )
    except Exception as error:
        return Artifacts(
            warnings=[f"The artifacts could not all be written: {type(error).__name__}: {error}"]
        )


def _keep(replays: Replays, replay: Replay, result: Result, folder: Path) -> Artifacts:
    recorder = replay.options.artifacts
    assert recorder
    # This comes first, since the traces show secrets that the other files must not have either.
    traces = masked_traces(recorder.traces)
    found, labels = recorder.anomalies.found, replays.labels()
    kept = Artifacts([_record(anomaly, replay, recorder, labels) for anomaly in found[:_MOST_ANOMALIES]])
    kept.warnings += recorder.troubles
    if len(found) > _MOST_ANOMALIES:
        kept.notes.append(f"Of {len(found)} anomalies, the first {_MOST_ANOMALIES} are listed.")
    if not replays.shows_the_bug(replay):
        kept.warnings.append(_missed(replay.outcome, result))
    elif recorder.screenshot:
        write_atomically(folder / SCREENSHOT, recorder.screenshot)
    for number, trace in enumerate(traces, 1):
        write_atomically(folder / (TRACE if number == 1 else f"trace-{number}.zip"), trace)
    har = recorder.har.as_data(environment_of(None, None).reproseed)
    write_atomically(folder / HAR, json.dumps(har, indent=1) + "\n")
    return kept


def _record(
    anomaly: Anomaly, replay: Replay, recorder: ArtifactRecorder, labels: Sequence[StepLabel]
) -> AnomalyRecord:
    begun = [span for span in replay.spans if span.began <= anomaly.at]
    causes = [span for span in begun if not span.only_watches] or begun
    selectors = [selector for moment, selector in replay.selectors if moment <= anomaly.at]
    return AnomalyRecord(
        kind=anomaly.kind.value,
        message=redact(anomaly.message)[:_MESSAGE_LENGTH],
        step_id=labels[causes[-1].step].id if causes else None,
        selector=plain_selector(selectors[-1]) if selectors else None,
        page_url=anomaly.page_url or None,
        source=anomaly.source or None,
        method=anomaly.method or None,
        url=anomaly.url or None,
        status=anomaly.status,
        body=recorder.har.snippet(anomaly.response) if anomaly.response else None,
        ms=max(0, round((anomaly.at - replay.began) * 1000)),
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
