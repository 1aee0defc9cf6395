"""One test's minimization: in this tree or in the version where it fails, and whatever goes wrong on the way."""

import json
import os
import shutil
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone

from playwright.sync_api import Browser

from pytest_reproseed.builds.copy import Build
from pytest_reproseed.builds.failed_state import FailedState
from pytest_reproseed.builds.good_build import SEARCH_SHARE, GoodBuildFinder
from pytest_reproseed.builds.history import AtRevision
from pytest_reproseed.builds.repository import Repository
from pytest_reproseed.builds.revisions import Revisions
from pytest_reproseed.engine.ledger import Budget, ReplayError
from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import keep_out_of_git, scratch_folder, write_atomically
from pytest_reproseed.pipeline.checkpoint import Checkpoint
from pytest_reproseed.pipeline.driver import Driver
from pytest_reproseed.pipeline.export import EmittedTest, PendingExport
from pytest_reproseed.pipeline.settings import Settings
from pytest_reproseed.plugin.order import History, OrderSearch
from pytest_reproseed.report.folder import FAILED_STATE, REPORT, folder_name, our_files
from pytest_reproseed.report.model import EnvironmentRecord, Report, environment_of
from pytest_reproseed.runner import internals
from pytest_reproseed.runner.child import Children, browser_of, database_suffix, instructions_of, run_child
from pytest_reproseed.runner.interrupts import CtrlC
from pytest_reproseed.runner.item import ItemRun, ItemRunner
from pytest_reproseed.runner.messages import Instructions, MinimizeThere
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.runner.spare_workers import SpareWorkers
from pytest_reproseed.runtime.blocking import blocking
from pytest_reproseed.subject.emitted import choose_path, origin_of_item, stamp
from pytest_reproseed.subject.protocol import Subject

INTERNAL_ERROR = "This is a bug in pytest-reproseed:"
_PASSES_THERE = (
    "The test passes in that version too. If the bug was in a built asset, set reproseed_build. An app that was "
    "started by hand, and files that git ignores, are the same in every version."
)

MakeSubject = Callable[[ItemRunner, Children], Subject]


class Job:
    def __init__(
        self, runner: ItemRunner, own_run: ItemRun, history: History, settings: Settings, ctrl_c: CtrlC
    ) -> None:
        self._item = item = runner.item
        self._runner = runner
        self._passes_here = own_run.passed
        self._history = history
        self._settings = settings
        self._ctrl_c = ctrl_c
        self._folder = settings.report_dir / folder_name(item.nodeid)
        self._progress = Progress(item.config, item.nodeid)
        # The run before the fix has found the shortest failing steps, and they are the first guess now.
        resume = settings.resume or (own_run.passed and (self._folder / FAILED_STATE).exists())
        self._checkpoint = Checkpoint(self._folder, item.nodeid, resume=resume)
        self._children = Children(runner, own_run, SpareWorkers(item.config, ctrl_c))
        repository = Repository.around(item.path.parent)
        self._revisions = (
            Revisions(runner, repository, self._children, settings.build, self._progress)
            if repository
            else None
        )
        self._good_builds = GoodBuildFinder(
            item,
            self._children,
            self._revisions,
            settings.good,
            settings.control,
            None if settings.real_time else settings.style.allow,
        )

    def unfinished(self) -> PendingExport:
        """Return what stays of this run if it is killed now."""
        return self._ended(self._checkpoint.report())

    def run(self, make_subject: MakeSubject) -> PendingExport:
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
                minimized = self._minimize_where_it_fails(make_subject)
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

    def _minimize_where_it_fails(self, make_subject: MakeSubject) -> PendingExport:
        bad, revisions = self._settings.bad, self._revisions
        if instructions_of(self._item.config).minimize:
            if self._passes_here:
                return self._ended(
                    Report(node_id=self._item.nodeid, status=Status.NO_FAILURE, message=_PASSES_THERE)
                )
            return self._minimize(make_subject)
        if bad and not revisions:
            raise ReproseedError("--reproseed-bad needs the test to be in a git repository.")
        if bad and not self._passes_here:
            raise ReproseedError(
                "With --reproseed-bad the test must pass here, and it does not. Leave that flag out."
            )
        if revisions and self._passes_here and (bad or (self._folder / FAILED_STATE).exists()):
            minimized, tip = self._minimize_in_the_past(revisions)
        else:
            minimized, tip = self._minimize(make_subject), "HEAD"
            if minimized.test and not minimized.report.was_seen_to_pass:
                why_none = self._good_builds.why_none * (minimized.report.status is Status.UNCONFIRMED)
                kept = self._keep_failed_state(minimized.report, minimized.test)
                minimized.report.notes[:0] = filter(None, [why_none, kept])
        if self._settings.bisect and minimized.test:
            self._bisect(minimized.report, minimized.test, tip)
        return minimized

    def _minimize(self, make_subject: MakeSubject) -> PendingExport:
        item, settings = self._item, self._settings
        subject = make_subject(self._runner, self._children)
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
            self._good_builds,
            self._checkpoint,
            self._progress,
        )
        minimized = driver.run()
        if comes_first or not order.is_possible or driver.has_failed_alone:
            return minimized
        if minimized.report.status in (Status.INTERRUPTED, Status.BUDGET_EXHAUSTED):
            return minimized
        if minimized.test and (
            minimized.test.survives_ctrl_c or self._fails_alone(minimized, minimized.test)
        ):
            return minimized
        report = order.run(minimized.report.counts.replay_executions)
        return self._ended(report) if report else minimized

    def _fails_alone(self, minimized: PendingExport, test: EmittedTest) -> bool:
        """This is the check that the emitted test would get at the end of the session, so it costs no child more."""
        run = self._children.run(stamp(test.failing_form, test.origin), Instructions(expected=test.expected))
        test.has_failed_as_it_must = not (run.complaint() or run.foreign_ports)
        minimized.report.counts.export_runs += 1
        return run.as_expected

    def _minimize_in_the_past(self, revisions: Revisions) -> tuple[PendingExport, str]:
        """Also return the commit that is nearest to the version that failed."""
        repository, state = revisions.repository, None
        if bad := self._settings.bad:
            tip = repository.require_commit(bad, "--reproseed-bad")
            changes, where = revisions.app_at(tip), f"at {tip[:7]}"
        else:
            state = FailedState.load(self._folder)
            tip, changes = state.commit or "HEAD", state.changes(repository, revisions.suite)
            where = "in the state that failed in the last run"
        self._progress.say(f"{self._item.nodeid} passes here, so it is minimized {where}")
        self._runner.end_servers()
        minimized = self._minimized_by_a_child(revisions.lay_out(changes), state.scene if state else None)
        if state and minimized.test and not state.failed_like(minimized.test.expected):
            raise ReproseedError(
                "In the state that was kept, the test now fails in another way than it did: "
                f"{minimized.report.signature and minimized.report.signature.signature()}. "
                "Ignored files, binary files and secrets are taken from today's tree, and one of them may have "
                f"changed with the fix. Use --reproseed-bad, or delete {FAILED_STATE} in the run's folder."
            )
        report = minimized.report
        if minimized.test:
            minimized.test.is_checked = True
        report.test_path, report.passes_here = None, True
        report.notes.insert(0, f"It was minimized {where}, with the working tree as the good build.")
        if report.status.verified and all(map(revisions.suite.is_of_the_tests, repository.uncommitted())):
            report.good_revision = repository.commit("HEAD")
        if not bad and report.status is Status.NO_FAILURE:
            (self._folder / FAILED_STATE).unlink()
        elif not (bad or report.status.verified):
            report.notes.append(
                f"The next run tries that again, unless you delete {FAILED_STATE} in the run's folder."
            )
        return minimized, tip

    def _minimized_by_a_child(self, build: Build, scene: tuple[str, str] | None) -> PendingExport:
        """A child does all the usual work in that version, with the working tree as its good build."""
        item, folder = self._item, self._folder
        # It is at the same place in the copy, since a scenario that is written there holds relative paths.
        inside = folder.resolve().is_relative_to(build.home)
        theirs = build.place(folder) if inside else build.folder / ".reproseed" / "runs" / folder.name
        with suppress(OSError):
            write_atomically(theirs / REPORT, (folder / REPORT).read_bytes())
        with scratch_folder() as scratch:
            answer, node = scratch / "minimized.json", item.nodeid.partition("::")[2]
            instructions = Instructions(
                str(build.place(item.path.parent) / item.path.name),
                browser_of(item),
                database=database_suffix(item.config, "bad"),
                minimize=MinimizeThere(
                    node,
                    str(build.home),
                    str(build.folder),
                    str(theirs.parent),
                    str(answer),
                    self._checkpoint.has_a_lead,
                    scene,
                ),
            )
            run = run_child(item.config, instructions, None, build)
            if not answer.exists():
                raise ReproseedError(
                    f"The test could not be run in the version that is to fail.\n{run.output}"
                )
            minimized = PendingExport.model_validate_json(answer.read_bytes())
        for path in our_files(minimized.folder):
            if path.name != FAILED_STATE:
                shutil.copyfile(path, folder / path.name)
        # The copy is about to go, so messages name the user's own files.
        there, here = (json.dumps(str(path))[1:-1] for path in (build.folder, build.home))
        report = Report.model_validate_json(json.dumps(minimized.report.as_data()).replace(there, here))
        test = minimized.test and minimized.test.model_copy(update={"folder": item.path.parent})
        return PendingExport(folder=folder, report=report, test=test)

    def _keep_failed_state(self, report: Report, test: EmittedTest) -> str:
        """Return a note that says what the user can do next."""
        if not (revisions := self._revisions):
            return ""
        try:
            FailedState.save(
                revisions.repository,
                revisions.suite,
                self._folder,
                test.expected,
                (report.route or "", report.seam or ""),
            )
        except (ReproseedError, OSError) as error:
            return f"The state that failed was not kept for a run after the fix: {error}"
        doubt = "" if report.status is Status.UNCONFIRMED else "Fewer steps can crash for another reason. "
        return doubt + (
            "Once the bug is fixed, run the same command again. It then minimizes the test against the state "
            "that failed just now, and verifies the result on the fixed app."
        )

    def _bisect(self, report: Report, test: EmittedTest, tip: str) -> None:
        here = AtRevision.PASSES if self._passes_here else AtRevision.FAILS
        seconds = SEARCH_SHARE * self._settings.budget(Budget()).for_steps(len(report.steps)).max_seconds
        try:
            if not ((revisions := self._revisions) and (commit := revisions.repository.commit(tip))):
                raise ReproseedError("The test is in no git repository with commits.")
            if self._good_builds.why_none:
                raise ReproseedError("That needs a commit at which the test passes.")
            found = revisions.first_bad(
                report.good_revision, commit, test.failing_form, test.expected, seconds, here
            )
        except ReproseedError as error:
            report.warnings.append(f"The first bad commit was not found. {error}")
            return
        except KeyboardInterrupt:
            test.survives_ctrl_c = True
            report.notes.append("The search for the first bad commit was interrupted.")
            return
        if not found:
            report.notes.append(f"The test passes at {commit[:7]}, so the bug is in the uncommitted changes.")
        elif skipped := ", ".join(commit[:7] for commit in found.skipped):
            report.notes.append(
                f"The first bad commit is {found.bad[:7]} or one of {skipped}, at which the test cannot run."
            )
        else:
            report.first_bad_revision = found.bad
            report.first_bad_subject = revisions.repository.subject(found.bad)
            report.first_bad_files = revisions.repository.files_of(found.bad)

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
