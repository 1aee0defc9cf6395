"""One minimization, from the test's failure to a test that is ready to be written."""

import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

import pytest
from playwright.sync_api import Browser

from pytest_reproseed.engine.events import Event, Moved
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.result import Counts, Result, Status
from pytest_reproseed.evidence.environment import environment_of
from pytest_reproseed.evidence.files import keep_out_of_git
from pytest_reproseed.evidence.folder import folder_name, our_files
from pytest_reproseed.evidence.redaction import redact_known
from pytest_reproseed.evidence.report import AnomalyRecord, EnvironmentRecord, Report
from pytest_reproseed.plugin import internals
from pytest_reproseed.plugin.artifacts import Artifacts
from pytest_reproseed.plugin.bench import Bench
from pytest_reproseed.plugin.interrupts import CtrlC
from pytest_reproseed.plugin.progress import Progress
from pytest_reproseed.plugin.rehearsal import Rehearsal
from pytest_reproseed.plugin.resume import carry_over, earlier_steps, records_of, resumed, unfinished
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.subject.contract import Subject
from pytest_reproseed.subject.emitted import choose_path, repeats_for, stamp
from pytest_reproseed.subject.reporting import report_of

INTERNAL_ERROR = "This is a bug in pytest-reproseed:"


@dataclass
class Handover:
    """What a job leaves for the end of the session. Plain data, since it may have to cross xdist."""

    folder: str
    report: dict[str, Any] = field(default_factory=dict)
    test_folder: str = ""
    names: list[str] = field(default_factory=list)
    origin: str = ""
    source: str | None = None
    orders: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    rehearsed: bool = False
    """This very source has been run already, and failed as it must."""
    survives_ctrl_c: bool = False
    """The key came when only the artifacts were left to make, so the test is still written."""


class Job:
    def __init__(self, item: pytest.Function, settings: Settings, ctrl_c: CtrlC) -> None:
        self._bench = Bench(
            item, settings, ctrl_c, opened=self._begin, listener=self._listen, rehearse=self._rehearse
        )
        self._item = item
        self._settings = settings
        self._ctrl_c = ctrl_c
        self._folder = settings.report_dir / folder_name(item.nodeid)
        self._progress = Progress(item.config, item.nodeid)
        self._earlier = earlier_steps(self._folder) if settings.resume else []
        self._rehearsal: Rehearsal | None = None
        self._subject: Subject

    def run(self, make_subject: Callable[[], Subject]) -> Handover:
        item = self._item
        began, started_at = time.monotonic(), datetime.now(timezone.utc).replace(microsecond=0)
        handover = Handover(str(self._folder), test_folder=str(item.path.parent), origin=_origin(item))
        try:
            self._prepare_folder()
            self._subject = make_subject()
            handover.names = list(self._subject.file_names())
            self._check_destination(handover)
            with internals.other_plugins_quiet(item), self._bench.stack:
                report = self._minimize(handover)
        except KeyboardInterrupt:
            self._ctrl_c.pressed = True
            report = self._so_far()
        except ReproseedError as error:
            report = self._failed(str(error))
        except Exception:
            report = self._failed(f"{INTERNAL_ERROR}\n{traceback.format_exc()}")
        self._progress.end()
        report.started_at = started_at
        report.environment = report.environment or self._environment()
        report.elapsed_ms = round((time.monotonic() - began) * 1000)
        handover.report = report.as_data()
        return handover

    def _minimize(self, handover: Handover) -> Report:
        result = self._subject.minimize(self._bench)
        ledger, anomalies = self._bench.ledger, []
        if result.status.verified:
            handover.source, handover.orders = self._test_for(result)
            handover.files = dict(self._subject.files(result, self._folder))
            if redact_known(handover.source) != handover.source:
                raise ReproseedError("The test would contain the credential, so it was not written.")
            # Before the wait for the rehearsal, so that the two overlap.
            if ledger and self._settings.artifacts and self._subject.seen.has_browser:
                anomalies = self._make_artifacts(result, ledger, handover)
                result = replace(result, counts=Counts.of(ledger.events))
            text = stamp(handover.source, handover.origin)
            handover.rehearsed = bool(self._rehearsal and self._rehearsal.vouches_for(text, handover.orders))
        report = report_of(self._item.nodeid, self._subject, result, ledger)
        carry_over(self._earlier, report)
        report.anomalies, report.environment = anomalies, self._environment()
        report.counts.export_runs = int(self._rehearsal is not None)
        return report

    def _make_artifacts(self, result: Result, ledger: Ledger, handover: Handover) -> list[AnomalyRecord]:
        artifacts = Artifacts(self._subject, ledger, self._folder, self._bench.gatherer)
        try:
            artifacts.make(result)
        except KeyboardInterrupt:
            self._ctrl_c.pressed = True
        handover.survives_ctrl_c = self._ctrl_c.pressed
        return artifacts.anomalies

    def _test_for(self, result: Result) -> tuple[str, dict[str, Any]]:
        """Its source, and the orders for the witness that runs it."""
        expect = self._subject.expectation(result)
        orders = {"expect": expect, "browser": _browser_of(self._item), "runs": repeats_for(result)}
        style = self._settings.style
        if style.defect and result.rate:
            style = replace(style, defect=False)
            self._subject.seen.warn(
                "A failure that comes only sometimes cannot be asserted, so this is a regression test "
                "and not a defect test."
            )
        if style.defect:
            orders["regression"] = self._subject.source(result, replace(style, defect=False))
        return self._subject.source(result, style), orders

    def _rehearse(self, result: Result) -> None:
        config = self._item.config
        source, orders = self._test_for(result)
        # A worker does not know the command line that the user typed.
        if not (self._rehearsal or hasattr(config, "workerinput")) and redact_known(source) == source:
            text = stamp(source, _origin(self._item))
            self._rehearsal = Rehearsal(config, self._item.path.parent, text, orders, self._bench.stack)

    def _so_far(self) -> Report:
        ledger = self._bench.ledger
        shrunk = ledger and len(ledger.best) < len(self._subject.steps)
        steps = records_of(self._subject.steps, ledger.best) if ledger and shrunk else self._earlier
        return unfinished(self._item.nodeid, steps)

    def _failed(self, message: str) -> Report:
        return self._so_far().model_copy(update={"status": Status.ERROR, "message": message})

    def _begin(self, ledger: Ledger) -> None:
        self._progress.begin(len(ledger.best))
        if self._settings.resume:
            ledger.resumed, note = resumed(self._earlier, self._subject.steps)
            self._subject.seen.notes.append(note)

    def _listen(self, event: Event) -> None:
        self._progress(event)
        if isinstance(event, Moved):
            with suppress(OSError):
                self._so_far().write(self._folder)

    def _prepare_folder(self) -> None:
        """If we are killed, the folder must not show an earlier run's report as this one's."""
        try:
            self._so_far().write(self._folder)
            for stale in our_files(self._folder):
                stale.unlink()
            ours = self._item.config.rootpath / ".reproseed"
            if self._folder.is_relative_to(ours):
                keep_out_of_git(ours)
        except OSError as error:
            raise ReproseedError(
                f"The run's folder {self._folder} cannot be written ({error.strerror}). "
                "Choose another with --reproseed-report-dir."
            ) from None

    def _check_destination(self, handover: Handover) -> None:
        """Say now what would otherwise come out only after minutes of replays."""
        folder = self._item.path.parent
        if not os.access(folder, os.W_OK):
            raise ReproseedError(f"The test is written into {folder}, which is not writable.")
        choose_path(
            folder, handover.names, handover.origin, self._item.config.rootpath, force=self._settings.force
        )

    def _environment(self) -> EnvironmentRecord:
        browser = self._bench.fixture_values().get("browser")
        if isinstance(browser, Browser):
            return environment_of(browser.browser_type.name, browser.version)
        return environment_of(None, None)


def _browser_of(item: pytest.Function) -> str | None:
    browser = item.callspec.params.get("browser_name") if hasattr(item, "callspec") else None
    return str(browser) if browser else None


def _origin(item: pytest.Function) -> str:
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}".removesuffix("[chromium]")
