"""How cheap the search is, apart from whether it is right."""

import pytest

from benchmarks.simulated import Family, score


@pytest.mark.parametrize(
    ("family", "most"), [(Family.INDEPENDENT, 45), (Family.DECLARED, 36), (Family.HIDDEN, 38)]
)
def test_a_hundred_steps_take_few_replays(family, most):
    measured = score(family, 100)
    assert measured.replays <= most
    assert measured.exact == 1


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
