"""Shrink the list quickly. Nothing here is trusted: the proof checks whatever comes out.

Prefix bisection is close kin to Binary Reduction (Kalhauge and Palsberg, 2019).
"""

from pytest_reproseed.engine.events import Evaluated, Phase, Shortcut
from pytest_reproseed.engine.prior import Prior
from pytest_reproseed.engine.trials import Trials

# Up to here, single deletions cost no more than bisection, and the proof can reuse their replays.
_SHORT = 10


def search(trials: Trials) -> None:
    if len(trials.current) <= _SHORT:
        _delete_from_the_left(trials)
    else:
        _bisect_prefixes(trials)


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


def _bisect_prefixes(trials: Trials) -> None:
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
        cut = _shortest_prefix(trials, undecided, kept, prior.weights(len(undecided)))
        if cut == 0:
            return
        prior.learn(len(undecided), cut)
        kept |= problem.with_ancestors([undecided[cut - 1]])


def _shortest_prefix(trials: Trials, undecided: list[int], kept: set[int], weights: list[float]) -> int:
    low, high = 0, len(undecided)
    while low < high:
        cut = _median(weights, low, high)
        wanted = trials.problem.with_ancestors([*undecided[:cut], *kept])
        candidate = trials.problem.viable(wanted.intersection(trials.current))
        if candidate == trials.current or trials.attempt(candidate, Phase.SEARCH).adopted:
            high = cut
        else:
            low = cut + 1
    return high


def _median(weights: list[float], low: int, high: int) -> int:
    """The cut in low..high-1 whose replay is closest to a coin toss."""
    half = sum(weights[low : high + 1]) / 2
    below = weights[low]
    for cut in range(low, high - 1):
        if abs(below + weights[cut + 1] - half) > abs(below - half):
            return cut
        below += weights[cut + 1]
    return high - 1
