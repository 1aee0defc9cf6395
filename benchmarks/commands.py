"""Run pytest as a user would, and measure the whole command."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
NOT_INHERITED = ("FIXED", "PORT", "PYTEST_ADDOPTS", "PYTHONDONTWRITEBYTECODE")
# Installed for our own tests. Every method would pay for importing them.
UNRELATED_PLUGINS = (
    "anyio",
    "asyncio",
    "django",
    "hypothesispytest",
    "rerunfailures",
    "xdist",
    "xdist.looponfail",
)


class Unmeasurable(Exception):
    """A run did not do what it was to be timed on."""


class Sampling(Enum):
    NONE = auto()
    LIGHT = auto()
    """Takes about 3% of a core, so that it hardly shows in the time. It can miss a brief peak."""
    DENSE = auto()


@dataclass(frozen=True)
class Ran:
    code: int
    output: str
    seconds: float
    peak_mb: float


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Without the settings that would point a run at another app, or at the fixed one."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "REPROSEED_BROWSER" or not (name in NOT_INHERITED or name.startswith("REPROSEED_"))
    }
    without = " ".join(f"-p no:{name}" for name in UNRELATED_PLUGINS)
    return inherited | {"PYTEST_ADDOPTS": without} | dict(extra or {})


def run_pytest(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, sampling: Sampling = Sampling.NONE
) -> Ran:
    sizes, ended = [0], threading.Event()
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", *arguments],
        cwd=folder,
        env=environment(env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        if sampling is not Sampling.NONE:
            threading.Thread(target=_sample, args=(process.pid, sampling, sizes, ended), daemon=True).start()
        try:
            output, _ = process.communicate()
        finally:
            ended.set()
    return Ran(process.returncode, output, time.perf_counter() - began, max(sizes) / 1e6)


def _sample(pid: int, sampling: Sampling, sizes: list[int], ended: threading.Event) -> None:
    pause = 0.1
    while not ended.wait(pause):
        began = time.thread_time()
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            sizes.append(sum(map(_bytes_of, [root, *root.children(recursive=True)])))
        if sampling is Sampling.LIGHT:
            pause = max(0.1, 30 * (time.thread_time() - began))


def _bytes_of(process: psutil.Process) -> int:
    # A browser's processes share most of their pages, which a sum of RSS would count many times.
    with suppress(psutil.AccessDenied, psutil.NoSuchProcess, AttributeError):
        return int(process.memory_full_info().pss)
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0
