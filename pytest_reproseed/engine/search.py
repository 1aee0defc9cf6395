"""Shrink the list quickly. Nothing here is trusted: the proof checks whatever comes out.

Prefix bisection is close kin to Binary Reduction (Kalhauge and Palsberg, 2019).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pytest_reproseed.engine.events import Evaluated, NoReplay, Phase
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.trials import Trials

# The chance that each further step ends the gap, when needed steps sit together.
_CLOSE = 0.5
_FEW = 8


class Prior:
    """A mix of two guesses: needed steps are few and scattered, or they sit next to each other."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._found = 0
        self._scanned = 0
        self._together = 0.5

    def weights(self, undecided: int) -> list[float]:
        """Entry c is the chance that exactly the first c undecided steps have to stay for now."""
        scattered, together = self._guesses(undecided)
        share = self._together if self._found else 0.0
        return [share * near + (1 - share) * far for near, far in zip(together, scattered, strict=True)]

    def learn(self, undecided: int, cut: int) -> None:
        """The last needed step among `undecided` was number `cut`."""
        if self._found:
            scattered, together = self._guesses(undecided)
            near, far = self._together * together[cut], (1 - self._together) * scattered[cut]
            # Both underflow on a gap of thousands of steps, which is no cluster.
            share = near / (near + far) if near else 0.0
            # Neither guess is ever ruled out: a run may have several clusters.
            self._together = min(0.98, max(0.02, share))
        self._found += 1
        self._scanned += undecided - cut + 1

    def _guesses(self, undecided: int) -> tuple[list[float], list[float]]:
        scattered, together = [0.0] * (undecided + 1), [0.0] * (undecided + 1)
        far = 1.0
        # A cluster ends somewhere, and then there is usually nothing more. A long one ends sooner.
        # But a list that has needed more than a few steps will probably need more yet.
        ended = min(0.06 * self._found, 0.5 ** max(1, self._found - _FEW + 1))
        near = 1 - ended
        for cut in range(undecided, 0, -1):
            scanned = self._scanned + undecided - cut
            hazard = min(0.9, (6 + self._found) / (2 * self._size + 1 + scanned))
            scattered[cut], together[cut] = far * hazard, near * _CLOSE
            far, near = far * (1 - hazard), near * (1 - _CLOSE)
        scattered[0], together[0] = far, near + ended
        return scattered, together


Prefixes = Callable[[int], Steps]
"""Gives the candidate that has only that many of the undecided steps."""

# Up to here, single deletions cost no more than bisection, and the proof can reuse their replays.
SHORT = 10
# How far back from a cut the step that opened a dialog is looked for.
_DIALOG_STEPS = 6


def search(trials: Trials) -> None:
    if len(trials.current) <= SHORT:
        _delete_from_the_left(trials)
    else:
        bisect_prefixes(trials, partial(_shortest_prefix, trials))


def _delete_from_the_left(trials: Trials) -> None:
    problem = trials.problem

    def is_open(step: int) -> bool:
        return step in trials.current and step not in problem.pinned and step != trials.failing_step

    def is_held(step: int) -> bool:
        return bool(problem.dependents(step, trials.current)) and step not in problem.blocks

    for step in filter(is_open, trials.current):
        if is_held(step):
            lacking = tuple(other for other in trials.current if other != step)
            trials.ledger.events.append(Evaluated(Phase.SEARCH, lacking, NoReplay.DEPENDENCY))
        else:
            coming = (
                later for later in trials.current if later >= step and is_open(later) and not is_held(later)
            )
            trials.look_ahead(problem.without(trials.current, [later]) for later in coming)
            trials.attempt(problem.without(trials.current, [step]), Phase.SEARCH)


def bisect_prefixes(trials: Trials, shortest_prefix: Callable[[Prefixes, Sequence[float]], int]) -> None:
    """Find the needed steps from last to first.

    Each candidate is a prefix of the undecided steps plus the kept ones. A prefix of a run that
    worked satisfies its own dependencies, so they need not be declared.
    """
    problem = trials.problem
    prior = Prior(len(trials.current))
    kept = problem.with_ancestors(problem.pinned)
    if trials.failing_step is not None:
        kept |= problem.with_ancestors([trials.failing_step])
        prior.learn(0, 0)
    while undecided := [step for step in trials.current if step not in kept]:
        cut = shortest_prefix(partial(_prefix, trials, undecided, kept), prior.weights(len(undecided)))
        if cut == 0 or trials.has_gone_astray():
            return
        prior.learn(len(undecided), cut)
        kept |= problem.with_ancestors([undecided[cut - 1]])
        kept |= problem.with_ancestors(_counted_rounds(trials, undecided[cut - 1], kept))


def _counted_rounds(trials: Trials, step: int, kept: set[int]) -> list[int]:
    """If a loop needs its last two rounds and one that is nothing special, then it is probably their number that it needs."""
    rounds = trials.problem.rounds_with(step, trials.current)
    if not rounds or step != rounds[-2] or rounds[-1] not in kept:
        return []
    without_one = trials.problem.without(trials.current, [rounds[len(rounds) // 3]])
    return [] if trials.attempt(without_one, Phase.SEARCH).adopted else rounds


def _prefix(trials: Trials, undecided: list[int], kept: set[int], cut: int) -> Steps:
    wanted = trials.problem.with_ancestors([*undecided[:cut], *kept])
    return trials.problem.viable(wanted.intersection(trials.current))


def _shortest_prefix(trials: Trials, prefixes: Prefixes, weights: Sequence[float]) -> int:
    low, high = 0, len(weights) - 1
    while low < high:
        cut = _median(weights, low, high)
        trials.look_ahead(map(prefixes, _cuts_after_misses(weights, low, high)))
        if (enough := _reproducing_cut(trials, prefixes, cut, low)) is not None:
            high = enough
        else:
            low = cut + 1
    return high


def _cuts_after_misses(weights: Sequence[float], low: int, high: int) -> Iterator[int]:
    while low < high:
        yield (cut := _median(weights, low, high))
        low = cut + 1


def _reproducing_cut(trials: Trials, prefixes: Prefixes, cut: int, low: int) -> int | None:
    """A prefix that ends inside an open dialog blocks the kept steps, and a shorter one may not.

    Taken for a miss, it would keep the step that closes the dialog, and then all that leads there.
    """
    for shorter in range(cut, max(low, cut - _DIALOG_STEPS) - 1, -1):
        candidate = prefixes(shorter)
        if candidate == trials.current or (trial := trials.attempt(candidate, Phase.SEARCH)).adopted:
            return shorter
        if not (trial.outcome and trial.outcome.obstructed):
            break
    return None


def _median(weights: Sequence[float], low: int, high: int) -> int:
    """The cut in low..high-1 whose replay is closest to a coin toss."""
    half = sum(weights[low : high + 1]) / 2
    below = weights[low]
    for cut in range(low, high - 1):
        if abs(below + weights[cut + 1] - half) > abs(below - half):
            return cut
        below += weights[cut + 1]
    return high - 1
