"""The good build: the user's command, a revision from git, or the working tree once the bug is fixed."""

import os
import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_reproseed.builds.copy import Build
from pytest_reproseed.builds.fence import fence_around_the_tests
from pytest_reproseed.builds.history import AtRevision
from pytest_reproseed.builds.revisions import Revisions
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.result import Misled, Status, Stop
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import SCRATCH_PREFIX
from pytest_reproseed.runner.child import Children, instructions_of
from pytest_reproseed.runner.messages import End, Expected, FileRun, Instructions

SEARCH_SHARE = 0.2
"""This share of the budget's seconds may go into looking through the history."""

_FIRST_SECONDS = 900
_PLACEHOLDER = re.compile(r"""'\{\}'|"\{\}"|\{\}""")
_CD = re.compile(r"""(?:^|[;&(]\s*)(?:cd|pushd)\s+((?:"[^"]*"|'[^']*'|\\.|[^\s;&|()"'])+)\s*(?=&&|;)""")


@dataclass(frozen=True)
class Command:
    text: str
    folder: Path
    """It runs the test in this folder."""

    @classmethod
    def parse(cls, text: str, start: Path) -> "Command":
        for found in _CD.finditer(_PLACEHOLDER.split(text)[0]):
            word = "".join(shlex.split(found[1], posix=os.name != "nt"))
            start = (start / os.path.expanduser(os.path.expandvars(word))).resolve()
        return cls(text, start)

    def moved_to(self, folder: Path) -> "Command":
        before = _PLACEHOLDER.split(self.text)[0]
        staying = _CD.sub(
            lambda found: found[0].removesuffix(found.string[found.start(1) : found.end()]) + ". ", before
        )
        return Command(f"cd {_quoted(folder)} && {staying}{self.text.removeprefix(before)}", folder)

    def running(self, test: Path) -> str:
        return _PLACEHOLDER.sub(lambda _: _quoted(test), self.text)


def _quoted(path: Path) -> str:
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))


class GoodBuild:
    """This runs test files on a version of the app that does not have the bug.

    The pytest in which the whole test passed stays, and runs the candidates. The result must also pass in a new one.
    """

    def __init__(
        self,
        children: Children,
        build: Build,
        allow: tuple[str, ...] | None,
        command: Command | None = None,
        revision: str | None = None,
        passed: tuple[str, FileRun] | None = None,
    ) -> None:
        """`passed` is a file that passed while the build was being chosen, and how that went.

        `allow` is for the gateway, by which a wait ends once the page is at rest. With None, every wait is sat out.
        """
        self.revision = revision
        self.tree = build
        """It has these files. A command that goes to no other folder has the working tree's."""
        self.leftovers = set(passed[1].leftovers if passed else ())
        """It has read these files after an earlier run had written them."""
        self._children = children
        self._allow = allow
        self._command = command
        self._has_passed = self._whole = passed[0] if passed else None
        self._first_pass = passed[1] if passed else None
        self._can_fail = False
        self._passed_while_staying: set[str] = set()
        self._is_repeatable = False
        self.in_use_since = time.time() - (passed[1].seconds if passed else 0)
        """Its files were laid out and built before this time of day."""

    def replay(self, source: str) -> Outcome:
        if source == self._has_passed:
            self._has_passed = None
            return Outcome.passed()
        if self._children.has_a_staying_child and (outcome := self._replay_while_staying(source)):
            return outcome
        is_first, self._whole = not self._whole, self._whole or source
        run = self._run(source, stays=is_first)
        if self._passed(run):
            self.leftovers.update(run.leftovers)
            self._can_fail |= Path(run.file).name.startswith(SCRATCH_PREFIX)
            self._require_that_it_can_fail()
            self._first_pass = self._first_pass or run
            return Outcome.passed()
        could_not_start = run.end is End.NOT_RUN and not (self._command or run.error)
        if self._first_pass and (run.end is End.FIXTURE_FAILED or could_not_start):
            raise ReplayError(f"On the good build, {run}.\n{run.output}")
        ending = "did not end" if run.end is End.HUNG else f"exited with {run.exit_code}"
        return Outcome.broken(
            detail=f"`{self._command.text if self._command else 'pytest'}` {ending}:\n{run.output}"
        )

    def passes_in(self, source: str, copy: Build) -> bool:
        """Return whether a test passes in that copy of its files."""
        command = self._command and self._command.moved_to(
            Build(self.tree.folder, copy.folder).place(self._command.folder)
        )
        return self._passed(
            self._children.run(source, None, copy, command=command.running if command else None)
        )

    def _passed(self, run: FileRun) -> bool:
        # The user's command may start a pytest that does not have this plugin.
        return run.end is End.PASSED if run.has_run or not self._command else run.exit_code == 0

    @property
    def is_apart(self) -> bool:
        """Return whether it has a folder of its own, and was not seen to read what this session wrote."""
        is_own = (Path(path).is_relative_to(self.tree.folder) for path in self.leftovers)
        return bool(not self._command and self._first_pass and all(is_own))

    def needs_a_new_pytest(self) -> bool:
        """End the pytest that has stayed, and return whether any verdict rests on it."""
        self._children.dismiss()
        rests_on_it, self._passed_while_staying = bool(self._passed_while_staying), set()
        return rests_on_it

    def _replay_while_staying(self, source: str) -> Outcome | None:
        """Return None if a new pytest has to decide."""
        run = self._run_while_staying(source)
        if run.end is End.PASSED:
            self._passed_while_staying.add(source)
            return Outcome.passed()
        if source in self._passed_while_staying:
            self.needs_a_new_pytest()
            raise Misled("A list passed on the good build and then did not.")
        # If the whole test no longer passes there either, an earlier run has left something behind.
        if run.end is End.FAILED and run.stays and source != self._whole and not self._is_repeatable:
            self._is_repeatable = self._run_while_staying(str(self._whole)).end is End.PASSED
        if run.end is End.FAILED and self._is_repeatable and source != self._whole:
            return Outcome.broken(detail=f"On the good build the test fails: {run.error}: {run.message}")
        self._children.dismiss()
        return None

    def _run_while_staying(self, source: str) -> FileRun:
        longest_wait = self._first_pass.longest_wait if self._first_pass else None
        hurried = Instructions(
            caps=(float("inf"), float("inf")), gateway_allows=self._allow, longest_wait=longest_wait
        )
        told = Instructions() if self._allow is None else hurried
        return self._children.run_in_the_staying_child(source, told, self.tree, self._time_limit())

    def _time_limit(self) -> float:
        """A candidate that lacks the way out of a loop never ends where the bug does not end it."""
        return 30 + 4 * self._first_pass.seconds if self._first_pass else _FIRST_SECONDS

    def fails(self, source: str) -> bool:
        """Return whether a test ran on the good build and failed."""
        run = self._run(source)
        return run.end is End.FAILED if run.has_run else bool(run.exit_code)

    def _require_that_it_can_fail(self) -> None:
        if self._can_fail or not self._command:
            return
        if self._run("def test_must_fail():\n    assert False\n").exit_code == 0:
            raise Stop(
                Status.ERROR,
                "The control command succeeds even for a test that always fails, so it shows nothing. "
                "It must run the file {} and exit with pytest's code.",
            )
        self._can_fail = True

    def _run(self, source: str, *, stays: bool = False) -> FileRun:
        return self._children.run(
            source,
            Instructions(stays=stays),
            None if self.tree.folder == self.tree.home else self.tree,
            seconds=self._time_limit(),
            command=self._command.running if self._command else None,
        )


class GoodBuildFinder:
    def __init__(
        self,
        item: pytest.Function,
        children: Children,
        revisions: Revisions | None,
        good: str,
        control: str | None,
        allow: tuple[str, ...] | None,
    ) -> None:
        """`good` and `control` are the values of the options with those names."""
        self.why_none = ""
        """If the history was searched in vain, this says what was tried."""
        self._item = item
        self._children = children
        self._revisions = revisions
        self._home = revisions.repository.top if revisions else item.config.rootpath.resolve()
        self._good = good
        self._control = control
        self._allow = allow
        self._named: GoodBuild | None = None
        self._found: GoodBuild | None = None

    def named(self, whole: Callable[[], str]) -> GoodBuild | None:
        """Return the good build that the user named, if there is one. `whole` writes the whole test."""
        if self._named:
            return self._named
        if there := instructions_of(self._item.config).minimize:
            self._named = GoodBuild(self._children, Build(Path(there.folder), Path(there.home)), self._allow)
        elif self._control:
            start = self._item.config.invocation_params.dir.resolve()
            command = Command.parse(self._control, start)
            self._named = GoodBuild(self._children, self._build_at(command.folder), self._allow, command)
        elif self._good not in ("auto", "none"):
            self._named = self._at(self._good, whole())
        return self._named

    def from_history(
        self, whole: Callable[[], str], expected: Expected, budget_seconds: float, permitted: list[str]
    ) -> GoodBuild | None:
        """Look in git. That is for a reliable failure only, since a flaky test passes anywhere by luck.

        Old code may reach the `permitted` servers, and what today's test is heard to use.
        """
        if self._good != "auto" or self._found or self.why_none:
            return self._found
        if not (self._revisions and (head := self._revisions.repository.commit("HEAD"))):
            self.why_none = (
                "No good build was looked for, since the test is in no git repository with commits."
            )
            return None
        try:
            self._revisions.fence = fence_around_the_tests(permitted)
            commit = self._revisions.find_good(
                head, source := whole(), expected, SEARCH_SHARE * budget_seconds
            )
        except ReproseedError as error:
            self.why_none = str(error)
            return None
        passed = (source, self._revisions.last_run)
        self._found = GoodBuild(self._children, self._revisions.build, self._allow, None, commit, passed)
        return self._found

    def _at(self, revision: str, whole: str) -> GoodBuild:
        if not self._revisions:
            raise Stop(Status.ERROR, "--reproseed-good needs the test to be in a git repository.")
        try:
            commit = self._revisions.repository.require_commit(revision, "--reproseed-good")
            verdict = self._revisions.run_at(commit, whole, None)
        except ReproseedError as error:
            raise Stop(Status.ERROR, str(error)) from None
        run = self._revisions.last_run
        if verdict is not AtRevision.PASSES:
            hint = (
                " It uses an app that was started by hand: see --reproseed-control." * run.used_a_running_app
            )
            raise Stop(
                Status.ERROR,
                f"{revision} is no good build, because the whole test must pass there.{hint}\n{run.output or run}",
            )
        return GoodBuild(self._children, self._revisions.build, self._allow, None, commit, (whole, run))

    def _build_at(self, there: Path) -> Build:
        """In `cd ../good && pytest {}`, the file must lie in that folder, or it would import the buggy code."""
        config, here = self._item.config, self._item.path.parent.resolve()
        start = config.invocation_params.dir.resolve()
        if there == start or here.is_relative_to(there):
            return Build(self._home, self._home)
        # The command may go to the other checkout's top, or to the same place in it.
        for ours in (start, config.rootpath.resolve(), self._home, here):
            if here.is_relative_to(ours) and (there / here.relative_to(ours)).is_dir():
                while ours != self._home and ours.is_relative_to(self._home) and ours.name == there.name:
                    ours, there = ours.parent, there.parent
                return Build(ours, there)
        return Build(self._home, self._home)
