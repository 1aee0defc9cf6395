"""Run a test on revisions from git, with today's test files and that revision's app."""

import time
from dataclasses import replace
from functools import partial

from pytest_reproseed.builds.copy import Build, Copy
from pytest_reproseed.builds.fence import kept_away_from, widened
from pytest_reproseed.builds.history import AtRevision, Bisected, bisect, find_good
from pytest_reproseed.builds.repository import Changes, Repository
from pytest_reproseed.builds.suite import Suite, without_prose
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runner.child import Children
from pytest_reproseed.runner.item import ItemRunner
from pytest_reproseed.runner.messages import End, Expected, Fence, FileRun, Instructions
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.scrub.redaction import redact

_MOST_RUNS = 12
_LEAST_ACTION_MS = 10_000
_BY_HAND = (
    "the test uses an app that was started by hand, which stays the same in every revision. Start a good "
    "build too, and name it with --reproseed-control"
)


class _GiveUp(Exception):
    """Ends a search through the history. The message says why."""


class Revisions:
    def __init__(
        self,
        runner: ItemRunner,
        repository: Repository,
        children: Children,
        build_command: str | None,
        progress: Progress,
    ) -> None:
        item, config = runner.item, runner.item.config
        self.repository = repository
        self.suite = Suite(
            repository.top,
            item.path.parent.resolve() / item.path.name,
            config.inipath and config.inipath.resolve(),
            config.getini("python_files"),
        )
        self.last_run = FileRun(End.NOT_RUN)
        self.lets_it_stay = True
        """The pytest in which the test passes is kept for the controls."""
        self.fence: Fence | None = None
        """The revisions from now on run within it."""
        self._refused = ""
        self._knows_todays = False
        self._root = config.rootpath
        self._children = children
        self._build_command = build_command
        self._stack = runner.stack
        self._progress = progress
        self._copy: Copy | None = None
        self._count = 0

    @property
    def build(self) -> Build:
        """Return the revision that was laid out last."""
        assert self._copy
        return replace(self._copy.build, fence=self.fence)

    def lay_out(self, changes: Changes) -> Build:
        """Lay out a version in which a failure is to be minimized."""
        if lack := _lack_in(changes):
            raise ReproseedError(f"A failure in that version would show nothing, since {lack}.")
        return self._lay_out(changes)

    def _lay_out(self, changes: Changes) -> Build:
        self._children.dismiss()
        self._copy = self._copy or self._stack.enter_context(Copy.of(self.repository.top, self.repository))
        self._copy.show(changes)
        if self._build_command:
            self._copy.run(self._build_command, self._root)
        return self.build

    def app_at(self, commit: str) -> Changes:
        return self.suite.app_changes(self.repository.changes_to(commit))

    def run_at(self, commit: str, source: str, expected: Expected | None) -> AtRevision:
        """Leave that revision laid out, and how the test ended in `last_run`."""
        self._progress.say(f"running the test at {commit[:7]}")
        try:
            changes = self.app_at(commit)
        except ReproseedError as error:
            self.last_run = FileRun(End.NOT_RUN, message=str(error))
            return AtRevision.CANNOT_RUN
        verdict, first = self._run_with(changes, source, expected), self.last_run
        for guess in self.suite.with_todays_helpers(changes) if verdict is AtRevision.CANNOT_RUN else ():
            if (verdict := self._run_with(guess, source, expected)) is not AtRevision.CANNOT_RUN:
                return verdict
        self.last_run = first
        return verdict

    def _run_with(self, changes: Changes, source: str, expected: Expected | None) -> AtRevision:
        self._count += 1
        try:
            build = self._lay_out(changes)
        except (ReproseedError, OSError) as error:
            if not self._copy:
                raise ReproseedError(f"The project could not be copied: {error}") from None
            self.last_run = FileRun(End.NOT_RUN, message=" ".join(str(error).split()), output=str(error))
            return AtRevision.CANNOT_RUN
        # An old revision often lacks an element, and Playwright would wait half a minute for it.
        caps = (max(_LEAST_ACTION_MS, 2000 * self._children.own_run.seconds), float("inf"))
        run = self.last_run = self._children.run(
            source, Instructions(expected=expected, caps=caps, stays=self.lets_it_stay), build
        )
        if self.fence and run.refused:
            if not self._knows_todays:
                self._knows_todays = True
                self.fence = widened(self.fence, self._children.run(source, Instructions(expected=expected)))
                return self._run_with(changes, source, expected)
            self._refused = run.refused[0]
        if run.end is End.PASSED:
            return AtRevision.PASSES
        if lack := _lack_in(changes):
            self.last_run = replace(
                run, end=End.NOT_RUN, error="", message=lack, output=f"{run.output}\n{lack}"
            )
            return AtRevision.CANNOT_RUN
        return AtRevision.FAILS if run.at_expected_statement else AtRevision.CANNOT_RUN

    def find_good(
        self,
        tip: str,
        source: str,
        expected: Expected,
        seconds: float,
        here: AtRevision = AtRevision.FAILS,
    ) -> str:
        """Return a commit at which the test passes. Otherwise raise, with all that was tried.

        `here` is how it ends in the working tree, and so in any revision with the same app.
        """
        deadline, most = time.monotonic() + seconds, self._count + _MOST_RUNS
        known: list[tuple[Changes, AtRevision]] = [({}, here)]
        tried: dict[str, list[str]] = {}

        def probe(commit: str, *, heeds_prose: bool) -> AtRevision:
            try:
                changes = self.app_at(commit)
            except ReproseedError as error:
                tried.setdefault(str(error).rstrip("."), []).append(commit[:7])
                return AtRevision.CANNOT_RUN
            for other, verdict in known:
                may_guess = not heeds_prose and verdict is not AtRevision.PASSES
                if other == changes or (may_guess and without_prose(other) == without_prose(changes)):
                    return verdict
            if tried and (time.monotonic() > deadline or self._count >= most):
                raise _GiveUp(
                    "the search's share of the budget ran out. Name an older one with --reproseed-good"
                )
            known.append((changes, verdict := self.run_at(commit, source, expected)))
            tried.setdefault(redact(str(self.last_run))[:240], []).append(commit[:7])
            if verdict is not AtRevision.PASSES and self.last_run.used_a_running_app:
                raise _GiveUp(_BY_HAND)
            return verdict

        try:
            # A commit that changes only documents seldom matters, so it gets its turn last.
            for heeds_prose in (False, True):
                if good := find_good(self.repository, tip, partial(probe, heeds_prose=heeds_prose)):
                    return good
            ending = ""
        except _GiveUp as reason:
            ending = str(reason)
        parts = [f"at {', '.join(dict.fromkeys(commits))} {why}" for why, commits in tried.items()]
        parts += filter(None, [ending] if ending or tried else ["no revision has another version of the app"])
        hints = (
            []
            if ending == _BY_HAND
            else self._ways_out(any(verdict is AtRevision.FAILS for _, verdict in known[1:]))
        )
        raise ReproseedError(" ".join([f"No good build was found in git: {'; '.join(parts)}.", *hints]))

    def _ways_out(self, failed_alike: bool) -> list[str]:
        hints = [kept_away_from(redact(self._refused))] if self._refused else []
        if self.repository.is_shallow():
            hints.append("The clone is shallow: in CI, check out with `fetch-depth: 0`.")
        if failed_alike and not self._build_command:
            hints.append(
                "If the app has built assets, they were today's: set reproseed_build to make them anew."
            )
        return hints

    def first_bad(
        self, good: str | None, tip: str, source: str, expected: Expected, seconds: float, here: AtRevision
    ) -> Bisected | None:
        """Find the first commit up to `tip` at which the test fails. Return None if it passes at `tip`."""
        verdicts: dict[str, AtRevision] = {}
        self.lets_it_stay = False

        def probe(commit: str) -> AtRevision:
            if commit not in verdicts:
                verdicts[commit] = self.run_at(commit, source, expected)
            return verdicts[commit]

        if good == tip or (self.app_at(tip) and probe(tip) is AtRevision.PASSES):
            return None
        if verdicts.get(tip) is AtRevision.CANNOT_RUN:
            raise ReproseedError(f"At {tip[:7]} {self.last_run}.")
        if not (good and self.repository.is_ancestor(good, tip)):
            good = self.find_good(tip, source, expected, seconds, here)
        found = bisect(self.repository, good, tip, probe)
        # The bug may be in the very file that is missing there, and so be older.
        if (parent := self.repository.commit(f"{found.bad}^")) and (lack := _lack_in(self.app_at(parent))):
            raise ReproseedError(f"The test fails at {found.bad[:7]}, but for the commit before it {lack}.")
        return found


def _lack_in(changes: Changes) -> str:
    """Say which content is missing from that version, if any is."""
    names = sorted(name for name, file in changes.items() if file and file.is_pointer)
    return f"this clone lacks the content of {names[0]}. Get it with `git lfs fetch --all`" if names else ""
