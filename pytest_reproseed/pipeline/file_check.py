"""Run the emitted test in a new pytest. The replays show that its steps fail, and not that the file does.

During a minimization that goes through `FileChecks`. A file that has not passed there by the end is run once the
suite's fixtures have ended, since they may have held its ports and databases.
"""

from collections.abc import Callable
from pathlib import Path

import pytest
from pydantic import BaseModel

from pytest_reproseed.files import scratch_module, write_atomically
from pytest_reproseed.report.model import Report
from pytest_reproseed.runner.child import Children, run_child
from pytest_reproseed.runner.messages import Expected, FileRun, Instructions
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.scrub.redaction import redact, redact_known
from pytest_reproseed.subject.emitted import stamp


class EmittedTest(BaseModel):
    folder: Path
    names: list[str]
    origin: str
    source: str
    regression: str | None = None
    """If `source` is a defect test, this has the same steps with the intended behaviour asserted."""
    expected: Expected
    browser: str | None = None
    runs: int = 1
    files: dict[str, str] = {}
    """These are for the run's folder."""
    has_failed_as_it_must: bool = False
    is_checked: bool = False
    """It has had all of its checks, in the version of the project where it fails."""
    survives_ctrl_c: bool = False
    """Ctrl-C came when nothing that the test depends on was left to do."""

    @property
    def failing_form(self) -> str:
        """Only a failure shows its reason, so a defect test is first run as a regression test."""
        return self.regression or self.source

    @property
    def failing_file(self) -> str:
        return stamp(self.failing_form, self.origin)


class FileChecks:
    """Bytes that have failed as they must are not run a second time."""

    def __init__(self, children: Children) -> None:
        self.has_shown_the_failure = False
        """A new pytest has shown it, so it needs no earlier test."""
        self._children = children
        self._started: dict[str, Callable[[], FileRun]] = {}
        self._sound: dict[str, FileRun] = {}

    def start(self, test: EmittedTest) -> bool:
        """Run it beside other work if that is possible, and return whether it is under way."""
        key = _key(test)
        is_new = (
            key not in self._started and key not in self._sound and redact_known(test.source) == test.source
        )
        if is_new and (wait := self._children.start(test.failing_file, Instructions(expected=test.expected))):
            self._started[key] = wait
        return key in self._started

    def vouch_for(self, test: EmittedTest) -> bool:
        """Return whether these very bytes were run, and failed as they must."""
        if wait := self._started.pop(_key(test), None):
            self._note(test, wait())
        return _key(test) in self._sound

    def disregard(self, test: EmittedTest) -> None:
        """Other work may have disturbed its run, or been disturbed by it."""
        self.vouch_for(test)
        self._sound.pop(_key(test), None)

    def run(self, test: EmittedTest) -> FileRun:
        if self.vouch_for(test):
            return self._sound[_key(test)]
        return self._note(test, self._children.run(test.failing_file, Instructions(expected=test.expected)))

    def _note(self, test: EmittedTest, run: FileRun) -> FileRun:
        self.has_shown_the_failure = run.as_expected
        # Whatever still listens on its ports may be this session's own server.
        if not (run.complaint() or run.foreign_ports):
            self._sound[_key(test)] = run
        return run


def _key(test: EmittedTest) -> str:
    return f"{test.expected}\n{test.origin}\n{test.failing_form}"


class Rejected(Exception):
    """The emitted test did not end as it must."""


def check_at_last(config: pytest.Config, test: EmittedTest, report: Report, path: Path, folder: Path) -> None:
    """Make the runs that the test still lacks. It is to stand at `path`, and `folder` is the run's."""
    seconds = 300 + 3 * test.runs * max(replay.ms for replay in report.replays) / 1000

    def run(text: str, name: str, *, must_pass: bool = False) -> None:
        report.counts.export_runs += 1
        with scratch_module(path.parent, stamp(text, test.origin)) as draft:
            ran = run_child(config, Instructions(str(draft), test.browser, test.expected, must_pass), seconds)
        if complaint := ran.complaint():
            write_atomically(folder / "minimized.rejected.txt", redact(test.source))
            raise Rejected(
                f"The result reproduced in every replay, but when {name} was run in a new pytest, {complaint}. "
                "It may rest on state that leaks from other tests. It was not kept; its text is in the run's folder.\n"
                + ran.output.replace(draft.stem, path.stem)
            )

    if not test.has_failed_as_it_must:
        Progress(config, report.node_id).say(f"running the test emitted for {report.node_id}")
        run(
            test.failing_form, f"{path.name}, written as a regression test," if test.regression else path.name
        )
    if test.regression:
        run(test.source, f"the defect test {path.name}", must_pass=True)
