"""Convert an export of Chrome's Recorder, or a Playwright trace.zip, into a scenario."""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path

from pytest_reproseed.cli.record import add_shared_arguments, report
from pytest_reproseed.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the export, as JSON, or the trace")
    add_shared_arguments(parser, "FILE's name with .scenario.yaml")


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.recording.hosting import launched
    from pytest_reproseed.recording.importing import import_recording
    from pytest_reproseed.recording.saving import require_free

    source = Path(arguments.file)
    if not os.path.exists(source):
        raise ReproseedError(f"{source}: no such file.")
    path = Path(arguments.output or f"{source.stem}.scenario.yaml")
    if os.path.exists(path) and path.samefile(source):
        raise ReproseedError(f"{path} is the recording itself. Give another name.")
    require_free(path, force=arguments.force)
    with nullcontext() if arguments.launch is None else launched(arguments.launch) as host:
        saved = import_recording(source, path, host)
    report(saved, [], {} if arguments.json else None)
    return 0
