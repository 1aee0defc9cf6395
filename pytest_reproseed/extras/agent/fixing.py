"""Have a coding agent change the code until a failing run passes. Only a replay says that it does."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import environment
from pytest_reproseed.extras.agent.assertions import CommandEnd
from pytest_reproseed.extras.agent.check_files import (
    asserts_in,
    failing_program,
    inspects,
    is_code,
    is_test_file,
    named_by,
    steers_a_tool,
)
from pytest_reproseed.extras.agent.display import counted, indented, timeline
from pytest_reproseed.extras.agent.replay import AgentVerdict, ReplayReport, confirm_failure, replay_run
from pytest_reproseed.extras.agent.repro_md import REPRO_MD
from pytest_reproseed.extras.agent.run_format import SAVED, Recording, timestamp, write_json
from pytest_reproseed.extras.agent.runners import run_to_its_end
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.agent.worktree import as_input, prepare_worktree, recorded_tree
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox.contents import write_file
from pytest_reproseed.files import write_atomically
from pytest_reproseed.git import GitError, git, listed, unlocated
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
the scripts, recipes, settings and data that make up a check, do not count. Do not commit.

The replay before any change:
{failure}

The end of the recorded run:
{timeline}
"""


@dataclass(frozen=True)
class Patch:
    text: bytes
    files: list[str]
    added: int
    removed: int

    def apply(self, root: Path, *, without: Iterable[str] = ()) -> None:
        left_out = ["--exclude=" + re.sub(r"([\\*?\[])", r"\\\1", path) for path in without]
        git(root, "apply", "--binary", "--whitespace=nowarn", *left_out, "-", stdin=self.text)


class PatchWatch:
    """It finds a coding agent's changes with a repository of its own, since the agent may change the other."""

    def __init__(self, worktree: Path, folder: Path) -> None:
        self._worktree = worktree
        self._place = (f"--git-dir={folder}", f"--work-tree={worktree}")
        git(folder, "init", "--quiet", "--bare", "--template=")
        (folder / "info").mkdir()
        (folder / "info/exclude").write_text("__pycache__/\n.pytest_cache/\n.aider*\n")
        # A file can be tracked although a pattern ignores it.
        tracked = [name for name in listed(worktree, "ls-files") if (worktree / name).is_file()]
        self._git("update-index", "--add", "-z", "--stdin", stdin=as_input(tracked))
        self._start = self._tree()

    def patch(self) -> Patch:
        trees = (
            "diff-tree",
            "-r",
            "--no-renames",
            "--no-ext-diff",
            "--no-textconv",
            self._start,
            self._tree(),
        )
        counts = os.fsdecode(self._git(*trees, "--numstat", "-z"))
        rows = [row.split("\t", 2) for row in counts.split("\0") if row]
        added, removed = (sum(int(row[at]) for row in rows if row[at].isdigit()) for at in (0, 1))
        return Patch(self._git(*trees, "--patch", "--binary"), [row[2] for row in rows], added, removed)

    def naming(self, name: str) -> set[str]:
        """Return the files that have this name in their text, now or at the start."""
        try:
            found = self._git("grep", "-lIFwz", "-e", name, self._start, self._tree())
        except GitError:
            return set()
        paths = (os.fsdecode(entry).partition(":")[2] for entry in found.split(b"\0") if entry)
        return {path for path in paths if SAVED not in Path(path).parts}

    def _tree(self) -> str:
        self._git("add", "--all")
        return self._git("write-tree").decode().strip()

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git(self._worktree, *self._place, *arguments, stdin=stdin)


class FixEnding(str, Enum):
    FIXED = "fixed"
    NOT_FIXED = "not-fixed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class FixAttempt:
    ended: CommandEnd
    patch: Patch
    objection: str
    """It is empty if the patch is a fix."""
    result: ReplayReport | None
    checks: list[str]
    """These changed files are part of a check."""
    started: str

    def summary(self) -> str:
        code = "ran out of time" if self.ended.code is None else f"exit code {self.ended.code}"
        facts = f"agent {code}, {counted(len(self.patch.files), 'file')} changed"
        return f"{self.objection or 'the replay passes'} ({facts})"


def command_of(name: str) -> str:
    if name not in _COMMANDS:
        raise ReproseedError(
            f'There is no agent "{name}". Choose {", ".join(_COMMANDS)}, or give --agent-command.'
        )
    if not shutil.which(program := _COMMANDS[name].split()[0], path=environment.search_path(None)):
        raise ReproseedError(f"{program} was not found. Install it, or choose --agent or --agent-command.")
    return _COMMANDS[name]


def _confirm_fixable(store: Store, recording: Recording, *, trusted: bool) -> ReplayReport:
    store.require_own_commands(recording)
    if recording.run.exit_code is None:
        raise ReproseedError(
            f"{recording.id} stops before its agent did, so no replay can pass. Record it again."
        )
    # Twice, because a check that fails by chance would pass by chance too.
    for _ in range(2):
        result = confirm_failure(store, recording, "fix", trusted=trusted)
        if recorded := [failure for failure in result.failures if failure.recorded]:
            raise ReproseedError(
                f"No change to the code can make {recorded[0].assertion} hold: {recorded[0].failure}, "
                "and a replay repeats the recorded replies. Change the agent's prompt or tools, and record again."
            )
    return result


class Fix:
    """It lets the coding agent `command` try to fix a run, in a worktree that is kept."""

    def __init__(
        self,
        store: Store,
        recording: Recording,
        command: str,
        say: Callable[[str], None],
        *,
        trusted: bool,
        may_change: Sequence[str] = (),
    ) -> None:
        """The caller answers for the recording being the user's own or `trusted`: a coding agent reads it.

        `may_change` are paths from the root that the user declares to be code, and no part of a check.
        """
        self._store, self._recording, self._command, self._say = store, recording, command, say
        self._trusted, self._may_change = trusted, may_change
        self._entry, self._checkout = store.entry_for(recording), store.root_for(recording)
        self._attempts: list[FixAttempt] = []
        self._started = timestamp()
        self._baseline = _confirm_fixable(store, recording, trusted=trusted)
        say(f"confirmed: {', '.join(str(failure.assertion) for failure in self._baseline.failures)} fails")
        self._folder = store.results(recording.id, "fix")
        kept = Path(tempfile.mkdtemp(prefix="reproseed-fix-")).resolve()
        self._worktree = kept / (self._checkout.name or "root")
        # The coding agent is in no sandbox, and would write through a link into the checkout.
        prepare_worktree(store, recording, recorded_tree(recording), self._worktree, bulky=False)
        self._named = named_by(self._entry.commands, self._worktree, recording.run.folder)

    def run(self, most: int) -> dict[str, Any]:
        """Make up to `most` attempts, and return what session.json holds."""
        ending = FixEnding.NOT_FIXED
        try:
            with Scratch() as scratch:
                watch = PatchWatch(self._worktree, scratch)
                while ending is FixEnding.NOT_FIXED and len(self._attempts) < most:
                    self._write(FixEnding.INTERRUPTED)
                    attempt = self._attempt(watch)
                    self._attempts.append(attempt)
                    ending = FixEnding.NOT_FIXED if attempt.objection else FixEnding.FIXED
                    self._say(f"attempt {len(self._attempts)}/{most}: {attempt.summary()}")
        except KeyboardInterrupt:
            ending = FixEnding.INTERRUPTED
        return self._write(ending)

    def _attempt(self, watch: PatchWatch) -> FixAttempt:
        started, home = timestamp(), self._folder / f"attempt-{len(self._attempts) + 1}"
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
        checks = [path for path in patch.files if self._is_known_check(path)]
        try:
            objection, result = self._judge(patch, checks, watch)
        except GitError as error:
            objection, result = f"the changes do not apply to a fresh worktree: {error}", None
        return FixAttempt(ended, patch, objection, result, checks, started)

    def _judge(self, patch: Patch, checks: list[str], watch: PatchWatch) -> tuple[str, ReplayReport | None]:
        """Replay in fresh worktrees, so that the patch is all that differs. Further checks are added to `checks`."""
        if not patch.files:
            return "nothing was changed", None
        for path in patch.files:
            if any(assertion.forbids(path, self._recording.run) for assertion in self._entry.assertions):
                return f"{path} was changed, and is a forbidden path", None
            if Path(path).name == REPRO_MD or SAVED in Path(path).parts:
                return f"{path} was changed, and is part of the saved runs", None
        if patch.files == checks:
            return f"only the check was changed: {', '.join(checks)}", None
        if (result := self._replay(patch)).verdict is not AgentVerdict.PASSED:
            return "the replay diverges" if result.divergence else "an assertion still fails", result
        checks += [
            path for path in patch.files if path not in checks and self._acts_as_a_check(path, patch, watch)
        ]
        if (result := self._replay(patch, without=checks)).verdict is not AgentVerdict.PASSED:
            how = f"with the changed check: {', '.join(checks)}" if checks else "sometimes"
            return f"the replay passes only {how}", result
        # The user applies the whole patch, and must be left with a check that would catch the bug again.
        if checks:
            unmended = self._replay(patch, without=[path for path in patch.files if path not in checks])
            still = {failure.assertion for failure in unmended.failures}
            if not unmended.divergence and any(
                failure.assertion not in still for failure in self._baseline.failures
            ):
                return f"the changed check also passes without the fix: {', '.join(checks)}", unmended
        return "", result

    def _is_known_check(self, path: str) -> bool:
        of_a_command = bool(self._entry.commands) and (
            path in self._named or steers_a_tool(path) or asserts_in(path, self._baseline.failures)
        )
        return path not in self._may_change and (is_test_file(path) or of_a_command)

    def _acts_as_a_check(self, path: str, patch: Patch, watch: PatchWatch) -> bool:
        """Return whether the commands use the file to judge, although neither its name nor theirs says so.

        Data may hold a threshold, so it belongs to the check unless it is seen to belong to the program.
        """
        commands, name = self._entry.commands, Path(path).name
        if path in self._may_change or not commands:
            return False
        if is_code(self._worktree, path):
            return self._only_must_not_fail(path, patch)
        judging = [command for command in commands if not inspects(command, self._recording.run.folder, path)]
        readers = watch.naming(name) - {path}
        if any(name in command for command in judging) or any(map(self._is_known_check, readers)):
            return True
        # Code is under test only if the commands fail without it.
        code = (reader for reader in sorted(readers) if is_code(self._worktree, reader))
        if len(judging) < len(commands) or not all(self._passes_with(file, b"", patch) for file in code):
            return self._only_must_not_fail(path, patch)
        # Nothing that matters names it, so only a trial shows whether the commands read it.
        return not all(self._passes_with(path, content, patch) for content in (b"", failing_program(path)))

    def _only_must_not_fail(self, path: str, patch: Patch) -> bool:
        """Return whether the commands run that file and ask nothing of it but that it does not fail.

        Code that is checked must do something, so the commands fail when it is empty.
        """
        return self._passes_with(path, b"", patch) and not self._passes_with(
            path, failing_program(path), patch
        )

    def _passes_with(self, path: str, content: bytes, patch: Patch) -> bool:
        result = self._replay(patch, before_checks=lambda root: write_file(root, path, content, 0o755))
        return result.verdict is AgentVerdict.PASSED

    def _replay(
        self,
        patch: Patch,
        *,
        without: Sequence[str] = (),
        before_checks: Callable[[Path], None] = lambda root: None,
    ) -> ReplayReport:
        def change(root: Path) -> None:
            if set(patch.files) - set(without):
                patch.apply(root, without=without)

        store, recording, assertions = self._store, self._recording, self._entry.assertions
        return replay_run(
            store, recording, assertions, trusted=self._trusted, change=change, before_checks=before_checks
        )

    def _brief(self) -> str:
        run = self._recording.run
        text = _BRIEF.format(
            title=self._entry.title or self._recording.id,
            folder=run.folder,
            command=shlex.join(run.command),
            failure=indented("\n".join(self._baseline.lines())),
            timeline=indented("\n".join(list(timeline(self._recording))[-_TIMELINE_LINES:])),
        )
        for last in self._attempts[-1:]:
            text += f"\nThe changes of an earlier attempt are still in place. They were refused: {last.objection}.\n"
            text += indented("\n".join(last.result.lines())) + "\n" if last.result else ""
        return text

    def _write(self, ending: FixEnding) -> dict[str, Any]:
        session: dict[str, Any] = {
            "formatVersion": 1,
            "id": self._recording.id,
            "status": ending.value,
            "agent": self._command,
            "worktree": str(self._worktree),
            "record": str(self._folder),
            "startedAt": self._started,
            "endedAt": timestamp(),
            "assertions": list(map(str, self._entry.assertions)),
            "attempts": [
                self._described(number, attempt) for number, attempt in enumerate(self._attempts, 1)
            ],
        }
        write_json(self._folder / "session.json", redact(session))
        return session

    def _described(self, number: int, attempt: FixAttempt) -> dict[str, Any]:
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
