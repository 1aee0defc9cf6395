"""A slice of the mutation study, and checks of the yardstick that it measures with."""

from itertools import product

import pytest

from benchmarks.mutations.__main__ import main
from benchmarks.mutations.apps import BOARD, CART, WITHOUT_A_BROWSER
from benchmarks.mutations.best import parts_of, shortest
from benchmarks.mutations.cases import bugs
from benchmarks.mutations.model import Line, Loop, Run, lines_of, steps_in
from benchmarks.mutations.mutants import mutants_of

APPS = [*WITHOUT_A_BROWSER, BOARD]
# Each control is a pytest of its own, so the slice is one case. Its mutant ignores an action.
SLICE = ["--cases", "1", "--browser-cases", "0", "--seed", "13"]


def figures(output):
    rows = [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")]
    return {name: cells for name, *cells in rows}


def test_results_are_red_on_the_mutant_and_green_on_the_fix(capsys):
    code = main(SLICE)
    printed = capsys.readouterr()
    assert code == 0, printed
    found = figures(printed.out)
    assert found["Statuses"] == ["1 verified-one-minimal", "1 unconfirmed"]
    assert found["Stays red after the fix"] == ["0", "0"]
    assert found["Right, and as short as the best possible"][0] == "1"


def test_the_study_fails_when_a_result_stays_red(capsys):
    code = main([*SLICE, "--reproseed-shortest"])
    printed = capsys.readouterr()
    assert code == 1, printed
    assert figures(printed.out)["Stays red after the fix"] == ["1"]


@pytest.mark.parametrize("app", APPS, ids=lambda app: app.name)
def test_a_seed_decides_long_tests_that_fail_only_on_their_mutant(app):
    def written(seed):
        return [lines_of(test) for bug in bugs([app], seed, 2, 2) for test in bug.tests]

    assert written(1) == written(1) != written(2)
    for bug in bugs([app], 1, 4, 2):
        for test in bug.tests:
            assert 10 <= len(lines_of(test)) <= 25
            assert Run(app, bug.mutant.source, test).failure
            assert not Run(app, app.source(), test).failure


def test_the_best_possible_keeps_a_step_that_only_the_correct_app_needs():
    ignores_coupons = next(one for one in mutants_of(CART.source()) if "COUPONS[code]" in one.change)
    add, view = Line("cart.add(item, 1)"), Line("cart.view(item)")
    redeem, check = Line("cart.redeem('HALF')"), Line("assert cart.total == 5")
    test = [Loop("item", ("tea", "mug"), (view, add)), Line("cart.remove('tea')"), redeem, check]
    assert shortest(CART, ignores_coupons.source, test) == (Loop("item", ("mug",), (add,)), redeem, check)


@pytest.mark.parametrize("app", APPS, ids=lambda app: app.name)
def test_the_best_possible_is_what_trying_every_subsequence_gives(app):
    cases = ((bug.mutant.source, bug.tests[0]) for bug in bugs([app], 1, 100, 1))
    mutant, test = next((mutant, test) for mutant, test in cases if sum(map(steps_in, test)) <= 12)
    correct, wanted = app.source(), Run(app, mutant, test).failure
    subsequences = (list(filter(None, parts)) for parts in product(*([None, *parts_of(one)] for one in test)))
    fewest = min(
        sum(map(steps_in, kept))
        for kept in subsequences
        if Run(app, mutant, kept).failure == wanted and not Run(app, correct, kept).failure
    )
    assert sum(map(steps_in, shortest(app, mutant, test))) == fewest
