"""The one driver, which takes any subject from its failure to a short test.

    reproduce -> provoke -> find a control -> search -> prove -> verify -> repair -> emit -> check the file

The last stage is in `export.py`, since it has to wait until the suite's fixtures have ended.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from pytest_reproseed.builds.good_build import GoodBuild, GoodBuildFinder, Misled
from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.flaky import FlakyReduction, fault_tries_for
from pytest_reproseed.engine.ledger import Request
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.reduction import Reduction, Shortcuts, controls_for
from pytest_reproseed.engine.result import NotReliable, Result, Status, Unstable
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.pipeline.artifacts import make_artifacts
from pytest_reproseed.pipeline.checkpoint import Checkpoint
from pytest_reproseed.pipeline.confirm import confirmed, despite_a_leak, lasting_state
from pytest_reproseed.pipeline.export import EarlyCheck, EmittedTest, PendingExport
from pytest_reproseed.pipeline.inlining import inline_helpers
from pytest_reproseed.pipeline.reporting import Remarks, report_of
from pytest_reproseed.pipeline.reproduce import NeedsItsWaits, Reproducer, Reproduction
from pytest_reproseed.pipeline.settings import Settings
from pytest_reproseed.provoke.diagnosis import Diagnosis, patience
from pytest_reproseed.provoke.provoker import blames_the_test_more, diagnose_again, rule_out_luck
from pytest_reproseed.provoke.repair import repair
from pytest_reproseed.provoke.tuning import tune
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runner.child import Children, browser_of, instructions_of
from pytest_reproseed.runner.item import ItemRunner
from pytest_reproseed.runner.messages import Instructions
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.scrub.redaction import redact_known
from pytest_reproseed.subject.emitted import describe, origin_of_item, repeats_for, stamp
from pytest_reproseed.subject.protocol import Reset, Subject, Timed, Waiting, WriteOptions, Written
from pytest_reproseed.subject.replays import Replays


class _Hasty(Unstable):
    """The short test fails only if its waits end when the page seems to be at rest."""


class Driver:
    def __init__(
        self,
        subject: Subject,
        settings: Settings,
        runner: ItemRunner,
        children: Children,
        good_builds: GoodBuildFinder,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self._listing = listing = subject.listing
        self._settings = settings
        self._runner = runner
        self._children = children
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
        self._early_check: EarlyCheck | None = None
        self._checked_source: str | None = None
        """This file has been run in a new pytest."""
        self.has_failed_alone = False
        """A new pytest has shown the failure, so it needs no earlier test."""

    def run(self) -> PendingExport:
        self._progress.begin(self._listing.problem.size)
        result = self._ledger.conclude(self._minimize)
        self._checkpoint.save(self._replays)
        test = self._emit(result) if result.status.has_test else None
        report = report_of(self._runner.item.nodeid, self._replays, result, self._remarks)
        if self._good_build and result.control is ControlKind.GOOD_BUILD:
            report.good_revision = self._good_build.revision
        report.counts.export_runs = int(bool(self._early_check or (test and test.has_failed_as_it_must)))
        return PendingExport(folder=self._checkpoint.folder, report=report, test=test)

    def _minimize(self) -> Result:
        reproduction = self._reproducer.reproduce() or self._reproducer.provoke()
        while True:
            try:
                problem = self._find_a_good_build(reproduction)
                likely = (reduction := self._reduction(reproduction, problem)).search()
                if self._inline_helpers(reproduction):
                    likely = (reduction := self._reduction(reproduction, problem)).search()
                result = reduction.prove_and_verify(also=self._head_start(likely))
                self._confirm_the_good_build(result)
                self._diagnose(reproduction, result)
                result = self._rule_out_leaks(reproduction, result)
                result = confirmed(self._replays, result, emit_shortest=self._settings.shortest)
                break
            except (Misled, _Hasty):
                continue
            except Unstable as setback:
                reproduction = self._reproducer.after(setback, reproduction)
        self._tune(reproduction, result)
        self._repair(reproduction, result)
        return result

    def _announce(self, phase: Phase) -> None:
        self._checkpoint.save(self._replays)
        self._progress.before_replay(phase, self._ledger)

    def _find_a_good_build(self, reproduction: Reproduction) -> Problem:
        """Return the problem, with the steps pinned that the controls at hand cannot vouch for."""
        replays, ledger, target = self._replays, self._ledger, reproduction.target
        faults = reproduction.provoked.faults if reproduction.provoked else {}
        replays.pursue(target, (*target.start, *faults), in_new_process=reproduction.in_new_process)
        if self._listing.lanes and self._may_run_at_once(reproduction):
            # Spare workers get ready meanwhile.
            replays.lanes()
        whole = partial(self._source, replays.whole)
        self._good_build = self._good_builds.named(whole)
        if reproduction.fails_by_itself and not self._good_build:
            self._good_build = self._good_builds.from_history(
                whole, target.expected, ledger.limits.max_seconds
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

    def _may_run_at_once(self, reproduction: Reproduction) -> bool:
        return (
            bool(self._listing.replay_at_once)
            and reproduction.fails_by_itself
            and not reproduction.in_new_process
        )

    def _reduction(self, reproduction: Reproduction, problem: Problem) -> Reduction | FlakyReduction:
        """See which controls hold for the best list, and return the method that shrinks it."""
        replays, ledger, target, rules = self._replays, self._ledger, reproduction.target, reproduction.rules
        faults = reproduction.provoked.faults if reproduction.provoked else {}
        on_good_build = self._on_good_build if self._good_build else None
        if not reproduction.is_reliable:
            controls = controls_for(
                problem, ledger, fault_tries_for(reproduction.baseline, rules), on_good_build
            )
            outcomes = reproduction.baseline.outcomes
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
        self._remarks.notes += inline_helpers(
            self._replays, lambda: self._passes_on_the_good_build(self._ledger.best)
        )
        return bool(self._replays.inlined)

    def _on_good_build(self, steps: Steps, phase: Phase) -> Outcome:
        assert self._good_build
        self._announce(phase)
        return self._good_build.replay(self._source(steps))

    def _confirm_the_good_build(self, result: Result) -> None:
        if (
            self._good_build
            and self._good_build.needs_a_new_pytest()
            and not self._passes_on_the_good_build(result.kept)
        ):
            raise Misled("The short test did not pass on the good build in a pytest of its own.")

    def _head_start(self, likely: Result | None) -> list[Request]:
        """On an isolated app, start checking the likely test, and return a request for its artifacts."""
        listing, bug = self._listing, self._ledger.bug
        is_final = likely and not (self._settings.tune or self._remarks.rate)
        if not (likely and bug and is_final and listing.is_isolated and listing.replay_at_once):
            return []
        # With no control, what is written is decided later. And the children of several workers would meet.
        if likely.control is not ControlKind.NONE and not hasattr(self._runner.item.config, "workerinput"):
            test, _ = self._test_for(likely)
            if not self._early_check and redact_known(test.source) == test.source:
                self._early_check = EarlyCheck(self._runner, test)
        return [Request(Phase.ARTIFACTS, likely.kept, bug.shown_by)] if self._settings.artifacts else []

    def _diagnose(self, reproduction: Reproduction, result: Result) -> None:
        """Check that the fault which we added still shows in the short test what it showed in the long one."""
        if not (provoked := reproduction.provoked):
            return
        replays, first, runs = self._replays, provoked.diagnosis, reproduction.rules.verify_runs
        if not (reproduction.keeps_its_waits or provoked.is_forced):
            rule_out_luck(replays, result.kept, reproduction.baseline.rate, len(provoked.failures) + runs)
        diagnosis = diagnose_again(replays, result.kept, provoked)
        is_worse = blames_the_test_more(diagnosis, first)
        if is_worse and not reproduction.target.waits.issubset(result.kept):
            raise NeedsItsWaits(
                "Without one of its waits, the test fails under the fault on a correct app too."
            )
        if not diagnosis or (is_worse and diagnosis.finding is Finding.IMPATIENT_TEST):
            raise Unstable(
                f"Under the fault, the short test fails for another reason than the long one: {first.text}"
            )
        if diagnosis.finding is not first.finding:
            text = f"Replays disagreed on which side is at fault. Of the whole test they said: {first.text}"
            diagnosis = Diagnosis(Finding.UNDECIDED, f"{text} Of the short one: {diagnosis.text}")
        when = " and ".join(str(replays.faults[step]) for step in provoked.faults)
        self._remarks.finding = diagnosis.finding
        self._remarks.finding_in_words = f"When {when}, this fails {runs} of {runs}. {diagnosis.text}"

    def _repair(self, reproduction: Reproduction, result: Result) -> None:
        """A race in the app gets no repair, since that would hide a bug."""
        provoked, repairer, remarks = reproduction.provoked, self._listing.repairer, self._remarks
        if not (provoked and result.status.verified and remarks.finding is provoked.diagnosis.finding):
            return
        if not (point := provoked.diagnosis.point):
            return
        self._progress.say("looking for a repair")
        found = None
        with suppress(KeyboardInterrupt):
            found = repairer and repair(
                self._runner.item, repairer, self._children, provoked, self._checkpoint.folder
            )
        if not found:
            remarks.notes.append(
                f"No repair was found. At {point.where} the test would have to wait for {provoked.diagnosis.raced_with}."
            )
            return
        remarks.repair = found.record
        if remarks.finding is Finding.IMPATIENT_TEST:
            remarks.notes.append(
                "The emitted test is only a demonstration. The repair is the thing to commit, so delete that test."
            )
        else:
            remarks.notes.append(
                "If the test is at fault, the emitted test is only a demonstration, and the repair is the thing to "
                "commit. If the app is, commit the emitted test, since the repair would hide the bug."
            )
        if not found.has_a_patch:
            remarks.warnings.append(
                "The repair has no patch file, since a line next to it holds a secret. Make the edit by hand."
            )

    def _rule_out_leaks(self, reproduction: Reproduction, result: Result) -> Result:
        """What an earlier replay left behind can stand in for a deleted step. A new process has none of it."""
        target = reproduction.target
        has_every_action = set(target.cautious[0]).issubset(result.kept) and not self._replays.inlined
        if target.reset is Reset.SURE or has_every_action:
            return result
        whole = (*target.start, *(step for step in result.kept if step in self._replays.faults))
        short, long = (
            self._source(result.kept, repeats_for(result)),
            partial(self._source, whole, repeats_for(result)),
        )
        # With a control this is the very file that will be written, and one run serves both ends.
        if result.control is not ControlKind.NONE:
            short = stamp((test := self._test_for(result)[0]).failing_form, test.origin)
        run = self._children.run(short, Instructions(expected=target.expected))
        self.has_failed_alone = run.as_expected
        if not (run.complaint() or run.foreign_ports):
            self._checked_source = short
        if not (run.as_expected or result.rate or self._replays.real_time) and not self._fails_in_full(
            result
        ):
            self._replays.real_time = True
            raise _Hasty("The short test did not fail with its own timeouts.")
        if not run.as_expected and self._reproducer.can_use_new_processes(reproduction):
            raise Unstable("The short test did not fail in a pytest of its own.")
        # The long test has its calls as they were.
        inlined, self._replays.inlined = self._replays.inlined, {}
        if leak := lasting_state(self._runner.item, self._children, self._replays, run, short, long):
            return despite_a_leak(result, whole, leak)
        self._replays.inlined = inlined
        return result

    def _fails_in_full(self, result: Result) -> bool:
        return self._replays.shows_the_bug(self._replays.run(Phase.VERIFY, result.kept, waiting=Waiting.FULL))

    def _tune(self, reproduction: Reproduction, result: Result) -> None:
        """Under --reproseed-tune, shorten the holds and waits."""
        if not self._settings.tune:
            return
        faults = set(self._replays.faults if reproduction.provoked else self._listing.problem.faults)
        without_faults = tuple(step for step in result.kept if step not in faults)

        def control() -> bool:
            if self._good_build or result.control in (ControlKind.CRASH, ControlKind.PATIENT):
                return self._passes_on_the_good_build(result.kept)
            outcomes = (
                self._ledger.replay(Phase.CONTROL, without_faults)
                for _ in range(reproduction.rules.control_tries)
            )
            return Outcome.passed() in outcomes

        if result.status is Status.VERIFIED_FLAKY:
            self._remarks.warnings.append(
                "Nothing was tuned, since that needs a failure that comes every time."
            )
        elif not result.status.verified:
            self._remarks.warnings.append(
                "Nothing was tuned, since a correct app may need the waits as they are."
            )
        elif timed := self._timed(result):
            self._remarks.notes += tune(self._replays, timed, control, reproduction.rules.verify_runs)

    def _timed(self, result: Result) -> dict[int, Timed]:
        labels = self._replays.labels()
        return {step: timed for step in result.kept if (timed := labels[step].timed)}

    def _passes_on_the_good_build(self, steps: Steps) -> bool:
        if not self._good_build:
            return True
        return self._ledger.replay(Phase.CONTROL, steps, self._on_good_build).verdict is Verdict.PASSED

    def _emit(self, result: Result) -> EmittedTest:
        test, written = self._test_for(result)
        self._remarks.notes += written.notes
        self._remarks.warnings += written.warnings
        self._remarks.diff = written.diff
        if self._settings.style.defect and result.rate:
            self._remarks.warnings.append(
                "A failure that comes only sometimes cannot be asserted, so this is a regression test "
                "and not a defect test."
            )
        if redact_known(test.source) != test.source:
            raise ReproseedError("The test would contain the credential, so it was not written.")
        if test.regression and self._good_build and not self._good_build.fails(test.source):
            raise ReproseedError("The defect test did not fail on the good build, so it was not written.")
        # This comes before the wait for the early check, so that the two overlap.
        if self._settings.artifacts:
            artifacts = make_artifacts(self._replays, result, self._checkpoint.folder)
            self._remarks.notes += artifacts.notes
            self._remarks.warnings += artifacts.warnings
            self._remarks.anomalies, test.survives_ctrl_c = artifacts.anomalies, artifacts.interrupted
        test.has_failed_as_it_must = stamp(
            test.failing_form, test.origin
        ) == self._checked_source or bool(self._early_check and self._early_check.vouches_for(test))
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
