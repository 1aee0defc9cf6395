"""Convert an export of Chrome's Recorder, or a Playwright trace.zip, into a scenario."""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_reproseed.cli.record import add_shared_arguments, report
from pytest_reproseed.errors import ReproseedError

if TYPE_CHECKING:
    from pytest_reproseed.recording.saving import AppSetup, Saved


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the export, as JSON, or the trace")
    add_shared_arguments(parser, "FILE's name with .scenario.yaml")


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.recording.saving import launched, require_free

    source = Path(arguments.file)
    if not os.path.exists(source):
        raise ReproseedError(f"{source}: no such file.")
    path = Path(arguments.output or f"{source.stem}.scenario.yaml")
    if os.path.exists(path) and path.samefile(source):
        raise ReproseedError(f"{path} is the recording itself. Give another name.")
    require_free(path, force=arguments.force)
    with nullcontext() if arguments.launch is None else launched(arguments.launch) as setup:
        saved = import_recording(source, path, setup)
    report(saved, [], {} if arguments.json else None)
    return 0


def import_recording(source: Path, path: Path, setup: "AppSetup | None" = None) -> "Saved":
    from pytest_reproseed.recording.chrome_import import draft_from_export
    from pytest_reproseed.recording.saving import save
    from pytest_reproseed.recording.trace_import import draft_from_trace

    draft = draft_from_trace(source) if _is_archive(source) else draft_from_export(source, setup)
    if not draft.actions:
        raise ReproseedError(
            " ".join([f"{source}: nothing in it can be written as a step.", *draft.warnings[:1]])
        )
    if not any(action.step["kind"] == "goto" for action in draft.actions):
        draft.warn(f"{source}: it opens no page. Add a goto as the first step.")
    return save(draft, path, setup)


def _is_archive(source: Path) -> bool:
    """Tell a trace by its content, since a download may have any name."""
    if source.is_dir():
        raise ReproseedError(
            f"{source} is a folder. Give a trace.zip, or a JSON export of Chrome's Recorder."
        )
    try:
        with source.open("rb") as file:
            return file.read(2) == b"PK"
    except OSError as error:
        raise ReproseedError(f"{source}: cannot be read: {error.strerror}.") from None
