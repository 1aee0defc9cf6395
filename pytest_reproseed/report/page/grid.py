"""Lay out the explorer, which shows every candidate against every step."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import groupby

from pytest_reproseed.engine.events import NoReplay, Pace, Phase
from pytest_reproseed.report.model import ReplayRecord, Report, StepRecord, UnreplayedRecord
from pytest_reproseed.report.page.wording import counted, duration, listed
from pytest_reproseed.report.summary import loop_of, plain_signature

# Beyond this, the steps are first shown squeezed into the page's width.
_MOST_NAMED = 48
_MOST_RANGES = 12
_PACES = {Pace.ALONE: "", Pace.PARALLEL: ", beside others", Pace.SKIPPING: ", with time skipped"}
_SHORTCUTS = {
    NoReplay.CACHED: "These steps had been replayed before.",
    NoReplay.DEPENDENCY: "It lacks a step that another one depends on.",
    NoReplay.NO_FAULT: "It has no injected delay or error left, so it could not be seen to pass without one.",
}
_SHRINKING = (Phase.SEARCH, Phase.PROOF, Phase.VERIFY)


class RowOutcome(str, Enum):
    REPRODUCED = "reproduced"
    PASSED = "passed"
    OTHER = "other failure"
    FAILED = "failed"
    """The run never settled on one failure."""
    BROKEN = "broken"
    ERROR = "error"
    UNREPLAYED = "not replayed"


@dataclass(frozen=True)
class Row:
    number: int | None
    phase: Phase
    outcome: RowOutcome
    runs: list[tuple[int, int]]
    """Each unbroken run of steps has its first column and its length."""
    at: int | None
    title: str
    detail: str
    difference: str
    """This says how it differs from the best list at that time."""

    @property
    def size(self) -> int:
        return sum(length for _, length in self.runs)


@dataclass(frozen=True)
class Grid:
    columns: list[StepRecord]
    rows: list[Row]
    failed_without: dict[str, int]
    """For a removed step, this has the number of the replay that still failed without it."""

    @property
    def squeezed(self) -> bool:
        return len(self.columns) > _MOST_NAMED

    @property
    def cell(self) -> int:
        return max(16, min(44, 440 // max(1, len(self.columns))))

    @property
    def kept(self) -> list[tuple[int, int]]:
        return _runs(number for number, step in enumerate(self.columns) if step.kept)

    @property
    def phases(self) -> Counter[Phase]:
        return Counter(row.phase for row in self.rows)

    @property
    def outcomes(self) -> dict[RowOutcome, int]:
        counts = Counter(row.outcome for row in self.rows)
        return {outcome: counts[outcome] for outcome in RowOutcome if counts[outcome]}


@dataclass(frozen=True)
class _Best:
    name: str
    steps: list[str]


def grid_of(report: Report) -> Grid:
    columns = {step.id: step for step in report.steps}
    for replay in report.replays:
        for name in replay.step_ids:
            if name not in columns:
                columns[name] = StepRecord(id=name, source="a delay or error that was tried", kept=False)
    places = {name: number for number, name in enumerate(columns)}
    return Grid(list(columns.values()), list(_rows(report, places)), _failed_without(report))


def _rows(report: Report, places: dict[str, int]) -> Iterator[Row]:
    candidates: list[tuple[int, ReplayRecord | UnreplayedRecord]] = [
        *((replay.number, replay) for replay in report.replays),
        *((unreplayed.after, unreplayed) for unreplayed in report.unreplayed),
    ]
    last_tried = {
        name: replay.number
        for replay in report.replays
        if replay.phase in _SHRINKING
        for name in replay.step_ids
    }
    whole = _Best("the original", report.input_step_ids)
    bests: list[_Best] = []
    for _, candidate in sorted(candidates, key=lambda pair: pair[0]):
        steps = set(candidate.step_ids)
        # The search may go back to an earlier list, and it never adds a step to the one that it is at.
        best = next((best for best in reversed(bests) if steps.issubset(best.steps)), whole)
        difference = _difference(candidate.step_ids, best)
        if isinstance(candidate, UnreplayedRecord):
            yield _unreplayed(candidate, places, difference)
            continue
        yield _replayed(candidate, places, difference, has_bug=bool(report.signature))
        if _counts_as_failing(candidate):
            ran = _up_to_the_failure(candidate, last_tried)
            if not bests or ran != bests[-1].steps:
                bests.append(_Best(f"the best list so far (replay {candidate.number})", ran))


def _counts_as_failing(replay: ReplayRecord) -> bool:
    """A control that fails may have run on another build."""
    return replay.reproduced and replay.phase is not Phase.CONTROL


def _up_to_the_failure(replay: ReplayRecord, last_tried: dict[str, int]) -> list[str]:
    """The search drops the steps after a failure with no replay, and then never tries them again."""
    steps = replay.step_ids
    if not last_tried or replay.at not in steps:
        return steps
    end = steps.index(replay.at) + 1
    ran = set(steps[:end])
    return steps[:end] + [
        name for name in steps[end:] if loop_of(name) in ran or last_tried.get(name, 0) > replay.number
    ]


def _difference(steps: list[str], best: _Best) -> str:
    has, had = set(steps), set(best.steps)
    ranges: list[str] = []
    for is_there, group in groupby(best.steps, key=has.__contains__):
        if not is_there:
            gone = list(group)
            ranges += gone if len(gone) < 4 else [f"{gone[0]} to {gone[-1]}"]
    text = f"It has {counted(len(steps), 'step')}. It is {best.name}"
    if lacking := len(had - has):
        text += f", without {'step' if lacking == 1 else f'these {lacking}:'} {listed(ranges, _MOST_RANGES)}"
    if added := [name for name in steps if name not in had]:
        text += f", with {listed(added, _MOST_RANGES)}"
    return f"{text}."


def _failed_without(report: Report) -> dict[str, int]:
    """Prefer the first replay on the way to the result, since that is the one that let the step go."""
    kept = set(report.kept_step_ids)
    failing = [
        (replay.number, set(replay.step_ids)) for replay in report.replays if _counts_as_failing(replay)
    ]
    failing.sort(key=lambda pair: not kept <= pair[1])
    found = {
        step.id: next((number for number, steps in failing if step.id not in steps), None)
        for step in report.steps
        if not step.kept
    }
    return {name: number for name, number in found.items() if number}


def _replayed(replay: ReplayRecord, places: dict[str, int], difference: str, *, has_bug: bool) -> Row:
    if replay.outcome == "failed" and has_bug:
        outcome = RowOutcome.REPRODUCED if replay.reproduced else RowOutcome.OTHER
    else:
        outcome = RowOutcome(replay.outcome)
    signature = plain_signature(replay.signature).spread_out(60) if replay.signature else ""
    return Row(
        replay.number,
        replay.phase,
        outcome,
        _runs(places[name] for name in replay.step_ids),
        places.get(replay.at or ""),
        f"Replay {replay.number}: {duration(replay.ms)}{_PACES[replay.pace]}",
        "\n".join(filter(None, [signature, replay.detail[:1000]])),
        difference,
    )


def _unreplayed(candidate: UnreplayedRecord, places: dict[str, int], difference: str) -> Row:
    return Row(
        None,
        candidate.phase,
        RowOutcome.UNREPLAYED,
        _runs(places[name] for name in candidate.step_ids if name in places),
        None,
        "No replay was needed",
        _SHORTCUTS[candidate.why],
        difference,
    )


def _runs(columns: Iterable[int]) -> list[tuple[int, int]]:
    groups = groupby(enumerate(sorted(columns)), key=lambda pair: pair[1] - pair[0])
    return [(run[0][1], len(run)) for run in (list(group) for _, group in groups)]
