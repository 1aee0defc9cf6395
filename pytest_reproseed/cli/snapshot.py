"""Print this environment: git state, platform, runtimes, lockfile hashes and the names of variables."""

import argparse
import json
import sys
import textwrap
from pathlib import Path

from pytest_reproseed.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print it as JSON, with the installed packages")
    parser.add_argument("-o", "--output", metavar="DIR", help="also write snapshot.json into this folder")


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.bundle.snapshot import take_snapshot
    from pytest_reproseed.files import write_atomically
    from pytest_reproseed.report.summary import printable

    snapshot = take_snapshot(Path.cwd())
    as_json = json.dumps(snapshot.as_data(), indent=2)
    if arguments.output:
        path = Path(arguments.output, "snapshot.json")
        try:
            write_atomically(path, as_json + "\n")
        except OSError as error:
            raise ReproseedError(
                f"{path} cannot be written ({error.strerror}). Choose another folder."
            ) from None
        print(f"reproseed: wrote {path}", file=sys.stderr)
    if arguments.json:
        print(as_json)
    else:
        names = textwrap.wrap(" ".join(snapshot.variables), 98, break_long_words=False)
        print(*map(printable, [*snapshot.lines(), "Variables", *(f"  {line}" for line in names)]), sep="\n")
    return 0
