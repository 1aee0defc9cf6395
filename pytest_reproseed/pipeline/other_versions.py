"""What a run does in other versions of the project: minimize a bug that is fixed here, and name its first commit."""

import json
import shutil
from contextlib import suppress

from pytest_reproseed.builds.copy import Build
from pytest_reproseed.builds.failed_state import FailedState
from pytest_reproseed.builds.good_build import SEARCH_SHARE
from pytest_reproseed.builds.history import AtRevision
from pytest_reproseed.builds.revisions import Revisions
from pytest_reproseed.engine.ledger import Budget
from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import scratch_folder, write_atomically
from pytest_reproseed.pipeline.checkpoint import Checkpoint
from pytest_reproseed.pipeline.export import PendingExport
from pytest_reproseed.pipeline.file_check import EmittedTest
from pytest_reproseed.pipeline.settings import Settings
from pytest_reproseed.report.folder import FAILED_STATE, REPORT, our_files
from pytest_reproseed.report.model import Report
from pytest_reproseed.runner.child import browser_of, database_suffix, run_child
from pytest_reproseed.runner.item import ItemRunner
from pytest_reproseed.runner.messages import Instructions, MinimizeThere
from pytest_reproseed.runner.progress import Progress

NO_FIRST_BAD = "The first bad commit was not found."
NO_HISTORY = "The test is in no git repository with commits."


class OtherVersions:
    def __init__(
        self,
        runner: ItemRunner,
        revisions: Revisions,
        settings: Settings,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self._item = runner.item
        self._runner = runner
        self._revisions = revisions
        self._settings = settings
        self._checkpoint = checkpoint
        self._folder = checkpoint.folder
        self._progress = progress

    def minimize_where_it_failed(self) -> tuple[PendingExport, str]:
        """The test passes here. Also return the commit that is nearest to the version that failed."""
        revisions, repository, state = self._revisions, self._revisions.repository, None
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

    def keep_failed_state(self, report: Report, test: EmittedTest) -> str:
        """Return a note that says what the user can do next."""
        try:
            FailedState.save(
                self._revisions.repository,
                self._revisions.suite,
                self._folder,
                test.expected,
                (report.route or "", report.seam or ""),
            )
        except (ReproseedError, OSError) as error:
            return f"The state that failed was not kept for a run after the fix: {error}"
        return (
            "Once the bug is fixed, run the same command again. It then minimizes the test against the state "
            "that failed just now, and verifies the result on the fixed app."
        )

    def name_the_first_bad_commit(
        self, report: Report, test: EmittedTest, tip: str, here: AtRevision
    ) -> None:
        """`here` is how the test ends in the working tree."""
        revisions = self._revisions
        seconds = SEARCH_SHARE * self._settings.budget(Budget()).for_steps(len(report.steps)).max_seconds
        try:
            if not (commit := revisions.repository.commit(tip)):
                raise ReproseedError(NO_HISTORY)
            found = revisions.first_bad(
                report.good_revision, commit, test.failing_form, test.expected, seconds, here
            )
        except ReproseedError as error:
            report.warnings.append(f"{NO_FIRST_BAD} {error}")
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
