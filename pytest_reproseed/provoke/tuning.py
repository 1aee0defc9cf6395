"""Find how short each timed step can be, and settle on a value with room to spare."""

from collections.abc import Callable, Mapping
from math import ceil

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.runtime.faults import Timed
from pytest_reproseed.subject.protocol import Waiting
from pytest_reproseed.subject.replays import Replays

_RESOLUTION_MS = 30
_RESOLUTION = 0.15


def tune(replays: Replays, timed: Mapping[int, Timed], control: Callable[[], bool], runs: int) -> list[str]:
    """Retime those steps of the best list, and return notes. `control` must hold with the new times too."""
    notes = []
    try:
        # A hold has to outlast the waits after it, so they come first.
        for step, old in sorted(timed.items(), key=lambda pair: pair[1].is_hold):
            passing, failing = _window(replays, step, old.ms)
            replays.retime(step, new := _with_margin(old, failing))
            below = f", and at {passing:g} ms it did not" if passing else ""
            notes.append(
                f"Tuned {old.name}: the failure came at {failing:g} ms{below}. The test uses {new:g} ms."
            )
        if _fails(replays, runs, Waiting.FULL) and control():
            return [*notes, f"With these times it failed {runs} of {runs} again."]
        complaint = "Shorter times did not hold up in fresh replays"
    except Stop as stop:
        if stop.status is not Status.BUDGET_EXHAUSTED:
            raise
        complaint = "The budget ran out while tuning"
    for step, old in timed.items():
        replays.retime(step, old.ms)
    return [f"{complaint}, so the test keeps the times with which it was verified."]


def _window(replays: Replays, step: int, ms: float) -> tuple[float, float]:
    passing, failing = 0.0, ms
    while failing - passing > max(_RESOLUTION_MS, _RESOLUTION * failing):
        replays.retime(step, middle := round((passing + failing) / 2))
        passing, failing = (passing, middle) if _fails(replays, 2, Waiting.SHORT) else (middle, failing)
    return passing, failing


def _with_margin(step: Timed, least: float) -> float:
    """A hold must outlast steps that a busy machine stretches. A wait is only ever stretched itself."""
    roomy = 2 * least + 250 if step.is_hold else 1.5 * least + 50
    return min(step.ms, 50 * ceil(roomy / 50))


def _fails(replays: Replays, runs: int, waiting: Waiting) -> bool:
    steps = replays.ledger.best
    return all(replays.shows_the_bug(replays.run(Phase.TUNE, steps, waiting=waiting)) for _ in range(runs))
