"""Rank picire's settings by their mean replays on fake scenarios: `python -m benchmarks.picire_settings`."""

from itertools import product
from statistics import fmean

from benchmarks.fakes import solve_family
from benchmarks.peers import Picire
from benchmarks.simulated import Family

SIZES = (10, 100)
GRANULARITIES = (2, 3, 4, 5, 6, 8, 10)
SUBSETS = (("skip", False), *product(("forward", "backward"), (False, True)))


def main() -> None:
    grid = product(SUBSETS, ("forward", "backward"), ("zeller", "balanced"), GRANULARITIES, (True, False))
    methods = [Picire(subsets, complements, first, *rest) for (subsets, first), complements, *rest in grid]
    for size in SIZES:
        print(f"The best of {len(methods)} settings for {size} steps, over all three families:", flush=True)
        for mean, name in sorted((_mean_replays(method, size), str(method)) for method in methods)[:5]:
            print(f"{mean:6.1f}  {name}")


def _mean_replays(method: Picire, size: int) -> float:
    return fmean(run.replays for family in Family for run in solve_family(method, family, size, repeats=1))


if __name__ == "__main__":
    main()
