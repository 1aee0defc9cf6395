"""One minimization, from the test's failure to a test that is ready to be written."""

import hashlib
import os
import re
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserContext, Page

from pytest_reproseed.engine.budget import Budget, Limits
from pytest_reproseed.engine.events import Event, Moved
from pytest_reproseed.engine.ledger import Ledger, Replay
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.evidence.files import write_atomically
from pytest_reproseed.evidence.redaction import redact_known
from pytest_reproseed.evidence.report import Report
from pytest_reproseed.plugin import internals
from pytest_reproseed.plugin.good_build import GoodBuild
from pytest_reproseed.plugin.interrupts import CtrlC, deadline
from pytest_reproseed.plugin.progress import Progress
from pytest_reproseed.plugin.rehearsal import Rehearsal
from pytest_reproseed.plugin.resume import earlier_steps, records_of, resumed, unfinished
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.subject.contract import Ending, Subject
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


class Job:
    """Also the subject's workbench."""

    def __init__(self, item: pytest.Function, settings: Settings, ctrl_c: CtrlC) -> None:
        self.style = settings.style
        self.tune = settings.tune
        self.speed = settings.speed
        self.stack = ExitStack()
        self._item = item
        self._settings = settings
        self._ctrl_c = ctrl_c
        self._folder = settings.report_dir / folder_name(item.nodeid)
        self._progress = Progress(item.config, item.nodeid)
        self._ledger: Ledger | None = None
        self._flaky_limits: Limits | None = None
        self._earlier = earlier_steps(self._folder) if settings.resume else []
        self._rehearsal: Rehearsal | None = None
        self._subject: Subject

    def run(self, make_subject: Callable[[], Subject]) -> Handover:
        item = self._item
        began = time.monotonic()
        handover = Handover(str(self._folder), test_folder=str(item.path.parent), origin=_origin(item))
        try:
            self._prepare_folder()
            self._subject = make_subject()
            handover.names = list(self._subject.file_names())
            self._check_destination(handover)
            with self.stack:
                report = self._minimize(handover)
        except KeyboardInterrupt:
            self._ctrl_c.pressed = True
            report = self._so_far()
        except ReproseedError as error:
            report = Report(node_id=item.nodeid, status=Status.ERROR, message=str(error))
        except Exception:
            message = f"{INTERNAL_ERROR}\n{traceback.format_exc()}"
            report = Report(node_id=item.nodeid, status=Status.ERROR, message=message)
        self._progress.end()
        report.elapsed_ms = round((time.monotonic() - began) * 1000)
        handover.report = report.as_data()
        return handover

    def _minimize(self, handover: Handover) -> Report:
        with internals.other_plugins_quiet(self._item):
            result = self._subject.minimize(self)
        if result.status.verified:
            handover.source, handover.orders = self._test_for(result)
            handover.files = dict(self._subject.files(result, self._folder))
            if redact_known(handover.source) != handover.source:
                raise ReproseedError("The test would contain the credential, so it was not written.")
            text = stamp(handover.source, handover.origin)
            handover.rehearsed = bool(self._rehearsal and self._rehearsal.vouches_for(text, handover.orders))
        report = report_of(self._item.nodeid, self._subject, result, self._ledger)
        report.counts.export_runs = int(self._rehearsal is not None)
        return report

    def _test_for(self, result: Result) -> tuple[str, dict[str, Any]]:
        """Its source, and the orders for the witness that runs it."""
        expect = self._subject.expectation(result)
        orders = {"expect": expect, "browser": _browser_of(self._item), "runs": repeats_for(result)}
        return self._subject.source(result, self.style), orders

    def rehearse(self, result: Result) -> None:
        config = self._item.config
        source, orders = self._test_for(result)
        # A worker does not know the command line that the user typed.
        if not (self._rehearsal or hasattr(config, "workerinput")) and redact_known(source) == source:
            text = stamp(source, _origin(self._item))
            self._rehearsal = Rehearsal(config, self._item.path.parent, text, orders, self.stack)

    def _so_far(self) -> Report:
        shrunk = self._ledger and len(self._ledger.best) < len(self._subject.steps)
        steps = (
            records_of(self._subject.steps, self._ledger.best) if self._ledger and shrunk else self._earlier
        )
        return unfinished(self._item.nodeid, steps)

    def _listen(self, event: Event) -> None:
        self._progress(event)
        if isinstance(event, Moved):
            with suppress(OSError):
                self._so_far().write(self._folder)

    def _prepare_folder(self) -> None:
        """If we are killed, the folder must not show an earlier run's report as this one's."""
        try:
            self._so_far().write(self._folder)
            for stale in self._folder.glob("minimized.*"):
                stale.unlink()
            ours = self._item.config.rootpath / ".reproseed"
            if self._folder.is_relative_to(ours) and not (ours / ".gitignore").exists():
                write_atomically(ours / ".gitignore", "*\n")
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

    def rerun(self, prepare: Callable[[pytest.Function], None], seconds: float | None) -> Ending:
        self._ctrl_c.check()
        began = time.monotonic()
        limit = min(filter(None, [seconds, internals.timeout_of(self._item)]), default=None)
        item = internals.fresh_copy(self._item)
        prepare(item)
        call = None
        with deadline(limit):
            if not (setup := internals.run_stage(item, "setup")):
                call = internals.run_stage(item, "call")
        self._ctrl_c.check()
        browser = item.funcargs.get("browser")
        died = isinstance(browser, Browser) and not browser.is_connected()
        with deadline(limit and limit + 30):
            teardown = internals.run_stage(item, "teardown")
        internals.release(item)
        self._ctrl_c.check()
        return Ending(setup, call, teardown, time.monotonic() - began, died)

    def fixture_values(self) -> dict[str, Any]:
        return internals.wider_values(self._item)

    def may_reset(self) -> bool:
        return internals.may_reset(self._item)

    def own_fixtures(self) -> set[str]:
        return internals.own_fixtures(self._item)

    @contextmanager
    def shared_pages_rebuilt(self) -> Iterator[None]:
        values = internals.wider_values(self._item).values()
        shared = any(
            isinstance(one, Page | BrowserContext) or (isinstance(one, Browser) and one.contexts)
            for one in values
        )
        if shared:
            internals.end_all_fixtures(self._item)
        yield
        # Later tests must not get a context whose gateway has gone.
        if shared:
            internals.end_all_fixtures(self._item)

    def open_ledger(self, steps: Steps, replay: Replay, own: Budget) -> Ledger:
        budget = self._settings.budget(own)
        limits, self._flaky_limits = budget.for_steps(len(steps)), budget.for_steps(len(steps), flaky=True)
        self._progress.begin(len(steps))
        self._ledger = Ledger(steps, replay, limits, time.monotonic, self._listen)
        if self._settings.resume:
            self._ledger.resumed, note = resumed(self._earlier, self._subject.steps)
            self._subject.seen.notes.append(note)
        return self._ledger

    def allow_for_flakiness(self, ledger: Ledger) -> None:
        ledger.limits = self._flaky_limits or ledger.limits

    def good_build(self, source_of: Callable[[Steps], str]) -> Replay | None:
        command = self._settings.control
        return GoodBuild(self._item.config, command, self._item.path.parent, source_of) if command else None


def folder_name(node_id: str) -> str:
    name = node_id.replace("/", "__").replace("::", "--").replace("[", "-").removesuffix("]")
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).lstrip(".")[:150]
    return safe if safe == name else f"{safe}-{hashlib.sha256(ascii(node_id).encode()).hexdigest()[:8]}"


def _browser_of(item: pytest.Function) -> str | None:
    browser = item.callspec.params.get("browser_name") if hasattr(item, "callspec") else None
    return str(browser) if browser else None


def _origin(item: pytest.Function) -> str:
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}".removesuffix("[chromium]")
