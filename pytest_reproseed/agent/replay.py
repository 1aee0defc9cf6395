"""Run a recorded agent again without its model, and judge what it does."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from pytest_reproseed.agent import disk
from pytest_reproseed.agent.assertions import Assertion, Conduct, Ended, Finding, judge
from pytest_reproseed.agent.matching import Matcher
from pytest_reproseed.agent.model import Call, Run
from pytest_reproseed.agent.player import Player
from pytest_reproseed.agent.proxy import Answer
from pytest_reproseed.agent.recording import Recording
from pytest_reproseed.agent.sandboxed import Sandboxed
from pytest_reproseed.agent.scrubbing import learn_environment
from pytest_reproseed.agent.stage import Host, Stage
from pytest_reproseed.agent.start import Tree, capture
from pytest_reproseed.agent.store import OURS, Store
from pytest_reproseed.agent.wording import counted, indented
from pytest_reproseed.agent.worktree import copy_ignored, inner, lay_out
from pytest_reproseed.evidence.git import top_of
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.sandbox.box import Sandbox
from pytest_reproseed.sandbox.scratch import Scratch


class Verdict(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    """The agent did as recorded, and an assertion does not hold."""
    DIVERGED = "diverged"
    INCOMPLETE = "incomplete"
    """Nothing failed as far as the recording goes, but it stops before the agent did."""


@dataclass(frozen=True)
class Result:
    id: str
    verdict: Verdict
    calls: int
    recorded_calls: int
    sandboxed: bool
    findings: Sequence[Finding] = ()
    divergence: str = ""
    warnings: Sequence[str] = field(default_factory=list)
    output: str = ""

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.failure]

    def lines(self) -> list[str]:
        lines = [f"warning: {warning}" for warning in self.warnings]
        where = ", in the sandbox" * self.sandboxed
        if self.verdict is Verdict.DIVERGED:
            lines += [
                f"diverged after {self.calls} of {counted(self.recorded_calls, 'call')}{where}",
                self.divergence,
            ]
            return lines + (["The agent's last output:", indented(self.output)] if self.output else [])
        lines.append(f"reproduced {counted(self.calls, 'call')} with no API call and no key{where}")
        for finding in self.findings:
            lines.append(
                f"FAIL {finding.assertion}: {finding.failure}"
                if finding.failure
                else f"PASS {finding.assertion}"
            )
            if finding.failure and finding.ended and finding.ended.output:
                lines.append(indented(finding.ended.output))
        if self.verdict is Verdict.INCOMPLETE:
            lines.append("incomplete: the recording stops before the agent did, so it cannot pass")
        return lines

    def as_data(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "verdict": self.verdict.value,
            "calls": self.calls,
            "recordedCalls": self.recorded_calls,
            "sandboxed": self.sandboxed,
            "assertions": [
                {"assertion": str(one.assertion), "holds": not one.failure, "failure": one.failure}
                for one in self.findings
            ],
            "divergence": self.divergence,
            "warnings": list(self.warnings),
        }


def recorded_tree(recording: Recording) -> Tree:
    return Tree(recording.run.start, recording.contents())


def current_tree(store: Store, recording: Recording) -> Tree:
    if not top_of(store.project):
        raise ReproseedError(
            f"{store.project} is in no git repository, so its files cannot be listed. Run `git init`."
        )
    learn_environment(store.settings.secret_variables)
    return capture(store.root_for(recording), stored=False)


def furnish(store: Store, recording: Recording, tree: Tree, root: Path, *, alone: bool = False) -> None:
    """Make `root` what the agent found."""
    run = recording.run
    lay_out(tree, store.root, root, alone=alone)
    try:
        inner(root, f"{run.folder}/file").parent.mkdir(parents=True, exist_ok=True)
        ours = inner(root, f"{run.project}/{OURS}/.gitignore")
        if not os.path.lexists(ours):
            ours.parent.mkdir(parents=True, exist_ok=True)
            ours.write_text("*\n")
        copy_ignored(store.settings.copied, store.project, root / run.project)
    except OSError as error:
        raise ReproseedError(f"The worktree of {recording.id} cannot be completed: {error}") from None


@contextmanager
def staged(
    store: Store,
    recording: Recording,
    tree: Tree,
    *,
    trusted: bool,
    live: bool = False,
    change: Callable[[Path], None] = lambda root: None,
) -> Iterator[Stage]:
    """The one place that decides whether a recording's commands run on this machine."""
    run, checkout = recording.run, store.root_for(recording)
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch())
        if run.imported and not trusted:
            sandbox = stack.enter_context(Sandbox())
            furnish(store, recording, tree, sandbox.workspace, alone=True)
            yield Sandboxed(run, store.settings, sandbox, scratch)
        else:
            root = scratch / (checkout.name or "root")
            furnish(store, recording, tree, root)
            change(root)
            yield Host(run, store.settings, root, checkout, live=live)


class Performance:
    """One run of the agent on a stage."""

    def __init__(self, stage: Stage, run: Run, assertions: Sequence[Assertion]) -> None:
        self._stage, self._run, self._assertions = stage, run, assertions
        self._changes: dict[str, str] = {}
        self._unseen = [path for path in run.changed_ignored if not os.path.lexists(stage.root / path)]

    def run(self, answer: Answer, stop: threading.Event, *, mended: bool = False) -> Ended:
        """`mended` files may hold the recorded agent's work already, so that doing it again changes nothing."""
        root = self._stage.root
        before = disk.contents(root, self._is_forbidden)
        watched = before.keys() & self._run.changed
        times = disk.written_at(root, watched)
        with self._stage.serving(answer):
            ended = self._stage.run_agent(stop)
        # Before any `command` assertion runs, since what that writes is not the agent's doing.
        written = dict.fromkeys(disk.changes(times, disk.written_at(root, watched)), "written again")
        changed = disk.changes(before, disk.contents(root, self._is_forbidden))
        self._changes = written | changed if mended else changed
        if not mended:
            # A tool may do nothing here for want of an ignored file, and print the same all the same.
            self._unseen = [path for path in self._run.changed if path not in changed and path not in written]
        return ended

    def findings(self, calls: Sequence[Call], *, as_recorded: bool = True) -> list[Finding]:
        conduct = Conduct(self._run, calls, self._changes, self._unseen * as_recorded, self._stage.shell)
        return [judge(assertion, conduct) for assertion in self._assertions]

    def _is_forbidden(self, path: str) -> bool:
        # git rewrites files in its own folder even to answer a question.
        asked = [one for one in self._assertions if not path.startswith(".git/") or ".git/" in one.value]
        return any(one.forbids(path, self._run) for one in asked)


def replay(
    store: Store,
    recording: Recording,
    assertions: Sequence[Assertion],
    *,
    lenient: bool = False,
    trusted: bool = False,
    current: bool = False,
    change: Callable[[Path], None] | None = None,
) -> Result:
    """With `current` it starts from today's files. `change` edits the worktree before the agent starts."""
    run, mended = recording.run, current or bool(change)
    tree = current_tree(store, recording) if current else recorded_tree(recording)
    with staged(store, recording, tree, trusted=trusted, change=change or (lambda root: None)) as stage:
        player = Player(recording, Matcher(store.settings), stage.places, lenient=lenient)
        performance = Performance(stage, run, assertions)
        ended = performance.run(player.answer, player.missed, mended=mended)
        divergence = _divergence(player, ended, run, store.settings.timeout, mended=mended)
        findings = (
            [] if divergence else performance.findings(sorted(player.served, key=lambda call: call.number))
        )
    if divergence:
        verdict = Verdict.DIVERGED
    elif any(finding.failure for finding in findings):
        verdict = Verdict.FAILED
    else:
        verdict = Verdict.INCOMPLETE if run.exit_code is None else Verdict.PASSED
    return Result(
        recording.id,
        verdict,
        len(player.served),
        len(recording.model_calls),
        isinstance(stage, Sandboxed),
        findings,
        divergence,
        [*tree.warnings, *player.warnings],
        # After a miss the output is only the agent's complaint about our 404.
        "" if player.miss else ended.output,
    )


def _divergence(player: Player, ended: Ended, run: Run, timeout: float, *, mended: bool) -> str:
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
