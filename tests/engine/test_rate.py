from math import comb

import pytest

from pytest_reproseed.engine.rate import Rate


@pytest.mark.parametrize(("hits", "runs"), [(1, 3), (5, 10), (12, 20), (5, 400)])
@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_each_end_of_the_interval_leaves_half_of_the_doubt_beyond_it(hits, runs, confidence):
    def chance(counts, rate):
        return sum(comb(runs, count) * rate**count * (1 - rate) ** (runs - count) for count in counts)

    low, high = Rate(hits, runs).interval(confidence)
    assert chance(range(hits, runs + 1), low) == pytest.approx((1 - confidence) / 2)
    assert chance(range(hits + 1), high) == pytest.approx((1 - confidence) / 2)


def test_the_interval_reaches_zero_or_one_only_when_the_counts_do():
    assert Rate(0, 5).interval() == (0, pytest.approx(1 - 0.025**0.2))
    assert Rate(5, 5).interval() == (pytest.approx(0.025**0.2), 1)
    assert Rate(0, 0).interval() == (0, 1)


def test_thousands_of_runs_do_not_overflow():
    assert Rate(1000, 2000).interval() == pytest.approx((0.478, 0.522), abs=0.001)


def test_a_rate_reads_as_counts_and_an_interval():
    assert str(Rate(12, 20)) == "12 of 20 (95% interval 36% to 81%)"


@pytest.mark.parametrize("rate", [Rate(5, 5), Rate(5, 10), Rate(1, 40)])
@pytest.mark.parametrize("probability", [0.9, 0.99])
def test_repeats_are_the_fewest_that_suffice_at_the_low_end(rate, probability):
    passes, repeats = 1 - rate.interval()[0], rate.repeats(probability)
    assert passes**repeats <= 1 - probability < passes ** (repeats - 1)


def test_a_rarer_failure_needs_more_misses():
    assert [Rate(5, runs).misses_needed(0.01) for runs in (5, 6, 10, 25)] == [4, 6, 12, 35]


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.5, 0.8, 0.95])
@pytest.mark.parametrize("hits", [5, 8])
def test_the_error_bound_holds_at_any_rate_when_replays_stop_at_a_number_of_hits(rate, hits):
    wrong = 0
    for runs in range(hits, 600):
        stops_here = comb(runs - 1, hits - 1) * rate**hits * (1 - rate) ** (runs - hits)
        wrong += stops_here * (1 - rate) ** Rate(hits, runs).misses_needed(0.01)
    assert wrong <= 0.01


@pytest.mark.parametrize(
    "ask",
    [
        lambda: Rate(3, 2),
        lambda: Rate(-1, 2),
        lambda: Rate(0, 9).repeats(),
        lambda: Rate(0, 9).misses_needed(0.01),
        lambda: Rate(1, 9).repeats(1),
        lambda: Rate(1, 9).interval(95),
    ],
)
def test_a_question_without_an_answer_is_refused(ask):
    with pytest.raises(ValueError):
        ask()
