"""When the steps and requests of a replay took place. Noted in passing, so a timeline costs no replay."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Bug
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.report.summary import plain_selector
from pytest_reproseed.runtime.traffic import Exchange


@dataclass(frozen=True)
class Stretch:
    step: int
    began: float
    ended: float
    only_watches: bool = False
    """It waits or checks, so whatever happens meanwhile follows from an earlier step."""


@dataclass(frozen=True)
class Course:
    """Of a replay in real time. Moments are by `time.monotonic`."""

    phase: Phase
    steps: Steps
    outcome: Outcome
    stretches: Sequence[Stretch]
    """In order. A step in a loop has several."""
    selectors: Sequence[tuple[float, str]]
    """When each was acted on."""
    exchanges: Sequence[Exchange]
    ended: float

    @property
    def began(self) -> float:
        """A fixture may have opened the page before the first step."""
        firsts = [one.began for one in self.stretches[:1]] + [one.began for one in self.exchanges[:1]]
        return min(firsts, default=self.ended)

    def step_before(self, moment: float) -> int | None:
        begun = [one for one in self.stretches if one.began <= moment]
        causes = [one for one in begun if not one.only_watches] or begun
        return causes[-1].step if causes else None

    def selector_before(self, moment: float) -> str | None:
        return next((plain_selector(one) for at, one in reversed(self.selectors) if at <= moment), None)


class Courses:
    def __init__(self) -> None:
        self._latest: dict[tuple[Phase, frozenset[int], Verdict], Course] = {}

    def note(self, course: Course) -> None:
        key = (course.phase, frozenset(course.steps), course.outcome.verdict)
        self._latest.pop(key, None)
        self._latest[key] = course

    def _newest_first(self) -> list[Course]:
        return list(reversed(self._latest.values()))

    def observed(self) -> Course | None:
        return next((one for one in self._newest_first() if one.phase is Phase.ARTIFACTS), None)

    def failing(self, steps: Steps, bug: Bug | None) -> Course | None:
        """Of those steps if there is one, and otherwise the last that showed the bug at all."""
        shown = [
            one
            for one in self._newest_first()
            if (bug.shown_by(one.outcome) if bug else one.outcome.verdict is Verdict.FAILED)
        ]
        return max(shown, key=lambda one: set(one.steps) == set(steps), default=None)

    def passing(self, steps: Steps) -> Course | None:
        """A replay of those very steps that passed, or else the control that is closest to them."""
        passed = [
            one
            for one in self._newest_first()
            if one.outcome.verdict is Verdict.PASSED
            and (set(one.steps) == set(steps) or (one.phase is Phase.CONTROL and set(one.steps) < set(steps)))
        ]
        return max(passed, key=lambda one: len(one.steps), default=None)
