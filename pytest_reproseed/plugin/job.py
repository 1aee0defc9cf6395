"""One test's minimization: in this tree or in the version where it fails, and whatever goes wrong on the way."""

import os
import time
import traceback
from datetime import datetime, timezone

from playwright.sync_api import Browser

from pytest_reproseed.builds.good_build import GoodBuildFinder
from pytest_reproseed.builds.history import AtRevision
from pytest_reproseed.builds.repository import Repository
from pytest_reproseed.builds.revisions import Revisions
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import keep_out_of_git
from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.marked.subject import MarkedSubject
from pytest_reproseed.pipeline.checkpoint import Checkpoint
from pytest_reproseed.pipeline.driver import Driver
from pytest_reproseed.pipeline.export import PendingExport
from pytest_reproseed.pipeline.file_check import EmittedTest, FileChecks
from pytest_reproseed.pipeline.other_versions import NO_FIRST_BAD, NO_HISTORY, OtherVersions
from pytest_reproseed.pipeline.settings import Settings
from pytest_reproseed.plugin.order import History, OrderSearch
from pytest_reproseed.report.folder import FAILED_STATE, folder_name, our_files
from pytest_reproseed.report.model import EnvironmentRecord, Report, environment_of
from pytest_reproseed.runner import internals
from pytest_reproseed.runner.child import Children, instructions_of
from pytest_reproseed.runner.endings import RecordedFailure, unraised
from pytest_reproseed.runner.interrupts import CtrlC
from pytest_reproseed.runner.item import ItemRun, ItemRunner
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.runner.spare_workers import SpareWorkers
from pytest_reproseed.runtime.blocking import blocking
from pytest_reproseed.scenario.collector import ScenarioModule
from pytest_reproseed.scenario.subject import ScenarioSubject
from pytest_reproseed.subject.emitted import choose_path, origin_of_item
from pytest_reproseed.subject.protocol import Subject

INTERNAL_ERROR = "This is a bug in pytest-reproseed:"
_PASSES_THERE = (
    "The test passes in that version too. If the bug was in a built asset, set reproseed_build. An app that was "
    "started by hand, and files that git ignores, are the same in every version."
)


class Job:
    def __init__(
        self,
        runner: ItemRunner,
        own_run: ItemRun,
        history: History,
        comparisons: Comparisons,
        settings: Settings,
        ctrl_c: CtrlC,
    ) -> None:
        self._item = item = runner.item
        self._runner = runner
        self._passes_here = own_run.passed
        self._history = history
        self._comparisons = comparisons
        self._settings = settings
        self._ctrl_c = ctrl_c
        self._folder = settings.report_dir / folder_name(item.nodeid)
        self._progress = Progress(item.config, item.nodeid)
        # The run before the fix has found the shortest failing steps, and they are the first guess now.
        resume = settings.resume or (own_run.passed and (self._folder / FAILED_STATE).exists())
        self._checkpoint = Checkpoint(self._folder, item.nodeid, resume=resume)
        self._children = Children(runner, own_run, SpareWorkers(item.config, ctrl_c))
        self._checks = FileChecks(self._children)
        repository = Repository.around(item.path.parent)
        revisions = (
            Revisions(runner, repository, self._children, settings.build, self._progress)
            if repository
            else None
        )
        self._versions = (
            OtherVersions(runner, revisions, settings, self._checkpoint, self._progress)
            if revisions
            else None
        )
        self._good_builds = GoodBuildFinder(
            item,
            self._children,
            revisions,
            settings.good,
            settings.control,
            None if settings.real_time else settings.style.allow,
        )

    def unfinished(self) -> PendingExport:
        """Return what stays of this run if it is killed now."""
        return self._ended(self._checkpoint.report())

    def run(self) -> PendingExport:
        began, started_at = time.monotonic(), datetime.now(timezone.utc).replace(microsecond=0)
        environment = self._environment()
        try:
            self._prepare_folder()
            self._ctrl_c.check()
            with (
                internals.other_plugins_quiet(self._item),
                self._children.spare_workers.borrowed(),
                self._runner.stack,
            ):
                minimized = self._minimize_where_it_fails()
        except KeyboardInterrupt:
            self._ctrl_c.pressed = True
            minimized = self.unfinished()
        except (ReproseedError, ReplayError) as error:
            minimized = self._failed(str(error))
        except Exception:
            minimized = self._failed(f"{INTERNAL_ERROR}\n{traceback.format_exc()}")
        self._progress.end()
        report = self._checkpoint.carried_over(minimized.report)
        report.started_at, report.environment = started_at, report.environment or environment
        report.elapsed_ms = round((time.monotonic() - began) * 1000)
        self._ctrl_c.pressed |= bool(minimized.test and minimized.test.survives_ctrl_c)
        return PendingExport(folder=self._folder, report=report.redacted(), test=minimized.test)

    def _minimize_where_it_fails(self) -> PendingExport:
        bad, versions = self._settings.bad, self._versions
        if instructions_of(self._item.config).minimize:
            if self._passes_here:
                return self._ended(
                    Report(node_id=self._item.nodeid, status=Status.NO_FAILURE, message=_PASSES_THERE)
                )
            return self._minimize()
        if bad and not versions:
            raise ReproseedError("--reproseed-bad needs the test to be in a git repository.")
        if bad and not self._passes_here:
            raise ReproseedError(
                "With --reproseed-bad the test must pass here, and it does not. Leave that flag out."
            )
        if versions and self._passes_here and (bad or (self._folder / FAILED_STATE).exists()):
            minimized, tip = versions.minimize_where_it_failed()
        else:
            minimized, tip = self._minimize(), "HEAD"
            if minimized.test and not minimized.report.was_seen_to_pass:
                why_none = self._good_builds.why_none * (minimized.report.status is Status.UNCONFIRMED)
                # After the fix, state would leak all the same.
                finishing = None if minimized.state_leaks else versions
                kept = finishing.keep_failed_state(minimized.report, minimized.test) if finishing else ""
                minimized.report.notes[:0] = filter(None, [why_none, kept])
        if self._settings.bisect and minimized.test:
            self._bisect(minimized.report, minimized.test, tip)
        return minimized

    def _minimize(self) -> PendingExport:
        item, settings = self._item, self._settings
        subject = self._subject()
        # The replays need not show it, if it comes only sometimes.
        if isinstance(error := self._children.own_run.call, RecordedFailure):
            raise ReproseedError(unraised(error))
        # These would otherwise come out only after minutes of replays.
        if not os.access(item.path.parent, os.W_OK):
            raise ReproseedError(f"The test is written into {item.path.parent}, which is not writable.")
        choose_path(
            item.path.parent,
            subject.file_names(),
            origin_of_item(item),
            item.config.rootpath,
            force=settings.force,
        )
        order = OrderSearch(item, subject.listing, self._history, self._children, settings, self._progress)
        comes_first = order.is_possible and order.should_come_first()
        if comes_first and (report := order.run()):
            return self._ended(report)
        driver = Driver(
            subject,
            settings,
            self._runner,
            self._children,
            self._checks,
            self._good_builds,
            self._checkpoint,
            self._progress,
        )
        minimized = driver.run()
        if comes_first or not order.is_possible or self._checks.has_shown_the_failure:
            return minimized
        if minimized.report.status in (Status.INTERRUPTED, Status.BUDGET_EXHAUSTED):
            return minimized
        if minimized.test and (
            minimized.test.survives_ctrl_c or self._fails_alone(minimized, minimized.test)
        ):
            return minimized
        report = order.run(minimized.report.counts.replay_executions)
        return self._ended(report) if report else minimized

    def _subject(self) -> Subject:
        runner, children, settings = self._runner, self._children, self._settings
        if isinstance(parent := self._item.parent, ScenarioModule):
            return ScenarioSubject(parent.file, runner, children.own_run, settings.style, settings.instances)
        return MarkedSubject(
            runner, children, settings.style, self._comparisons, real_time=settings.real_time
        )

    def _fails_alone(self, minimized: PendingExport, test: EmittedTest) -> bool:
        """This is the check that the emitted test would get at the end of the session, so it costs no child more."""
        run = self._checks.run(test)
        test.has_failed_as_it_must = self._checks.vouch_for(test)
        minimized.report.counts.export_runs += 1
        return run.as_expected

    def _bisect(self, report: Report, test: EmittedTest, tip: str) -> None:
        if not self._versions:
            report.warnings.append(f"{NO_FIRST_BAD} {NO_HISTORY}")
        elif self._good_builds.why_none:
            report.warnings.append(f"{NO_FIRST_BAD} That needs a commit at which the test passes.")
        else:
            here = AtRevision.PASSES if self._passes_here else AtRevision.FAILS
            self._versions.name_the_first_bad_commit(report, test, tip, here)

    def _ended(self, report: Report) -> PendingExport:
        return PendingExport(folder=self._folder, report=report)

    def _failed(self, message: str) -> PendingExport:
        return self._ended(
            self._checkpoint.report().model_copy(update={"status": Status.ERROR, "message": message})
        )

    def _prepare_folder(self) -> None:
        """If we are killed, the folder must not show an earlier run's report as this one's."""
        try:
            self._checkpoint.report().write(self._folder)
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

    def _environment(self) -> EnvironmentRecord:
        browser = blocking(self._runner.fixture_values().get("browser"))
        if isinstance(browser, Browser):
            return environment_of(browser.browser_type.name, browser.version)
        return environment_of(None, None)
