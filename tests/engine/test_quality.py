"""How cheap the search is, apart from whether it is right."""

import random
from statistics import mean

import pytest

from benchmarks.simulated import Family, score
from pytest_reproseed import Outcome, minimize


@pytest.mark.parametrize(
    ("family", "most"), [(Family.INDEPENDENT, 45), (Family.DECLARED, 36), (Family.HIDDEN, 38)]
)
def test_a_hundred_steps_take_few_replays(family, most):
    measured = score(family, 100)
    assert measured.replays <= most
    assert measured.exact == 1


def test_a_list_that_needs_half_of_its_steps_is_not_probed_for_long_gaps():
    def replays(seed):
        needed = set(random.Random(seed).sample(range(44), 22))
        result = minimize(
            range(44), lambda steps: Outcome.failed(1) if needed <= set(steps) else Outcome.passed()
        )
        assert set(result.kept) == needed
        return result.replays

    assert mean(map(replays, range(30))) <= 105


@pytest.mark.parametrize(("rate", "most"), [(0.8, 80), (0.5, 155), (0.2, 440)])
def test_a_flaky_failure_is_nearly_always_minimized_exactly(rate, most):
    measured = score(Family.INDEPENDENT, 30, rate)
    assert measured.replays <= most
    assert measured.exact >= 0.98


@pytest.mark.parametrize("family", [Family.DECLARED, Family.HIDDEN])
def test_dependencies_make_a_flaky_failure_no_dearer(family):
    measured = score(family, 30, 0.5)
    assert measured.replays <= 155
    assert measured.exact >= 0.98
