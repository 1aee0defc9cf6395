"""The control that a flaky failure brings with it: the same steps also pass."""

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.flaky_trials import FlakyTrials
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import ControlKind

# The chance of giving up on a list that does pass sometimes, which keeps a step too many.
_TOO_SOON = 0.0001
# After a single pass in the baseline, that chance alone would ask for hundreds of replays.
_MOST_TRIES = 50


class SometimesPasses:
    """Without the step that makes its assertion true, a list fails every time, bug or no bug."""

    kind = ControlKind.SOMETIMES

    def __init__(self, trials: FlakyTrials) -> None:
        self._trials = trials
        self._never: set[Steps] = set()

    def admits(self, steps: Steps) -> bool:
        return True

    def has_passed(self, steps: Steps) -> bool:
        return any(outcome.verdict is Verdict.PASSED for outcome in self._trials.seen.get(steps, ()))

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        """Also true where no longer list has passed either: then there is no control to lose."""
        if self.has_passed(steps) or not (passes := self._passes_before(steps)).hits:
            return True
        tries = min(_MOST_TRIES, passes.misses_needed(_TOO_SOON))
        seen = self._trials.seen[steps]
        while steps not in self._never and not self.has_passed(steps):
            tally = self._trials.tally(seen)
            if tally.rate.runs >= tries or tally.broken >= _MOST_TRIES:
                self._never.add(steps)
            else:
                self._trials.replay(Phase.CONTROL, steps)
        return self.has_passed(steps)

    def wavers(self, steps: Steps, runs: int) -> bool:
        return False

    def _passes_before(self, steps: Steps) -> Rate:
        """How often the longer lists passed, up to the last one that ever did: later ones may be unable."""
        longer = [earlier for earlier in self._trials.history if set(steps).issubset(earlier)]
        while longer and not self.has_passed(longer[-1]):
            longer.pop()
        verdicts = [outcome.verdict for earlier in longer for outcome in self._trials.seen[earlier]]
        return Rate(verdicts.count(Verdict.PASSED), len(verdicts) - verdicts.count(Verdict.BROKEN))
