"""Decide whether a result may be called verified, and what is written otherwise.

That takes a control. An action that the app ignores looks just like one that does not matter, so no replay on
the buggy build can justify deleting it. With no control, the shortest failing steps are only a lead, and the
test keeps every action.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_reproseed.engine.control import Control, ControlKind, SameCrash
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Reason, Result, Status, Unstable, Why
from pytest_reproseed.runner.messages import ExpectedException, FileRun
from pytest_reproseed.subject.crashes import has_the_same_crash, has_the_same_stack, signs_in_output
from pytest_reproseed.subject.protocol import Replay
from pytest_reproseed.subject.replays import Replays

_RUNS = 2
_ALL_KEPT = "The test fails as the original does, but it was not seen to pass, so no action was deleted."
_SHORTEST = (
    "These steps fail as the original does, but they were not seen to pass, and may stay red after the fix."
)


def crash_control(replays: Replays) -> list[Control]:
    """Return the control that needs no pass, if the failure is a crash."""
    target = replays.target
    assert target

    def is_the_same(steps: Steps) -> bool:
        # A list that was only cut off after its failure has no replay before it is verified.
        failures = _failures_of(replays, steps)
        return not failures or has_the_same_crash(failures, target.failures)

    return [SameCrash(is_the_same)] if has_the_same_crash(target.failures, target.failures) else []


def _failures_of(replays: Replays, steps: Steps) -> list[Replay]:
    """Once replays need new processes, the earlier ones may have owed their crash to state that leaked."""
    assert replays.target
    any_counts = not replays.target.failures[0].options.in_new_process
    return [failure for failure in replays.failures_of(steps) if any_counts or failure.options.in_new_process]


def shows_another_crash(replays: Replays, result: Result, run: FileRun, test: Path) -> bool:
    """Return whether a marked test's file met another crash in its own pytest. A scenario's app starts anew anyway."""
    target = replays.target
    assert target
    if result.control is not ControlKind.CRASH or not isinstance(target.expected, ExpectedException):
        return False
    return not has_the_same_stack(signs_in_output(run.whole_output), target.failures, test)


def confirmed(replays: Replays, result: Result, *, emit_shortest: bool) -> Result:
    """Return the result if it has a control. Otherwise put the actions back."""
    target, shortest = replays.target, result.kept
    assert target
    # A step that breaks after the crash may break after the fix too.
    sound = (failure for failure in _failures_of(replays, shortest) if not failure.has_a_broken_step)
    if result.control is ControlKind.CRASH and not has_the_same_crash(sound, target.failures):
        result = replace(result, control=ControlKind.NONE)
    if result.control is not ControlKind.NONE or not result.status.verified:
        return result
    if emit_shortest:
        return replace(result, status=Status.UNCONFIRMED, message=_SHORTEST)
    kept = _first_that_fails(
        replays, [tuple(sorted({*steps, *shortest})) for steps in target.cautious], result
    )
    reasons = {**dict.fromkeys(kept, Reason(Why.CAUTION)), **result.reasons}
    return replace(
        result, status=Status.UNCONFIRMED, message=_ALL_KEPT, kept=kept, reasons=reasons, shortest=shortest
    )


def _first_that_fails(replays: Replays, lists: Sequence[Steps], result: Result) -> Steps:
    runs, enough = (result.rate.repeats(), any) if result.rate else (_RUNS, all)
    for steps in dict.fromkeys(lists):
        if steps == result.kept or enough(
            replays.shows_the_bug(replays.run(Phase.VERIFY, steps)) for _ in range(runs)
        ):
            return steps
    raise Unstable("With all of its actions, the test no longer failed in the same way.")
