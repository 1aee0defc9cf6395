"""The one driver, which takes any subject from its failure to a short test.

    reproduce -> provoke -> find a control -> search -> prove -> verify -> repair -> emit -> check the file

A file that has not been checked by then is run at the end of the session, where `export.py` gives it its name.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from pytest_reproseed.builds.good_build import GoodBuild, GoodBuildFinder
from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.flaky import FlakyReduction, fault_tries_for
from pytest_reproseed.engine.ledger import Request
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.reduction import Reduction, Shortcuts, controls_for
from pytest_reproseed.engine.result import Misled, NotReliable, Result, Stop, Unstable
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.pipeline.artifacts import make_artifacts
from pytest_reproseed.pipeline.checkpoint import Checkpoint
from pytest_reproseed.pipeline.export import PendingExport
from pytest_reproseed.pipeline.file_check import EmittedTest, FileChecks
from pytest_reproseed.pipeline.findings import diagnosed, repaired, tuned
from pytest_reproseed.pipeline.inlining import inline_helpers
from pytest_reproseed.pipeline.leaks import Files, LeakCheck, despite_a_leak
from pytest_reproseed.pipeline.no_control import confirmed, crash_control, shows_another_crash
from pytest_reproseed.pipeline.reporting import Remarks, report_of
from pytest_reproseed.pipeline.reproduce import Reproducer, Reproduction
from pytest_reproseed.pipeline.settings import Settings
from pytest_reproseed.provoke.diagnosis import patience
from pytest_reproseed.runner.child import Children, browser_of, instructions_of
from pytest_reproseed.runner.item import ItemRunner
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.scrub.redaction import redact_known
from pytest_reproseed.subject.emitted import describe, origin_of_item, repeats_for
from pytest_reproseed.subject.protocol import Subject, Target, Waiting, WriteOptions, Written
from pytest_reproseed.subject.replays import Replays

_NO_DEFECT_TEST = "A failure that comes only sometimes cannot be asserted, so this is a regression test and not a defect test."


class Driver:
    def __init__(
        self,
        subject: Subject,
        settings: Settings,
        runner: ItemRunner,
        children: Children,
        checks: FileChecks,
        good_builds: GoodBuildFinder,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self._listing = listing = subject.listing
        self._settings = settings
        self._runner = runner
        self._children = children
        self._checks = checks
        self._good_builds = good_builds
        self._checkpoint = checkpoint
        self._progress = progress
        budget = settings.budget(listing.budget)
        limits = budget.for_steps(listing.problem.size)
        self._replays = Replays(subject, limits, real_time=settings.real_time, announce=self._announce)
        if there := instructions_of(runner.item.config).minimize:
            self._replays.scene = there.scene
        self._ledger = self._replays.ledger
        self._reproducer = Reproducer(self._replays, budget.for_steps(listing.problem.size, flaky=True))
        self._resumed, notes = checkpoint.resumed(subject.labels({}))
        self._first_notes = [*notes, *listing.notes]
        self._remarks = Remarks(notes=list(self._first_notes))
        self._good_build: GoodBuild | None = None
        self._state_leaks = False

    def run(self) -> PendingExport:
        self._progress.begin(self._listing.problem.size)
        result = self._ledger.conclude(self._minimize)
        self._checkpoint.save(self._replays)
        test = self._emit(result) if result.status.has_test else None
        report = report_of(self._runner.item.nodeid, self._replays, result, self._remarks)
        if self._good_build and result.control is ControlKind.GOOD_BUILD:
            report.good_revision = self._good_build.revision
        report.counts.export_runs = int(bool(test and test.has_failed_as_it_must))
        return PendingExport(
            folder=self._checkpoint.folder, report=report, test=test, state_leaks=self._state_leaks
        )

    def _minimize(self) -> Result:
        """If one way of making the failure come does not hold up, the next is tried."""
        reproduction = self._reproducer.reproduce() or self._reproducer.provoke()
        while True:
            try:
                result = self._shorten(reproduction)
            except Unstable as setback:
                reproduction = self._reproducer.after(setback, reproduction)
            else:
                self._tune_and_repair(reproduction, result)
                return result

    def _shorten(self, reproduction: Reproduction) -> Result:
        problem = self._find_a_good_build(reproduction)
        likely = (reduction := self._reduction(reproduction, problem)).search()
        if self._inline_helpers(reproduction):
            likely = (reduction := self._reduction(reproduction, problem)).search()
        result = reduction.prove_and_verify(also=self._head_start(likely))
        self._confirm_the_good_build(result)
        self._remarks += diagnosed(self._replays, reproduction, result)
        result = self._rule_out_leaks(reproduction, result)
        return confirmed(self._replays, result, emit_shortest=self._settings.shortest)

    def _announce(self, phase: Phase) -> None:
        self._checkpoint.save(self._replays)
        self._progress.before_replay(phase, self._ledger)

    def _find_a_good_build(self, reproduction: Reproduction) -> Problem:
        """Return the problem, with the steps pinned that the controls at hand cannot vouch for."""
        replays, ledger, target = self._replays, self._ledger, reproduction.target
        replays.pursue(
            target, (*target.start, *reproduction.faults), in_new_process=reproduction.in_new_process
        )
        if self._listing.lanes and self._may_run_at_once(reproduction):
            # Spare workers get ready meanwhile.
            replays.lanes()
        whole = partial(self._source, replays.whole)
        self._good_build = self._good_builds.named(whole)
        if reproduction.fails_by_itself and not self._good_build:
            self._good_build = self._good_builds.from_history(
                whole, target.expected, ledger.limits.max_seconds, self._open_to_old_code(target)
            )
        has_a_control = bool(self._good_build or self._listing.problem.faults)
        if reproduction.fails_by_itself and not has_a_control and self._reproducer.loses_a_race(reproduction):
            raise NotReliable("The test passes if the page may come to rest between its steps.")
        problem, pins = reproduction.problem(self._listing.problem, has_good_build=bool(self._good_build))
        self._remarks = Remarks(
            notes=[*self._first_notes, *reproduction.notes],
            warnings=list(reproduction.warnings),
            pins=pins,
            rate=None if reproduction.fails_by_itself else reproduction.baseline.rate,
            provoked_only=reproduction.provoked_only,
        )
        return problem

    def _open_to_old_code(self, target: Target) -> list[str]:
        """Revisions that the user did not name may reach today's apps, and what the framework keeps apart."""
        servers = (sent.server for replay in target.failures for sent in replay.exchanges if sent.server)
        apps = {f":{port}" for host, port in servers if is_loopback(host)}
        return [*apps, *self._listing.emptied]

    def _may_run_at_once(self, reproduction: Reproduction) -> bool:
        return (
            bool(self._listing.replay_at_once)
            and reproduction.fails_by_itself
            and not reproduction.in_new_process
        )

    def _reduction(self, reproduction: Reproduction, problem: Problem) -> Reduction | FlakyReduction:
        """See which controls hold for the best list, and return the method that shrinks it."""
        replays, ledger, target, rules = self._replays, self._ledger, reproduction.target, reproduction.rules
        faults = reproduction.faults
        on_good_build = self._on_good_build if self._good_build else None
        if not reproduction.is_reliable:
            controls = controls_for(
                problem, ledger, fault_tries_for(reproduction.baseline, rules), on_good_build
            )
            outcomes, controls = reproduction.baseline.outcomes, controls or crash_control(replays)
            return FlakyReduction(problem, ledger, rules, target.bug, outcomes, controls, self._resumed)
        waiting_helps = reproduction.provoked and reproduction.provoked.diagnosis.cured
        patient = (
            replays.using(treatment=patience(target.bug.signature, list(faults.values())))
            if waiting_helps
            else None
        )
        controls = controls_for(problem, ledger, rules.control_tries, on_good_build, patient)
        if faults and not controls:
            raise Unstable("Without the fault the test no longer passed, so the fault shows nothing.")
        controls = controls or crash_control(replays)
        may_skip = self._listing.gains_by_skipping_time and not (replays.real_time or faults)
        at_once = self._may_run_at_once(reproduction)
        shortcuts = Shortcuts(
            replays.using(skips_time=True, waiting=Waiting.SHORT) if may_skip else None,
            replays.batch if at_once else None,
            self._resumed,
            () if replays.inlined else target.guesses,
            replays.lanes if at_once and self._listing.lanes else None,
        )
        return Reduction(problem, ledger, rules, target.bug, reproduction.latest_hit, controls, shortcuts)

    def _inline_helpers(self, reproduction: Reproduction) -> bool:
        """Return whether any step has changed, which voids what the search has seen."""
        if not (self._good_build and reproduction.fails_by_itself):
            return False
        self._ledger.forget_prefetched()
        self._remarks += Remarks(notes=inline_helpers(self._replays, self._passes_on_the_good_build))
        return bool(self._replays.inlined)

    def _on_good_build(self, steps: Steps, phase: Phase) -> Outcome:
        assert self._good_build
        self._announce(phase)
        return self._good_build.replay(self._source(steps))

    def _passes_on_the_good_build(self) -> bool:
        outcome = self._ledger.replay(Phase.CONTROL, self._ledger.best, self._on_good_build)
        return outcome.verdict is Verdict.PASSED

    def _confirm_the_good_build(self, result: Result) -> None:
        """The file is checked meanwhile, if the two are apart. Should either run go wrong, neither counts."""
        if not (self._good_build and self._good_build.needs_a_new_pytest()):
            return
        if (
            self._good_build.is_apart
            and self._is_final()
            and self._checks.start(test := self._test_for(result)[0])
        ):
            # If an error or the budget stops this replay, it stops the next one too.
            with suppress(Stop):
                if self._passes_on_the_good_build() and self._checks.vouch_for(test):
                    return
            self._checks.disregard(test)
        if not self._passes_on_the_good_build():
            raise Misled("The short test did not pass on the good build in a pytest of its own.")

    def _is_final(self) -> bool:
        """Return whether the steps alone decide the file. A finding or tuned times would change it yet."""
        return not (self._settings.tune or self._remarks.rate)

    def _head_start(self, likely: Result | None) -> list[Request]:
        """On an isolated app, start checking the likely test, and return a request for its artifacts."""
        listing, bug = self._listing, self._ledger.bug
        if not (likely and bug and self._is_final() and listing.is_isolated and listing.replay_at_once):
            return []
        # With no control, what is written is decided later.
        if likely.control is not ControlKind.NONE:
            self._checks.start(self._test_for(likely)[0])
        return [Request(Phase.ARTIFACTS, likely.kept, bug.shown_by)] if self._settings.artifacts else []

    def _rule_out_leaks(self, reproduction: Reproduction, result: Result) -> Result:
        """What an earlier replay left behind can stand in for a deleted step. A new process has none of it."""
        replays = self._replays
        check = LeakCheck(
            self._runner.item,
            self._children,
            replays,
            self._good_build,
            starts_clean=self._settings.starts_clean,
        )
        if not check.is_needed(result):
            return result
        # With a control this is the very file that will be written, and one run serves both ends.
        run = self._checks.run(test := self._test_for(result)[0])
        if not (run.as_expected or result.rate or replays.real_time or self._fails_in_full(result)):
            replays.real_time = True
            raise Misled("The short test fails only if its waits end when the page seems to be at rest.")
        if shows_another_crash(replays, result, run, self._runner.item.path):
            run = replace(run, checks=[])
        if not run.as_expected and self._reproducer.can_use_new_processes(reproduction):
            raise Unstable("The short test did not fail in a pytest of its own.")
        whole = (*reproduction.target.start, *(step for step in result.kept if step in replays.faults))
        # The long test has its calls as they were.
        inlined, replays.inlined = replays.inlined, {}
        files = Files(test.failing_file, partial(self._source, whole, test.runs))
        if leak := check.find(result, run, files):
            self._state_leaks = True
            # The fingerprint is not to depend on steps that only caution keeps.
            replays.scene = (scene.route, scene.seam) if (scene := replays.scene_of(result)) else None
            return despite_a_leak(result, whole, leak, reproduction.target)
        replays.inlined = inlined
        self._remarks += Remarks(notes=check.notes)
        return result

    def _fails_in_full(self, result: Result) -> bool:
        return self._replays.shows_the_bug(self._replays.run(Phase.VERIFY, result.kept, waiting=Waiting.FULL))

    def _tune_and_repair(self, reproduction: Reproduction, result: Result) -> None:
        replays, provoked = self._replays, reproduction.provoked
        if self._settings.tune:
            control = self._passes_on_the_good_build if self._good_build else None
            self._remarks += tuned(replays, reproduction, result, control)
        is_settled = (
            provoked and result.status.verified and self._remarks.finding is provoked.diagnosis.finding
        )
        if provoked and is_settled and provoked.diagnosis.point:
            self._progress.say("looking for a repair")
            self._remarks += repaired(
                self._runner.item, replays, self._children, provoked, self._checkpoint.folder
            )

    def _emit(self, result: Result) -> EmittedTest:
        test, written = self._test_for(result)
        self._remarks += Remarks([*written.notes], [*written.warnings], diff=written.diff)
        if self._settings.style.defect and result.rate:
            self._remarks += Remarks(warnings=[_NO_DEFECT_TEST])
        if redact_known(test.source) != test.source:
            raise ReproseedError("The test would contain the credential, so it was not written.")
        if test.regression and self._good_build and not self._good_build.fails(test.source):
            raise ReproseedError("The defect test did not fail on the good build, so it was not written.")
        # This comes before the wait for the early check, so that the two overlap.
        if self._settings.artifacts:
            artifacts = make_artifacts(self._replays, result, self._checkpoint.folder)
            self._remarks += Remarks(artifacts.notes, artifacts.warnings, anomalies=artifacts.anomalies)
            test.survives_ctrl_c = artifacts.interrupted
        test.has_failed_as_it_must = self._checks.vouch_for(test)
        return test

    def _test_for(self, result: Result) -> tuple[EmittedTest, Written]:
        item, replays, style = self._runner.item, self._replays, self._settings.style
        scene = replays.scene_of(result)
        assert replays.target and scene

        def write(*, defect: bool) -> Written:
            docstring = describe(
                result, scene.route, scene.seam, self._remarks.finding_for_the_test(), defect=defect
            )
            options = WriteOptions(replace(style, defect=defect), runs=repeats_for(result), result=result)
            return replays.write(
                result.kept, replace(options, docstring=docstring, folder=self._checkpoint.folder)
            )

        is_defect = style.defect and not result.rate
        written = write(defect=is_defect)
        test = EmittedTest(
            folder=item.path.parent,
            names=list(replays.subject.file_names()),
            origin=origin_of_item(item),
            source=written.source,
            regression=write(defect=False).source if is_defect else None,
            expected=replays.target.expected,
            browser=browser_of(item),
            runs=repeats_for(result),
            files=dict(written.files),
        )
        return test, written

    def _source(self, steps: Steps, runs: int = 1) -> str:
        """Return those steps as a test that another process can run."""
        return self._replays.write(steps, WriteOptions(self._settings.style, runs=runs)).source
