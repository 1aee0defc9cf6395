"""Find how short each timed step can be, and settle on a value with room to spare."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Replay
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.provoke.stage import Stage

_RESOLUTION_MS = 30
_RESOLUTION = 0.15


@dataclass(frozen=True)
class Timed:
    name: str
    ms: float
    is_hold: bool

    def with_margin(self, least: float) -> float:
        """A hold must outlast steps that a busy machine stretches. A wait is only ever stretched itself."""
        roomy = 2 * least + 250 if self.is_hold else 1.5 * least + 50
        return min(self.ms, 50 * ceil(roomy / 50))


def tune(
    ledger: Ledger, stage: Stage, timed: Mapping[int, Timed], control: Callable[[], bool], runs: int
) -> list[str]:
    """Retimes the steps, and returns what was found. `control` must hold with the new times too."""
    ledger.reserve = 0
    notes = []
    try:
        # A hold has to outlast the waits after it, so they come first.
        for step, old in sorted(timed.items(), key=lambda pair: pair[1].is_hold):
            passing, failing = _window(ledger, stage, step, old.ms)
            stage.retime(step, new := old.with_margin(failing))
            below = f", and at {passing:g} ms it did not" if passing else ""
            notes.append(
                f"Tuned {old.name}: the failure came at {failing:g} ms{below}. The test uses {new:g} ms."
            )
        if _fails(ledger, runs) and control():
            return [*notes, f"With these times it failed {runs} of {runs} again."] if notes else []
        complaint = "Shorter times did not hold up in fresh replays"
    except Stop as stop:
        if stop.status is not Status.BUDGET_EXHAUSTED:
            raise
        complaint = "The budget ran out while tuning"
    for step, old in timed.items():
        stage.retime(step, old.ms)
    return [f"{complaint}, so the test keeps the times with which it was verified."]


def passes_once(ledger: Ledger, steps: Steps, tries: int, using: Replay | None = None) -> bool:
    return any(ledger.replay(Phase.CONTROL, steps, using).verdict is Verdict.PASSED for _ in range(tries))


def hurried(stage: Stage) -> Replay:
    """With the short timeouts of the search."""
    return lambda steps, phase: stage(steps, Phase.SEARCH)


def _window(ledger: Ledger, stage: Stage, step: int, ms: float) -> tuple[float, float]:
    passing, failing = 0.0, ms
    while failing - passing > max(_RESOLUTION_MS, _RESOLUTION * failing):
        stage.retime(step, middle := round((passing + failing) / 2))
        passing, failing = (passing, middle) if _fails(ledger, 2, hurried(stage)) else (middle, failing)
    return passing, failing


def _fails(ledger: Ledger, runs: int, using: Replay | None = None) -> bool:
    bug = ledger.bug
    return bug is not None and all(
        bug.shown_by(ledger.replay(Phase.TUNE, ledger.best, using)) for _ in range(runs)
    )
