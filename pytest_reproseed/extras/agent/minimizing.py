"""Find a small set of inputs with which a live model still makes the agent fail in the same way.

The inputs are what the agent was given: paragraphs of context, files and tools.
"""

import difflib
import json
import math
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

from pytest_reproseed import Budget, Outcome, minimize
from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import environment
from pytest_reproseed.extras.agent.assertions import AssertionKind, Judgement, file_stamps
from pytest_reproseed.extras.agent.cost_budget import CostBudget, PayingProxy, dollars
from pytest_reproseed.extras.agent.display import counted
from pytest_reproseed.extras.agent.matching import Matcher
from pytest_reproseed.extras.agent.model_calls import (
    JsonObject,
    conversation,
    inside,
    is_system,
    objects,
    tool_calls,
    tool_name,
)
from pytest_reproseed.extras.agent.paths import Folders, from_root, named_paths
from pytest_reproseed.extras.agent.proxy import Upstream
from pytest_reproseed.extras.agent.replay import WatchedRun, confirm_failure
from pytest_reproseed.extras.agent.run_format import SAVED, Recording
from pytest_reproseed.extras.agent.runners import runner_for, runs_on_the_host
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.agent.worktree import recorded_tree
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.scrub.secret_names import is_secret_path
from pytest_reproseed.scrub.volatile import normalize

# The APIs refuse an empty message, and dropping it could put two turns of the model side by side.
_NOTHING = "(omitted)"
_PARAGRAPHS = re.compile(r"\n[ \t]*\n\s*")


class InputKind(str, Enum):
    CONTEXT = "context"
    FILES = "files"
    TOOLS = "tools"


@dataclass(frozen=True)
class Input:
    kind: InputKind
    name: str
    """It is a path, a tool's name, or the paragraph itself."""

    def as_data(self) -> dict[str, str]:
        return {"kind": self.kind.value, "name": self.name}


@dataclass(frozen=True)
class Vote:
    """A candidate reproduces if `hits` of `runs` live runs fail."""

    hits: int
    runs: int


class Minimization:
    def __init__(
        self,
        store: Store,
        recording: Recording,
        budget: CostBudget,
        upstream: Upstream,
        vote: Vote,
        say: Callable[[str], None],
        *,
        trusted: bool,
    ) -> None:
        """The caller answers for the recording being the user's own or `trusted`: it spends their money."""
        store.require_own_commands(recording)
        self._trusted = trusted
        on_the_host = runs_on_the_host(store, recording, trusted=trusted)
        if recording.run.auth == "plan" and not (on_the_host or environment.has_login()):
            raise ReproseedError(
                f"{recording.id} uses the agent's own login, which the sandbox lacks. Give the agent its token "
                "in a variable, or add --trust to let a live model act on this machine."
            )
        self._store, self._recording, self._budget, self._upstream = store, recording, budget, upstream
        self._vote, self._say = vote, say
        self._tree = recorded_tree(recording)
        self._matcher = Matcher(store.settings)
        self._runs = 0
        self._refusal: Exception | None = None
        """It says why a request was not sent, after which no further live run is paid for."""
        for call in recording.calls:
            if call.dialect:
                budget.most_for(call.dialect, deepcopy(call.request))
        # An offline replay costs nothing, and says which failure to look for.
        self._failures = confirm_failure(store, recording, "minimize", trusted=trusted).failures
        commands = [
            failure.assertion.value
            for failure in self._failures
            if failure.assertion.kind is AssertionKind.COMMAND
        ]
        self._inputs = Inputs(
            recording, self._starting_files(), [shlex.join(recording.run.command), *commands]
        )

    def _starting_files(self) -> list[str]:
        with runner_for(self._store, self._recording, self._tree, trusted=self._trusted) as runner:
            files = file_stamps(runner.root)
        return [path for path in files if not is_secret_path(path) and SAVED not in path.split("/")]

    def run(self, kinds: Collection[InputKind]) -> dict[str, Any]:
        steps = [step for step in self._inputs.all if step.kind in kinds]
        if not steps:
            raise ReproseedError(
                f"{self._recording.id} has no such inputs to take away. Choose others with --inputs."
            )

        def vote_on(kept: list[Input]) -> Outcome:
            outcome, tally = self._hold_vote(set(steps) - set(kept))
            self._say(f"{len(kept)} of {len(steps)} inputs, {tally}, {dollars(self._budget.spent)} spent")
            return outcome

        # One replay of the engine's is a vote of several runs already.
        no_deadline = Budget(max_seconds=math.inf)
        result = minimize(steps, vote_on, budget=no_deadline, baseline_runs=1, confirm_runs=1, verify_runs=1)
        unseen = [
            step for step in steps if step.kind is not InputKind.FILES and step not in self._inputs.taken
        ]
        return {
            "formatVersion": 1,
            "id": self._recording.id,
            "status": result.status.value,
            "message": self._message(result.status, result.message),
            "assertions": [str(failure.assertion) for failure in self._failures],
            "inputs": len(steps),
            "kept": [step.as_data() for step in result.kept],
            "notInLiveRequests": [step.as_data() for step in unseen if self._budget.calls],
            "k": self._vote.runs,
            "m": self._vote.hits,
            "runs": self._runs,
            "calls": self._budget.calls,
            "budget": float(self._budget.limit),
            "spent": float(self._budget.spent),
        }

    def _message(self, status: Status, from_the_engine: str) -> str:
        rule = f"{self._vote.hits} of {counted(self._vote.runs, 'live run')}"
        if status is Status.VERIFIED:
            return (
                f"With these inputs the failure came in at least {rule}, and without any one of them it did not. "
                "That does not explain the failure, and a smaller set may exist."
            )
        if status is Status.NO_FAILURE:
            return f"With every input in place, the failure came in fewer than {rule}."
        if status is Status.UNSTABLE:
            return "The same inputs won one vote and lost the next. Try a higher --k."
        return from_the_engine.removeprefix(f"{ReproseedError.__name__}: ")

    def _hold_vote(self, gone: set[Input]) -> tuple[Outcome, str]:
        hits = runs = 0
        while hits < self._vote.hits <= hits + self._vote.runs - runs:
            hits, runs = hits + self._fails_without(gone), runs + 1
        outcome = Outcome.failed("the recorded failure") if hits >= self._vote.hits else Outcome.passed()
        return outcome, f"{hits} of {counted(runs, 'run')} failed"

    def _fails_without(self, gone: set[Input]) -> bool:
        def remove_files(root: Path) -> None:
            for name in (step.name for step in gone if step.kind is InputKind.FILES):
                (root / name).unlink(missing_ok=True)

        if self._refusal:
            raise self._refusal
        run = self._recording.run
        self._runs += 1
        with runner_for(
            self._store, self._recording, self._tree, trusted=self._trusted, live=True, change=remove_files
        ) as runner:
            trim = partial(self._inputs.trim, gone=gone, folders=runner.folders)
            proxy = PayingProxy(self._budget, self._upstream, runner.folders, trim)
            watched_run = WatchedRun(runner, run, [failure.assertion for failure in self._failures])
            try:
                ended = watched_run.run(proxy.answer, proxy.stopped)
            finally:
                self._upstream.settle()
            if proxy.stop:
                self._refusal = proxy.stop
                raise proxy.stop
            answered = proxy.answered()
            found = watched_run.findings(answered, as_recorded=False)
        # A command fails just as well after an agent that never got going.
        finished = bool(answered) and ended.code == run.exit_code
        counts = finished or not any(finding.assertion.kind is AssertionKind.COMMAND for finding in found)
        if counts and self._signatures(found) == self._signatures(self._failures):
            return True
        # Given more time it might have failed, so this does not show that an input is needed.
        if ended.code is None or any(finding.ended and finding.ended.code is None for finding in found):
            raise ReproseedError(
                f"A live run was stopped after {self._store.settings.timeout:g} seconds. Raise the setting `timeout`."
            )
        return False

    def _signatures(self, findings: Iterable[Judgement]) -> list[str]:
        return [finding.signature(self._matcher.text) for finding in findings]


class Inputs:
    def __init__(self, recording: Recording, files: Iterable[str], keep: Iterable[str]) -> None:
        """`files` are those of the starting state. A file that one of the commands in `keep` names stays."""
        requests = objects([call.request for call in recording.model_calls])
        # Agents often begin with a small request of their own, for a title or a quota.
        opening = max(requests, key=lambda body: len(objects(body.get("tools"))), default={})
        self._opening_length = len(conversation(opening))
        self._paragraphs = dict.fromkeys(normalize(paragraph) for paragraph in self._paragraphs_of(opening))
        tools = dict.fromkeys(tool_name(tool) for body in requests for tool in objects(body.get("tools")))
        self.all = [
            *(Input(InputKind.TOOLS, name) for name in tools),
            *(Input(InputKind.FILES, path) for path in _seen_files(recording, files, keep)),
            *(Input(InputKind.CONTEXT, text) for text in self._paragraphs),
        ]
        self.taken: set[Input] = set()
        """`trim` has really found these paragraphs and tools, to take out or to leave."""

    def trim(self, body: JsonObject, gone: Collection[Input], folders: Folders) -> None:
        """Take these out of a live request."""
        known = {
            paragraph: normalize(redact(folders.hide(paragraph))) for paragraph in self._paragraphs_of(body)
        }
        absent = [text for text in self._paragraphs if text not in known.values()]

        def stays(paragraph: str) -> bool:
            text = known[paragraph]
            if text not in self._paragraphs:  # It may tell the date, or the state of the repository.
                text = next(iter(difflib.get_close_matches(text, absent, 1, 0.8)), text)
            return self._stays(Input(InputKind.CONTEXT, text), gone)

        for holder, key in list(self._holders(body)):
            holder[key] = _trimmed(holder[key], stays)
            if not holder[key] and holder is body and key != "input":
                del body[key]
            elif not holder[key]:
                holder[key] = _NOTHING
        if tools := objects(body.get("tools")):
            body["tools"] = [
                tool for tool in tools if self._stays(Input(InputKind.TOOLS, tool_name(tool)), gone)
            ]
            chosen = inside(body, "tool_choice", "name") or inside(body, "tool_choice", "function", "name")
            if chosen and Input(InputKind.TOOLS, str(chosen)) in gone:
                del body["tool_choice"]
            for key in () if body["tools"] else ("tools", "tool_choice", "parallel_tool_calls"):
                body.pop(key, None)

    def _stays(self, step: Input, gone: Collection[Input]) -> bool:
        self.taken.add(step)
        return step not in gone

    def _holders(self, body: JsonObject) -> Iterator[tuple[JsonObject, str]]:
        """Yield where the system prompt is, and the messages that the conversation opened with."""
        yield from ((body, key) for key in ("system", "instructions") if body.get(key))
        if isinstance(body.get("input"), str):
            yield body, "input"
            return
        messages = objects(body.get("messages", body.get("input")))
        opening = objects(conversation(body)[: self._opening_length])
        yield from (
            (message, "content")
            for message in [*filter(is_system, messages), *opening]
            if message.get("content")
        )

    def _paragraphs_of(self, body: JsonObject) -> Iterator[str]:
        for holder, key in self._holders(body):
            content = holder[key]
            for text in (
                [content] if isinstance(content, str) else (part.get("text") for part in objects(content))
            ):
                yield from _split(text) if isinstance(text, str) else ()


def _split(text: str) -> list[str]:
    return [paragraph for paragraph in _PARAGRAPHS.split(text.strip()) if paragraph]


def _trimmed(content: object, stays: Callable[[str], bool]) -> object:
    if isinstance(content, str):
        kept = list(filter(stays, paragraphs := _split(content)))
        return content if kept == paragraphs else "\n\n".join(kept)
    if not isinstance(content, list):
        return content
    parts = [
        part | {"text": _trimmed(part["text"], stays)} if isinstance(inside(part, "text"), str) else part
        for part in content
    ]
    return [part for part in parts if inside(part, "text") != ""]


def _seen_files(recording: Recording, files: Iterable[str], keep: Iterable[str]) -> list[str]:
    folder = recording.run.folder
    needed = {from_root(path, folder) for command in keep for path in named_paths(command)}
    made = [tool.arguments for call in recording.model_calls for tool in tool_calls(call.reply)]
    said = json.dumps([made, *(call.request for call in recording.model_calls)], ensure_ascii=False)
    words = set(re.findall(r"[\w.@+-]+", said.replace("\\n", " ").replace("\\t", " ")))
    words |= {word.rstrip(".") for word in words}
    named = {from_root(path, folder) for path in named_paths(made)}
    return sorted(
        path for path in files if path not in needed and (path in named or path.rpartition("/")[2] in words)
    )
