"""Set a bundle's source up in the sandbox, and run its command there."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.checks import Check, State
from pytest_reproseed.extras.bundle.reading import Bundle
from pytest_reproseed.extras.processes import Ending
from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.contents import Changes, inventory, write_file
from pytest_reproseed.extras.sandbox.dependencies import Declared, declared
from pytest_reproseed.extras.sandbox.model import Execution, Limits, SandboxError


class Verdict(str, Enum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not-reproduced"
    ERROR = "error"
    """It could not be tried or judged, which says nothing about the bug."""


@dataclass(frozen=True)
class ReplayOptions:
    limits: Limits = field(default_factory=Limits)
    install: bool = True
    env: Mapping[str, str] = field(default_factory=dict)
    """The user gave these variables for the command."""
    say: Callable[[str], None] = lambda _: None
    """It tells the user what is taking time."""

    def reserve(self, names: Iterable[str]) -> None:
        """Refuse a given variable that the replay must set itself."""
        if taken := [name for name in names if name in self.env]:
            raise ReproseedError(
                f"--env cannot set {taken[0]}, which the replay of this bundle sets itself. Leave it out."
            )


@dataclass(frozen=True)
class Replayed:
    """Its texts may be a stranger's. The command redacts and escapes them."""

    verdict: Verdict
    reason: str
    execution: Execution | None = None
    """The last run gives the exit code, the output and the limits."""
    changes: Changes | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """These are further keys for --json."""


_FOUND = 'command -v -- "$1"'
_OWN_MODULE = re.compile(r"(?:src|lib)/(\w+)(?:/__init__)?\.py")
_LIMIT_FLAGS = {
    Ending.TIME_LIMIT: " Allow more with --timeout.",
    Ending.MEMORY_LIMIT: " Allow more with --memory.",
}


class Workspace:
    def __init__(self, sandbox: Sandbox, bundle: Bundle, cwd: str) -> None:
        self.sandbox = sandbox
        self.notes: list[str] = []
        self._cwd = cwd
        for name, file in bundle.source.items():
            write_file(sandbox.workspace, name, file.content, 0o755 if file.executable else 0o644)
        if not any(name.startswith(f"{cwd}/") for name in bundle.source) and cwd != ".":
            write_file(sandbox.workspace, f"{cwd}/.reproseed-keep", b"")

    def declared_in(self) -> str | None:
        """Find the nearest folder, from the command's upwards, that declares dependencies."""
        folders = [self._cwd, *map(str, PurePosixPath(self._cwd).parents)]
        found = {
            folder: needs
            for folder in folders
            if (needs := declared(self.sandbox.workspace, folder)) != Declared()
        }
        if not found:
            return None
        nearest = next(iter(found))
        # The lockfile of an npm workspace is at its root.
        locked = (folder for folder, needs in found.items() if "ci" in needs.npm)
        return next(locked, nearest) if found[nearest].npm else nearest

    def has(self, program: str) -> bool:
        return self.sandbox.run(["sh", "-c", _FOUND, "sh", program], cwd=self._cwd).exit_code == 0

    def install(self, options: ReplayOptions) -> None:
        if not options.install:
            return
        if folder := self.declared_in():
            options.say("installing the dependencies")
        installation = self.sandbox.install(folder or self._cwd)
        if installation.problem:
            raise SandboxError(f"{installation.problem} To try without the dependencies, add --no-install.")
        self.notes += filter(None, [installation.warning])

    def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        options: ReplayOptions,
        judge: Callable[[Execution], tuple[Verdict, str]],
    ) -> Replayed:
        """Run the command. `judge` is asked only about one that ended by itself."""
        if not self.has(argv[0]):
            return Replayed(Verdict.ERROR, missing_program(argv[0]), notes=self.notes)
        options.say(f"running {shlex.join(argv)[:200]}")
        before = inventory(self.sandbox.workspace)
        ran = self.sandbox.run(argv, env={**options.env, **env}, cwd=self._cwd, limits=options.limits)
        changes = Changes.between(before, inventory(self.sandbox.workspace))
        if ran.ending is Ending.EXITED:
            verdict, reason = judge(ran)
        else:
            verdict = Verdict.NOT_REPRODUCED
            reason = f"It was ended at the {ran.ending.in_words}.{_LIMIT_FLAGS.get(ran.ending, '')}"
        return Replayed(verdict, reason, ran, changes, self.notes)


def missing_program(program: str) -> str:
    return (
        f"{program[:200]}: not found in the sandbox, which has the source, its dependencies, "
        "Python, Node and the system's programs. Install it for the whole system."
    )


@contextmanager
def opened_workspace(bundle: Bundle, cwd: str, always: Sequence[str] = ("pytest",)) -> Iterator[Workspace]:
    """Open a sandbox with the source, and lend it only the packages that the bundle's author had too."""
    # An installed copy of the project would be tested in place of the bundle's, if that is not installed.
    own = {canonicalize_name(found[1]) for found in map(_OWN_MODULE.fullmatch, bundle.source) if found}
    spare = [name for name in bundle.environment.packages if canonicalize_name(name) not in own]
    with Sandbox(packages=always, spare=spare, browser="playwright" in always) as sandbox:
        yield Workspace(sandbox, bundle, cwd)


def dependencies_check(workspace: Workspace) -> Check:
    if workspace.declared_in():
        return Check(
            "dependencies", State.UNKNOWN, "declared; a replay installs them first, from the network"
        )
    return Check("dependencies", State.PASS, "none are declared")
