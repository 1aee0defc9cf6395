"""Run a recorded agent again without its model, and judge what it does."""

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.assertions import (
    Assertion,
    AssertionKind,
    CommandEnd,
    Conduct,
    Judgement,
    file_changes,
    file_contents,
    judge,
    written_at,
)
from pytest_reproseed.extras.agent.display import counted, indented
from pytest_reproseed.extras.agent.matching import Matcher, ReplyPlayer
from pytest_reproseed.extras.agent.model_calls import ModelCall
from pytest_reproseed.extras.agent.proxy import Answer
from pytest_reproseed.extras.agent.repro_md import SavedStatus
from pytest_reproseed.extras.agent.run_format import Recording, RunInfo
from pytest_reproseed.extras.agent.runners import Runner, SandboxRunner, runner_for
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.agent.worktree import as_input, current_tree, recorded_tree
from pytest_reproseed.extras.bundle.workspace import ReplayOptions
from pytest_reproseed.git import GitError, git, has_commit

_NO_FIX_SHOWS = (
    ", so no replay can show a fix. The run may need a file, a secret or the network that a replay lacks"
)


class AgentVerdict(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    """The agent did as recorded, and an assertion does not hold."""
    DIVERGED = "diverged"
    INCOMPLETE = "incomplete"
    """Nothing failed as far as the recording goes, but it stops before the agent did, or the replay did less."""


@dataclass(frozen=True)
class ReplayReport:
    id: str
    verdict: AgentVerdict
    calls: int
    recorded_calls: int
    sandboxed: bool
    findings: Sequence[Judgement] = ()
    divergence: str = ""
    warnings: Sequence[str] = ()
    output: str = ""
    unrepeated: Sequence[str] = ()
    """The recorded run changed these files, and this replay did not write them."""
    gap: str = ""
    """It says why the replay is incomplete."""

    @property
    def failures(self) -> list[Judgement]:
        return [finding for finding in self.findings if finding.failure]

    def lines(self) -> list[str]:
        lines = [f"warning: {warning}" for warning in self.warnings]
        where = ", in the sandbox" * self.sandboxed
        if self.verdict is AgentVerdict.DIVERGED:
            lines.append(f"diverged after {self.calls} of {counted(self.recorded_calls, 'call')}{where}")
            lines.append(self.divergence)
            return lines + (["The agent's last output:", indented(self.output)] if self.output else [])
        lines.append(f"reproduced {counted(self.calls, 'call')} with no API call and no key{where}")
        for finding in self.findings:
            assertion, failure = finding.assertion, finding.failure
            lines.append(f"FAIL {assertion}: {failure}" if failure else f"PASS {assertion}")
            if finding.failure and finding.ended and finding.ended.output:
                lines.append(indented(finding.ended.output))
        if self.verdict is AgentVerdict.INCOMPLETE:
            lines.append(f"incomplete: {self.gap}, so it cannot pass")
        return lines

    def as_data(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "verdict": self.verdict.value,
            "calls": self.calls,
            "recordedCalls": self.recorded_calls,
            "sandboxed": self.sandboxed,
            "assertions": [
                {
                    "assertion": str(finding.assertion),
                    "holds": not finding.failure,
                    "failure": finding.failure,
                }
                for finding in self.findings
            ],
            "divergence": self.divergence,
            "warnings": list(self.warnings),
        }


class WatchedRun:
    """It runs the agent once, and watches the files that the assertions forbid."""

    def __init__(self, runner: Runner, run: RunInfo, assertions: Sequence[Assertion]) -> None:
        self._runner, self._run, self._assertions = runner, run, assertions
        self._changes: dict[str, str] = {}
        self._unseen: list[str] = []
        self.unrepeated: list[str] = []
        """The recorded run changed these files, and this one did not write them."""

    def run(self, answer: Answer, stop: threading.Event, *, mended: bool = False) -> CommandEnd:
        """Run the agent. `mended` files may hold its work already, so that doing it again changes nothing."""
        root, before = self._runner.root, self._forbidden_files()
        times = written_at(root, self._run.changed)
        ended = self._runner.run_agent(answer, stop)
        # Before any `command` assertion runs, since what that writes is not the agent's doing.
        written = file_changes(times, written_at(root, self._run.changed))
        changed = file_changes(before, self._forbidden_files())
        # Ignored files are today's in any replay, and so may hold that work too.
        again = [path for path in written if path in before and (mended or path in self._run.changed_ignored)]
        self._changes = dict.fromkeys(again, "written again") | changed
        # A tool may do nothing here for want of a secret or the network, and print the same all the same.
        self.unrepeated = [path for path in self._run.changed if path not in changed and path not in written]
        self._unseen = [] if mended else self.unrepeated
        return ended

    def _forbidden_files(self) -> dict[str, Hashable]:
        # Agents keep files of their own in the home, so only a pattern that names it counts there.
        patterns = [assertion for assertion in self._assertions if assertion.value.startswith("~/")]
        at_home = file_contents(
            self._runner.home,
            lambda path: any(assertion.forbids(f"~/{path}", self._run) for assertion in patterns),
        )
        in_the_worktree = file_contents(self._runner.root, self._is_forbidden)
        return in_the_worktree | {f"~/{path}": content for path, content in at_home.items()}

    def findings(self, calls: Sequence[ModelCall], *, as_recorded: bool = True) -> list[Judgement]:
        conduct = Conduct(self._run, calls, self._changes, self._unseen * as_recorded, self._runner.shell)
        return [judge(assertion, conduct) for assertion in self._assertions]

    def _is_forbidden(self, path: str) -> bool:
        # git rewrites files in its own folder even to answer a question.
        asked = [
            assertion
            for assertion in self._assertions
            if not path.startswith(".git/") or ".git/" in assertion.value
        ]
        return any(assertion.forbids(path, self._run) for assertion in asked)


def replay_run(
    store: Store,
    recording: Recording,
    assertions: Sequence[Assertion],
    *,
    lenient: bool = False,
    trusted: bool = False,
    current: bool = False,
    change: Callable[[Path], None] | None = None,
    before_checks: Callable[[Path], None] = lambda root: None,
    options: ReplayOptions | None = None,
) -> ReplayReport:
    """Replay a recording and judge it. With `current` it starts from today's files.

    `change` edits the worktree before the agent starts, and `before_checks` after it has ended.
    `options` are those of `reproseed replay`.
    """
    run, mended = recording.run, current or bool(change)
    tree = current_tree(store, recording) if current else recorded_tree(recording)
    with runner_for(
        store, recording, tree, trusted=trusted, change=change or (lambda root: None), options=options
    ) as runner:
        player = ReplyPlayer(recording, Matcher(store.settings), runner.folders, lenient=lenient)
        watched_run = WatchedRun(runner, run, assertions)
        ended = watched_run.run(player.answer, player.missed, mended=mended)
        divergence = _divergence(player, ended, run, store.settings.timeout, mended=mended)
        before_checks(runner.root)
        findings = (
            [] if divergence else watched_run.findings(sorted(player.served, key=lambda call: call.number))
        )
    if current:
        findings = _with_control(
            store, recording, findings, watched_run.unrepeated, lenient=lenient, trusted=trusted
        )
    warnings = [*tree.warnings, *player.warnings]
    gap = "the recording stops before the agent did" * (run.exit_code is None)
    commands = [assertion.value for assertion in assertions if assertion.kind is AssertionKind.COMMAND]
    if divergence:
        verdict = AgentVerdict.DIVERGED
    elif any(finding.failure for finding in findings):
        verdict = AgentVerdict.FAILED
    else:
        if (
            commands
            and not mended
            and (undone := _that_matter(watched_run.unrepeated, commands, store, recording))
        ):
            gap = gap or "the replay did less than the recorded run"
            warnings.append(
                f"The recorded run changed {undone[0]} and this replay did not, so a command may hold for that "
                "reason alone. If the agent did not write that file, have git ignore it."
            )
        verdict = AgentVerdict.INCOMPLETE if gap else AgentVerdict.PASSED
    return ReplayReport(
        recording.id,
        verdict,
        len(player.served),
        len(recording.model_calls),
        isinstance(runner, SandboxRunner),
        findings,
        divergence,
        warnings,
        # After a miss the output is only the agent's complaint about our 404.
        "" if player.miss else ended.output,
        watched_run.unrepeated,
        gap,
    )


def _that_matter(
    paths: Sequence[str], commands: Sequence[str], store: Store, recording: Recording
) -> list[str]:
    """Leave out the logs and caches, which git ignores and no command names."""
    ignored = b""
    with suppress(GitError):
        ignored = git(store.root_for(recording), "check-ignore", "-z", "--stdin", stdin=as_input(paths))
    unnamed = {
        path
        for path in os.fsdecode(ignored).split("\0")
        if not any(part in command for part in Path(path).parts for command in commands)
    }
    return [path for path in paths if path not in unnamed]


def replay_as_saved(store: Store, run_id: str, *, trusted: bool = False) -> ReplayReport:
    """Replay a run with its assertions, on the files that its status in REPRO.md calls for."""
    entry = store.entry_for(recording := store.open(run_id))
    current = entry.status is SavedStatus.FIXED
    return replay_run(store, recording, entry.assertions, trusted=trusted, current=current)


def confirm_failure(store: Store, recording: Recording, purpose: str, *, trusted: bool) -> ReplayReport:
    """Replay a run that is to be fixed or minimized, and refuse it unless an assertion fails."""
    run_id, assertions = recording.id, store.entry_for(recording).assertions
    if not assertions:
        raise ReproseedError(f"{run_id} has no assertion to fail. Give it one with `reproseed agent save`.")
    result = replay_run(store, recording, assertions, trusted=trusted)
    if result.verdict is not AgentVerdict.FAILED:
        raise ReproseedError(
            f"There is no failure to {purpose}: the verdict on a replay of {run_id} is {result.verdict.value}. "
            f"See `reproseed agent run {run_id}`."
        )
    return result


def _with_control(
    store: Store,
    recording: Recording,
    findings: list[Judgement],
    unrepeated: Sequence[str],
    *,
    lenient: bool,
    trusted: bool,
) -> list[Judgement]:
    """Count a change that is gone as fixed only if a replay on the recorded files still makes it."""
    run = recording.run
    holding = [finding.assertion for finding in findings if not finding.failure]
    gone = [held for held in holding if any(held.forbids(path, run) for path in run.changed)]
    # A command does not say which files it is about, so any change that is gone may be why it holds.
    in_doubt = bool(unrepeated) and len(holding) == len(findings)
    commands = [held for held in holding if in_doubt and held.kind is AssertionKind.COMMAND]
    if not (doubted := gone + commands):
        return findings
    if run.start.commit and not has_commit(store.root, run.start.commit):
        raise ReproseedError(
            f"{doubted[0]} holds on today's files, which shows a fix only if a replay on the recorded ones breaks it. "
            f"Those need commit {run.start.commit[:12]}. Fetch it (in CI, with the whole history), or record again."
        )
    control = replay_run(store, recording, doubted, lenient=lenient, trusted=trusted)
    # With `current` no tool call names the path, so a failure that is `recorded` is one that was not seen again.
    blind = {
        finding.assertion: f"{finding.failure}, and a replay on the recorded files does not repeat that"
        for finding in control.failures
        if finding.recorded
    }
    if control.divergence:
        blind = dict.fromkeys(
            doubted, "the agent did more when it was recorded, and a replay on those files diverges"
        )
    elif control.unrepeated and not control.failures:
        why = f"it holds on the recorded files too, where the agent no longer changes {control.unrepeated[0]}"
        blind = dict.fromkeys(commands, why)
    return [
        replace(finding, failure=blind[finding.assertion] + _NO_FIX_SHOWS, recorded=True)
        if finding.assertion in blind
        else finding
        for finding in findings
    ]


def _divergence(player: ReplyPlayer, ended: CommandEnd, run: RunInfo, timeout: float, *, mended: bool) -> str:
    cut_short = run.exit_code is None
    if player.miss:
        return "" if cut_short and player.overran else player.miss
    if ended.code is None and not (cut_short and not player.unused):
        return f"The agent was stopped at a limit: it has {timeout:g} seconds, by the setting `timeout`."
    if player.unused:
        return f"The agent exited with {ended.code} and left {counted(len(player.unused), 'recorded call')} unmade."
    # Other code may well succeed where the recorded code crashed.
    if not cut_short and ended.code != run.exit_code and not (mended and ended.code == 0):
        return f"The agent exited with {ended.code}, and with {run.exit_code} when it was recorded."
    return ""
