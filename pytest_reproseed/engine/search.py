"""Shrink the list quickly. Nothing here is trusted: the proof checks whatever comes out.

Prefix bisection is close kin to Binary Reduction (Kalhauge and Palsberg, 2019).
"""

from collections.abc import Callable, Sequence
from functools import partial

from pytest_reproseed.engine.events import Evaluated, Phase, Shortcut
from pytest_reproseed.engine.prior import Prior
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.trials import Trials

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
    for step in trials.current:
        if step not in trials.current or step in problem.pinned or step == trials.failing_step:
            continue
        if problem.dependents(step, trials.current) and step not in problem.blocks:
            lacking = tuple(other for other in trials.current if other != step)
            trials.ledger.emit(Evaluated(Phase.SEARCH, lacking, Shortcut.DEPENDENCY))
        else:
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
        if cut == 0:
            return
        prior.learn(len(undecided), cut)
        kept |= problem.with_ancestors([undecided[cut - 1]])


def _prefix(trials: Trials, undecided: list[int], kept: set[int], cut: int) -> Steps:
    wanted = trials.problem.with_ancestors([*undecided[:cut], *kept])
    return trials.problem.viable(wanted.intersection(trials.current))


def _shortest_prefix(trials: Trials, prefixes: Prefixes, weights: Sequence[float]) -> int:
    low, high = 0, len(weights) - 1
    while low < high:
        cut = _median(weights, low, high)
        if (enough := _reproducing_cut(trials, prefixes, cut, low)) is not None:
            high = enough
        else:
            low = cut + 1
    return high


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
