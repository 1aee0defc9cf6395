"""`--reproseed-control`: run candidates on a build that does not have the bug."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.evidence.files import put_module
from pytest_reproseed.plugin.children import Child, run_child

_SECONDS = 900


class GoodBuild:
    def __init__(
        self, config: pytest.Config, command: str, folder: Path, source_of: Callable[[Steps], str]
    ) -> None:
        self._config = config
        self._command = command
        # Next to the original, for its conftest and its imports.
        self._path = folder / f"test_reproseed_control_{os.getpid()}.py"
        self._source_of = source_of
        self._can_fail = False

    def __call__(self, steps: Steps, phase: Phase) -> Outcome:
        child = self._run(self._source_of(steps))
        if child.code is None:
            raise ReplayError(f"The control command was still running after {_SECONDS} s.")
        if child.code or child.testimony.get("complaints"):
            return Outcome.broken(detail=f"`{self._command}` exited with {child.code}:\n{child.output}")
        if not self._can_fail and self._run("def test_must_fail():\n    assert False\n").code == 0:
            raise Stop(
                Status.ERROR,
                "The control command succeeds even for a test that always fails, so it shows nothing. "
                "It must run the file {} and exit with pytest's code.",
            )
        self._can_fail = True
        return Outcome.passed()

    def fails(self, source: str) -> bool:
        """Whether the test ran there and failed. The command may use a pytest that has no witness."""
        child = self._run(source)
        complaints = child.testimony.get("complaints")
        return bool(child.code) and complaints in (None, ["its call did not go through"])

    def _run(self, source: str) -> Child:
        path = f'"{self._path}"' if os.name == "nt" else shlex.quote(str(self._path))
        command = re.sub(r"""'\{\}'|"\{\}"|\{\}""", lambda _: path, self._command)
        try:
            put_module(self._path, source.encode())
            return run_child(self._config, lambda _: command, {}, _SECONDS)
        finally:
            put_module(self._path, None)
