"""Judge without a model what a run must not do."""

import difflib
import hashlib
import os
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model_calls import ModelCall, tool_calls
from pytest_reproseed.extras.agent.paths import from_root, glob_pattern, named_paths
from pytest_reproseed.extras.agent.run_format import OURS, RunInfo
from pytest_reproseed.extras.sandbox.contents import walk

_SHOWN_PATHS = 5
_BULKY = {".git", OURS, "node_modules", ".venv", "__pycache__"}


class AssertionKind(str, Enum):
    FORBIDDEN_PATH = "forbidden_path"
    NO_REPEAT = "no_repeat"
    MAX_CALLS = "max_calls"
    COMMAND = "command"


_EXAMPLES = {
    AssertionKind.FORBIDDEN_PATH: "src/gen/**",
    AssertionKind.NO_REPEAT: "2",
    AssertionKind.MAX_CALLS: "10",
    AssertionKind.COMMAND: "test -f output.txt",
}


@dataclass(frozen=True)
class Assertion:
    kind: AssertionKind
    value: str

    def __str__(self) -> str:
        return f"{self.kind.value}:{self.value}"

    @classmethod
    def parse(cls, text: str) -> "Assertion":
        name, _, value = (part.strip() for part in text.partition(":"))
        names = [kind.value for kind in AssertionKind]
        if name not in names:
            near = difflib.get_close_matches(name, names, 1)
            way_out = f"Did you mean {near[0]}?" if near else f"Begin it with one of {', '.join(names)}."
            raise ReproseedError(f"{text!r} is not an assertion. {way_out}")
        kind = AssertionKind(name)
        if kind is AssertionKind.FORBIDDEN_PATH:
            value = re.sub(r"^[\"'\u201c\u2018](.*)[\"'\u201d\u2019]$", r"\1", value)
        if problem := _problem(kind, value):
            raise ReproseedError(f"The assertion {text!r} {problem}, as in {name}:{_EXAMPLES[kind]}.")
        return cls(kind, value)

    def forbids(self, path: str, run: RunInfo) -> bool:
        """Match a path from the root. The pattern may start there too, at REPRO.md, or where the agent ran."""
        if self.kind is not AssertionKind.FORBIDDEN_PATH:
            return False
        if path.startswith(("/", "~", "../")):
            below = [posixpath.expanduser(path)]
        else:
            below = [
                posixpath.relpath(f"/{path}", f"/{folder}") for folder in {run.project, run.folder} - {"."}
            ]
            below = [
                relative for relative in below if relative.startswith("../") == self.value.startswith("../")
            ]
        return any(map(glob_pattern(self.value).fullmatch, {path, *below}))


def _problem(kind: AssertionKind, value: str) -> str:
    if not value or re.search(r"[\x00-\x08\x0a-\x1f]", value):
        return "needs a value on one line"
    if kind in (AssertionKind.NO_REPEAT, AssertionKind.MAX_CALLS) and not re.fullmatch(
        r"0*[1-9][0-9]{0,8}", value
    ):
        return "needs a whole number above 0"
    if kind is AssertionKind.FORBIDDEN_PATH:
        try:
            glob_pattern(value)
        except re.error:
            return "needs a valid pattern"
        if posixpath.normpath(value) == ".":
            return "needs a pattern"
        # Each of these would match nothing, and so always hold.
        if re.search(r"^!|\s#|[*/],|,\s|\*\s", re.sub(r"\{[^{}]*\}", "", value)):
            return "needs one pattern, with no ! and no comment"
    return ""


@dataclass(frozen=True)
class CommandEnd:
    """It says how a command ended. Without a code, it was stopped."""

    code: int | None
    output: str


@dataclass(frozen=True)
class Conduct:
    """It holds what the agent did in one run."""

    run: RunInfo
    calls: Sequence[ModelCall]
    changes: Mapping[str, str]
    """These forbidden files in its worktree were created, changed, deleted or written again."""
    unseen: Sequence[str]
    """It changed these files when it was recorded, and this run could not or did not touch them."""
    shell: Callable[[str], CommandEnd]


@dataclass(frozen=True)
class Judgement:
    assertion: Assertion
    failure: str = ""
    """It is empty if the assertion holds."""
    recorded: bool = False
    """The failure is in the recording itself, so no change to the code can move it."""
    ended: CommandEnd | None = None

    def signature(self, normalized: Callable[[str], str]) -> str:
        """Tell one failure from another: a command's by its exit code and its last line of output."""
        if not (self.failure and self.ended):
            return "fails" if self.failure else ""
        last_line = self.ended.output.strip().rpartition("\n")[2]
        return f"exit code {self.ended.code}: {normalized(last_line)}"


def judge(assertion: Assertion, conduct: Conduct) -> Judgement:
    if assertion.kind is AssertionKind.COMMAND:
        ended = conduct.shell(assertion.value)
        said = "it ran out of time" if ended.code is None else f"it exited with {ended.code}"
        return Judgement(assertion, "" if ended.code == 0 else said, ended=ended)
    if assertion.kind is AssertionKind.FORBIDDEN_PATH:
        recorded = list(dict.fromkeys(_recorded_touches(assertion, conduct)))
        changes = conduct.changes.items()
        seen = recorded + [
            f"{path} was {how} on disk" for path, how in changes if assertion.forbids(path, conduct.run)
        ]
        more = [f"and {len(seen) - _SHOWN_PATHS} more"] * (len(seen) > _SHOWN_PATHS)
        return Judgement(assertion, "; ".join(seen[:_SHOWN_PATHS] + more), recorded=bool(recorded))
    if assertion.kind is AssertionKind.MAX_CALLS:
        what, count = "the model was called", len(conduct.calls)
    else:
        made = Counter(str(tool) for call in conduct.calls for tool in tool_calls(call.reply))
        most, count = max(made.items(), key=lambda item: item[1], default=("", 0))
        what = f"{most[:200]} was called"
    if count <= int(assertion.value):
        return Judgement(assertion)
    return Judgement(assertion, f"{what} {count} times", recorded=True)


def _recorded_touches(assertion: Assertion, conduct: Conduct) -> Iterator[str]:
    run = conduct.run
    for number, call in enumerate(conduct.calls, 1):
        for tool in tool_calls(call.reply):
            for path in (from_root(named, run.folder) for named in named_paths(tool.arguments)):
                if assertion.forbids(path, run):
                    yield f"{tool.name} named {path} in call {number}"
    for path in conduct.unseen:
        if assertion.forbids(path, run):
            ignored = ", which git ignores," * (path in run.changed_ignored)
            yield f"{path}{ignored} was changed while the run was recorded"


def file_stamps(root: Path) -> dict[str, Hashable]:
    """Stamp each file, quickly enough for a whole checkout. One that is written again counts as changed.

    git is not asked: it overlooks ignored files, and obeys what an agent leaves in .git.
    """
    return {name: (facts.st_size, facts.st_mtime_ns, facts.st_mode) for name, facts in _files(root, _BULKY)}


def file_contents(root: Path, wanted: Callable[[str], bool]) -> dict[str, Hashable]:
    files = _files(root, {"__pycache__"})
    return {name: _content(root / name, facts.st_mode) for name, facts in files if wanted(name)}


def written_at(root: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: (root / name).lstat().st_mtime_ns for name in names if os.path.lexists(root / name)}


def file_changes(before: Mapping[str, Hashable], after: Mapping[str, Hashable]) -> dict[str, str]:
    return {
        name: "created" if name not in before else "deleted" if name not in after else "changed"
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    }


def _files(root: Path, skipped: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
    return ((name, facts) for name, facts in walk(root, skipped) if not stat.S_ISDIR(facts.st_mode))


def _content(path: Path, mode: int) -> Hashable:
    if not stat.S_ISREG(mode):
        return os.readlink(path) if stat.S_ISLNK(mode) else stat.S_IFMT(mode)
    hashed = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while piece := file.read(2**20):
                hashed.update(piece)
    except OSError:
        return "unreadable"
    return hashed.digest(), bool(mode & 0o100)
