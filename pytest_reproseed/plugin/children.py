"""Run a test file in another process, with our witness inside it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.plugin import WITNESS_VARIABLE
from pytest_reproseed.runtime.processes import ProcessTree

_LIKE_THE_SCRIPT = (
    "import sys; sys.path[:] = filter(None, sys.path); import pytest; sys.exit(pytest.main())"
)
# What is left of a secret that pytest has shortened can be too little to be recognized and masked.
_UNCUT = "-o verbosity_assertions=2"
_NOT_INHERITED = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTEST_VERSION")


@dataclass(frozen=True)
class Child:
    code: int | None
    """None if it ran out of time."""
    output: str
    testimony: dict[str, Any]


@contextmanager
def started_child(
    config: pytest.Config, command: Callable[[Path], str | list[str]], orders: dict[str, Any]
) -> Iterator[Callable[[float], Child]]:
    """`command` is given a scratch folder. Yields a function that waits up to so many seconds for the end."""
    with tempfile.TemporaryDirectory(prefix="reproseed-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        (scratch / "orders.json").write_text(json.dumps(orders))
        env = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        env[WITNESS_VARIABLE] = str(scratch / "orders.json")
        if orders.get("expect", {}).get("secrets"):
            env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {_UNCUT}"
        tree = ProcessTree(command(scratch), config.invocation_params.dir, env)

        def wait(seconds: float) -> Child:
            try:
                code = tree.process.wait(seconds)
            except subprocess.TimeoutExpired:
                return Child(None, tree.tail(), {})
            answer = scratch / "testimony.json"
            return Child(code, tree.tail(), json.loads(answer.read_text()) if answer.exists() else {})

        try:
            yield wait
        finally:
            tree.stop()


def run_child(
    config: pytest.Config, command: Callable[[Path], str | list[str]], orders: dict[str, Any], seconds: float
) -> Child:
    with started_child(config, command, orders) as wait:
        return wait(seconds)


def same_pytest(config: pytest.Config, scratch: Path) -> list[str]:
    """This session's command line. The witness then swaps its selection for one file."""
    # `python -m pytest` can import from the current folder and `pytest` cannot. The check must agree.
    as_module = getattr(sys.modules["__main__"].__spec__, "name", "") == "pytest.__main__"
    ours = ["--no-cov"] if config.pluginmanager.has_plugin("pytest_cov") else []
    if config.pluginmanager.has_plugin("cacheprovider"):
        ours += ["-o", f"cache_dir={scratch / 'cache'}"]
    given = list(map(str, config.invocation_params.args))
    end = given.index("--") if "--" in given else len(given)
    start = ["-m", "pytest"] if as_module else ["-c", _LIKE_THE_SCRIPT]
    return [sys.executable, *start, *given[:end], *ours, *given[end:]]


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
