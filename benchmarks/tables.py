"""The results as Markdown, aligned so that a terminal shows it well too."""

from collections.abc import Sequence

from benchmarks.results import Row, Run


def markdown(rows: Sequence[Row]) -> str:
    sections = [targets(rows), *(f"### {row.title}\n\n{figures(row)}\n\n{row.setting}" for row in rows)]
    return "\n\n".join(filter(None, sections)) + "\n"


def targets(rows: Sequence[Row]) -> str:
    lines = [
        ["" if place else row.title, check.target, check.measured, "yes" if check.holds else "**no**"]
        for row in rows
        for place, check in enumerate(row.checks)
    ]
    return _table([["Workload", "Target", "Measured", "Holds"], *lines]) if lines else ""


def figures(row: Row) -> str:
    if not row.runs:
        return _table(row.table)
    heading = ["Run", "Replays", "Seconds", "Time ratio", "Steps kept", "Peak memory"]
    return _table([heading, *(_cells(row, run) for run in row.runs)])


def _cells(row: Row, run: Run) -> list[str]:
    bound = "at least " if run.stopped else ""
    return [
        run.name,
        "" if run.replays is None else f"{bound}{run.replays}",
        f"{bound}{run.seconds:.1f}",
        row.ratio_in_words(run),
        "" if run.kept is None else f"{run.kept}{' when stopped' if run.stopped else ''}",
        f"{run.peak_mb:.0f} MB" if run.peak_mb else "",
    ]


def _table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)
