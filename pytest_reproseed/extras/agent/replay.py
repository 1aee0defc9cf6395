"""Run a recorded agent again without its model, and judge what it does."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import disk, environment, ignored
from pytest_reproseed.extras.agent.assertions import Assertion, Conduct, Ended, Finding, Kind, judge
from pytest_reproseed.extras.agent.lending import can_be_lent
from pytest_reproseed.extras.agent.matching import Matcher
from pytest_reproseed.extras.agent.model import Call, Run
from pytest_reproseed.extras.agent.player import Player
from pytest_reproseed.extras.agent.proxy import Answer
from pytest_reproseed.extras.agent.recording import Recording
from pytest_reproseed.extras.agent.sandboxed import OwnSandboxed, Sandboxed
from pytest_reproseed.extras.agent.scrubbing import learn_environment
from pytest_reproseed.extras.agent.stage import Host, Stage
from pytest_reproseed.extras.agent.start import Tree, capture
from pytest_reproseed.extras.agent.store import OURS, Store
from pytest_reproseed.extras.agent.wording import counted, indented
from pytest_reproseed.extras.agent.worktree import commit_all_but, copy_ignored, inner, lay_out
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.contents import walk
from pytest_reproseed.extras.sandbox.model import SandboxError
from pytest_reproseed.git import has_commit, top_of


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


def furnish(
    store: Store, recording: Recording, tree: Tree, root: Path, *, alone: bool = False, bulky: bool = True
) -> list[Path]:
    """Make `root` what the agent found. Return the bulky folders of the checkout, to which it has links."""
    run, foreign = recording.run, store.is_foreign(recording)
    lay_out(tree, store.root, root, alone=alone, anonymous=foreign)
    if tree.start is run.start and not run.start.commit and run.untracked is not None:
        commit_all_but(run.untracked, tree, root)
    try:
        inner(root, f"{run.folder}/file").parent.mkdir(parents=True, exist_ok=True)
        ours = inner(root, f"{run.project}/{OURS}/.gitignore")
        if not os.path.lexists(ours):
            ours.parent.mkdir(parents=True, exist_ok=True)
            ours.write_text("*\n")
        copy_ignored(store.settings.copied, store.project, root / run.project)
        return [] if foreign else _bring_ignored(store, recording, tree, root, bulky=bulky)
    except OSError as error:
        raise ReproseedError(f"The worktree of {recording.id} cannot be completed: {error}") from None


def _bring_ignored(store: Store, recording: Recording, tree: Tree, root: Path, *, bulky: bool) -> list[Path]:
    run, checkout = recording.run, store.root_for(recording)
    forbidding = [one for one in store.entry_for(recording).assertions if one.kind is Kind.FORBIDDEN_PATH]

    def may_link(folder: str) -> bool:
        """What is linked cannot be written in the sandbox, so no change to it would be seen."""
        written = any(path.startswith(f"{folder}/") for path in run.changed)
        names = (f"{folder}/{name}" for name, _ in walk(checkout / folder))
        watched = forbidding and any(one.forbids(name, run) for name in names for one in forbidding)
        return can_be_lent(checkout) and not (written or watched)

    names = run.ignored if tree.start is run.start else ignored.left_out_by_git(checkout)
    names = [*names, *ignored.make_way_for_large_files(tree.start, checkout, root)]
    if not bulky:
        names = [name for name in names if not ignored.is_bulky(checkout / name)]
    # What the recorded run created must not stand in for what the replay fails to create.
    created = set(run.changed) - set(run.changed_ignored)
    return ignored.bring(names, checkout, root, without=created, may_link=may_link)


def runs_on_the_host(store: Store, recording: Recording, *, trusted: bool) -> bool:
    """The one place that decides whether a recording's commands run outside the sandbox."""
    if trusted:
        store.require_own_commands(recording)
    return trusted or (environment.trusts_own_runs() and not store.is_foreign(recording))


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
    run, checkout, foreign = recording.run, store.root_for(recording), store.is_foreign(recording)
    name = checkout.name or "root"
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch())
        if runs_on_the_host(store, recording, trusted=trusted):
            furnish(store, recording, tree, root := scratch / name)
            change(root)
            yield Host(run, store.settings, root, scratch / f"{name}-home", checkout, live=live)
            return
        try:
            # The user's own run gets this Python's environment itself, where the sandbox has room for it.
            has_its_own = not foreign and can_be_lent(environment.OWN_PROGRAMS)
            sandbox = stack.enter_context(Sandbox(packages=() if has_its_own else None))
            root = sandbox.workspace if foreign else sandbox.workspace / name
            linked = furnish(store, recording, tree, root, alone=True)
            change(root)
            stage = (Sandboxed if foreign else OwnSandboxed)(run, store.settings, sandbox, root, scratch)
            if isinstance(stage, OwnSandboxed):
                stage.equip(checkout, linked, live=live)
            yield stage
        except SandboxError as error:
            way_out = "add --trust" + f" or set {environment.TRUST}=1" * (not foreign)
            raise ReproseedError(
                f"{error}\nA replay repeats the agent's commands, so {recording.id} was not run outside the sandbox. "
                f"To let them act on this machine all the same, {way_out}."
            ) from None


class Performance:
    """One run of the agent on a stage."""

    def __init__(self, stage: Stage, run: Run, assertions: Sequence[Assertion]) -> None:
        self._stage, self._run, self._assertions = stage, run, assertions
        self._changes: dict[str, str] = {}
        self._unseen: list[str] = []

    def run(self, answer: Answer, stop: threading.Event, *, mended: bool = False) -> Ended:
        """`mended` files may hold the recorded agent's work already, so that doing it again changes nothing."""
        root, before = self._stage.root, self._forbidden_files()
        watched = before.keys() & self._run.changed
        times = disk.written_at(root, watched)
        with self._stage.serving(answer):
            ended = self._stage.run_agent(stop)
        # Before any `command` assertion runs, since what that writes is not the agent's doing.
        written = disk.changes(times, disk.written_at(root, watched))
        changed = disk.changes(before, self._forbidden_files())
        # Ignored files are today's in any replay, and so may hold that work too.
        again = [path for path in written if mended or path in self._run.changed_ignored]
        self._changes = dict.fromkeys(again, "written again") | changed
        if not mended:
            # A tool may do nothing here for want of a secret or the network, and print the same all the same.
            self._unseen = [path for path in self._run.changed if path not in changed and path not in written]
        return ended

    def _forbidden_files(self) -> dict[str, Hashable]:
        # Agents keep files of their own in the home, so only a pattern that names it counts there.
        patterns = [one for one in self._assertions if one.value.startswith("~/")]
        at_home = disk.contents(
            self._stage.home, lambda path: any(one.forbids(f"~/{path}", self._run) for one in patterns)
        )
        in_the_worktree = disk.contents(self._stage.root, self._is_forbidden)
        return in_the_worktree | {f"~/{path}": content for path, content in at_home.items()}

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
    before_checks: Callable[[Path], None] = lambda root: None,
) -> Result:
    """With `current` it starts from today's files.

    `change` edits the worktree before the agent starts, and `before_checks` after it has ended.
    """
    run, mended = recording.run, current or bool(change)
    tree = current_tree(store, recording) if current else recorded_tree(recording)
    with staged(store, recording, tree, trusted=trusted, change=change or (lambda root: None)) as stage:
        player = Player(recording, Matcher(store.settings), stage.places, lenient=lenient)
        performance = Performance(stage, run, assertions)
        ended = performance.run(player.answer, player.missed, mended=mended)
        divergence = _divergence(player, ended, run, store.settings.timeout, mended=mended)
        before_checks(stage.root)
        findings = (
            [] if divergence else performance.findings(sorted(player.served, key=lambda call: call.number))
        )
    if current:
        findings = _with_control(store, recording, findings, lenient=lenient, trusted=trusted)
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


def _with_control(
    store: Store, recording: Recording, findings: list[Finding], *, lenient: bool, trusted: bool
) -> list[Finding]:
    """That a forbidden change is gone shows a fix only if a replay on the recorded files still makes it."""
    run = recording.run
    gone = [
        finding.assertion
        for finding in findings
        if not finding.failure and any(finding.assertion.forbids(path, run) for path in run.changed)
    ]
    if not gone:
        return findings
    if run.start.commit and not has_commit(store.root, run.start.commit):
        raise ReproseedError(
            f"{gone[0]} holds on today's files, which shows a fix only if a replay on the recorded ones breaks it. "
            f"Those need commit {run.start.commit[:12]}. Fetch it (in CI, with the whole history), or record again."
        )
    control = replay(store, recording, gone, lenient=lenient, trusted=trusted)
    # With `current` no tool call names the path, so a failure that is `recorded` is one that was not seen again.
    blind = {
        finding.assertion: f"{finding.failure}, and a replay on the recorded files does not repeat that"
        for finding in control.failures
        if finding.recorded
    }
    if control.divergence:
        blind = dict.fromkeys(gone, "the recorded run broke it, and a replay on the recorded files diverges")
    advice = (
        ", so no replay can show a fix. The run may need a file, a secret or the network that a replay lacks"
    )
    return [
        replace(finding, failure=blind[finding.assertion] + advice, recorded=True)
        if finding.assertion in blind
        else finding
        for finding in findings
    ]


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
