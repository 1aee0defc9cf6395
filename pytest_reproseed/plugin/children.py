"""Run a test file in another process, with our witness inside it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.builds.build import Build
from pytest_reproseed.files import scratch_folder
from pytest_reproseed.plugin import WITNESS_VARIABLE
from pytest_reproseed.runtime.origins import is_listening
from pytest_reproseed.runtime.processes import ProcessTree
from pytest_reproseed.scrub.secret_values import learn_secret
from pytest_reproseed.subject.file_run import End, FileRun

_LIKE_THE_SCRIPT = "import sys; sys.path[:] = filter(None, sys.path); import pytest; sys.exit(pytest.main())"
# What is left of a secret that pytest has shortened can be too little to be recognized and masked.
_UNCUT = "-o verbosity_assertions=2"
ORDERS = pytest.StashKey[tuple[dict[str, Any], Path]]()
"""In a child: its orders, and the folder for its answers."""
HANDOVERS = "handovers.json"
_TOLD = ("testimony.json", HANDOVERS)
_NOT_INHERITED = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTEST_VERSION", "GITHUB_STEP_SUMMARY")


@dataclass(frozen=True)
class Child:
    code: int | None
    """None if it ran out of time."""
    output: str
    testimony: dict[str, Any]
    seconds: float = 0.0

    def file_run(self) -> FileRun:
        if self.code is None:
            return FileRun(End.HUNG, output=self.output, seconds=self.seconds)
        last_line = self.output.strip().rpartition("\n")[2].removeprefix("E ").strip()
        told = self.testimony.get("run") or {"end": End.NOT_RUN, "message": last_line}
        run = FileRun(**{**told, "end": End(told["end"]), "output": self.output, "seconds": self.seconds})
        ports = sorted({*run.page_ports, *run.client_ports})
        return replace(run, foreign_ports=[port for port in ports if is_listening("localhost", port)])


@contextmanager
def started_child(
    config: pytest.Config, orders: dict[str, Any], build: Build | None = None, command: str | None = None
) -> Iterator[Callable[[float | None], Child]]:
    """Start this session's pytest again, or the user's command. Yield a function that waits for its end."""
    with scratch_folder() as scratch:
        # Whatever a child in another revision starts is in another revision too.
        inherited = {"database": database_suffix(config)} if "fixed" in orders_of(config) else {}
        (scratch / "orders.json").write_text(json.dumps(inherited | orders))
        env = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        env = build.environment(env, scratch) if build else env
        env[WITNESS_VARIABLE] = str(scratch / "orders.json")
        # The `pytest` in a command is this session's, also if its environment was never activated.
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", os.defpath)])
        if orders.get("expect", {}).get("secrets"):
            env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {_UNCUT}"
        start = config.invocation_params.dir
        folder = build.place(start) if build and not command else start
        began = time.monotonic()
        tree = ProcessTree(command or _same_pytest(config, scratch, build), folder, env)

        def wait(seconds: float | None) -> Child:
            try:
                code = tree.process.wait(seconds)
            except subprocess.TimeoutExpired:
                return Child(None, tree.tail(), {}, time.monotonic() - began)
            told = {name: json.loads(path.read_text()) for name in _TOLD if (path := scratch / name).exists()}
            testimony = {**told.get(_TOLD[0], {}), "handovers": told.get(HANDOVERS, [])}
            # The child's session had cookies of its own, which its output and its values may hold.
            for secret in testimony.pop("secrets", ()):
                learn_secret(secret)
            return Child(code, tree.tail(), testimony, time.monotonic() - began)

        try:
            yield wait
        finally:
            tree.stop()


def run_child(
    config: pytest.Config,
    orders: dict[str, Any],
    seconds: float | None,
    build: Build | None = None,
    command: str | None = None,
) -> Child:
    with started_child(config, orders, build, command) as wait:
        return wait(seconds)


def orders_of(config: pytest.Config) -> dict[str, Any]:
    """Return what this process was told, if it is a child."""
    return config.stash[ORDERS][0] if ORDERS in config.stash else {}


def database_suffix(config: pytest.Config, role: str = "") -> str:
    """It is the same in every session, so that the next one replaces a database that a kill has left."""
    own = orders_of(config).get("database") or getattr(config, "workerinput", {}).get("workerid")
    return "_".join(filter(None, [own, role, "reproseed"]))


def browser_of(item: pytest.Function) -> str | None:
    browser = item.callspec.params.get("browser_name") if hasattr(item, "callspec") else None
    return str(browser) if browser else None


def command_line(config: pytest.Config) -> list[str]:
    """Return how this session was started. An xdist worker has been told by its controller."""
    if told := getattr(config, "workerinput", {}).get("reproseed_command"):
        return list(told)
    # `python -m pytest` can import from the current folder and `pytest` cannot. A child must agree.
    as_module = getattr(sys.modules["__main__"].__spec__, "name", "") == "pytest.__main__"
    return [
        *(["-m", "pytest"] if as_module else ["-c", _LIKE_THE_SCRIPT]),
        *map(str, config.invocation_params.args),
    ]


def _same_pytest(config: pytest.Config, scratch: Path, build: Build | None) -> list[str]:
    """The witness then swaps the selection for one file."""
    ours = ["--no-cov"] if config.pluginmanager.has_plugin("pytest_cov") else []
    if config.pluginmanager.has_plugin("cacheprovider"):
        ours += ["-o", f"cache_dir={scratch / 'cache'}"]
    given = command_line(config)
    if build:
        given = [_moved(word, config, build) for word in given]
    end = given.index("--") if "--" in given else len(given)
    return [sys.executable, *given[:end], *ours, *given[end:]]


def _moved(word: str, config: pytest.Config, build: Build) -> str:
    """The paths that were given decide the rootdir and the first conftests, so they must lead into the build."""
    if word in config.option.file_or_dir and not config.option.pyargs:
        path, colons, node = word.partition("::")
        return f"{build.place(config.invocation_params.dir / path)}{colons}{node}"
    return build.moved(word)


def complaint_about(child: Child) -> str | None:
    """None if it ran an emitted test that failed as it must."""
    complaints = child.testimony.get("complaints")
    if child.code is None:
        return "it did not end"
    if not complaints:
        return "no test ran"
    # A flaky test's repeats may pass, as long as one fails in the right way and none errs.
    errors = [complaint for complaint in complaints if complaint and complaint.startswith("its ")]
    return errors[0] if errors else None if None in complaints else complaints[0]
