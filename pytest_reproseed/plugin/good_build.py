"""The good build: the user's command, a revision from git, or the working tree once the bug is fixed."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.builds.build import Build
from pytest_reproseed.builds.history import Showing
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Replay, ReplayError
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.plugin.children import Child, orders_of
from pytest_reproseed.plugin.fresh_runs import FreshRuns
from pytest_reproseed.plugin.revisions import Revisions
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.subject.file_run import End

SEARCH_SHARE = 0.2
"""Of the budget's seconds, for looking through the history."""

_FIRST_SECONDS = 900
_PLACEHOLDER = re.compile(r"""'\{\}'|"\{\}"|\{\}""")
_CD = re.compile(r"""(?:^|[;&(]\s*)(?:cd|pushd)\s+((?:"[^"]*"|'[^']*'|\\.|[^\s;&|()"'])+)\s*(?=&&|;)""")


@dataclass
class _Good:
    build: Build | None
    command: str | None = None
    has_passed: str | None = None
    """A file that passed while the build was being chosen."""
    seconds: float | None = None
    """How long the first test that passed there took."""


class GoodBuilds:
    def __init__(
        self, item: pytest.Function, settings: Settings, runs: FreshRuns, revisions: Revisions | None
    ) -> None:
        self.revision: str | None = None
        self.why_none = ""
        self._item = item
        self._settings = settings
        self._runs = runs
        self._revisions = revisions
        self._good: _Good | None = None
        self._can_fail = False

    def given(self, source_of: Callable[[Steps], str], whole: Steps) -> Replay | None:
        """Return replays on the good build that the user named, if there is one."""
        settings = self._settings
        if fixed := orders_of(self._item.config).get("fixed"):
            self._good = _Good(Build(*map(Path, fixed)))
        elif settings.control:
            self._good = _Good(self._folder_in(settings.control), settings.control)
        elif settings.good in ("auto", "none"):
            self._good, self.revision = None, None
        elif not self.revision:
            self._good = self._at(settings.good, source_of(whole))
        return self._replay(source_of)

    def found(
        self,
        source_of: Callable[[Steps], str],
        whole: Steps,
        expected: Mapping[str, Any],
        budget_seconds: float,
    ) -> Replay | None:
        """Also look in git. That is for a reliable failure only: a flaky test passes anywhere by luck."""
        if self._settings.good != "auto" or self._settings.control or "fixed" in orders_of(self._item.config):
            return self.given(source_of, whole)
        if self.revision or self.why_none:
            return self._replay(source_of)
        if not (self._revisions and (head := self._revisions.repository.commit("HEAD"))):
            self.why_none = (
                "No good build was looked for, since the test is in no git repository with commits."
            )
            return None
        source = source_of(whole)
        try:
            self.revision = self._revisions.find_good(head, source, expected, SEARCH_SHARE * budget_seconds)
        except ReproseedError as error:
            self.why_none = str(error)
            return None
        self._good = _Good(self._revisions.build, None, source, self._revisions.last_run.seconds)
        return self._replay(source_of)

    def fails(self, source: str) -> bool:
        """Return whether a test ran on the good build and failed."""
        child = self._run(source)
        # The user's command may start a pytest that does not have this plugin.
        return child.file_run().end is End.FAILED if _has_run(child) else bool(child.code)

    def _at(self, revision: str, source: str) -> _Good:
        if not self._revisions:
            raise Stop(Status.ERROR, "--reproseed-good needs the test to be in a git repository.")
        try:
            commit = self._revisions.repository.require_commit(revision, "--reproseed-good")
            showing = self._revisions.run_at(commit, source, None)
        except ReproseedError as error:
            raise Stop(Status.ERROR, str(error)) from None
        run = self._revisions.last_run
        if showing is not Showing.PASSES:
            hint = (
                " It uses an app that was started by hand: see --reproseed-control." * run.used_a_running_app
            )
            raise Stop(
                Status.ERROR,
                f"{revision} is no good build, because the whole test must pass there.{hint}\n{run.output or run}",
            )
        self.revision = commit
        return _Good(self._revisions.build, None, source, run.seconds)

    def _folder_in(self, command: str) -> Build | None:
        """In `cd ../good && pytest {}`, the file must lie in that folder, or it would import the buggy code."""
        config, here = self._item.config, self._item.path.parent.resolve()
        there = start = config.invocation_params.dir.resolve()
        for found in _CD.finditer(_PLACEHOLDER.split(command)[0]):
            word = "".join(shlex.split(found[1], posix=os.name != "nt"))
            there = (there / os.path.expanduser(os.path.expandvars(word))).resolve()
        if there == start or here.is_relative_to(there):
            return None
        # The command may go to the other checkout's top, or to the same place in it.
        for ours in (start, config.rootpath.resolve(), self._runs.home, here):
            if here.is_relative_to(ours) and (there / here.relative_to(ours)).is_dir():
                while (
                    ours != self._runs.home
                    and ours.is_relative_to(self._runs.home)
                    and ours.name == there.name
                ):
                    ours, there = ours.parent, there.parent
                return Build(ours, there)
        return None

    def _replay(self, source_of: Callable[[Steps], str]) -> Replay | None:
        def replay(steps: Steps, phase: Phase) -> Outcome:
            return self._outcome(source_of(steps))

        return replay if self._good else None

    def _outcome(self, source: str) -> Outcome:
        good = self._good
        assert good
        if source == good.has_passed:
            good.has_passed = None
            return Outcome.passed()
        child = self._run(source)
        run = child.file_run()
        passed = run.end is End.PASSED if _has_run(child) or not good.command else child.code == 0
        if passed and good.command:
            self._require_that_it_can_fail()
        if passed:
            good.seconds = good.seconds or child.seconds
            return Outcome.passed()
        if good.seconds and (
            run.end is End.FIXTURE_FAILED or (not good.command and not run.error and run.end is End.NOT_RUN)
        ):
            raise ReplayError(f"On the good build, {run}.\n{child.output}")
        ending = "did not end" if child.code is None else f"exited with {child.code}"
        return Outcome.broken(detail=f"`{good.command or 'pytest'}` {ending}:\n{child.output}")

    def _require_that_it_can_fail(self) -> None:
        if not self._can_fail and self._run("def test_must_fail():\n    assert False\n").code == 0:
            raise Stop(
                Status.ERROR,
                "The control command succeeds even for a test that always fails, so it shows nothing. "
                "It must run the file {} and exit with pytest's code.",
            )
        self._can_fail = True

    def _run(self, source: str) -> Child:
        good = self._good
        assert good

        def command(path: Path) -> str:
            word = f'"{path}"' if os.name == "nt" else shlex.quote(str(path))
            return _PLACEHOLDER.sub(lambda _: word, good.command or "")

        # A candidate that lacks the way out of a loop never ends where the bug does not end it.
        seconds = 30 + 4 * good.seconds if good.seconds else _FIRST_SECONDS
        return self._runs.run_in(
            good.build, source, seconds=seconds, command=command if good.command else None
        )


def _has_run(child: Child) -> bool:
    """Return whether the witness saw a test. It sees none under xdist, or where the plugin is missing."""
    run = child.file_run()
    return run.end not in (End.NOT_RUN, End.HUNG) or bool(run.error)
