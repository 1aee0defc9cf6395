"""Keep a run's best list on disk while it goes on, and take it up again after an early end."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Status
from pytest_reproseed.report.folder import REPORT
from pytest_reproseed.report.model import Report, StepRecord
from pytest_reproseed.subject.protocol import StepLabel
from pytest_reproseed.subject.replays import Replays

UNFINISHED = "The run ended before its result was verified."
_QUICK_SECONDS = 0.05
_EARLY_ENDS = (Status.INTERRUPTED, Status.BUDGET_EXHAUSTED, Status.ERROR)


class Checkpoint:
    def __init__(self, folder: Path, node_id: str, *, resume: bool) -> None:
        self.folder = folder
        self._node_id = node_id
        self._resume = resume
        self._steps = self._earlier = _earlier_steps(folder) if resume else []
        self._saved: Steps | None = None
        self._is_written = True
        self._next_write = 0.0

    @property
    def has_a_lead(self) -> bool:
        """Return whether there are steps from the run before to try first."""
        return not all(step.kept for step in self._earlier)

    def report(self) -> Report:
        """Return the report that stays if we are killed."""
        return Report(
            node_id=self._node_id, status=Status.INTERRUPTED, message=UNFINISHED, **_fields(self._steps)
        )

    def save(self, replays: Replays) -> None:
        if (best := replays.ledger.best) != self._saved and not set(best).issuperset(replays.whole):
            self._saved, kept = best, set(best)
            labels = enumerate(replays.labels()[: len(replays.whole)])
            self._steps = [
                StepRecord(id=label.id, source=label.source, kept=step in kept) for step, label in labels
            ]
            self._is_written = False
        # Writing a long test's report takes longer than a quick replay, and may have a tenth of the time.
        if not self._is_written and (began := time.monotonic()) >= self._next_write:
            with suppress(OSError):
                self.report().write(self.folder)
            took = time.monotonic() - began
            self._is_written, self._next_write = True, began + (10 * took if took > _QUICK_SECONDS else 0)

    def resumed(self, labels: Sequence[StepLabel]) -> tuple[Steps | None, list[str]]:
        """Return the list to try first, if any, and notes for the report."""
        if not self._resume:
            return None, []
        if not self.has_a_lead:
            return None, ["There was no unfinished run to resume, so this one started afresh."]
        if [step.id for step in self._earlier] != [label.id for label in labels]:
            return None, [
                "The steps have changed since the run that was to be resumed, so this one started afresh."
            ]
        kept = tuple(index for index, step in enumerate(self._earlier) if step.kept)
        return kept, [f"The {len(kept)} steps that the run before had got to were taken up again."]

    def carried_over(self, report: Report) -> Report:
        """A run that ended before it came to try the earlier list must not lose it."""
        same_steps = [step.id for step in self._earlier] == report.input_step_ids
        searched = any(
            replay.phase is Phase.SEARCH and replay.outcome != "error" for replay in report.replays
        )
        if self._earlier and same_steps and report.status in _EARLY_ENDS and not searched:
            return report.model_copy(update=_fields(self._earlier))
        return report


def _fields(steps: Sequence[StepRecord]) -> dict[str, Any]:
    kept = [step.id for step in steps if step.kept]
    return {"input_step_ids": [step.id for step in steps], "kept_step_ids": kept, "steps": list(steps)}


def _earlier_steps(folder: Path) -> list[StepRecord]:
    """Return the steps of the run before, if that ended early or unconfirmed, with its best ones as kept."""
    with suppress(OSError, ValidationError):
        report = Report.model_validate_json((folder / REPORT).read_bytes())
        if report.status in _EARLY_ENDS:
            return [step for step in report.steps if step.id in report.input_step_ids]
        if report.status is Status.UNCONFIRMED:
            steps = (step for step in report.steps if step.id in report.input_step_ids)
            return [
                StepRecord(id=step.id, source=step.source, kept=step.id in report.shortest_step_ids)
                for step in steps
            ]
    return []
