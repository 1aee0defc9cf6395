"""The last stage: run the emitted test in a new pytest, give it its name, and write the report.

This waits for the end of the session, since a child that ran beside the suite's fixtures would compete for
their ports and databases. Only a file that ends as it must is allowed to stay.
"""

import os
import time
from contextlib import suppress
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

import pytest
from pydantic import BaseModel

from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import put_module, scratch_module, write_atomically
from pytest_reproseed.pipeline.checkpoint import UNFINISHED
from pytest_reproseed.report.folder import (
    FAILED_STATE,
    HAR,
    PAGE,
    RECIPE,
    REPAIR,
    REPORT,
    SCENARIO,
    SCREENSHOT,
    TRACE,
    our_files,
)
from pytest_reproseed.report.model import Finished, Report
from pytest_reproseed.report.page import write_page
from pytest_reproseed.report.summary import flags_to_repeat
from pytest_reproseed.runner.child import options_given, run_child, started_child
from pytest_reproseed.runner.interrupts import CtrlC
from pytest_reproseed.runner.item import ItemRunner
from pytest_reproseed.runner.messages import Expected, Instructions, secrets_of
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.scenario.secrets import remember, with_variables
from pytest_reproseed.scrub.redaction import redact_learned
from pytest_reproseed.subject.emitted import choose_path, earlier_tests, is_untouched, stamp
from pytest_reproseed.subject.standalone import MARK

_LABELS = {
    SCENARIO: "Scenario",
    TRACE: "Trace",
    SCREENSHOT: "Picture",
    HAR: "HAR",
    PAGE: "Page",
    REPAIR: "Patch",
}
# After that the usual run, at the end of the session, decides.
_EARLY_CHECK_SECONDS = 60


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

    def instructions(self, file: Path, *, must_pass: bool = False) -> Instructions:
        return Instructions(str(file), self.browser, self.expected, must_pass)


class PendingExport(BaseModel):
    """What a minimization leaves for the end of the session. It may have to cross xdist, or come from a child."""

    folder: Path
    report: Report
    test: EmittedTest | None = None


class EarlyCheck:
    """Runs the test that will probably be emitted, under a scratch name, while its result is being verified."""

    def __init__(self, runner: ItemRunner, test: EmittedTest) -> None:
        self._test = test
        path = runner.stack.enter_context(scratch_module(test.folder, stamp(test.failing_form, test.origin)))
        self._child = runner.stack.enter_context(started_child(runner.item.config, test.instructions(path)))

    def vouches_for(self, test: EmittedTest) -> bool:
        """Return whether these very bytes were run, and failed as they must."""
        is_same = (test.failing_form, test.expected) == (self._test.failing_form, self._test.expected)
        return is_same and not self._child.wait(_EARLY_CHECK_SECONDS).complaint()


def export(config: pytest.Config, minimized: PendingExport, ctrl_c: CtrlC, *, force: bool) -> Finished:
    report, folder, test = minimized.report.model_copy(deep=True), minimized.folder, minimized.test
    paths: dict[str, Path] = {}
    if test and report.status.has_test:
        began = time.monotonic()
        try:
            if not test.survives_ctrl_c:
                ctrl_c.check()
            paths["Test"] = _write_the_test(config, test, report, folder, force=force)
        except _Rejected as rejected:
            report.status, report.message = Status.ERROR, str(rejected)
        except (ReproseedError, OSError) as error:
            report.status, report.message = Status.ERROR, f"The test could not be written: {error}"
        except KeyboardInterrupt:
            ctrl_c.pressed = True
            report.status, report.message = Status.INTERRUPTED, UNFINISHED
        report.elapsed_ms += round((time.monotonic() - began) * 1000)
    # A child that minimized in another version has put the test in place there, and said the same.
    report.notes = list(dict.fromkeys(report.notes))
    report = report.redacted()
    # The job has reported a folder that cannot be written.
    with suppress(OSError):
        report.artifacts = [
            path.name for path in our_files(folder) if path.name not in (RECIPE, FAILED_STATE)
        ]
        try:
            write_page(report, folder, flags_to_repeat(options_given(config)))
            report.artifacts = sorted({*report.artifacts, PAGE})
        except Exception as error:
            report.warnings.append(f"{PAGE} could not be written: {type(error).__name__}: {error}")
        finally:
            report.write(folder)
        paths |= {label: folder / name for name, label in _LABELS.items() if name in report.artifacts}
        paths["Report"] = folder / REPORT
    return Finished(report, paths, folder)


class _Rejected(Exception):
    """The emitted test did not end as it must."""


def _write_the_test(
    config: pytest.Config, test: EmittedTest, report: Report, folder: Path, *, force: bool
) -> Path:
    # The child's output may hold them, and xdist's controller has not read the scenario.
    remember(secrets_of(test.expected))
    path = choose_path(test.folder, test.names, test.origin, config.rootpath, test.source, force=force)
    if not test.is_checked:
        _check(config, test, report, path, folder)
    _put_in_place(test, report, path, folder)
    report.test_path = Path(os.path.relpath(path, config.rootpath)).as_posix()
    report.test_source = test.source.partition(MARK)[0].rstrip() + "\n"
    for name, text in test.files.items():
        text, variables = with_variables(text)
        write_atomically(folder / name, text)
        if variables:
            report.notes.append(f"{name} holds no secret. To run it, set {', '.join(variables)}.")
    if report.was_seen_to_pass:
        (folder / FAILED_STATE).unlink(missing_ok=True)
    if not any(
        fnmatch(path.name, pattern) or path.match(pattern) for pattern in config.getini("python_files")
    ):
        report.warnings.append(
            f"python_files does not match {path.name}, so a plain pytest will not collect it."
        )
    return path


def _check(config: pytest.Config, test: EmittedTest, report: Report, path: Path, folder: Path) -> None:
    seconds = 300 + 3 * test.runs * max(replay.ms for replay in report.replays) / 1000

    def run(text: str, name: str, *, must_pass: bool = False) -> None:
        report.counts.export_runs += 1
        with scratch_module(path.parent, stamp(text, test.origin)) as draft:
            ran = run_child(config, test.instructions(draft, must_pass=must_pass), seconds)
        if complaint := ran.complaint():
            write_atomically(folder / "minimized.rejected.txt", redact_learned(test.source))
            raise _Rejected(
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


def _put_in_place(test: EmittedTest, report: Report, path: Path, folder: Path) -> None:
    """The file gets its name in one step, so that a kill leaves either the old test or the checked new one."""
    text = stamp(test.source, test.origin).encode()
    if path.exists() and (before := path.read_bytes()) != text:
        kind = "edited" if not is_untouched(path) else "" if report.status.verified else "earlier"
        if kind:
            backups = (folder / f"{path.name}.{kind}-{n}.txt" for n in count(1))
            write_atomically(backup := next(free for free in backups if not free.exists()), before)
            report.notes.append(f"The {kind} {path.name} was copied to {backup.name} in the run's folder.")
    put_module(path, text)
    for other in earlier_tests(path.parent, test.origin):
        if other != path:
            report.notes.append(f"{other.name} stays, since this is no verified result for its failure.")
