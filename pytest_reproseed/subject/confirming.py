"""A result is verified only if its steps were seen to pass. This decides what is written otherwise.

An action that the app ignores looks just like one that does not matter, so no replay on the buggy build
can justify deleting it. The shortest failing steps are then only a lead, and the test keeps every action.
"""

from collections.abc import Sequence
from dataclasses import replace

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import ControlKind, Proven, Reason, Status, Unstable, Why

NOT_NEEDED = "not needed to fail"
"""The comment on such a step in the emitted test."""

_RUNS = 2
_ALL_KEPT = "The test fails as the original does, but it was not seen to pass, so no action was deleted."
_SHORTEST = (
    "These steps fail as the original does, but they were not seen to pass, and may stay red after the fix."
)


def confirmed(
    ledger: Ledger, proven: Proven, cautious: Sequence[Steps], *, is_crash: bool, emit_shortest: bool
) -> Proven:
    """`cautious` are lists that keep every action, the shortest first."""
    if proven.control is not ControlKind.NONE:
        return proven
    if is_crash:
        return replace(proven, control=ControlKind.CRASH)
    shortest = ledger.best
    if emit_shortest:
        return replace(proven, status=Status.UNCONFIRMED, message=_SHORTEST)
    kept = _first_that_fails(ledger, [tuple(sorted({*steps, *shortest})) for steps in cautious], proven)
    reasons = {**dict.fromkeys(kept, Reason(Why.CAUTION)), **proven.reasons}
    return replace(proven, status=Status.UNCONFIRMED, message=_ALL_KEPT, reasons=reasons, shortest=shortest)


def despite_a_leak(ledger: Ledger, proven: Proven, whole: Steps, leak: str) -> Proven:
    """The search may have leant on what earlier replays left, so nothing that it found is used."""
    ledger.move_to(whole)
    message = f"State leaks between replays, so a needed step can look needless, and none was deleted. {leak}"
    return Proven(Status.UNCONFIRMED, message, {}, ControlKind.NONE, proven.rate)


def _first_that_fails(ledger: Ledger, lists: Sequence[Steps], proven: Proven) -> Steps:
    bug, ledger.reserve = ledger.bug, 0
    assert bug
    runs, enough = (proven.rate.repeats(), any) if proven.rate else (_RUNS, all)
    for steps in dict.fromkeys(lists):
        if steps == ledger.best or enough(
            bug.shown_by(ledger.replay(Phase.VERIFY, steps)) for _ in range(runs)
        ):
            ledger.move_to(steps)
            return steps
    raise Unstable("With all of its actions, the test no longer failed in the same way.")
