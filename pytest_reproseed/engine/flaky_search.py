"""Prefix bisection for a failure that comes only sometimes: a miss shifts the odds and rules nothing out."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from math import log

from pytest_reproseed.engine.flaky_trials import FlakyTrials
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.search import SHORT, Prefixes, bisect_prefixes
from pytest_reproseed.engine.trials import Answer

# The doubt, per unit of the rate, at which a step is kept. The proof deletes one that was kept by
# mistake, but the rarer the failure, the more that costs.
_DOUBT = 0.08
# Flakiness has been seen, so a streak of hits must not make one miss look final.
_HIGHEST_RATE = 0.9
# The prior underflows far from where it expects the step, and no evidence could raise a zero.
_LEAST_WEIGHT = 1e-12


def search_flaky(trials: FlakyTrials) -> None:
    # A short list is left to the proof, where every miss counts towards the claim.
    if len(trials.current) > SHORT:
        bisect_prefixes(trials, partial(_shortest_prefix, trials))


def _shortest_prefix(trials: FlakyTrials, prefixes: Prefixes, prior: Sequence[float]) -> int:
    low, high = 0, len(prior) - 1
    missed: Counter[int] = Counter()
    broke: Counter[int] = Counter()
    rate, noise = _chances(trials)
    while low < high:
        # A miss at one cut speaks against that cut and every shorter one.
        belief, likelihood = [], 1.0
        for cut in range(high, low - 1, -1):
            if cut < high:
                likelihood *= (1 - rate) ** missed[cut] * noise ** broke[cut]
            belief.append(max(prior[cut], _LEAST_WEIGHT) * likelihood)
        belief.reverse()
        if belief[-1] >= (1 - _DOUBT * rate) * sum(belief):
            break
        cut = low + _most_telling(belief, rate)
        candidate = prefixes(cut)
        if candidate == trials.current or (trial := trials.probe(candidate)).adopted:
            high = cut
            rate, noise = _chances(trials)
        elif trial.answer is not Answer.MISSED:
            low = cut + 1
        elif trial.outcome and trial.outcome.verdict is Verdict.BROKEN:
            broke[cut] += 1
        else:
            missed[cut] += 1
    return high


def _chances(trials: FlakyTrials) -> tuple[float, float]:
    """That a list with every needed step fails, and that it breaks all the same."""
    ran = trials.ran()
    return min(_HIGHEST_RATE, trials.pooled_rate().estimate), (ran.runs - ran.hits + 0.1) / (ran.runs + 1)


def _most_telling(belief: list[float], rate: float) -> int:
    """The cut whose replay tells the most. With a rare failure it lies well past the median."""
    total, luck = sum(belief), _entropy(rate)
    suffices = [mass / total for mass in accumulate(belief[:-1])]
    return max(range(len(suffices)), key=lambda cut: _entropy(rate * suffices[cut]) - suffices[cut] * luck)


def _entropy(chance: float) -> float:
    return -sum(part * log(part) for part in (chance, 1 - chance) if part > 0)
