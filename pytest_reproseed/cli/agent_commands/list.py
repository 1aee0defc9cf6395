"""List the recorded runs, oldest first."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_reproseed.cli.agent_commands import add_json, show, show_json
from pytest_reproseed.errors import ReproseedError

if TYPE_CHECKING:
    from pytest_reproseed.extras.agent.manifest import Entry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.store import Store
    from pytest_reproseed.extras.agent.wording import one_line

    store = Store.find()
    folders, entries = store.folders(), store.entries()
    rows = [_row(run_id, folders.get(run_id), entries.get(run_id)) for run_id in {**folders, **entries}]
    rows.sort(key=lambda row: (row["recordedAt"], row["id"]))
    if arguments.json:
        show_json(rows)
        return 0
    table = [("ID", "RECORDED (UTC)", "CALLS", "STATUS", "TITLE")] + [
        (
            row["id"],
            row["recordedAt"][:16].replace("T", " "),
            str(row["calls"]),
            row["status"] + ", imported" * row["imported"] + ", incomplete" * (not row["complete"]),
            one_line(row["title"], 70),
        )
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    show(lines if rows else ["There are no runs. Record one with: reproseed agent record -- COMMAND"])
    return 0


def _row(run_id: str, folder: Path | None, entry: "Entry | None") -> dict[str, Any]:
    from pytest_reproseed.extras.agent.recording import Recording

    row = {"id": run_id, "recordedAt": "", "calls": 0, "imported": False, "complete": False}
    try:
        if not folder:
            return row | {"status": "missing", "title": entry.title if entry else ""}
        recording = Recording.read(folder)
    except ReproseedError as error:
        return row | {"status": "unreadable", "title": str(error).replace(f"{folder}/", "")}
    recorded = recording.run
    return row | {
        "recordedAt": recorded.recorded_at,
        "calls": len(recording.model_calls),
        "imported": recorded.imported,
        "complete": recorded.exit_code is not None,
        "status": entry.status.value if entry else "not saved",
        "title": entry.title if entry else recorded.title or shlex.join(recorded.command),
    }
