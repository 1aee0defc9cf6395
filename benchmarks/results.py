"""What a row of the benchmark found, and the file that collects the rows."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pytest_reproseed.files import write_atomically

OURS = "pytest-reproseed"


@dataclass(frozen=True)
class Run:
    name: str
    seconds: float
    replays: int | None = None
    kept: int | None = None
    peak_mb: float | None = None
    stopped: bool = False
    """It met its cap, so it would have taken at least this long, and `kept` is its best so far."""


@dataclass(frozen=True)
class Check:
    target: str
    measured: str
    holds: bool


@dataclass
class Row:
    """Figures from one invocation. They are never compared with another row's."""

    title: str
    runs: list[Run] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    table: list[list[str]] = field(default_factory=list)
    """Further figures, the heading first."""
    charted: bool = False
    setting: str = ""

    def ratio(self, run: Run) -> float:
        return run.seconds / self.runs[0].seconds

    def ratio_in_words(self, run: Run) -> str:
        return f"{'at least ' if run.stopped else ''}{self.ratio(run):.1f}x"


def read(path: Path) -> dict[str, Row]:
    rows = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    for row in rows.values():
        row["runs"] = [Run(**run) for run in row["runs"]]
        row["checks"] = [Check(**check) for check in row["checks"]]
    return {name: Row(**row) for name, row in rows.items()}


def write(path: Path, rows: dict[str, Row]) -> None:
    write_atomically(path, json.dumps({name: asdict(row) for name, row in rows.items()}, indent=1) + "\n")
