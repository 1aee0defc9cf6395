"""Keep a run's best list on disk while it goes on, and take it up again after an early end."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Status
from pytest_reproseed.report.model import Report, StepRecord
from pytest_reproseed.subject.contract import StepLabel

UNFINISHED = "The run ended before its result was verified."
_EARLY_ENDS = (Status.INTERRUPTED, Status.BUDGET_EXHAUSTED, Status.ERROR)


def unfinished(node_id: str, steps: Sequence[StepRecord] = ()) -> Report:
    """The report that stays if we are killed."""
    return Report(
        node_id=node_id,
        status=Status.INTERRUPTED,
        message=UNFINISHED,
        input_step_ids=[step.id for step in steps],
        kept_step_ids=[step.id for step in steps if step.kept],
        steps=list(steps),
    )


def records_of(labels: Sequence[StepLabel], best: Steps) -> list[StepRecord]:
    kept = set(best)
    return [
        StepRecord(id=one.id, source=one.source, kept=index in kept)
        for index, one in enumerate(labels)
        if not one.added
    ]


def earlier_steps(folder: Path) -> list[StepRecord]:
    """Return the steps of the run before, if that ended early or unconfirmed, with its best ones as kept."""
    with suppress(OSError, ValidationError):
        report = Report.model_validate_json((folder / "report.json").read_bytes())
        if report.status in _EARLY_ENDS:
            return [step for step in report.steps if step.id in report.input_step_ids]
        if report.status is Status.UNCONFIRMED:
            steps = (step for step in report.steps if step.id in report.input_step_ids)
            return [
                StepRecord(id=step.id, source=step.source, kept=step.id in report.shortest_step_ids)
                for step in steps
            ]
    return []


def carry_over(earlier: Sequence[StepRecord], report: Report) -> None:
    """A run that ended before it came to try the earlier list must not lose it."""
    same_steps = [step.id for step in earlier] == report.input_step_ids
    searched = any(one.phase is Phase.SEARCH and one.outcome != "error" for one in report.replays)
    if earlier and same_steps and report.status in _EARLY_ENDS and not searched:
        saved = unfinished(report.node_id, earlier)
        report.steps, report.input_step_ids = saved.steps, saved.input_step_ids
        report.kept_step_ids = saved.kept_step_ids


def resumed(earlier: Sequence[StepRecord], labels: Sequence[StepLabel]) -> tuple[Steps | None, str]:
    """The list to try first, if any, and a note for the report."""
    if all(step.kept for step in earlier):
        return None, "There was no unfinished run to resume, so this one started afresh."
    if [step.id for step in earlier] != [label.id for label in labels]:
        return (
            None,
            "The steps have changed since the run that was to be resumed, so this one started afresh.",
        )
    kept = tuple(index for index, step in enumerate(earlier) if step.kept)
    return kept, f"The {len(kept)} steps that the unfinished run had kept were taken up again."
