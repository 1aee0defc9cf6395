"""How often a list of steps fails, and what follows from the counts."""

from dataclasses import dataclass
from math import ceil, exp, lgamma, log, log1p


@dataclass(frozen=True)
class Rate:
    hits: int
    runs: int

    def __post_init__(self) -> None:
        if not 0 <= self.hits <= self.runs:
            raise ValueError(f"hits must be between 0 and runs, not {self.hits} of {self.runs}")

    def __str__(self) -> str:
        low, high = self.interval()
        # Rounded outwards, so that the text never claims more than the interval does.
        return f"{self.hits} of {self.runs} (95% interval {int(low * 100)}% to {ceil(high * 100)}%)"

    @property
    def estimate(self) -> float:
        """Laplace's rule of succession: never 0 or 1, however few the runs."""
        return (self.hits + 1) / (self.runs + 2)

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The exact two-sided interval of Clopper and Pearson."""
        _require_probability("confidence", confidence)
        tail = (1 - confidence) / 2
        return _lowest(self.hits, self.runs, tail), 1 - _lowest(self.runs - self.hits, self.runs, tail)

    def repeats(self, probability: float = 0.99) -> int:
        """How many runs hold a failure with this probability, at the low end of the 95% interval."""
        _require_probability("probability", probability)
        if not self.hits:
            raise ValueError("no number of repeats is sure to show a failure that was never seen")
        return ceil(log1p(-probability) / log1p(-self.interval()[0]))

    def misses_needed(self, alpha: float) -> int:
        """How many misses in a row are too many for this rate, wrongly so with a chance of `alpha`.

        It is Fisher's exact test: were both rates the same, the hits would all have come first with
        the chance C(runs, hits) / C(runs + misses, hits). The rate itself need not be known.
        """
        _require_probability("alpha", alpha)
        if not self.hits:
            raise ValueError("no number of misses differs from a rate without hits")
        runs, chance = self.runs, 1.0
        while chance > alpha:
            runs += 1
            chance *= 1 - self.hits / runs
        return runs - self.runs


def _require_probability(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must be above 0 and below 1, not {value!r}")


def _lowest(hits: int, runs: int, tail: float) -> float:
    """The rate at which this many hits or more have the chance `tail`."""
    if not hits:
        return 0.0
    low, high = 0.0, hits / runs
    for _ in range(45):
        middle = (low + high) / 2
        at_least = sum(_binomial(count, runs, middle) for count in range(hits, runs + 1))
        low, high = (middle, high) if at_least < tail else (low, middle)
    return low


def _binomial(hits: int, runs: int, rate: float) -> float:
    # In logarithms, because the coefficient overflows a float at about a thousand runs.
    ways = lgamma(runs + 1) - lgamma(hits + 1) - lgamma(runs - hits + 1)
    return exp(ways + hits * log(rate) + (runs - hits) * log1p(-rate))
