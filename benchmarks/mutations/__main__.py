"""Minimize random failing tests of mutated apps. Exit with 1 if any result is wrong or missing."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.mutations.apps import BOARD, WITHOUT_A_BROWSER
from benchmarks.mutations.best import shortest
from benchmarks.mutations.cases import Bug, bugs
from benchmarks.mutations.figures import row, table
from benchmarks.mutations.model import steps_in
from benchmarks.mutations.trial import InvalidStudy, Mode, Result, results_of

# The tests of one mutant share a session, which saves most of pytest's starts.
TESTS_OF_A_MUTANT, TESTS_OF_A_MUTANT_IN_A_BROWSER = 4, 2


def main(arguments: Sequence[str] | None = None) -> int:
    options = _options(arguments)
    modes = [Mode.SHORTEST] if options.reproseed_shortest else [Mode.HISTORY, Mode.ALONE]
    chosen = [
        *bugs(WITHOUT_A_BROWSER, options.seed, options.cases, TESTS_OF_A_MUTANT),
        *bugs([BOARD], options.seed, options.browser_cases, TESTS_OF_A_MUTANT_IN_A_BROWSER),
    ]
    results: list[Result] = []
    with (
        tempfile.TemporaryDirectory(prefix="mutations-") as scratch,
        ThreadPoolExecutor(options.jobs) as pool,
    ):
        folder = (options.keep or Path(scratch)).resolve()
        try:
            for bug, own in zip(
                chosen, pool.map(lambda bug: _study(bug, modes, folder), chosen), strict=True
            ):
                print(f"{bug.name}, {bug.mutant.change}", *map(row, own), sep="\n  ", flush=True)
                results += own
        except InvalidStudy as error:
            print(error, file=sys.stderr)
            return 2
    mutants = len({bug.mutant for bug in chosen})
    print(f"\nSeed: {options.seed}. Mutants: {mutants}.\n\n{table(results)}")
    return int(any(result.faults for result in results))


def _study(bug: Bug, modes: Sequence[Mode], folder: Path) -> list[Result]:
    best = [sum(map(steps_in, shortest(bug.app, bug.mutant.source, test))) for test in bug.tests]
    return [result for mode in modes for result in results_of(bug, best, mode, folder)]


def _options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutations", description=__doc__)
    add = parser.add_argument
    add("--cases", type=int, default=200, metavar="N", help="Tests that need no browser (default: 200).")
    add("--browser-cases", type=int, default=6, metavar="N", help="Further tests in a browser (default: 6).")
    add("--seed", type=int, default=1, help="It decides the mutants and the tests (default: 1).")
    add("--jobs", type=int, default=1, metavar="N", help="Mutants to work on at once (default: 1).")
    add(
        "--keep",
        type=Path,
        metavar="DIR",
        help="Leave the repositories and pytest's output in this new folder.",
    )
    add(
        "--reproseed-shortest",
        action="store_true",
        help="Minimize with that flag and no good commit. Some results should then stay red after the fix.",
    )
    options = parser.parse_args(arguments)
    if min(options.cases, options.browser_cases) < 0 or not options.cases + options.browser_cases:
        parser.error("--cases and --browser-cases must be 0 or more, and one of them must be above 0.")
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more.")
    if options.keep and options.keep.exists():
        parser.error(f"--keep needs a new folder, and {options.keep} exists.")
    return options


if __name__ == "__main__":
    sys.exit(main())
