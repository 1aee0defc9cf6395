"""What a result says: its claim, or why there is none."""

from collections.abc import Sequence

from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.result import ControlKind, Reason, Why


def nothing_failed(outcomes: Sequence[Outcome]) -> str:
    if broken := [outcome for outcome in outcomes if outcome.verdict is Verdict.BROKEN]:
        return f"There is no failure to minimize, because {in_words(broken[0])}"
    return f"All {len(outcomes)} baseline replays passed, so there is no failure to minimize."


def in_words(outcome: Outcome) -> str:
    if outcome.verdict is Verdict.BROKEN:
        return outcome.detail or "a step could not run"
    return "passed" if outcome.verdict is Verdict.PASSED else str(outcome.signature)


def claim_of(reasons: dict[int, Reason], control: ControlKind, runs: int) -> str:
    loss = "the failure" if control is ControlKind.NONE else "the failure or its control"
    whys = {reason.why for reason in reasons.values()}
    if Why.STEADIES in whys:
        loss += ", or making it unreliable"
    which = "No single unpinned step" if Why.PINNED in whys else "No single step"
    return (
        f"{which} can be deleted without losing {loss}; {runs} of {runs} fresh replays failed "
        "the same way. A shorter reproduction may exist."
    )
