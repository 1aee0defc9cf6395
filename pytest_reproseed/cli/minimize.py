"""Minimize a failing scenario or marked test. Further options are passed to pytest."""

import argparse
import json
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_reproseed.errors import ReproseedError

if TYPE_CHECKING:
    import pytest

    from pytest_reproseed.report.model import Report

_CODES = {
    "verified-one-minimal": 0,
    "verified-flaky": 0,
    "unconfirmed": 0,
    "error": 1,
    "no-reproducible-failure": 2,
    "order-dependent": 2,
    "flaky-baseline": 2,
    "unstable": 2,
    "budget-exhausted": 3,
    "interrupted": 130,
}
_INTERNAL = 4
_SWITCHES = ("force", "xfail", "tune", "resume", "real-time", "no-artifacts", "bisect", "shortest")
_VALUES = {
    "select": "KIND",
    "report-dir": "DIR",
    "control": "CMD",
    "good": "REV",
    "bad": "REV",
    "instances": "N",
    "max-replays": "N",
    "max-seconds": "S",
    "emit": "KIND",
    "github": "OWNER/REPO",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a scenario, a test file or a node id")
    parser.add_argument(
        "--json", action="store_true", help="print each report as one line, and all else to stderr"
    )
    for name in _SWITCHES:
        parser.add_argument(f"--{name}", action="store_true", help=f"as pytest's --reproseed-{name}")
    for name, metavar in _VALUES.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=f"as pytest's --reproseed-{name}")


def run(arguments: argparse.Namespace) -> int:
    import pytest

    from pytest_reproseed.plugin.job import INTERNAL_ERROR
    from pytest_reproseed.scenario.loader import load

    path = Path(arguments.file.partition("::")[0])
    if not path.exists():
        raise ReproseedError(f"{path}: no such file.")
    if path.is_file() and path.suffix != ".py":
        load(path, str(path))  # One line for a faulty file, instead of pytest's collection error.
    given = {name: getattr(arguments, name.replace("-", "_")) for name in (*_SWITCHES, *_VALUES)}
    flags = [
        f"--reproseed-{name}" + ("" if value is True else f"={value}")
        for name, value in given.items()
        if value
    ]
    reader = _Reader()
    with redirect_stdout(sys.stderr) if arguments.json else nullcontext():
        # The test's own failure is in the summary already.
        quiet = ["-q", "--tb=no", "-rN"] if path.suffix != ".py" and path.is_file() else ["-q"]
        code = pytest.main(
            [arguments.file, "--reproseed-minimize", *quiet, *flags, *arguments.rest], [reader]
        )
    if arguments.json:
        for report in reader.reports:
            print(json.dumps(report.as_data()))
    if code == pytest.ExitCode.INTERNAL_ERROR or any(
        report.message.startswith(INTERNAL_ERROR) for report in reader.reports
    ):
        return _INTERNAL
    return max((_CODES[report.status] for report in reader.reports), default=1)


class _Reader:
    def __init__(self) -> None:
        self.reports: list[Report] = []

    def pytest_unconfigure(self, config: "pytest.Config") -> None:
        if minimizing := config.pluginmanager.get_plugin("reproseed-minimizing"):
            self.reports = [run.report for run in minimizing.finished]
