"""Replays that do not depend on each other, for a subject that can run several at once."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps


@dataclass(frozen=True)
class Wish:
    phase: Phase
    steps: Steps
    agrees: Callable[[Outcome], bool]
    """Load distorts timing, so any other outcome is checked by replaying alone."""


@dataclass(frozen=True)
class Granted:
    outcome: Outcome | None
    seconds: float
    error: str = ""
    on_taken: Callable[[], object] = lambda: None
    """A subject must learn nothing from a replay that is set aside."""


Batch = Callable[[Sequence[Wish]], Sequence[Granted]]


class Ready:
    """Outcomes that a batch has brought, until the method gets to asking for them."""

    def __init__(self) -> None:
        self.disagreed = 0
        self._outcomes: defaultdict[tuple[Phase, Steps], deque[Granted]] = defaultdict(deque)

    def has(self, phase: Phase, steps: Steps) -> bool:
        return bool(self._outcomes.get((phase, steps)))

    def take(self, phase: Phase, steps: Steps) -> Outcome:
        granted = self._outcomes[phase, steps].popleft()
        granted.on_taken()
        assert granted.outcome
        return granted.outcome

    def add(self, wishes: Sequence[Wish], granted: Sequence[Granted]) -> None:
        """Replays of one list stand or fall together: picking the ones that agree would hide flakiness."""
        pairs = list(zip(wishes, granted, strict=True))
        odd = [wish for wish, one in pairs if not (one.outcome and wish.agrees(one.outcome))]
        self.disagreed += len(odd)
        # If the failure itself did not survive the load, then its absence elsewhere shows nothing.
        if any(wish.phase in (Phase.BASELINE, Phase.VERIFY) for wish in odd):
            return
        spoilt = {(wish.phase, wish.steps) for wish in odd}
        for wish, one in pairs:
            if one.outcome and (wish.phase, wish.steps) not in spoilt:
                self._outcomes[wish.phase, wish.steps].append(one)
