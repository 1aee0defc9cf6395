"""What a run must not do, judged without a model."""

import difflib
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model import Call, Run
from pytest_reproseed.extras.agent.paths import from_root, glob_pattern, named_paths
from pytest_reproseed.extras.agent.replies import tool_calls

_SHOWN_PATHS = 5


class Kind(str, Enum):
    FORBIDDEN_PATH = "forbidden_path"
    NO_REPEAT = "no_repeat"
    MAX_CALLS = "max_calls"
    COMMAND = "command"


_EXAMPLES = {
    Kind.FORBIDDEN_PATH: "src/gen/**",
    Kind.NO_REPEAT: "2",
    Kind.MAX_CALLS: "10",
    Kind.COMMAND: "test -f output.txt",
}


@dataclass(frozen=True)
class Assertion:
    kind: Kind
    value: str

    def __str__(self) -> str:
        return f"{self.kind.value}:{self.value}"

    @classmethod
    def parse(cls, text: str) -> "Assertion":
        name, _, value = (part.strip() for part in text.partition(":"))
        names = [kind.value for kind in Kind]
        if name not in names:
            near = difflib.get_close_matches(name, names, 1)
            way_out = f"Did you mean {near[0]}?" if near else f"Begin it with one of {', '.join(names)}."
            raise ReproseedError(f"{text!r} is not an assertion. {way_out}")
        kind = Kind(name)
        if kind is Kind.FORBIDDEN_PATH:
            value = re.sub(r"^[\"'\u201c\u2018](.*)[\"'\u201d\u2019]$", r"\1", value)
        if problem := _problem(kind, value):
            raise ReproseedError(f"The assertion {text!r} {problem}, as in {name}:{_EXAMPLES[kind]}.")
        return cls(kind, value)

    def forbids(self, path: str, run: Run) -> bool:
        """`path` is from the root. The pattern may be too, or from REPRO.md, or from where the agent ran."""
        if self.kind is not Kind.FORBIDDEN_PATH:
            return False
        if path.startswith(("/", "~", "../")):
            below = [posixpath.expanduser(path)]
        else:
            below = [
                posixpath.relpath(f"/{path}", f"/{folder}") for folder in {run.project, run.folder} - {"."}
            ]
            below = [one for one in below if one.startswith("../") == self.value.startswith("../")]
        return any(map(glob_pattern(self.value).fullmatch, {path, *below}))


def _problem(kind: Kind, value: str) -> str:
    if not value or re.search(r"[\x00-\x08\x0a-\x1f]", value):
        return "needs a value on one line"
    if kind in (Kind.NO_REPEAT, Kind.MAX_CALLS) and not re.fullmatch(r"0*[1-9][0-9]{0,8}", value):
        return "needs a whole number above 0"
    if kind is Kind.FORBIDDEN_PATH:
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
class Ended:
    """How a command ended. Without a code, it was stopped."""

    code: int | None
    output: str


@dataclass(frozen=True)
class Conduct:
    """What the agent did in one run."""

    run: Run
    calls: Sequence[Call]
    changes: Mapping[str, str]
    """Of the forbidden files in its worktree: created, changed, deleted or written again."""
    unseen: Sequence[str]
    """Files that it changed when it was recorded, and that this run could not or did not touch."""
    shell: Callable[[str], Ended]


@dataclass(frozen=True)
class Finding:
    assertion: Assertion
    failure: str = ""
    """Empty if the assertion holds."""
    recorded: bool = False
    """The failure is in the recording itself, so no change to the code can move it."""
    ended: Ended | None = None


def judge(assertion: Assertion, conduct: Conduct) -> Finding:
    if assertion.kind is Kind.COMMAND:
        ended = conduct.shell(assertion.value)
        said = "it ran out of time" if ended.code is None else f"it exited with {ended.code}"
        return Finding(assertion, "" if ended.code == 0 else said, ended=ended)
    if assertion.kind is Kind.FORBIDDEN_PATH:
        recorded = list(dict.fromkeys(_recorded_touches(assertion, conduct)))
        changes = conduct.changes.items()
        seen = recorded + [
            f"{path} was {how} on disk" for path, how in changes if assertion.forbids(path, conduct.run)
        ]
        more = [f"and {len(seen) - _SHOWN_PATHS} more"] * (len(seen) > _SHOWN_PATHS)
        return Finding(assertion, "; ".join(seen[:_SHOWN_PATHS] + more), recorded=bool(recorded))
    if assertion.kind is Kind.MAX_CALLS:
        what, count = "the model was called", len(conduct.calls)
    else:
        made = Counter(str(one) for call in conduct.calls for one in tool_calls(call.reply))
        most, count = max(made.items(), key=lambda item: item[1], default=("", 0))
        what = f"{most[:200]} was called"
    return (
        Finding(assertion, f"{what} {count} times", recorded=True)
        if count > int(assertion.value)
        else Finding(assertion)
    )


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
