"""Run a candidate at one commit, in a sandbox of its own, again and again from the same start.

Each run has another PYTHONHASHSEED. The commit's src/, lib/ and root come before any installed package. The
project's pytest settings apply, except for addopts, python_functions and python_classes.
"""

import json
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pytest_reproseed.extras.from_issue.candidate import Reason, Rejected
from pytest_reproseed.extras.from_issue.commit_tree import (
    CommitTree,
    Mode,
    TreeEntry,
    import_roots,
    is_test_file,
    lay_out,
)
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.contents import Changes, inventory, read_file, walk, write_file
from pytest_reproseed.extras.sandbox.dependencies import Installation
from pytest_reproseed.extras.sandbox.model import MIB, WORKSPACE, Execution, Limits

OWN_VARIABLES = ("PYTHONPATH", "PYTHONHASHSEED")
_BUILT_BYTES = 1024 * MIB
# The project's own addopts may ask for coverage, workers, reruns or a selection.
_PYTEST = (
    f"python -m pytest -p reproseed_probe -p no:cacheprovider --rootdir={WORKSPACE} -vv --color=no --tb=short "
    "-o addopts= -o python_functions=test -o python_classes=Test"
)


class Raised(BaseModel):
    type: str
    module: str
    kinds: list[str]
    causes: list[str]
    message: str
    frames: list[tuple[str, str, int | None]]
    """Each frame in the workspace has its path, function and line here, the outermost first."""
    refused: bool

    @property
    def text(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


class CallReport(BaseModel):
    test: str
    when: str
    outcome: str
    error: Raised | None


class ProbeReport(BaseModel):
    """The probe wrote this. The project's code could have forged it."""

    collected: list[str] | None = None
    skipped: bool = False
    errors: list[Raised] = []
    phases: list[CallReport] = []
    called: bool = False
    stumble: str | None = None
    """This is the first exception, caught or not, in the test's own code that the project had no part in."""
    modules: dict[str, str] = {}
    finished: bool = False


@dataclass(frozen=True)
class ProbedRun:
    execution: Execution
    seen: ProbeReport
    changes: Changes


class CommitRunner:
    def __init__(
        self,
        tree: CommitTree,
        limits: Limits,
        install: bool,
        say: Callable[[str], None],
        env: Mapping[str, str],
    ) -> None:
        self.tree = tree
        self.code = {path for path in tree.entries if path.endswith(".py") and not is_test_file(path)}
        self.installation = Installation()
        self._limits, self._install, self._say, self._env = limits, install, say, env
        self._stack = ExitStack()
        self._built: dict[str, TreeEntry] = {}

    def close(self) -> None:
        self._stack.close()

    def prepare(self) -> str | None:
        """Install the dependencies, once. Return why that failed."""
        _ = self._sandbox
        return self.installation.problem

    def run(self, path: str, content: str, number: int) -> ProbedRun:
        if problem := self.prepare():
            raise Rejected(Reason.INSTALL_FAILED, problem)
        sandbox = self._sandbox
        sandbox.clear()
        lay_out({**self._built, **self.tree.entries}, sandbox.workspace)
        write_file(sandbox.workspace, path, content.encode())
        before = inventory(sandbox.workspace)
        roots = [os.path.normpath(f"{WORKSPACE}/{root}") for root in import_roots(self.tree.entries)]
        # Another order of sets in each run, and the same ones on the fix and in a replay.
        env = {**self._env, "PYTHONPATH": ":".join(["/probe", *roots]), "PYTHONHASHSEED": str(number)}
        execution = sandbox.run(
            [*_PYTEST.split(), path], env=env, limits=self._limits, mounts={"/probe": self._probe}
        )
        try:
            seen = ProbeReport.model_validate(json.loads(read_file(sandbox.results, "probe.json") or b"{}"))
        except (ValidationError, ValueError, RecursionError):
            seen = ProbeReport()
        return ProbedRun(execution, seen, Changes.between(before, inventory(sandbox.workspace)))

    @cached_property
    def _sandbox(self) -> Sandbox:
        sandbox = self._stack.enter_context(Sandbox(packages=["pytest"]))
        if self._install:
            news = f"Installing what {self.tree.commit[:12]} declares"
            lay_out(self.tree.entries, sandbox.workspace)
            self.installation = sandbox.install(npm=False, starting=lambda: self._say(news))
            self._keep_built(sandbox.workspace)
        return sandbox

    def _keep_built(self, workspace: Path) -> None:
        """Keep what the build added, such as a version file or an extension. What it changed is put back."""
        room = _BUILT_BYTES
        for name, status in walk(workspace):
            tracked = any(str(path) in self.tree.entries for path in (name, *Path(name).parents))
            # Bytecode could stand in for the source that was checked.
            if tracked or name.endswith(".pyc"):
                continue
            if stat.S_ISLNK(status.st_mode):
                self._built[name] = TreeEntry(Mode.LINK, "", os.fsencode(os.readlink(workspace / name)))
            elif (content := read_file(workspace, name, room)) is not None:
                room -= len(content)
                self._built[name] = TreeEntry(
                    Mode.EXECUTABLE if status.st_mode & 0o100 else Mode.FILE, "", content
                )

    @cached_property
    def _probe(self) -> Path:
        folder = self._stack.enter_context(Scratch()) / "probe"
        folder.mkdir()
        (folder / "reproseed_probe.py").write_bytes(Path(__file__).with_name("probe.py").read_bytes())
        (folder / "project.json").write_text(json.dumps(sorted(self.code)))
        for path in (folder, *folder.iterdir()):
            path.chmod(0o755)
        return folder
