"""Which steps stay, and the reason given for each."""

from dataclasses import replace

import pytest

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.reduction import Reduction
from pytest_reproseed.engine.result import Reason, Status, Why
from pytest_reproseed.engine.search import Prior
from pytest_reproseed.engine.trials import Trials
from tests.engine.rig import BUG, PASS, Rig, needs, requires, scripted, whys, with_parents

# Short and long lists are searched in different ways.
both_searches = pytest.mark.parametrize("size", [8, 40])


@both_searches
def test_another_failure_is_not_the_bug(size):
    result = Rig(size, lambda steps: BUG if 5 in steps else Outcome.failed("other")).run()
    assert result.kept == (5,)


def test_a_bug_may_accept_several_signatures():
    rig = Rig(4, lambda steps: Outcome.failed(len(steps)) if 2 in steps else Outcome.failed(-1))
    bug = Bug(4, accepts=lambda signature: signature > 0)
    reduction = Reduction(rig.problem, rig.ledger, rig.rules, bug, Outcome.failed(4))
    reduction.search()
    assert reduction.prove_and_verify().kept == (2,)


@both_searches
def test_steps_after_the_failing_one_are_dropped_unplayed(size):
    rig = Rig(size, needs(1, 4, at=4))
    assert rig.run().kept == (1, 4)
    assert max(max(steps, default=0) for steps in rig.replayed(Phase.SEARCH, Phase.PROOF)) == 4


@both_searches
def test_a_misleading_failing_step_does_not_lose_a_later_needed_one(size):
    result = Rig(size, needs(1, 6, at=3)).run()
    assert (result.status, result.kept) == (Status.VERIFIED, (1, 6))


def test_a_misleading_failing_step_does_not_leave_a_long_list_to_single_deletions():
    rig = Rig(200, needs(1, 150, at=3))
    result = rig.run()
    assert result.kept == (1, 150)
    assert rig.counts.replays < 60


def test_a_list_seen_to_miss_is_not_adopted_by_truncation():
    # The search sees (0,) miss. Later (0, 1) fails at step 0, which suggests that very list again.
    rig = Rig(3, scripted({(0,): [PASS]}, lambda steps: Outcome.failed("bug", at=0)))
    trials = Trials(Problem(3), rig.ledger, Bug("bug"), rig.rules)
    assert not trials.attempt((0,), Phase.SEARCH).adopted
    assert trials.attempt((0, 1), Phase.SEARCH).adopted
    assert trials.current == (0, 1)


@both_searches
def test_a_step_without_which_a_later_one_breaks_names_that_step(size):
    result = Rig(size, with_parents({5: 2}, needs(5))).run()
    assert result.reasons == {2: Reason(Why.BREAKS, 5), 5: Reason(Why.NEEDED)}


@both_searches
def test_a_step_held_only_by_a_dependency_is_not_called_needed(size):
    result = Rig(Problem(size, requires({5: 2})), needs(5)).run()
    assert result.reasons == {2: Reason(Why.DEPENDENCY, 5), 5: Reason(Why.NEEDED)}


def dialog(steps):
    """Step 1 opens a dialog that covers step 6 until step 3 closes it."""
    if 3 in steps and 1 not in steps:
        return Outcome.broken(at=3)
    if 1 in steps and 3 not in steps and 6 in steps:
        return Outcome.broken(at=6)
    return BUG if 6 in steps else PASS


@both_searches
def test_an_open_and_close_pair_goes_together(size):
    assert Rig(size, dialog).run().kept == (6,)


@both_searches
def test_a_declared_pair_goes_together(size):
    assert Rig(Problem(size, requires({3: 1})), dialog).run().kept == (6,)


@both_searches
def test_a_switch_that_is_turned_on_and_off_again_goes(size):
    def app(steps):
        return BUG if 6 in steps and (1 in steps) == (3 in steps) else PASS

    assert Rig(size, with_parents({3: 1}, app)).run().kept == (6,)


@both_searches
def test_a_chain_of_steps_that_cancel_out_goes_together(size):
    def app(steps):
        if 1 in steps and 4 not in steps and 6 in steps:
            return Outcome.broken(at=6)
        return BUG if 6 in steps else PASS

    assert Rig(size, with_parents({2: 1, 3: 2, 4: 3}, app)).run().kept == (6,)


def loop(size, **more):
    """Step 1 holds steps 2 and 3."""
    return Problem(size, requires({2: 1, 3: 1}), blocks={1: (frozenset({2, 3}),)}, **more)


@both_searches
@pytest.mark.parametrize(("needed", "kept"), [((3, 6), (1, 3, 6)), ((6,), (6,))])
def test_a_block_stays_only_while_it_holds_a_step(size, needed, kept):
    rig = Rig(loop(size), needs(*needed))
    assert rig.run().kept == kept
    assert all((1 in steps) == (2 in steps or 3 in steps) for steps in rig.replayed())


@both_searches
def test_a_pinned_step_is_in_every_replay_even_after_the_failing_one(size):
    rig = Rig(Problem(size, requires({7: 0}), pinned=frozenset({7})), needs(4, at=4))
    result = rig.run()
    assert whys(result) == {0: Why.DEPENDENCY, 4: Why.NEEDED, 7: Why.PINNED}
    assert all(7 in steps for steps in rig.replayed())
    assert result.message.startswith("No single unpinned step")


def test_the_last_step_in_a_pinned_block_stays_for_the_block():
    result = Rig(loop(5, pinned=frozenset({1})), needs(4)).run()
    assert result.reasons == {1: Reason(Why.PINNED), 3: Reason(Why.DEPENDENCY, 1), 4: Reason(Why.NEEDED)}


def test_the_prior_survives_a_gap_that_it_thought_impossible():
    prior = Prior(20_000)
    for undecided in range(3000):
        prior.learn(undecided % 2, undecided % 2)
    prior.learn(15_000, 1)
    assert sum(prior.weights(10)) == pytest.approx(1)


def test_dialogs_that_have_no_part_in_the_bug_are_passed_over_by_the_search():
    # Steps 4n+1 open a dialog, 4n+2 act in it, and 4n+3 close it. Steps 4n need it closed.
    def app(steps):
        dialog = None
        for step in steps:
            if step % 4 < 2 and dialog is not None:
                return replace(Outcome.broken(at=step), obstructed=True)
            if step % 4 > 1 and dialog != step // 4:
                return Outcome.broken(at=step)
            dialog = {1: step // 4, 3: None}.get(step % 4, dialog)
        return needs(8, 96)(steps)

    rig = Rig(100, app)
    result = rig.run()
    assert result.kept == (8, 96)
    assert max(map(len, rig.replayed(Phase.PROOF))) == 1 and rig.counts.replays < 50


@pytest.mark.parametrize("needed", [9, 31, 40])
def test_a_loop_that_needs_a_number_of_rounds_is_shrunk_by_count(needed):
    rig = Rig(Problem(40, loops=[frozenset(range(40))]), lambda steps: BUG if len(steps) >= needed else PASS)
    result = rig.run()
    assert (result.status, len(result.kept)) == (Status.VERIFIED, needed)
    assert len(rig.calls) < 35 and "Of a long loop" in result.message


@pytest.mark.parametrize("needed", [(38, 39), (0, 38, 39), (0, 20, 38, 39), (7,)])
def test_a_loop_that_needs_certain_rounds_keeps_just_those(needed):
    assert Rig(Problem(40, loops=[frozenset(range(40))]), needs(*needed)).run().kept == needed
