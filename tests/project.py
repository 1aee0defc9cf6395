"""A user's project in a temporary folder, with pytest and `reproseed` run in it as real processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema
import pytest

from pytest_reproseed.report.model import Report

ROOT = Path(__file__).parent.parent
FOR_CHILDREN = ROOT / "tests" / "for_children"
# Reached only when something hangs.
PATIENCE = 240

OPEN = {"id": "open", "kind": "goto", "path": "/"}
NOTE = {"id": "note", "kind": "fill", "selector": "#note", "value": "hello", "dependsOn": ["open"]}
EMAIL = {"id": "email", "kind": "fill", "selector": "#email", "value": "a@example.com", "dependsOn": ["open"]}
SAVE = {"id": "save", "kind": "click", "selector": "#save", "dependsOn": ["email"]}
ONE_RECORD = {
    "id": "record-count",
    "request": {"method": "GET", "path": "/api/records"},
    "match": {"field": "email", "value": "a@example.com"},
    "expect": 1,
}
FEW_RUNS = {"baselineRuns": 1, "reductionConfirmRuns": 1, "verifyRuns": 1, "stepTimeoutMs": 30_000}
LAUNCHED = {"command": ["python", "app.py"]}
# The good build of an app that the tests start themselves. Each control run costs a pytest.
ON_THE_FIX = "--reproseed-control=FIXED=1 pytest {}"
SHORTEST = "--reproseed-shortest"

# Plugins that are installed for other tests, and would only slow each start.
UNWANTED = "-p no:anyio -p no:asyncio -p no:django -p no:hypothesispytest"


def scenario(**changes: Any) -> dict[str, Any]:
    """The tiny app's double save. It minimizes to open, email and save."""
    budget = FEW_RUNS | changes.pop("budget", {})
    return {"steps": [OPEN, NOTE, EMAIL, SAVE], "oracle": ONE_RECORD, "budget": budget, **changes}


@dataclass(frozen=True)
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def outcomes(self) -> dict[str, int]:
        """The counts in pytest's last line, such as {"failed": 1}, without the warnings."""
        counts = pytest.RunResult.parse_summary_nouns(self.stdout.splitlines())
        return {noun: count for noun, count in counts.items() if noun != "warnings"}

    def says(self, text: str) -> bool:
        """Whether the output has that text, however its lines were wrapped."""
        return " ".join(text.split()) in " ".join(self.output.split())


class Project:
    """Unlike pytester, this leaves HOME alone, which Chromium and Playwright's own browsers need."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.env: dict[str, str] = {}
        """Added to the environment of every process."""
        self.ini()

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        return path

    def ini(self, **keys: object) -> None:
        """Artifacts cost a replay, so a test that wants them asks for them."""
        keys = {"reproseed_artifacts": "false", **keys}
        self.write("pytest.ini", "[pytest]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items()))

    def make_few_runs(self) -> None:
        """A marked test's replays are repeated less often, since each takes long in a browser."""
        self.env["PYTEST_PLUGINS"] = "few_runs"

    def scenario(self, name: str = "save.scenario.json", **changes: Any) -> Path:
        """With `target=LAUNCHED`, the tiny app is put beside it."""
        path = self.write(name, json.dumps(scenario(**changes), indent=1))
        if changes.get("target") == LAUNCHED:
            shutil.copy(Path(__file__).with_name("tiny_app.py"), path.with_name("app.py"))
        return path

    def example(self, name: str) -> None:
        """Copy an example here, without its emitted test."""
        unwanted = shutil.ignore_patterns("test_*", "__pycache__", ".*")
        shutil.copytree(ROOT / "examples" / name, self.path, ignore=unwanted, dirs_exist_ok=True)

    def pytest(self, *args: object, env: Mapping[str, str] | None = None) -> Ran:
        return self.run("pytest", *args, env=env)

    def minimize(self, *args: object, env: Mapping[str, str] | None = None) -> Ran:
        return self.pytest("--reproseed-minimize", *args, env=env)

    def reproseed(self, *args: object, env: Mapping[str, str] | None = None) -> Ran:
        return self.run("reproseed", *args, env=env)

    def run(self, program: str, *args: object, env: Mapping[str, str] | None = None) -> Ran:
        with self.started(program, *args, env=env) as process:
            return self.finish(process)

    @contextmanager
    def started(
        self, program: str, *args: object, env: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator["subprocess.Popen[str]"]:
        """A program of this environment, leading its own process group as a shell's job does."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        ours = {"PYTEST_ADDOPTS": UNWANTED, "COLUMNS": "120", "NO_COLOR": "1", "PY_COLORS": "0"}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            [str(Path(sys.executable).with_name(program)), *map(str, args)],
            env={**inherited, **ours, **self.env, **(env or {})},
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            **{"cwd": self.path, **streams, **options},
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def finish(self, process: "subprocess.Popen[str]") -> Ran:
        stdout, stderr = process.communicate(timeout=PATIENCE)
        ran = Ran(process.returncode, stdout or "", stderr or "")
        print(f"$ {process.args}\n{ran.output}")  # Shown if the test fails.
        return ran

    def reports(self, folder: str = ".reproseed/runs") -> list[dict[str, Any]]:
        """Every report that any test reads is checked against the schema."""
        found = [json.loads(path.read_text()) for path in sorted((self.path / folder).glob("*/report.json"))]
        for report in found:
            jsonschema.validate(report, Report.model_json_schema())
        return found

    def report(self, folder: str = ".reproseed/runs") -> dict[str, Any]:
        (only,) = self.reports(folder)
        return only

    def emitted(self) -> list[Path]:
        return sorted(self.path.rglob("*_minimized.py"))

    def result(self) -> tuple[str, list[str]]:
        """The status of the only run, and the steps of its emitted test."""
        report = self.report()
        return report["status"], report["keptStepIds"]

    def launches(self) -> list[int]:
        """The port of each tiny app that was launched here."""
        logs = self.path.rglob("launches.log")
        return [int(line.split()[1]) for log in logs for line in log.read_text().splitlines()]

    def running_apps(self) -> list[int]:
        return [port for port in self.launches() if is_listening(port)]


def is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 5):
        return True
    return False


def eventually(
    condition: Callable[[], object], pause: Callable[[], object] = lambda: time.sleep(0.02)
) -> None:
    deadline = time.monotonic() + PATIENCE / 4
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        pause()
