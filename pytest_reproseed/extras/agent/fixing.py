"""Have a coding agent change the code until a failing run passes. Only a replay says that it does."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import check_files, environment, manifest, timeline
from pytest_reproseed.extras.agent.assertions import Ended
from pytest_reproseed.extras.agent.patches import Patch, Watch
from pytest_reproseed.extras.agent.recording import Recording
from pytest_reproseed.extras.agent.replay import Result, Verdict, furnish, recorded_tree, replay
from pytest_reproseed.extras.agent.stage import run_to_its_end
from pytest_reproseed.extras.agent.store import SAVED, Store
from pytest_reproseed.extras.agent.wording import counted, indented
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox.contents import write_file
from pytest_reproseed.files import write_atomically
from pytest_reproseed.git import GitError, unlocated
from pytest_reproseed.scrub.redaction import redact

_COMMANDS = {
    "claude-code": "claude --print --permission-mode acceptEdits",
    "codex": "codex exec --sandbox workspace-write -",
    "aider": 'aider --yes-always --no-auto-commits --no-gitignore --message-file "$REPROSEED_BRIEF"',
}
_SECONDS_AN_ATTEMPT = 1800
_TIMELINE_LINES = 60

_BRIEF = """\
A recorded run of a coding agent fails its checks. Change the code in this folder so that they pass.

Title: {title}
The recorded command, run in {folder}: {command}

Your change is judged by a replay. That command runs again on a copy of these files, with the model's
recorded replies, and then each check is made. The command must still send the same messages, so a
change to a file whose content it sends to the model makes the replay diverge. Changes to tests, and to
the scripts, recipes and settings that make up a check, do not count. Do not commit.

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
    checks: list[str]
    """The changed files that are part of a check."""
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
    def __init__(
        self,
        store: Store,
        recording: Recording,
        say: Callable[[str], None],
        *,
        trusted: bool,
        may_change: Sequence[str] = (),
    ) -> None:
        """The caller answers for the recording being the user's own or `trusted`: a coding agent reads it.

        `may_change` are paths from the root that the user declares to be code, and no part of a check.
        """
        store.require_own_commands(recording)
        self._trusted, self._may_change = trusted, may_change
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
            result = replay(self._store, self._recording, assertions, trusted=self._trusted)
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
        # The coding agent is in no sandbox, and would write through a link into the checkout.
        furnish(self._store, self._recording, recorded_tree(self._recording), self._worktree, bulky=False)
        self._named = check_files.named_by(self._entry.commands, self._worktree, self._recording.run.folder)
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
        checks = [path for path in patch.files if self._is_known_check(path, patch)]
        try:
            objection, result = self._judge(patch, checks)
        except GitError as error:
            objection, result = f"the changes do not apply to a fresh worktree: {error}", None
        return Attempt(ended, patch, objection, result, checks, started)

    def _judge(self, patch: Patch, checks: list[str]) -> tuple[str, Result | None]:
        """Replay in fresh worktrees, so that the patch is all that differs. Further checks are added to `checks`."""
        if not patch.files:
            return "nothing was changed", None
        for path in patch.files:
            if any(one.forbids(path, self._recording.run) for one in self._entry.assertions):
                return f"{path} was changed, and is a forbidden path", None
            if Path(path).name == manifest.NAME or SAVED in Path(path).parts:
                return f"{path} was changed, and is part of the saved runs", None
        if patch.files == checks:
            return f"only the check was changed: {', '.join(checks)}", None
        if (result := self._replay(patch)).verdict is not Verdict.PASSED:
            return "the replay diverges" if result.divergence else "an assertion still fails", result
        checks += [path for path in patch.files if path not in checks and self._acts_as_a_check(path, patch)]
        if (result := self._replay(patch, without=checks)).verdict is not Verdict.PASSED:
            how = f"with the changed check: {', '.join(checks)}" if checks else "sometimes"
            return f"the replay passes only {how}", result
        # The user applies the whole patch, and must be left with a check that would catch the bug again.
        if checks:
            unmended = self._replay(patch, without=[path for path in patch.files if path not in checks])
            still = {failure.assertion for failure in unmended.failures}
            if not unmended.divergence and any(one.assertion not in still for one in self._baseline.failures):
                return f"the changed check also passes without the fix: {', '.join(checks)}", unmended
        return "", result

    def _is_known_check(self, path: str, patch: Patch) -> bool:
        of_a_command = bool(self._entry.commands) and (
            path in self._named
            or check_files.steers_a_tool(path)
            or check_files.asserts_in(path, self._baseline.failures)
        )
        return path not in self._may_change and (path in patch.tests or of_a_command)

    def _acts_as_a_check(self, path: str, patch: Patch) -> bool:
        """Return whether the commands run that file and ask nothing of it but that it does not fail.

        Code that is checked must do something, so the commands fail when it is empty.
        """
        if path in self._may_change or not self._entry.commands:
            return False

        def passes_with(content: bytes) -> bool:
            def put(root: Path) -> None:
                write_file(root, path, content, 0o755)

            return self._replay(patch, before_checks=put).verdict is Verdict.PASSED

        return passes_with(b"") and not passes_with(check_files.failing_program(path))

    def _replay(
        self,
        patch: Patch,
        *,
        without: Sequence[str] = (),
        before_checks: Callable[[Path], None] = lambda root: None,
    ) -> Result:
        def change(root: Path) -> None:
            if set(patch.files) - set(without):
                patch.apply(root, without=without)

        return replay(
            self._store,
            self._recording,
            self._entry.assertions,
            trusted=self._trusted,
            change=change,
            before_checks=before_checks,
        )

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
        return {
            "startedAt": attempt.started,
            "agentExitCode": attempt.ended.code,
            "objection": attempt.objection or None,
            "changedFiles": attempt.patch.files,
            "mayWeakenACheck": attempt.checks,
            "added": attempt.patch.added,
            "removed": attempt.patch.removed,
            "patch": str(self._folder / f"attempt-{number}" / "changes.patch"),
            "replay": attempt.result and attempt.result.as_data(),
        }


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
