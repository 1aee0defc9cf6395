"""The end of a run, once the suite's fixtures are gone: its test, its report and its page."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.plugin.export import export
from pytest_reproseed.plugin.handover import Handover
from pytest_reproseed.plugin.interrupts import CtrlC
from pytest_reproseed.plugin.progress import Progress
from pytest_reproseed.plugin.resume import UNFINISHED
from pytest_reproseed.report.folder import (
    FAILED_STATE,
    HAR,
    ORDERS,
    PAGE,
    REPORT,
    SCREENSHOT,
    TRACE,
    our_files,
)
from pytest_reproseed.report.model import Report
from pytest_reproseed.report.page import write_page
from pytest_reproseed.scenario.subject import MINIMIZED_NAME
from pytest_reproseed.subject.standalone import MARK

_LABELS = {MINIMIZED_NAME: "Scenario", TRACE: "Trace", SCREENSHOT: "Picture", HAR: "HAR", PAGE: "Page"}


@dataclass(frozen=True)
class Finished:
    report: Report
    """Redacted."""
    paths: dict[str, Path]
    folder: Path


def finish(config: pytest.Config, handover: Handover, ctrl_c: CtrlC, *, force: bool) -> Finished:
    report, folder = Report.model_validate(handover.report), Path(handover.folder)
    paths: dict[str, Path] = {}
    if report.status.has_test:
        try:
            if not handover.survives_ctrl_c:
                ctrl_c.check()
            if not (handover.rehearsed or handover.checked):
                Progress(config, report.node_id).say(f"running the test emitted for {report.node_id}")
            if test := export(config, handover, report, force=force):
                report.test_path = Path(os.path.relpath(test, config.rootpath)).as_posix()
                report.test_source = (handover.source or "").partition(MARK)[0].rstrip() + "\n"
                paths["Test"] = test
                if report.status.verified:
                    (folder / FAILED_STATE).unlink(missing_ok=True)
        except KeyboardInterrupt:
            ctrl_c.pressed = True
            report.status, report.message = Status.INTERRUPTED, UNFINISHED
    report = Report.model_validate(report.as_data())
    # The job has reported a folder that cannot be written.
    with suppress(OSError):
        report.artifacts = [
            path.name for path in our_files(folder) if path.name not in (ORDERS, FAILED_STATE)
        ]
        try:
            write_page(report, folder)
            report.artifacts = sorted({*report.artifacts, PAGE})
        except Exception as error:
            report.warnings.append(f"{PAGE} could not be written: {type(error).__name__}: {error}")
        finally:
            report.write(folder)
        paths |= {label: folder / name for name, label in _LABELS.items() if name in report.artifacts}
        paths["Report"] = folder / REPORT
    return Finished(report, paths, folder)
