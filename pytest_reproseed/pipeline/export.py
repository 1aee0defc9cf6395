"""The last stage, at the end of the session: give the checked test its name, and write the report."""

import os
import time
from contextlib import suppress
from fnmatch import fnmatch
from hashlib import sha256
from pathlib import Path

import pytest
from pydantic import BaseModel

from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import keep_out_of_git, put_module, write_atomically
from pytest_reproseed.pipeline.checkpoint import UNFINISHED
from pytest_reproseed.pipeline.file_check import EmittedTest, Rejected, check_at_last
from pytest_reproseed.report.folder import (
    BACKUPS,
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
from pytest_reproseed.runner.child import options_given
from pytest_reproseed.runner.interrupts import CtrlC
from pytest_reproseed.runner.messages import secrets_of
from pytest_reproseed.scenario.secrets import remember, with_variables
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


class PendingExport(BaseModel):
    """What a minimization leaves for the end of the session. It may have to cross xdist, or come from a child."""

    folder: Path
    report: Report
    test: EmittedTest | None = None
    state_leaks: bool = False


def export(config: pytest.Config, minimized: PendingExport, ctrl_c: CtrlC, *, force: bool) -> Finished:
    report, folder, test = minimized.report.model_copy(deep=True), minimized.folder, minimized.test
    paths: dict[str, Path] = {}
    if test and report.status.has_test:
        began = time.monotonic()
        try:
            if not test.survives_ctrl_c:
                ctrl_c.check()
            paths["Test"] = _write_the_test(config, test, report, folder, force=force)
        except Rejected as rejected:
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


def _write_the_test(
    config: pytest.Config, test: EmittedTest, report: Report, folder: Path, *, force: bool
) -> Path:
    # The child's output may hold them, and xdist's controller has not read the scenario.
    remember(secrets_of(test.expected))
    path = choose_path(test.folder, test.names, test.origin, config.rootpath, test.source, force=force)
    if not test.is_checked:
        check_at_last(config, test, report, path, folder)
    _put_in_place(test, report, path, config.rootpath)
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


def _put_in_place(test: EmittedTest, report: Report, path: Path, root: Path) -> None:
    """The file gets its name in one step, so that a kill leaves either the old test or the checked new one."""
    text = stamp(test.source, test.origin).encode()
    if path.exists() and (before := path.read_bytes()) != text:
        kind = "edited" if not is_untouched(path) else "" if report.status.verified else "earlier"
        if kind:
            backup = f"{BACKUPS}/{path.name}.{kind}-{sha256(before).hexdigest()[:8]}.txt"
            keep_out_of_git((root / BACKUPS).parent)
            write_atomically(root / backup, before)
            report.notes.append(f"The {kind} {path.name} was copied to {backup}.")
    put_module(path, text)
    for other in earlier_tests(path.parent, test.origin):
        if other != path:
            report.notes.append(f"{other.name} stays, since this is no verified result for its failure.")
