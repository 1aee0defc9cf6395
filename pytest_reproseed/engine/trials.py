"""What has been seen of each candidate, and the lists that were seen to reproduce."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import islice

from pytest_reproseed.engine.control import Control
from pytest_reproseed.engine.events import Evaluated, NoReplay, Pace, Phase
from pytest_reproseed.engine.ledger import Batch, Ledger, Replayer, Request
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.result import NotReliable, Unstable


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

    def __init__(
        self,
        problem: Problem,
        ledger: Ledger,
        bug: Bug,
        rules: Rules,
        controls: Sequence[Control] = (),
        skipping: Replayer | None = None,
        *,
        batch: Batch | None = None,
        lanes: Callable[[], int] | None = None,
    ) -> None:
        """With `skipping`, every replay skips time, and all that is found is a guess."""
        self.problem = problem
        self.ledger = ledger
        self.bug = bug
        self.controls = controls
        self.check_controls = False
        """It is off during a first search, which is checked only now and then."""
        self.next_check = float("inf")
        """That is once so many candidates have been tried."""
        self.failing_step: int | None = None
        self.history = [ledger.best]
        self.seen: dict[Steps, list[Outcome]] = {}
        self.guessed_misses: dict[Steps, Outcome] = {}
        """These skipped time or were hasty. One can stand in for a miss, but never for the only real one."""
        self.rules = rules
        self._skipping = skipping
        self._batch = batch
        self._lanes = lanes
        self._trust_failing_step = True

    @property
    def current(self) -> Steps:
        return self.history[-1]

    def attempt(self, candidate: Steps, phase: Phase, *, hits: int = 1, misses: int = 1) -> Trial:
        """Adopt the candidate after `hits` reproductions, or give it up after `misses` other outcomes.

        Earlier replays of exactly this candidate count.
        """
        if phase is Phase.PROOF and not self._skipping:
            self.set_haste_aside(candidate)
        real = self.real_misses(candidate, misses)
        return self._decide(candidate, phase, lambda seen: self._answer(seen, hits, real), misses)

    def look_ahead(self, candidates: Iterable[Steps]) -> None:
        """Replay the search's next candidate beside those that follow if it misses, as far as there are lanes."""
        if not self._lanes or (lanes := self._lanes()) == 1:
            return
        wanted = list(dict.fromkeys(islice(candidates, lanes)))
        new = [steps for steps in wanted if steps != self.current and not self.seen.get(steps)]
        # If the very next one is known, its answer decides what is worth asking for.
        if new[:1] == wanted[:1] and not self.ledger.has_prefetched(Phase.SEARCH, wanted[0]):
            self.ledger.prefetch(self._batch, [Request(Phase.SEARCH, steps, lambda _: True) for steps in new])

    def set_haste_aside(self, candidate: Steps) -> None:
        seen = self.seen.get(candidate, [])
        for place in reversed(range(len(seen))):
            if seen[place].hasty and not self.bug.shown_by(seen[place]):
                self.guessed_misses[candidate] = seen.pop(place)

    def real_misses(self, candidate: Steps, misses: int) -> int:
        return max(1, misses - (candidate in self.guessed_misses))

    def take_guesses(self, guesses: "Trials") -> None:
        """Go on from where a search with skipped time ended."""
        self.guessed_misses = {
            steps: seen[-1]
            for steps, seen in guesses.seen.items()
            if seen and not guesses.has_reproduced(steps)
        }
        self.check_controls = True
        self.failing_step = guesses.failing_step
        if guesses.current != self.current:
            self._advance(guesses.current)

    def resume(self, earlier: Steps | None, misses: int = 1) -> bool:
        """Try a list that was not found by this search, and return whether it was adopted."""
        if earlier is None:
            return False
        wanted = self.problem.with_ancestors({*earlier, *self.problem.pinned})
        candidate = self.problem.viable(wanted.intersection(self.current))
        return candidate != self.current and self.attempt(candidate, Phase.SEARCH, misses=misses).adopted

    def _decide(
        self,
        candidate: Steps,
        phase: Phase,
        judge: Callable[[list[Outcome]], Answer | None],
        confirm_runs: int,
    ) -> Trial:
        """Replay the candidate until `judge` has an answer."""
        if not self.problem.pinned.issubset(candidate):
            self.ledger.events.append(Evaluated(phase, candidate, NoReplay.DEPENDENCY))
            return Trial(Answer.LOSES_PINNED)
        if not all(control.admits(candidate) for control in self.controls):
            self.ledger.events.append(Evaluated(phase, candidate, NoReplay.NO_FAULT))
            return Trial(Answer.LOSES_CONTROL)

        seen = self.seen.setdefault(candidate, [])
        answer = self._judged(candidate, judge)
        self.ledger.events.append(Evaluated(phase, candidate, NoReplay.CACHED if answer else None))
        while not answer:
            pace = Pace.SKIPPING if self._skipping else Pace.ALONE
            seen.append(self.ledger.replay(phase, candidate, self._skipping, pace))
            answer = self._judged(candidate, judge)

        if answer is Answer.MIXED:
            self._recheck_baseline()
        if answer is Answer.MIXED and not self.rules.keep_steadying_steps:
            shown = sum(map(self.bug.shown_by, seen))
            raise Unstable(
                f"Replays of the same {len(candidate)} steps disagreed: "
                f"{shown} of {len(seen)} showed the failure.",
            )
        if answer in (Answer.ADOPTED, Answer.LOSES_CONTROL):
            if objection := self._objection(candidate, confirm_runs):
                return Trial(objection)
            self._advance(candidate)
            self.truncate(next(filter(self.bug.shown_by, reversed(seen))))
        return Trial(answer, seen[-1])

    def _judged(self, candidate: Steps, judge: Callable[[list[Outcome]], Answer | None]) -> Answer | None:
        """A candidate that has reproduced once and loses its control needs no second replay to be turned down."""
        if answer := judge(self.seen[candidate]):
            return answer
        is_lost = self.check_controls and self.has_reproduced(candidate) and not self.controlled(candidate)
        return Answer.LOSES_CONTROL if is_lost else None

    def _recheck_baseline(self) -> None:
        """A candidate wavers. Find out whether that is because of what was deleted, or the baseline was lucky."""
        missing = self.rules.reliable_runs - len(self.ledger.outcomes(Phase.BASELINE))
        for _ in range(missing if self.rules.recheck_baseline else 0):
            if not self.bug.shown_by(self.ledger.replay(Phase.BASELINE, self.problem.everything)):
                raise NotReliable("The failure did not come in every replay of the whole list.")

    def _answer(self, seen: list[Outcome], hits: int, misses: int) -> Answer | None:
        shown = sum(map(self.bug.shown_by, seen))
        if 0 < shown < len(seen):
            return Answer.MIXED
        if shown:
            return Answer.ADOPTED if shown >= hits else None
        return Answer.MISSED if len(seen) >= misses else None

    def controlled(self, steps: Steps, runs: int = 1) -> bool:
        return all(control.admits(steps) and control.holds(steps, runs) for control in self.controls)

    def has_gone_astray(self) -> bool:
        """Return whether a first search is found to have lost its control, so that the rest of it would be wasted."""
        if self.check_controls or len(self.seen) < self.next_check:
            return False
        self.next_check = 2 * len(self.seen)
        self.check_controls = not self.controlled(self.current)
        return self.check_controls

    def acceptable(self, steps: Steps) -> bool:
        """Return whether a list that reproduces may be the result."""
        return self.controlled(steps)

    def _objection(self, candidate: Steps, confirm_runs: int) -> Answer | None:
        """Return why a candidate that reproduces is not adopted."""
        if not self.check_controls or self.controlled(candidate):
            return None
        # A step stays on this evidence, so the control must fail as often as a miss has to come.
        lost = next(control for control in self.controls if not control.holds(candidate))
        if not self.rules.keep_steadying_steps and lost.wavers(candidate, confirm_runs):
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
        self.ledger.best = steps

    def verify(self, runs: int) -> bool:
        """Return whether so many fresh replays of the current list all reproduce."""
        seen = self.seen.setdefault(self.current, [])
        for _ in range(runs):
            seen.append(self.ledger.replay(Phase.VERIFY, self.current))
            if not self.bug.shown_by(seen[-1]):
                self._recheck_baseline()
                return False
        return True

    def retreat(self, to: int) -> None:
        """Go back to the list at that place in the history."""
        del self.history[to + 1 :]
        self.ledger.best = self.current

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


class ControlTrials(Trials):
    """These find what a list that has lost its control must get back, and replay nothing but the controls.

    A list that holds one which fails will probably fail too, so only the end of this search is tried for that.
    """

    def __init__(self, trials: Trials, failing: Steps) -> None:
        problem = replace(trials.problem, pinned=frozenset(failing))
        super().__init__(problem, trials.ledger, trials.bug, trials.rules, trials.controls)

    def attempt(self, candidate: Steps, phase: Phase, *, hits: int = 1, misses: int = 1) -> Trial:
        if not (self.problem.pinned.issubset(candidate) and self.controlled(candidate)):
            return Trial(Answer.LOSES_CONTROL)
        self.history.append(candidate)
        return Trial(Answer.ADOPTED)
