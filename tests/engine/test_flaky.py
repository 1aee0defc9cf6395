"""Minimizing a failure that comes only sometimes."""

from random import Random

import pytest

from pytest_reproseed import minimize
from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.flaky import FlakyReduction, FlakyTrials
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.result import Reason, Status, Unstable, Why
from pytest_reproseed.engine.trials import Trials
from tests.engine.rig import (
    BUG,
    PASS,
    Rig,
    needs,
    replays_of,
    requires,
    scripted,
    sometimes,
    whys,
    with_parents,
)

both_searches = pytest.mark.parametrize("size", [8, 30])
seeds = pytest.mark.parametrize("seed", range(5))


def flaky(problem, app, **more):
    return Rig(problem, app, may_be_flaky=True, **more)


@both_searches
@seeds
def test_the_claim_gives_the_counts_that_the_replays_gave(size, seed):
    rig = flaky(size, sometimes(0.4, needs(2, 5), seed))
    result = rig.run()
    assert (result.status, result.control) == (Status.VERIFIED_FLAKY, ControlKind.SOMETIMES)
    assert whys(result) == {2: Why.NEEDED, 5: Why.NEEDED}
    assert (result.rate.hits, result.rate.runs) == (5, rig.replayed(Phase.VERIFY).count((2, 5)))
    misses = result.rate.misses_needed(0.01)
    assert min(rig.replayed().count((2,)), rig.replayed().count((5,))) >= misses
    for part in (f"5 of {result.rate.runs} fresh replays", f"after {misses} replays", "at most 1%"):
        assert part in result.message


def test_the_public_minimize_gives_the_rate():
    app = sometimes(0.5, needs(2, 5))
    result = minimize(range(20), app, flaky=True)
    assert (result.status, result.kept, result.rate.hits) == ("verified-flaky", [2, 5], 5)


def test_a_reliable_failure_costs_only_a_longer_baseline():
    rig = flaky(30, needs(2, 5))
    result = rig.run()
    assert (result.status, result.kept, result.rate) == (Status.VERIFIED, (2, 5), None)
    assert rig.counts.replays == replays_of(Rig(30, needs(2, 5))) + 7


def test_a_list_that_never_fails_has_no_reproducible_failure():
    rig = flaky(4, lambda steps: PASS)
    result = rig.run()
    assert (result.status, rig.counts.replays) == (Status.NO_FAILURE, 40)


def test_reducing_needs_a_hit_to_start_from():
    rig = Rig(4, needs(1))
    with pytest.raises(ValueError, match="shows the bug"):
        FlakyReduction(rig.problem, rig.ledger, rig.rules, Bug("bug"), [PASS])


def test_reducing_starts_from_the_best_list_and_the_replays_given():
    rig = Rig(8, sometimes(0.5, needs(2, 5)))
    rig.ledger.best = (1, 2, 5)
    reduction = FlakyReduction(rig.problem, rig.ledger, rig.rules, Bug("bug"), [BUG, PASS])
    reduction.search()
    result = reduction.prove_and_verify()
    assert (result.kept, result.signature, rig.counts.baseline) == ((2, 5), "bug", 0)
    assert set().union(*rig.replayed()) == {1, 2, 5}


@pytest.mark.parametrize(
    "script",
    [
        pytest.param({(1,): [PASS, PASS], (1, 3): [PASS, BUG]}, id="in the proof"),
        pytest.param({(1, 3): [BUG, BUG, PASS]}, id="in verification"),
    ],
)
def test_late_evidence_of_flakiness_switches_the_rules(script):
    assert Rig(4, scripted(script, needs(1, 3))).run().status is Status.UNSTABLE
    result = flaky(4, scripted(script, needs(1, 3))).run()
    assert (result.status, result.kept) == (Status.VERIFIED_FLAKY, (1, 3))


@both_searches
@seeds
def test_dependencies_blocks_and_pins_hold_in_every_replay(size, seed):
    problem = Problem(size, requires({2: 1, 3: 1, 5: 0}), {1: (frozenset({2, 3}),)}, frozenset({7}))
    rig = flaky(problem, sometimes(0.5, needs(3, 5), seed))
    result = rig.run()
    assert whys(result) == {0: Why.DEPENDENCY, 1: Why.DEPENDENCY, 3: Why.NEEDED, 5: Why.NEEDED, 7: Why.PINNED}
    assert all(problem.viable(steps) == steps and 7 in steps for steps in rig.replayed())


@both_searches
def test_steps_after_the_failing_one_are_dropped_at_once(size):
    rig = flaky(size, sometimes(0.5, needs(1, 4, at=4)))
    assert rig.run().kept == (1, 4)
    assert max(set().union(*rig.replayed(Phase.SEARCH, Phase.PROOF))) == 4


@both_searches
def test_a_misleading_failing_step_does_not_lose_a_later_needed_one(size):
    result = flaky(size, sometimes(0.5, needs(1, 6, at=3))).run()
    assert (result.status, result.kept) == (Status.VERIFIED_FLAKY, (1, 6))


def test_a_broken_replay_is_not_a_coin_toss():
    rig = flaky(8, sometimes(0.2, with_parents({5: 2}, needs(5))))
    result = rig.run()
    assert result.reasons == {2: Reason(Why.BREAKS, 5), 5: Reason(Why.NEEDED)}
    assert rig.replayed().count((5,)) <= 4 < rig.replayed().count((2,))


@both_searches
@seeds
def test_replays_that_break_at_random_neither_keep_a_step_nor_count_as_runs(size, seed):
    random, app, verified = Random(f"breaks {seed}"), sometimes(0.5, needs(2, 5), seed), []

    def shaky(steps):
        outcome = Outcome.broken(at=steps[0]) if steps and random.random() < 0.3 else app(steps)
        if rig.calls[-1] == (Phase.VERIFY, (2, 5)):
            verified.append(outcome)
        return outcome

    rig = flaky(size, shaky)
    result = rig.run()
    assert whys(result) == {2: Why.NEEDED, 5: Why.NEEDED}
    assert result.rate.runs == verified.count(BUG) + verified.count(PASS)


@both_searches
@seeds
def test_a_chain_of_steps_that_cancel_out_goes_together(size, seed):
    def app(steps):
        if 1 in steps and 3 not in steps and 6 in steps:
            return Outcome.broken(at=6)
        return BUG if 6 in steps else PASS

    assert flaky(size, sometimes(0.3, with_parents({2: 1, 3: 2}, app), seed)).run().kept == (6,)


def never_green_without(step, app):
    return lambda steps: app(steps) if step in steps else BUG


@both_searches
@seeds
@pytest.mark.parametrize("rate", [0.2, 0.6])
def test_a_list_that_can_never_pass_does_not_win(size, seed, rate):
    result = flaky(size, never_green_without(4, sometimes(rate, needs(2, 6), seed))).run()
    assert (result.status, result.control) == (Status.VERIFIED_FLAKY, ControlKind.SOMETIMES)
    assert whys(result) == {2: Why.NEEDED, 4: Why.CONTROL, 6: Why.NEEDED}


def test_a_list_that_only_ever_fails_in_two_ways_claims_no_control():
    app, other = sometimes(0.5, needs(2)), Outcome.failed("other")
    baseline = {tuple(range(8)): [BUG, other, BUG, BUG]}
    result = flaky(8, scripted(baseline, lambda steps: BUG if app(steps) == BUG else other)).run()
    assert (result.status, result.kept, result.control) == (Status.VERIFIED_FLAKY, (2,), ControlKind.NONE)


@both_searches
@seeds
def test_a_result_must_pass_on_the_good_build(size, seed):
    def good_build(steps):
        return PASS if 4 in steps else BUG

    result = flaky(size, sometimes(0.5, needs(2), seed), good_build=good_build).run()
    assert (result.control, whys(result)) == (ControlKind.GOOD_BUILD, {2: Why.NEEDED, 4: Why.CONTROL})


def test_a_fault_that_a_flaky_failure_does_not_need_is_deleted():
    rig = flaky(Problem(8, faults=frozenset({1})), sometimes(0.3, needs(4)))
    assert rig.run().kept == (4,)


@both_searches
def test_a_step_that_makes_the_failure_far_more_frequent_nearly_always_stays(size):
    def kept(seed):
        often, seldom = sometimes(0.7, needs(2), seed), sometimes(0.04, needs(2), seed)
        return flaky(size, lambda steps: often(steps) if 5 in steps else seldom(steps)).run().kept

    # Not always: with luck in its verification, the rare list cannot be told from the frequent one.
    assert [kept(seed) for seed in range(100)].count((2, 5)) >= 95


def test_a_lucky_hit_does_not_lose_the_step_that_steadies_the_failure():
    app = scripted({(0,): [BUG]}, sometimes(0.6, needs(0, 1)))
    assert whys(flaky(2, app).run()) == {0: Why.NEEDED, 1: Why.STEADIES}


def test_a_failure_that_stops_coming_is_unstable():
    result = flaky(2, scripted({(0, 1): [BUG, PASS, BUG, BUG]}, lambda steps: PASS)).run()
    assert (result.status, result.rate) == (Status.UNSTABLE, None)


def test_any_budget_is_kept_and_the_best_so_far_can_fail():
    statuses = set()
    for limit in range(5, 200, 5):
        rig = flaky(20, sometimes(0.4, needs(3, 9, 15, at=15), limit), max_replays=limit)
        result = rig.run()
        assert len(rig.calls) <= limit
        assert {3, 9, 15} <= set(result.kept)
        statuses.add(result.status)
    assert statuses == {Status.BUDGET_EXHAUSTED, Status.VERIFIED_FLAKY}


def provoked(seed, **more):
    """Fault 0 makes the race of steps 2 and 5 certain. Without step 4 the assertion is never true."""
    race = sometimes(0.5, needs(2, 5), seed)
    app = never_green_without(4, lambda steps: needs(2, 5)(steps) if 0 in steps else race(steps))
    return Rig(Problem(8, pinned=frozenset({0}), faults=frozenset({0})), app, **more)


@seeds
def test_a_provoked_result_need_only_pass_once_without_its_fault(seed):
    result = provoked(seed, control_tries=12).run()
    assert (result.status, result.control) == (Status.VERIFIED, ControlKind.SOMETIMES)
    assert whys(result) == {0: Why.PINNED, 2: Why.NEEDED, 4: Why.CONTROL, 5: Why.NEEDED}


@pytest.mark.parametrize(("tries", "control"), [(3, ControlKind.SOMETIMES), (2, ControlKind.NONE)])
def test_the_control_stops_at_its_first_pass_or_its_last_try(tries, control):
    problem = Problem(2, pinned=frozenset({0}), faults=frozenset({0}))
    rig = Rig(problem, scripted({(1,): [BUG, BUG, PASS]}, needs(1)), control_tries=tries)
    assert rig.run().control is control
    assert rig.replayed(Phase.CONTROL) == [(1,)] * tries


def test_a_control_is_not_tried_again_after_it_has_passed():
    problem = Problem(2, pinned=frozenset({0}), faults=frozenset({0}))
    rig = Rig(problem, scripted({(1,): [PASS]}, needs(1)), control_tries=9)
    assert rig.run().control is ControlKind.SOMETIMES
    assert rig.replayed(Phase.CONTROL) == [(1,)]


def test_the_statistical_rules_go_on_from_the_list_that_both_failed_and_passed():
    rig = Rig(3, scripted({(0, 1): [BUG, PASS]}, needs()))
    earlier = Trials(Problem(3), rig.ledger, Bug("bug"), rig.rules)
    with pytest.raises(Unstable):
        earlier.attempt((0, 1), Phase.PROOF, hits=2)
    trials = FlakyTrials(Problem(3), rig.ledger, Bug("bug"), [BUG], rig.rules)
    trials.take_over(earlier)
    assert trials.history == [(0, 1, 2), (0, 1)]
