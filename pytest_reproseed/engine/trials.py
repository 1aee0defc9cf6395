"""What has been seen of each candidate, and the lists that were seen to reproduce."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from pytest_reproseed.engine.control import Control
from pytest_reproseed.engine.events import Evaluated, Phase, Shortcut
from pytest_reproseed.engine.ledger import Bug, Ledger
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import Unstable


class Answer(Enum):
    ADOPTED = auto()
    MISSED = auto()
    MIXED = auto()
    LOSES_PINNED = auto()
    LOSES_CONTROL = auto()


@dataclass(frozen=True)
class Trial:
    answer: Answer
    outcome: Outcome | None = None

    @property
    def adopted(self) -> bool:
        return self.answer is Answer.ADOPTED


class Trials:
    """Only a real reproduction moves `current` forward; guesses merely choose what to try."""

    def __init__(self, problem: Problem, ledger: Ledger, bug: Bug, *, tolerate_mixed: bool) -> None:
        self.problem = problem
        self.ledger = ledger
        self.bug = bug
        self.controls: Sequence[Control] = ()
        self.check_controls = False
        """Off during a first search, whose end alone is checked: most searches never lose the control."""
        self.failing_step: int | None = None
        self.on_waver: Callable[[], None] = lambda: None
        self.history = [ledger.best]
        self._tolerate_mixed = tolerate_mixed
        self._trust_failing_step = True
        self.seen: dict[Steps, list[Outcome]] = {}

    @property
    def current(self) -> Steps:
        return self.history[-1]

    def attempt(self, candidate: Steps, phase: Phase, *, hits: int = 1, misses: int = 1) -> Trial:
        """Adopt the candidate after `hits` reproductions, or give it up after `misses` other outcomes.

        Earlier replays of exactly this candidate count.
        """
        return self._decide(candidate, phase, lambda seen: self._answer(seen, hits, misses), misses)

    def _decide(
        self,
        candidate: Steps,
        phase: Phase,
        judge: Callable[[list[Outcome]], Answer | None],
        confirm_runs: int,
    ) -> Trial:
        """Replay the candidate until `judge` has an answer."""
        if not self.problem.pinned.issubset(candidate):
            self.ledger.emit(Evaluated(phase, candidate, Shortcut.DEPENDENCY))
            return Trial(Answer.LOSES_PINNED)
        if not all(control.admits(candidate) for control in self.controls):
            self.ledger.emit(Evaluated(phase, candidate, Shortcut.NO_FAULT))
            return Trial(Answer.LOSES_CONTROL)

        seen = self.seen.setdefault(candidate, [])
        answer = judge(seen)
        self.ledger.emit(Evaluated(phase, candidate, Shortcut.CACHED if answer else None))
        while not answer:
            seen.append(self.ledger.replay(phase, candidate))
            answer = judge(seen)

        if answer is Answer.MIXED:
            self.on_waver()
        if answer is Answer.MIXED and not self._tolerate_mixed:
            shown = sum(map(self.bug.shown_by, seen))
            raise Unstable(
                f"Replays of the same {len(candidate)} steps disagreed: "
                f"{shown} of {len(seen)} showed the failure.",
            )
        if answer is Answer.ADOPTED:
            if objection := self._objection(candidate, confirm_runs):
                return Trial(objection)
            self._advance(candidate)
            self.truncate(next(filter(self.bug.shown_by, reversed(seen))))
        return Trial(answer, seen[-1])

    def _answer(self, seen: list[Outcome], hits: int, misses: int) -> Answer | None:
        shown = sum(map(self.bug.shown_by, seen))
        if 0 < shown < len(seen):
            return Answer.MIXED
        if shown:
            return Answer.ADOPTED if shown >= hits else None
        return Answer.MISSED if len(seen) >= misses else None

    def controlled(self, steps: Steps, runs: int = 1) -> bool:
        return all(control.admits(steps) and control.holds(steps, runs) for control in self.controls)

    def acceptable(self, steps: Steps) -> bool:
        """Whether a list that reproduces may be the result."""
        return self.controlled(steps)

    def _objection(self, candidate: Steps, confirm_runs: int) -> Answer | None:
        """Why a candidate that reproduces is not adopted."""
        if not self.check_controls or self.controlled(candidate):
            return None
        # A step stays on this evidence, so it needs as many replays as a miss does.
        lost = next(control for control in self.controls if not control.holds(candidate))
        if not self._tolerate_mixed and lost.wavers(candidate, confirm_runs):
            raise Unstable(f"Replays of the control for the same {len(candidate)} steps disagreed.")
        return Answer.LOSES_CONTROL

    def truncate(self, hit: Outcome) -> None:
        """Steps after the one that showed the failure had no part in it."""
        if hit.index not in self.current or hit.index is None or not self._trust_failing_step:
            return
        self.failing_step = hit.index
        shorter = self.problem.up_to(self.current, hit.index)
        if shorter == self.current or not self.problem.pinned.issubset(shorter):
            return
        # Adopting it anyway would let lucky verifying replays outvote a miss.
        if not all(map(self.bug.shown_by, self.seen.get(shorter, ()))):
            return
        if not self.check_controls or self.controlled(shorter):
            self._advance(shorter)

    def _advance(self, steps: Steps) -> None:
        self.history.append(steps)
        self.ledger.move_to(steps)

    def verify(self, runs: int) -> bool:
        """Fresh replays of the current list, all of which must reproduce."""
        seen = self.seen.setdefault(self.current, [])
        for _ in range(runs):
            seen.append(self.ledger.replay(Phase.VERIFY, self.current))
            if not self.bug.shown_by(seen[-1]):
                self.on_waver()
                return False
        return True

    def retreat(self, to: int) -> None:
        """Go back to the list at that place in the history."""
        del self.history[to + 1 :]
        self.ledger.move_to(self.current)

    def back_off(self) -> None:
        """The current list is not acceptable: go back to the last that was, and check each from now on."""
        self.check_controls = True
        good, bad = 0, len(self.history) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self.acceptable(self.history[middle]) else (good, middle)
        self.retreat(good)

    def fall_back(self, complaint: str) -> None:
        """The current list did not hold up, so the one before it is the best again."""
        if len(self.history) == 1:
            raise Unstable(complaint)
        # A truncated list is the only kind that is adopted unseen, and it may be what went wrong.
        self._trust_failing_step = False
        self.failing_step = None
        self.retreat(len(self.history) - 2)
        # The first search adopted lists without asking their controls.
        if not self.controlled(self.current):
            self.fall_back(complaint)

    def has_reproduced(self, steps: Steps) -> bool:
        return any(map(self.bug.shown_by, self.seen.get(steps, ())))
