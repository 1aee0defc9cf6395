"""Minimize a bug's tests as a user would, and run what is emitted on the mutant and on the correct app."""

import ast
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.mutations.apps import FOLDER
from benchmarks.mutations.cases import Bug
from benchmarks.mutations.model import lines_of

_TESTS = "test_app.py"
_FIXTURE = "import pytest\nfrom {0} import App\n\n\n@pytest.fixture\ndef {0}():\n    return App()\n"
# The time limit is out of reach, so that the figures do not depend on how busy the machine is.
_INI = """[pytest]
addopts = {plugins} -p no:cacheprovider -p no:unraisableexception
reproseed_artifacts = false
reproseed_max_seconds = 7200
"""
_NOT_INHERITED = ("PYTEST_", "REPROSEED_", "GIT_", "GITHUB_", "PYTHONDONTWRITEBYTECODE")


class Mode(Enum):
    HISTORY = "history"
    """The commit before the mutation is in git."""
    ALONE = "alone"
    """The app had the bug from its first commit."""
    SHORTEST = "shortest"
    """As alone, with --reproseed-shortest."""


class Fault(Enum):
    NO_TEST = "no test was emitted"
    NOT_RED = "does not fail on the mutant as the long test does"
    STAYS_RED = "stays red after the fix"


class InvalidStudy(Exception):
    """A case is not what the study takes it for, so its figures would mean nothing."""


@dataclass(frozen=True)
class Result:
    case: str
    mode: Mode
    status: str
    before: int
    after: int | None
    best: int
    replays: int
    faults: tuple[Fault, ...]


def results_of(bug: Bug, best: Sequence[int], mode: Mode, scratch: Path) -> Iterator[Result]:
    buggy, fixed = scratch / f"{bug.name}-{mode.value}", scratch / f"{bug.name}-{mode.value}-fixed"
    _lay_out(bug, mode, buggy)
    output = _pytest(
        buggy, _TESTS, "--reproseed-minimize", *["--reproseed-shortest"] * (mode is Mode.SHORTEST)
    )
    (scratch / f"{buggy.name}.log").write_text(output, encoding="utf-8")
    found = (json.loads(path.read_bytes()) for path in buggy.glob(".reproseed/runs/*/report.json"))
    reports = {report["nodeId"].partition("::")[2].partition("[")[0]: report for report in found}

    # Bytecode cannot tell two sources of one size and age apart, so the fix gets a folder of its own.
    shutil.copytree(buggy, fixed, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    (fixed / f"{bug.app.name}.py").write_text(bug.app.source(), encoding="utf-8")
    on_the_bug, on_the_fix = _failures(buggy), _failures(fixed)

    for name, fewest in zip(_names(bug), best, strict=True):
        whole = _TESTS, name
        if not on_the_bug.get(whole) or on_the_fix.get(whole) != "":
            raise InvalidStudy(
                f"In {buggy.name}, {name} must fail on the mutant and pass on the fix.\n{output}"
            )
        report = reports.get(name, {"status": "no report", "testPath": None, "counts": {}})
        after, faults = None, [Fault.NO_TEST]
        if path := report["testPath"]:
            after = _steps(buggy / path, name)
            faults = [Fault.NOT_RED] * (on_the_bug.get((path, name)) != on_the_bug[whole])
            faults += [Fault.STAYS_RED] * (on_the_fix.get((path, name)) != "")
            if after < fewest and not faults:
                raise InvalidStudy(f"In {buggy.name}, {path} is right, and shorter than the best possible.")
        before, replays = _steps(buggy / _TESTS, name), report["counts"].get("replayExecutions", 0)
        case = name.removeprefix("test_")
        yield Result(case, mode, report["status"], before, after, fewest, replays, tuple(faults))


def _names(bug: Bug) -> list[str]:
    return [f"test_{bug.name}_{number}" for number in range(1, len(bug.tests) + 1)]


def _lay_out(bug: Bug, mode: Mode, folder: Path) -> None:
    """The tests come in the last commit, so they are newer than the bug."""

    def commit(subject: str, files: dict[str, str]) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        _git(folder, "add", "--all")
        _git(folder, "-c", "user.name=study", "-c", "user.email=study@example.test", "commit", "-m", subject)

    app = bug.app
    folder.mkdir(parents=True)
    _git(folder, "init", "--initial-branch=main")
    if mode is Mode.HISTORY:
        commit("Add the app", {f"{app.name}.py": app.source()})
    commit(f"At {bug.mutant.change}", {f"{app.name}.py": bug.mutant.source})
    plugins = "-p reproseed -p timeout" + " -p playwright" * app.in_browser
    fixtures = (FOLDER / f"{app.name}_fixtures.py").read_text(encoding="utf-8") if app.in_browser else None
    files = {
        ".gitignore": "__pycache__/\n",
        "pytest.ini": _INI.format(plugins=plugins),
        "conftest.py": fixtures or _FIXTURE.format(app.name),
        _TESTS: _module(bug),
    }
    commit("Add tests", files)


def _module(bug: Bug) -> str:
    lines = ["import pytest", *["from playwright.sync_api import expect"] * bug.app.in_browser]
    for name, test in zip(_names(bug), bug.tests, strict=True):
        lines += [
            "",
            "",
            "@pytest.mark.reproseed",
            f"def {name}({'page' if bug.app.in_browser else bug.app.name}):",
        ]
        lines += [f"    {line}" for line in lines_of(test)]
    return "\n".join(lines) + "\n"


def _failures(folder: Path) -> dict[tuple[str, str], str]:
    """Run all tests. Return the start of each one's failure, which has the values, or "" if it passed."""
    path = folder.with_name(f"{folder.name}.xml")
    output = _pytest(folder, "-vv", "--tb=line", "--continue-on-collection-errors", f"--junitxml={path}")
    if not path.exists():
        raise InvalidStudy(f"pytest did not run in {folder.name}.\n{output}")
    failures = {}
    for case in ElementTree.parse(path).iter("testcase"):
        key = f"{case.get('classname')}.py", case.get("name", "").partition("[")[0]
        failures[key] = "".join(f"{end.tag}: {_values_in(end.get('message', ''))}" for end in case)
    return failures


def _values_in(message: str) -> str:
    first, *rest = message.split("\n")
    return " ".join([first, *(line for line in rest if line.startswith("Actual value:"))])


def _steps(path: Path, name: str) -> int:
    """Count as `model.steps_in` does."""
    nodes = ast.walk(ast.parse(path.read_bytes()))
    test = next(node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == name)
    return sum(
        len(ast.literal_eval(node.iter)) if isinstance(node, ast.For) else 1
        for node in ast.walk(test)
        if isinstance(node, ast.stmt) and node is not test
    )


def _environment() -> dict[str, str]:
    """Each of thousands of processes would pay for other plugins, and for compiling without a cache."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "REPROSEED_BROWSER" or not name.startswith(_NOT_INHERITED)
    }
    return inherited | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "GIT_CONFIG_GLOBAL": os.devnull}


def _git(folder: Path, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=folder, env=_environment(), capture_output=True, check=True)


def _pytest(folder: Path, *arguments: str) -> str:
    return subprocess.run(
        [sys.executable, "-m", "pytest", *arguments],
        cwd=folder,
        env=_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    ).stdout
