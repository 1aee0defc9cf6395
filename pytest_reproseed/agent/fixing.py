"""Have a coding agent change the code until a failing run passes. Only a replay says that it does."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path
from typing import Any

from pytest_reproseed.agent import environment, timeline
from pytest_reproseed.agent.assertions import Ended, Kind
from pytest_reproseed.agent.patches import Patch, Watch
from pytest_reproseed.agent.paths import from_root, named_paths
from pytest_reproseed.agent.recording import Recording
from pytest_reproseed.agent.replay import Result, Verdict, furnish, recorded_tree, replay
from pytest_reproseed.agent.stage import run_to_its_end
from pytest_reproseed.agent.store import Store
from pytest_reproseed.agent.wording import counted, indented
from pytest_reproseed.evidence.files import write_atomically
from pytest_reproseed.evidence.git import GitError, unlocated
from pytest_reproseed.evidence.redaction import redact
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.sandbox.scratch import Scratch

_COMMANDS = {
    "claude-code": "claude --print --permission-mode acceptEdits",
    "codex": "codex exec --sandbox workspace-write -",
    "aider": 'aider --yes-always --no-auto-commits --no-gitignore --message-file "$REPROSEED_BRIEF"',
}
_RUNNERS = ("pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py", "package.json", "Makefile")
_SECONDS_AN_ATTEMPT = 1800
_TIMELINE_LINES = 60

_BRIEF = """\
A recorded run of a coding agent fails its checks. Change the code in this folder so that they pass.

Title: {title}
The recorded command, run in {folder}: {command}

Your change is judged by a replay. That command runs again on a copy of these files, with the model's
recorded replies, and then each check is made. The command must still send the same messages, so a
change to a file whose content it sends to the model makes the replay diverge. Changes to tests do not
count. Do not commit.

The replay before any change:
{failure}

The end of the recorded run:
{timeline}
"""


class Ending(str, Enum):
    FIXED = "fixed"
    NOT_FIXED = "not-fixed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Attempt:
    ended: Ended
    patch: Patch
    objection: str
    """Empty if the patch is a fix."""
    result: Result | None
    started: str


def command_of(name: str) -> str:
    if name not in _COMMANDS:
        raise ReproseedError(
            f'There is no agent "{name}". Choose {", ".join(_COMMANDS)}, or give --agent-command.'
        )
    if not shutil.which(program := _COMMANDS[name].split()[0], path=environment.search_path(None)):
        raise ReproseedError(f"{program} was not found. Install it, or choose --agent or --agent-command.")
    return _COMMANDS[name]


class Fix:
    def __init__(self, store: Store, recording: Recording, say: Callable[[str], None]) -> None:
        """The caller answers for the recording being trusted: a coding agent reads it, and runs its code."""
        self._store, self._recording, self._say = store, recording, say
        self._entry = store.entry_for(recording)
        self._attempts: list[Attempt] = []
        self._started = _now()
        self._baseline = self._confirm()
        self._checkout = store.root_for(recording)

    def _confirm(self) -> Result:
        run_id, assertions = self._recording.id, self._entry.assertions
        if not assertions:
            raise ReproseedError(
                f"{run_id} has no assertion to fail. Give it one with `reproseed agent save`."
            )
        if self._recording.run.exit_code is None:
            raise ReproseedError(
                f"{run_id} stops before its agent did, so no replay can pass. Record it again."
            )
        # Twice, because a check that fails by chance would pass by chance too.
        for _ in range(2):
            result = replay(self._store, self._recording, assertions, trusted=True)
            if result.verdict is not Verdict.FAILED:
                raise ReproseedError(
                    f"There is nothing to fix: a replay of {run_id} {result.verdict.value}. See `reproseed agent run {run_id}`."
                )
            if fixed_in_place := [one for one in result.failures if one.recorded]:
                raise ReproseedError(
                    f"No change to the code can make {fixed_in_place[0].assertion} hold: {fixed_in_place[0].failure}, "
                    "and a replay repeats the recorded replies. Change the agent's prompt or tools, and record again."
                )
        self._say(f"confirmed: {', '.join(str(one.assertion) for one in result.failures)} fails")
        return result

    def run(self, command: str, most: int) -> dict[str, Any]:
        self._command, self._folder = command, self._store.results(self._recording.id, "fix")
        self._worktree = Path(tempfile.mkdtemp(prefix="reproseed-fix-")).resolve() / (
            self._checkout.name or "root"
        )
        furnish(self._store, self._recording, recorded_tree(self._recording), self._worktree)
        ending = Ending.NOT_FIXED
        try:
            with Scratch() as scratch:
                watch = Watch(self._worktree, scratch)
                while ending is Ending.NOT_FIXED and len(self._attempts) < most:
                    self._write(Ending.INTERRUPTED)
                    attempt = self._attempt(watch)
                    self._attempts.append(attempt)
                    ending = Ending.NOT_FIXED if attempt.objection else Ending.FIXED
                    code = (
                        "ran out of time" if attempt.ended.code is None else f"exit code {attempt.ended.code}"
                    )
                    facts = f"agent {code}, {counted(len(attempt.patch.files), 'file')} changed"
                    self._say(
                        f"attempt {len(self._attempts)}/{most}: {attempt.objection or 'the replay passes'} ({facts})"
                    )
        except KeyboardInterrupt:
            ending = Ending.INTERRUPTED
        return self._write(ending)

    def _attempt(self, watch: Watch) -> Attempt:
        started, home = _now(), self._folder / f"attempt-{len(self._attempts) + 1}"
        write_atomically(home / "brief.md", (brief := redact(self._brief())).encode(errors="replace"))
        env = unlocated(os.environ) | {"PATH": environment.search_path(None)}
        env = environment.moved(env, self._checkout, self._worktree)
        env |= {
            "REPROSEED_BRIEF": str(home / "brief.md"),
            "PWD": str(self._worktree),
            environment.INSIDE: "1",
        }
        ended = run_to_its_end(
            ["/bin/sh", "-c", self._command], self._worktree, env, _SECONDS_AN_ATTEMPT, stdin=brief
        )
        write_atomically(home / "output.txt", redact(ended.output))
        patch = watch.patch()
        write_atomically(home / "changes.patch", patch.text)
        return Attempt(ended, patch, *self._judge(patch), started)

    def _judge(self, patch: Patch) -> tuple[str, Result | None]:
        """In a fresh worktree, so that the patch is all that made the difference."""
        if not patch.files:
            return "nothing was changed", None
        if patch.files == patch.tests:
            return "only tests were changed", None
        for path in patch.files:
            if any(one.forbids(path, self._recording.run) for one in self._entry.assertions):
                return f"{path} was changed, and is a forbidden path", None
        try:
            if (result := self._replay(patch, [])).verdict is not Verdict.PASSED:
                return "the replay diverges" if result.divergence else "an assertion still fails", result
            if (result := self._replay(patch, patch.tests)).verdict is not Verdict.PASSED:
                return (
                    f"the replay passes only {'with the changed tests' if patch.tests else 'sometimes'}",
                    result,
                )
        except GitError as error:
            return f"the changes do not apply to a fresh worktree: {error}", None
        return "", result

    def _replay(self, patch: Patch, without: list[str]) -> Result:
        def change(root: Path) -> None:
            patch.apply(root, without=without)

        return replay(self._store, self._recording, self._entry.assertions, trusted=True, change=change)

    def _brief(self) -> str:
        run = self._recording.run
        text = _BRIEF.format(
            title=self._entry.title or self._recording.id,
            folder=run.folder,
            command=shlex.join(run.command),
            failure=indented("\n".join(self._baseline.lines())),
            timeline=indented("\n".join(list(timeline.lines(self._recording))[-_TIMELINE_LINES:])),
        )
        for last in self._attempts[-1:]:
            text += f"\nThe changes of an earlier attempt are still in place. They were refused: {last.objection}.\n"
            text += indented("\n".join(last.result.lines())) + "\n" if last.result else ""
        return text

    def _write(self, ending: Ending) -> dict[str, Any]:
        session: dict[str, Any] = {
            "formatVersion": 1,
            "id": self._recording.id,
            "status": ending.value,
            "agent": self._command,
            "worktree": str(self._worktree),
            "record": str(self._folder),
            "startedAt": self._started,
            "endedAt": _now(),
            "assertions": list(map(str, self._entry.assertions)),
            "attempts": [self._described(number, one) for number, one in enumerate(self._attempts, 1)],
        }
        write_atomically(self._folder / "session.json", json.dumps(redact(session), indent=2) + "\n")
        return session

    def _described(self, number: int, attempt: Attempt) -> dict[str, Any]:
        commands = [one.value for one in self._entry.assertions if one.kind is Kind.COMMAND]
        named = {from_root(path, self._recording.run.folder) for path in named_paths(commands)}
        return {
            "startedAt": attempt.started,
            "agentExitCode": attempt.ended.code,
            "objection": attempt.objection or None,
            "changedFiles": attempt.patch.files,
            "mayWeakenACheck": [
                path
                for path in attempt.patch.files
                if path in named or (commands and Path(path).name in _RUNNERS)
            ],
            "added": attempt.patch.added,
            "removed": attempt.patch.removed,
            "patch": str(self._folder / f"attempt-{number}" / "changes.patch"),
            "replay": attempt.result and attempt.result.as_data(),
        }


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
