"""A result must be able to pass."""

from itertools import cycle

import pytest

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.result import Status, Why
from tests.engine.rig import BUG, PASS, Rig, needs, scripted, whys

both_searches = pytest.mark.parametrize("size", [8, 40])
FAULT, OLD_QUERY, NEW_QUERY = 1, 3, 5


def faulty(size):
    return Problem(size, faults=frozenset({FAULT}))


def fixed_search(steps):
    """The page shows the old results, rightly, when the new query was never typed."""
    return BUG if OLD_QUERY in steps and NEW_QUERY not in steps else PASS


def stale_search(steps):
    return BUG if {FAULT, OLD_QUERY} <= set(steps) else fixed_search(steps)


@both_searches
def test_without_a_control_the_search_slides_to_a_look_alike(size):
    assert Rig(size, stale_search).run().kept == (OLD_QUERY,)


@both_searches
def test_a_result_must_pass_without_its_fault(size):
    result = Rig(faulty(size), stale_search).run()
    assert (result.status, result.control) == (Status.VERIFIED, ControlKind.WITHOUT_FAULT)
    assert whys(result) == {FAULT: Why.NEEDED, OLD_QUERY: Why.NEEDED, NEW_QUERY: Why.CONTROL}
    assert "the failure or its control" in result.message


@both_searches
def test_a_candidate_with_no_fault_is_rejected_unplayed(size):
    rig = Rig(faulty(size), stale_search)
    rig.run()
    assert all(FAULT in steps for steps in rig.replayed(Phase.SEARCH, Phase.PROOF))


@both_searches
def test_a_fault_that_the_failure_does_not_need_is_deleted(size):
    result = Rig(faulty(size), needs(4)).run()
    assert (result.kept, result.control) == ((4,), ControlKind.NONE)


def test_what_only_the_good_build_needs_is_found_by_replays_there():
    needed = {7, 19, 31}
    rig = Rig(40, needs(7), good_build=lambda steps: PASS if needed <= set(steps) else BUG)
    assert rig.run().kept == (7, 19, 31)
    phases = [phase for phase, _ in rig.calls]
    lost = rig.calls.index((Phase.CONTROL, (7,)))
    assert phases[lost:].count(Phase.SEARCH) == 1


def test_the_search_goes_on_if_what_the_good_build_needs_hides_the_failure():
    """Step 19 mends what step 7 breaks, unless step 12 came between."""
    rig = Rig(
        40,
        lambda steps: BUG if 7 in steps and (12 in steps or 19 not in steps) else PASS,
        good_build=lambda steps: PASS if 19 in steps else BUG,
    )
    assert rig.run().kept == (7, 12, 19)


@both_searches
def test_a_result_must_pass_on_the_good_build(size):
    result = Rig(size, stale_search, good_build=fixed_search).run()
    assert (result.status, result.control) == (Status.VERIFIED, ControlKind.GOOD_BUILD)
    assert whys(result) == {FAULT: Why.NEEDED, OLD_QUERY: Why.NEEDED, NEW_QUERY: Why.CONTROL}


def test_of_two_controls_the_good_build_is_reported():
    assert Rig(faulty(8), stale_search, good_build=fixed_search).run().control is ControlKind.GOOD_BUILD


def test_a_good_build_that_fails_the_whole_list_is_an_error_before_any_search():
    rig = Rig(4, needs(1), good_build=lambda steps: Outcome.broken(detail="exit code 2"))
    result = rig.run()
    assert (result.status, rig.counts.search) == (Status.ERROR, 0)
    assert result.message.endswith("exit code 2")


def test_a_control_that_passes_only_once_is_unstable():
    result = Rig(faulty(4), scripted({(3,): [PASS, BUG]}, needs(FAULT, 3))).run()
    assert result.status is Status.UNSTABLE
    assert "control" in result.message


def test_a_step_that_steadies_the_control_can_be_kept_instead():
    app = scripted({(3,): [PASS, BUG]}, needs(FAULT, 3))
    result = Rig(faulty(4), app, keep_steadying_steps=True).run()
    assert (result.status, whys(result)) == (Status.VERIFIED, {1: Why.NEEDED, 2: Why.CONTROL, 3: Why.NEEDED})


def test_a_step_stays_if_the_control_passes_only_sometimes_without_it():
    luck = cycle([BUG, PASS, PASS])
    rig = Rig(
        4, needs(1), good_build=lambda steps: PASS if 2 in steps else next(luck) if steps == (1,) else BUG
    )
    result = rig.run()
    assert (result.status, whys(result)) == (Status.VERIFIED, {1: Why.NEEDED, 2: Why.CONTROL})


def test_one_hiccup_of_the_control_does_not_verify_a_needless_step():
    result = Rig(2, needs(1), good_build=scripted({(1,): [BUG]}, lambda steps: PASS)).run()
    assert result.status is Status.UNSTABLE


def test_falling_back_skips_a_list_whose_control_does_not_hold():
    # The search goes by way of (1, 2) to (2,), which then fails its verification.
    app = scripted({(2,): [BUG, PASS]}, needs(2))
    rig = Rig(3, app, good_build=lambda steps: BUG if steps == (1, 2) else PASS)
    result = rig.run()
    assert (result.status, result.kept) == (Status.UNSTABLE, (0, 2))
