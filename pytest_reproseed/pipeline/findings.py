"""What becomes of a result's faults: check the finding on the short test, tune the times, and repair the test."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.result import Result, Status, Unstable
from pytest_reproseed.pipeline.reporting import Remarks
from pytest_reproseed.pipeline.reproduce import NeedsItsWaits, Reproduction
from pytest_reproseed.provoke.diagnosis import Diagnosis
from pytest_reproseed.provoke.provoker import Provoked, blames_the_test_more, diagnose_again, rule_out_luck
from pytest_reproseed.provoke.repair import repair
from pytest_reproseed.provoke.tuning import tune
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runner.child import Children
from pytest_reproseed.subject.replays import Replays

_ONLY_A_DEMONSTRATION = (
    "The emitted test is only a demonstration. The repair is the thing to commit, so delete that test."
)
_ONE_OR_THE_OTHER = (
    "If the test is at fault, the emitted test is only a demonstration, and the repair is the thing to "
    "commit. If the app is, commit the emitted test, since the repair would hide the bug."
)
_NO_PATCH = "The repair has no patch file, since a line next to it holds a secret. Make the edit by hand."


def diagnosed(replays: Replays, reproduction: Reproduction, result: Result) -> Remarks:
    """Check that the fault which we added still shows in the short test what it showed in the long one."""
    if not (provoked := reproduction.provoked):
        return Remarks()
    first, runs = provoked.diagnosis, reproduction.rules.verify_runs
    if not (reproduction.keeps_its_waits or provoked.is_forced):
        rule_out_luck(replays, result.kept, reproduction.baseline.rate, len(provoked.failures) + runs)
    diagnosis = diagnose_again(replays, result.kept, provoked)
    is_worse = blames_the_test_more(diagnosis, first)
    if is_worse and not reproduction.target.waits.issubset(result.kept):
        raise NeedsItsWaits("Without one of its waits, the test fails under the fault on a correct app too.")
    if not diagnosis or (is_worse and diagnosis.finding is Finding.IMPATIENT_TEST):
        raise Unstable(
            f"Under the fault, the short test fails for another reason than the long one: {first.text}"
        )
    if diagnosis.finding is not first.finding:
        text = f"Replays disagreed on which side is at fault. Of the whole test they said: {first.text}"
        diagnosis = Diagnosis(Finding.UNDECIDED, f"{text} Of the short one: {diagnosis.text}")
    when = " and ".join(str(replays.faults[step]) for step in provoked.faults)
    in_words = f"When {when}, this fails {runs} of {runs}. {diagnosis.text}"
    return Remarks(finding=diagnosis.finding, finding_in_words=in_words)


def tuned(
    replays: Replays, reproduction: Reproduction, result: Result, on_the_good_build: Callable[[], bool] | None
) -> Remarks:
    """Shorten the holds and waits. `on_the_good_build` says whether the result still passes there."""
    if result.status is Status.VERIFIED_FLAKY:
        return Remarks(warnings=["Nothing was tuned, since that needs a failure that comes every time."])
    if not result.status.verified:
        return Remarks(warnings=["Nothing was tuned, since a correct app may need the waits as they are."])
    faults = set(replays.faults if reproduction.provoked else replays.subject.listing.problem.faults)
    without_faults = tuple(step for step in result.kept if step not in faults)

    def passes_here() -> bool:
        tries = range(reproduction.rules.control_tries)
        outcomes = (replays.ledger.replay(Phase.CONTROL, without_faults) for _ in tries)
        return result.control in (ControlKind.CRASH, ControlKind.PATIENT) or Outcome.passed() in outcomes

    labels = replays.labels()
    timed = {step: timed for step in result.kept if (timed := labels[step].timed)}
    control = on_the_good_build or passes_here
    return Remarks(notes=tune(replays, timed, control, reproduction.rules.verify_runs) if timed else [])


def repaired(
    item: pytest.Item, replays: Replays, children: Children, provoked: Provoked, folder: Path
) -> Remarks:
    """Call this for a diagnosis that has a place to wait at. A race in the app has none: a wait would hide its bug."""
    diagnosis, repairer, found = provoked.diagnosis, replays.subject.listing.repairer, None
    assert diagnosis.point
    with suppress(KeyboardInterrupt):
        found = repairer and repair(item, repairer, children, provoked, folder)
    if not found:
        wait = f"At {diagnosis.point.where} the test would have to wait for {diagnosis.raced_with}."
        return Remarks(notes=[f"No repair was found. {wait}"])
    return Remarks(
        notes=[_ONLY_A_DEMONSTRATION if diagnosis.finding is Finding.IMPATIENT_TEST else _ONE_OR_THE_OTHER],
        warnings=[] if found.has_a_patch else [_NO_PATCH],
        repair=found.record,
    )
