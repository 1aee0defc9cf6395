"""The explorer: every candidate against every step."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from itertools import groupby

from pytest_reproseed.engine.events import NoReplay, Pace, Phase
from pytest_reproseed.report.model import ReplayRecord, Report, StepRecord, UnreplayedRecord
from pytest_reproseed.report.page.wording import duration

# Beyond this, the steps are first shown squeezed into the page's width.
_MOST_NAMED = 48
_PACES = {Pace.ALONE: "", Pace.PARALLEL: ", beside others", Pace.SKIPPING: ", with time skipped"}
_SHORTCUTS = {
    NoReplay.CACHED: "These steps had been replayed before.",
    NoReplay.DEPENDENCY: "It lacks a step that another one depends on.",
    NoReplay.NO_FAULT: "It has no fault left, so its control could not hold.",
}


class AtRevision(str, Enum):
    REPRODUCED = "reproduced"
    PASSED = "passed"
    OTHER = "other failure"
    FAILED = "failed"
    """In a run that never settled on one failure."""
    BROKEN = "broken"
    ERROR = "error"
    UNREPLAYED = "not replayed"


@dataclass(frozen=True)
class Row:
    number: int | None
    phase: Phase
    showing: AtRevision
    runs: list[tuple[int, int]]
    """The first column and the length of each unbroken run of steps."""
    at: int | None
    title: str
    detail: str

    @property
    def size(self) -> int:
        return sum(length for _, length in self.runs)


@dataclass(frozen=True)
class Grid:
    columns: list[StepRecord]
    rows: list[Row]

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
    def showings(self) -> dict[AtRevision, int]:
        counts = Counter(row.showing for row in self.rows)
        return {showing: counts[showing] for showing in AtRevision if counts[showing]}


def grid_of(report: Report) -> Grid:
    columns = {step.id: step for step in report.steps}
    for replay in report.replays:
        for name in replay.step_ids:
            if name not in columns:
                columns[name] = StepRecord(id=name, source="a fault that was tried", kept=False)
    places = {name: number for number, name in enumerate(columns)}
    rows = [(one.number, _replayed(one, places, bool(report.signature))) for one in report.replays]
    rows += [(one.after, _unreplayed(one, places)) for one in report.unreplayed]
    return Grid(list(columns.values()), [row for _, row in sorted(rows, key=lambda pair: pair[0])])


def _replayed(replay: ReplayRecord, places: dict[str, int], has_bug: bool) -> Row:
    if replay.outcome == "failed" and has_bug:
        showing = AtRevision.REPRODUCED if replay.reproduced else AtRevision.OTHER
    else:
        showing = AtRevision(replay.outcome)
    signature = replay.signature.signature().spread_out(60) if replay.signature else ""
    return Row(
        replay.number,
        replay.phase,
        showing,
        _runs(places[name] for name in replay.step_ids),
        places.get(replay.at or ""),
        f"Replay {replay.number}: {duration(replay.ms)}{_PACES[replay.pace]}",
        "\n".join(filter(None, [signature, replay.detail[:1000]])),
    )


def _unreplayed(one: UnreplayedRecord, places: dict[str, int]) -> Row:
    runs = _runs(places[name] for name in one.step_ids if name in places)
    return Row(
        None, one.phase, AtRevision.UNREPLAYED, runs, None, "No replay was needed", _SHORTCUTS[one.why]
    )


def _runs(columns: Iterable[int]) -> list[tuple[int, int]]:
    groups = groupby(enumerate(sorted(columns)), key=lambda pair: pair[1] - pair[0])
    return [(run[0][1], len(run)) for run in (list(group) for _, group in groups)]
