"""How many replays `minimize` takes on fake scenarios, and how often it keeps exactly the needed steps.

Run it with `python benchmarks/simulated.py`. It starts no browser, and one seed always gives one table.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import product
from random import Random
from statistics import fmean

from pytest_reproseed import Budget, Outcome, minimize

SIZES = (20, 50, 100, 300, 1000)
FLAKY_SIZE, FLAKY_RATES = 30, (0.8, 0.5, 0.2)
NEEDED_COUNTS = range(2, 9)
# An idle step depends on something recent, as a click does on the dialog that was just opened.
REACH = 8


class Family(Enum):
    INDEPENDENT = "independent"
    DECLARED = "declared"
    """Half of the steps need an earlier one, and `minimize` is told which."""
    HIDDEN = "hidden"
    """The same dependencies, untold. The failure names the step that showed it."""


@dataclass(frozen=True)
class Scenario:
    family: Family
    size: int
    needed: list[int]
    parents: dict[int, int]

    def outcome(self, steps: list[int], *, rate: float, random: Random) -> Outcome:
        ran: set[int] = set()
        for step in steps:
            if step in self.parents and self.parents[step] not in ran:
                return Outcome.broken(at=step)
            ran.add(step)
            if step == self.needed[-1] and ran.issuperset(self.needed) and random.random() < rate:
                return Outcome.failed("bug", at=step if self.family is Family.HIDDEN else None)
        return Outcome.passed()


@dataclass(frozen=True)
class Score:
    replays: float
    exact: float

    def __str__(self) -> str:
        return f"{self.replays:.1f} ({self.exact:.1%})"


def scenarios(family: Family, size: int, repeats: int, random: Random) -> Iterator[Scenario]:
    """As many with the needed steps close together as with them anywhere."""
    for count, together, _ in product(NEEDED_COUNTS, (True, False), range(repeats)):
        width = min(2 * count, size) if together else size
        offset = random.randint(0, size - width)
        needed = sorted(offset + place for place in random.sample(range(width), count))
        parents = {} if family is Family.INDEPENDENT else _parents(size, needed, random)
        yield Scenario(family, size, needed, parents)


def _parents(size: int, needed: list[int], random: Random) -> dict[int, int]:
    parents = {}
    for step in range(size):
        # A needed step depends only on needed ones, so that `needed` stays the one right answer.
        earlier: Sequence[int] = needed[: needed.index(step)] if step in needed else range(step)[-REACH:]
        if earlier and random.getrandbits(1):
            parents[step] = random.choice(earlier)
    return parents


def score(family: Family, size: int, rate: float = 1, *, repeats: int = 15, seed: int = 0) -> Score:
    # Apart, so that every rate meets the same scenarios.
    random, luck = Random(seed), Random(f"luck {seed}")
    replays, exact = [], []
    for scenario in scenarios(family, size, repeats, random):
        told = scenario.parents if family is Family.DECLARED else {}
        result = minimize(
            range(size),
            partial(scenario.outcome, rate=rate, random=luck),
            depends_on={step: [parent] for step, parent in told.items()},
            flaky=rate < 1,
            budget=Budget(max_replays=10_000),
        )
        replays.append(result.replays)
        exact.append(result.status.verified and result.kept == scenario.needed)
    return Score(fmean(replays), fmean(exact))


def _print_row(label: object, cells: Sequence[object]) -> None:
    print(f"{label!s:<24}" + "".join(f"{cell!s:>18}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    _print_row("mean replays (exact)", [family.value for family in Family])
    for size in SIZES:
        _print_row(f"{size} steps", [score(family, size, seed=seed) for family in Family])
    for rate in FLAKY_RATES:
        scores = [score(family, FLAKY_SIZE, rate, seed=seed) for family in Family]
        _print_row(f"{FLAKY_SIZE} steps, fails {rate:.0%}", scores)


if __name__ == "__main__":
    main()
