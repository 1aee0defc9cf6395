import pytest

from pytest_reproseed.engine.baseline import measure
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.rate import Rate
from tests.engine.rig import BUG, PASS, Rig, scripted

BROKEN = Outcome.broken(0)


def playing(outcomes, then):
    return Rig(2, scripted({(0, 1): outcomes}, lambda steps: then))


def measured(rig, *seen, **options):
    return measure(rig.problem, rig.ledger, rig.rules, seen, **options)


@pytest.mark.parametrize(
    ("outcomes", "then", "rate", "replays"),
    [
        pytest.param([PASS, BUG, PASS], BUG, Rate(3, 5), 5, id="three hits and a miss"),
        pytest.param([], BUG, Rate(10, 10), 10, id="ten in a row"),
        pytest.param([], PASS, Rate(0, 40), 40, id="nothing fails"),
        pytest.param([BUG], PASS, Rate(1, 40), 40, id="one hit in all"),
        pytest.param([], BROKEN, Rate(0, 0), 3, id="nothing runs"),
        pytest.param([BROKEN, PASS], BUG, Rate(3, 4), 5, id="a broken replay is no run"),
        pytest.param([BROKEN], BUG, Rate(10, 10), 11, id="a broken replay is no miss"),
    ],
)
def test_measuring_stops_as_soon_as_it_knows_enough(outcomes, then, rate, replays):
    rig = playing(outcomes, then)
    found = measured(rig)
    assert found.rate == rate
    assert rig.calls == [(Phase.BASELINE, (0, 1))] * replays
    assert found.reliable == (rate.hits == replays)
    assert (found.bug is None) == (rate.hits == 0)


def test_outcomes_already_seen_count():
    rig = playing([], BUG)
    assert measured(rig, BUG, PASS, BUG).rate == Rate(3, 4)
    assert len(rig.calls) == 1


def test_the_most_frequent_failure_is_pursued_and_the_rest_are_listed():
    rig = playing([Outcome.failed("other")] * 2, BUG)
    found = measured(rig)
    assert (found.bug.signature, found.rate) == ("bug", Rate(3, 5))
    assert found.others == [Outcome.failed("other")] * 2
    assert rig.ledger.bug == found.bug


def test_a_group_accepts_the_values_seen_in_it_and_no_others():
    failures = map(Outcome.failed, [("title", 0), ("total", 1), ("total", 2), ("total", 2)])
    found = measured(playing(failures, PASS), group=lambda signature: signature[0])
    assert (found.bug.signature, found.rate) == (("total", 2), Rate(3, 4))
    assert found.others == [Outcome.failed(("title", 0))]
    assert found.bug.shown_by(Outcome.failed(("total", 1)))
    assert not found.bug.shown_by(Outcome.failed(("total", 3)))


def test_the_latest_hit_is_the_one_to_truncate_at():
    found = measured(playing([PASS, Outcome.failed("bug", at=1)], Outcome.failed("bug", at=0)))
    assert found.latest.at == 1
