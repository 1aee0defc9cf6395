"""This pytest plugin writes down how each test failed, whatever pytest was told to print.

It is copied out and loaded by the project's own Python, so it imports nothing of ours.
"""

from __future__ import annotations

import json
import os
import re
import reprlib
import sys
import traceback
from contextlib import suppress
from typing import Any

# The tests, and whatever they start, get the environment that they would have had without us.
_orders = json.loads(os.environ.pop("REPROSEED_PROBE", "{}"))
for _name, _value in _orders.get("restore", {}).items():
    if _value is None:
        os.environ.pop(_name, None)
    else:
        os.environ[_name] = _value
if _orders:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]


class _Probe:
    def __init__(self, path: str) -> None:
        self._path = path
        self._failures: list[dict[str, Any]] = []
        self._passed = 0
        self._compared: list[str] = []
        self._frames: list[str] = []

    def pytest_runtest_makereport(self, call: Any) -> None:
        frames = traceback.walk_tb(call.excinfo.tb) if call.excinfo else ()
        self._frames = [f"{frame.f_code.co_filename}:{line}" for frame, line in frames]

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        # Unlike repr, it puts sets in order.
        shown = reprlib.Repr()
        shown.maxlist = shown.maxtuple = shown.maxdict = shown.maxset = shown.maxfrozenset = 1000
        shown.maxstring = shown.maxother = shown.maxlong = 100_000
        with suppress(Exception):
            self._compared = [shown.repr(side)[:100_000] for side in (left, right)]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._note(report, "collect")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._note(report, report.when)
        elif report.passed and report.when == "call":
            self._passed += 1
        self._compared, self._frames = [], []

    def _note(self, report: Any, phase: str) -> None:
        crash = getattr(report.longrepr, "reprcrash", None)
        if crash:
            message, place = crash.message, f"{crash.path}:{crash.lineno}"
        else:
            text = re.sub(r"\x1b\[[\d;]*m", "", str(report.longrepr))
            message, place = "\n".join(re.findall(r"(?m)^E +(.*)", text)) or text, ""
        failure = {"test": report.nodeid, "phase": phase, "message": message[:20_000], "place": place}
        frames = self._frames or _printed_frames(report)
        self._failures.append({**failure, "compared": self._compared, "frames": frames})

    def pytest_sessionfinish(self) -> None:
        python = ".".join(map(str, sys.version_info[:3]))
        with open(self._path, "w", encoding="utf-8") as file:
            json.dump({"failures": self._failures, "passed": self._passed, "python": python}, file)


def _printed_frames(report: Any) -> list[str]:
    """Take the frames from the printed traceback, which is all that a worker of pytest-xdist sends."""
    entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", ())
    places = filter(None, (getattr(entry, "reprfileloc", None) for entry in entries))
    return [f"{os.path.abspath(place.path)}:{place.lineno}" for place in places]


def pytest_configure(config: Any) -> None:
    if path := _orders.pop("path", None):
        config.pluginmanager.register(_Probe(path))
