"""Temporary copies of the examples, and runs of a method on them."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from benchmarks.commands import ROOT, Ran, Sampling, Unmeasurable, environment, run_pytest
from benchmarks.peers import FINISHED
from benchmarks.results import Run
from pytest_reproseed.runtime.origins import is_listening
from pytest_reproseed.runtime.target import free_port

SCENARIO = "scenario.yaml"
NO_REPLAY_LIMIT = "--reproseed-max-replays=1000000"


@dataclass(frozen=True)
class Minimized:
    ran: Ran
    report: dict[str, Any]

    @property
    def kept(self) -> list[str]:
        return list(self.report["keptStepIds"])

    @property
    def verified(self) -> bool:
        return self.report["status"] == "verified-one-minimal" or self.report["message"] == FINISHED

    def require_verified(self) -> "Minimized":
        return self._require(self.verified)

    def require_a_test(self) -> "Minimized":
        return self._require(bool(self.report["testPath"]))

    def _require(self, holds: bool) -> "Minimized":
        if not holds:
            raise Unmeasurable(f"The run ended as {self.report['status']}.\n{self.ran.output[-3000:]}")
        return self

    def as_run(self, name: str) -> Run:
        replays = self.report["counts"]["replayExecutions"]
        stopped = not (self.verified or self.report["testPath"])
        return Run(name, self.ran.seconds, replays, len(self.kept), self.ran.peak_mb, stopped)


@contextmanager
def copy_of(source: Path) -> Iterator[Path]:
    unwanted = shutil.ignore_patterns("*_minimized.py", ".reproseed", ".pytest_cache", "test-results")
    with tempfile.TemporaryDirectory(prefix="reproseed-bench-") as scratch:
        folder = shutil.copytree(source, Path(scratch, source.name), ignore=unwanted)
        (folder / "pytest.ini").touch()  # Makes it the rootdir.
        yield folder


def scenario_of(example: str) -> dict[str, Any]:
    return dict(yaml.safe_load((ROOT / "examples" / example / SCENARIO).read_text(encoding="utf-8")))


@contextmanager
def example_copy(example: str, **replaced: object) -> Iterator[Path]:
    """`replaced` are keys of the scenario."""
    with copy_of(ROOT / "examples" / example) as folder:
        if replaced:
            (folder / SCENARIO).write_text(yaml.safe_dump(scenario_of(example) | replaced), encoding="utf-8")
        yield folder


@contextmanager
def started_by_hand(folder: Path) -> Iterator[dict[str, str]]:
    """Gives the environment that points a run at the app."""
    port = free_port()
    env = {
        "REPROSEED_ORIGIN": f"http://127.0.0.1:{port}",
        "REPROSEED_APP_ID": "benchmark",
        "REPROSEED_RESET_AUTHORIZATION": secrets.token_urlsafe(24),
    }
    command, app_env = [sys.executable, "app.py"], environment(env | {"PORT": str(port)})
    with subprocess.Popen(command, cwd=folder, env=app_env, stderr=subprocess.DEVNULL) as app:
        try:
            deadline = time.monotonic() + 30
            while not is_listening("127.0.0.1", port):
                if app.poll() is not None or time.monotonic() > deadline:
                    raise Unmeasurable(f"The app of {folder.name} did not start.")
                time.sleep(0.02)
            yield env
        finally:
            app.terminate()


def minimize(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, sampling: Sampling = Sampling.LIGHT
) -> Minimized:
    ran = run_pytest(folder, *arguments, "--reproseed-minimize", env=env, sampling=sampling)
    reports = list(folder.glob(".reproseed/runs/*/report.json"))
    if len(reports) != 1:
        raise Unmeasurable(f"pytest wrote {len(reports)} reports instead of one.\n{ran.output[-3000:]}")
    return Minimized(ran, json.loads(reports[0].read_text(encoding="utf-8")))


def with_peer_plugin(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, sampling: Sampling = Sampling.LIGHT
) -> Minimized:
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    flags = ["-p", "benchmarks.peer_plugin", NO_REPLAY_LIMIT, *_real_time_flags(), *arguments]
    return minimize(folder, SCENARIO, *flags, env={**(env or {}), "PYTHONPATH": path}, sampling=sampling)


@cache
def _real_time_flags() -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        known = run_pytest(Path(scratch), "--help").output
    return [
        flag for flag in ("--reproseed-real-time", "--reproseed-instances=1") if flag.split("=")[0] in known
    ]


def passes_when_fixed(example: str, kept: list[str]) -> bool:
    steps = [step for step in scenario_of(example)["steps"] if step["id"] in kept]
    with example_copy(example, steps=steps) as folder:
        return run_pytest(folder, SCENARIO, env={"FIXED": "1"}).code == 0


@cache
def warm_up() -> None:
    """The first run would otherwise pay for compiling Python and for reading the browser from disk."""
    with example_copy("stale_search", steps=scenario_of("stale_search")["steps"][:1]) as folder:
        with_peer_plugin(folder)
