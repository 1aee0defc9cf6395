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
