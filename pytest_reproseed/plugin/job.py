"""One minimization, from the test's failure to a test that is ready to be written."""

import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import pytest
from playwright.sync_api import Browser

from pytest_reproseed.builds.failed_state import FailedState
from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.engine.events import Event, Moved
from pytest_reproseed.engine.ledger import Ledger, ReplayError
from pytest_reproseed.engine.result import ControlKind, Counts, Result, Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import keep_out_of_git
from pytest_reproseed.plugin import internals
from pytest_reproseed.plugin.artifacts import Artifacts
from pytest_reproseed.plugin.bad_build import minimized_in
from pytest_reproseed.plugin.bench import Bench
from pytest_reproseed.plugin.children import browser_of, orders_of
from pytest_reproseed.plugin.good_build import SEARCH_SHARE
from pytest_reproseed.plugin.handover import Handover
from pytest_reproseed.plugin.interrupts import CtrlC
from pytest_reproseed.plugin.progress import Progress
from pytest_reproseed.plugin.rehearsal import Rehearsal
from pytest_reproseed.plugin.resume import carry_over, earlier_steps, records_of, resumed, unfinished
from pytest_reproseed.plugin.revisions import Revisions
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.report.folder import FAILED_STATE, folder_name, our_files
from pytest_reproseed.report.model import AnomalyRecord, EnvironmentRecord, Report, environment_of
from pytest_reproseed.scrub.redaction import redact_known
from pytest_reproseed.subject.contract import Ending, Subject
from pytest_reproseed.subject.emitted import choose_path, repeats_for, stamp
from pytest_reproseed.subject.reporting import report_of

INTERNAL_ERROR = "This is a bug in pytest-reproseed:"
_PASSES_THERE = (
    "The test passes in that version too. If the bug was in a built asset, set reproseed_build. An app that was "
    "started by hand, and files that git ignores, are the same in every version."
)


class Job:
    def __init__(self, item: pytest.Function, settings: Settings, ctrl_c: CtrlC, own_run: Ending) -> None:
        self._progress = Progress(item.config, item.nodeid)
        self._bench = Bench(
            item,
            settings,
            ctrl_c,
            own_run,
            say=self._progress.say,
            opened=self._begin,
            listener=self._listen,
            rehearse=self._rehearse,
        )
        self._passes_here = not (own_run.setup or own_run.call or own_run.teardown)
        self._item = item
        self._settings = settings
        self._ctrl_c = ctrl_c
        self._folder = settings.report_dir / folder_name(item.nodeid)
        self._earlier = earlier_steps(self._folder) if settings.resume else []
        self._rehearsal: Rehearsal | None = None
        self._subject: Subject

    def run(self, make_subject: Callable[[], Subject], begun: Callable[[Handover], None]) -> Handover:
        """`begun` is called once the folder no longer shows an earlier run."""
        item = self._item
        began, started_at = time.monotonic(), datetime.now(timezone.utc).replace(microsecond=0)
        handover = Handover(str(self._folder), test_folder=str(item.path.parent), origin=_origin(item))
        try:
            self._prepare_folder()
            begun(handover)
            self._subject = make_subject()
            handover.names = list(self._subject.file_names())
            self._check_destination(handover)
            with internals.other_plugins_quiet(item), self._bench.stack:
                report = self._minimize_where_it_fails(handover)
        except KeyboardInterrupt:
            self._ctrl_c.pressed = True
            report = self._so_far()
        except (ReproseedError, ReplayError) as error:
            report = self._failed(str(error))
        except Exception:
            report = self._failed(f"{INTERNAL_ERROR}\n{traceback.format_exc()}")
        self._progress.end()
        report.started_at = started_at
        report.environment = report.environment or self._environment()
        report.elapsed_ms = round((time.monotonic() - began) * 1000)
        handover.report = report.as_data()
        return handover

    def _minimize_where_it_fails(self, handover: Handover) -> Report:
        bad, revisions = self._settings.bad, self._bench.revisions
        if "fixed" in orders_of(self._item.config):
            if self._passes_here:
                return Report(node_id=self._item.nodeid, status=Status.NO_FAILURE, message=_PASSES_THERE)
            return self._minimize(handover)
        if bad and not revisions:
            raise ReproseedError("--reproseed-bad needs the test to be in a git repository.")
        if bad and not self._passes_here:
            raise ReproseedError(
                "With --reproseed-bad the test must pass here, and it does not. Leave that flag out."
            )
        if revisions and self._passes_here and (bad or (self._folder / FAILED_STATE).exists()):
            report, tip = self._minimize_in_the_past(revisions, handover)
        else:
            report, tip = self._minimize(handover), "HEAD"
            if report.status is Status.UNCONFIRMED:
                report.notes[:0] = filter(None, [self._bench.good_builds.why_none, self._keep_failed_state()])
        if self._settings.bisect and handover.source:
            self._bisect(report, tip, handover)
        return report

    def _minimize_in_the_past(self, revisions: Revisions, handover: Handover) -> tuple[Report, str]:
        """Return the report, and the commit that is nearest to the version that failed."""
        repository = revisions.repository
        if bad := self._settings.bad:
            tip = repository.require_commit(bad, "--reproseed-bad")
            changes, where = revisions.app_at(tip), f"at {tip[:7]}"
        else:
            state = FailedState.load(self._folder)
            tip, changes = state.commit or "HEAD", state.changes(repository, revisions.suite)
            where = "in the state that failed in the last run"
        self._progress.say(f"{self._item.nodeid} passes here, so it is minimized {where}")
        self._bench.end_servers()
        theirs = Handover(**minimized_in(revisions.lay_out(changes), self._item, self._folder))
        report = Report.model_validate(theirs.report)
        handover.source, handover.orders, handover.files = theirs.source, theirs.orders, theirs.files
        handover.checked = True
        report.test_path, report.passes_here = None, True
        report.notes.insert(0, f"It was minimized {where}, with the working tree as the good build.")
        if report.status.verified and (head := repository.commit("HEAD")) and not revisions.app_at(head):
            report.good_revision = head
        if not bad and report.status is Status.NO_FAILURE:
            (self._folder / FAILED_STATE).unlink()
        elif not (bad or report.status.verified):
            report.notes.append(
                f"The next run tries that again, unless you delete {FAILED_STATE} in the run's folder."
            )
        return report, tip

    def _keep_failed_state(self) -> str:
        """Return a note that says what the user can do next."""
        if not (revisions := self._bench.revisions):
            return ""
        try:
            FailedState.save(revisions.repository, revisions.suite, self._folder)
        except (ReproseedError, OSError) as error:
            return f"The state that failed was not kept for a run after the fix: {error}"
        return (
            "Once the bug is fixed, run the same command again. It then minimizes the test against the state "
            "that failed just now, and verifies the result on the fixed app."
        )

    def _bisect(self, report: Report, tip: str, handover: Handover) -> None:
        revisions, source = self._bench.revisions, handover.orders.get("regression") or handover.source or ""
        try:
            if not (revisions and (commit := revisions.repository.commit(tip))):
                raise ReproseedError("The test is in no git repository with commits.")
            if self._bench.good_builds.why_none:
                raise ReproseedError("That needs a commit at which the test passes.")
            seconds = self._settings.budget(Budget()).for_steps(len(report.steps)).max_seconds
            revisions.bisect(report, commit, source, handover.orders["expect"], SEARCH_SHARE * seconds)
        except ReproseedError as error:
            report.warnings.append(f"The first bad commit was not found. {error}")
        except KeyboardInterrupt:
            self._ctrl_c.pressed = handover.survives_ctrl_c = True
            report.notes.append("The search for the first bad commit was interrupted.")

    def _minimize(self, handover: Handover) -> Report:
        result = self._subject.minimize(self._bench)
        ledger, anomalies = self._bench.ledger, []
        if result.status.has_test:
            handover.source, handover.orders = self._test_for(result)
            handover.files = dict(self._subject.files(result, self._folder))
            if redact_known(handover.source) != handover.source:
                raise ReproseedError("The test would contain the credential, so it was not written.")
            is_defect = "regression" in handover.orders and result.control is ControlKind.GOOD_BUILD
            if is_defect and not self._bench.good_builds.fails(handover.source):
                raise ReproseedError("The defect test did not fail on the good build, so it was not written.")
            # Before the wait for the rehearsal, so that the two overlap.
            if ledger and self._settings.artifacts and self._subject.seen.has_browser:
                anomalies = self._make_artifacts(result, ledger, handover)
                result = replace(result, counts=Counts.of(ledger.events))
            text = stamp(handover.source, handover.origin)
            handover.rehearsed = bool(self._rehearsal and self._rehearsal.vouches_for(text, handover.orders))
        report = report_of(self._item.nodeid, self._subject, result, ledger)
        carry_over(self._earlier, report)
        if result.control is ControlKind.GOOD_BUILD:
            report.good_revision = self._bench.good_builds.revision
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
        expect = self._subject.expectation()
        orders = {"expect": expect, "browser": browser_of(self._item), "runs": repeats_for(result)}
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
        # The children of several workers would meet.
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
                if stale.name != FAILED_STATE:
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


def _origin(item: pytest.Function) -> str:
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}".removesuffix("[chromium]")
