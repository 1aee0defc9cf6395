"""Skipped time, batches and resuming may cost replays, but never change the claim."""

from dataclasses import replace
from random import Random

import pytest

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Pace, Phase
from pytest_reproseed.engine.ledger import Reply
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.result import Status
from tests.engine.rig import BUG, PASS, Rig, needs


def skipping(app):
    return lambda steps, phase: app(steps)


def batching(app):
    return lambda requests: [Reply(app(request.steps), 1) for request in requests]


def replays(rig, *paces):
    return [event.steps for event in rig.ledger.replays if event.pace in paces]


def deletions(kept):
    return [tuple(step for step in kept if step != gone) for gone in kept]


def test_the_search_skips_time_and_the_claim_rests_on_real_replays():
    rig = Rig(30, needs(3, 17, 25))
    result = rig.run(skipping=skipping(needs(3, 17, 25)))
    assert (result.status, result.kept) == (Status.VERIFIED, (3, 17, 25))
    whole = tuple(range(30))
    assert sorted(replays(rig, Pace.ALONE)) == sorted(
        [whole] * 3 + deletions(result.kept) + [result.kept] * 5
    )
    assert all(replays(rig, Pace.SKIPPING).count(steps) == 1 for steps in deletions(result.kept))


def test_time_is_not_skipped_if_the_whole_list_then_fails_differently():
    rig = Rig(12, needs(2, 9))
    assert rig.run(skipping=skipping(lambda steps: PASS)).kept == (2, 9)
    assert replays(rig, Pace.SKIPPING) == [tuple(range(12))]


def test_a_result_that_fails_only_with_skipped_time_is_searched_again():
    result = Rig(20, needs(2, 9, 15)).run(skipping=skipping(needs(9)))
    assert (result.status, result.kept) == (Status.VERIFIED, (2, 9, 15))


def test_a_step_that_only_skipped_time_needs_is_still_deleted():
    result = Rig(20, needs(9)).run(skipping=skipping(needs(2, 9, 15)))
    assert (result.status, result.kept) == (Status.VERIFIED, (9,))


def test_a_control_that_holds_only_with_skipped_time_does_not_count():
    def real(steps):
        return BUG if 3 in steps and (0 in steps or 1 not in steps) else PASS

    result = Rig(Problem(5, faults=frozenset([0])), real).run(skipping=skipping(needs(0, 3)))
    assert (result.kept, result.control) == ((0, 1, 3), ControlKind.WITHOUT_FAULT)


def test_a_batch_spares_every_replay_of_the_proof_and_the_verification():
    rig = Rig(30, needs(3, 17, 25))
    result = rig.run(batch=batching(needs(3, 17, 25)))
    assert (result.status, result.kept, rig.counts.verify) == (Status.VERIFIED, (3, 17, 25), 5)
    assert rig.replayed(Phase.PROOF, Phase.VERIFY) == []


def test_one_parallel_miss_has_all_verifications_and_deletions_repeated_alone():
    late = iter([BUG, BUG, PASS, BUG, BUG])
    rig = Rig(30, needs(3, 17))
    result = rig.run(batch=batching(lambda steps: next(late) if steps == (3, 17) else PASS))
    assert result.status is Status.VERIFIED
    assert rig.replayed(Phase.VERIFY) == [(3, 17)] * 5
    assert set(rig.replayed(Phase.PROOF)) == {(3,), (17,)}


def test_a_deletion_that_reproduces_only_under_load_keeps_its_step():
    rig = Rig(30, needs(3, 17))
    result = rig.run(batch=batching(needs(17)))
    assert (result.status, result.kept) == (Status.VERIFIED, (3, 17))
    assert set(rig.replayed(Phase.PROOF)) == {(17,)}


def test_a_deletion_that_breaks_only_under_load_is_repeated_alone():
    batch = batching(lambda steps: Outcome.broken(at=17) if steps == (17,) else needs(17)(steps))
    result = Rig(30, needs(17)).run(skipping=skipping(needs(3, 17)), batch=batch)
    assert (result.status, result.kept) == (Status.VERIFIED, (17,))


def test_parallel_replays_that_disagree_count_for_nothing():
    def batch(requests):
        return [
            Reply(PASS if request.phase is Phase.BASELINE else needs(1)(request.steps), 1)
            for request in requests
        ]

    rig = Rig(4, needs(1)).having_seen(BUG)
    assert rig.run(batch=batch).status is Status.VERIFIED
    parallel = [(event.phase, event.set_aside) for event in rig.ledger.replays if event.pace is Pace.PARALLEL]
    assert [set_aside for phase, set_aside in parallel if phase is Phase.BASELINE] == [True] * 2
    assert [set_aside for phase, set_aside in parallel if phase is Phase.VERIFY] == [False] * 5
    assert rig.ledger.outcomes(Phase.BASELINE) == [BUG] * 3


@pytest.mark.parametrize("working", [0, 3])
def test_a_shortcut_that_raises_gives_way_to_real_time(working):
    guesses = iter([BUG] * working)
    result = Rig(20, needs(2, 9)).run(skipping=skipping(lambda steps: next(guesses)))
    assert (result.status, result.kept) == (Status.VERIFIED, (2, 9))


def test_a_parallel_baseline_that_disagrees_is_not_called_flaky():
    rig = Rig(4, needs(1)).having_seen(BUG)
    assert rig.run(batch=batching(lambda steps: PASS)).status is Status.VERIFIED


def test_a_batch_that_cannot_run_is_replayed_alone():
    result = Rig(12, needs(2, 9)).run(
        batch=lambda requests: [Reply(None, 0, "no copy started")] * len(requests)
    )
    assert (result.status, result.kept) == (Status.VERIFIED, (2, 9))


@pytest.mark.parametrize("seed", range(60))
def test_whatever_skipped_time_shows_a_verified_result_is_minimal_and_within_budget(seed):
    random = Random(seed)
    size, limit = random.randrange(2, 40), random.randrange(10, 150)
    real, guess = (needs(*random.sample(range(size), random.randrange(min(5, size)))) for _ in range(2))
    rig = Rig(size, real, max_replays=limit)
    result = rig.run(skipping=skipping(guess), batch=batching(real))
    assert rig.counts.replays <= limit
    assert result.status in (Status.VERIFIED, Status.BUDGET_EXHAUSTED)
    if result.status is Status.VERIFIED:
        in_real_time = replays(rig, Pace.ALONE, Pace.PARALLEL)
        assert in_real_time.count(result.kept) >= 5 and real(result.kept) == BUG
        assert all(steps in in_real_time and real(steps) == PASS for steps in deletions(result.kept))


def test_a_resumed_list_is_checked_and_then_searched_from():
    rig = Rig(200, needs(20, 150))
    assert rig.run(resumed=(5, 20, 90, 150)).kept == (20, 150)
    searched = rig.replayed(Phase.SEARCH)
    assert searched[0] == (5, 20, 90, 150) and all(len(steps) <= 4 for steps in searched)


def test_a_resumed_list_that_no_longer_reproduces_is_left_behind():
    result = Rig(30, needs(7, 21)).run(resumed=(5, 21))
    assert (result.status, result.kept) == (Status.VERIFIED, (7, 21))


@pytest.mark.parametrize("confirm_runs", [1, 2])
def test_a_step_that_broke_only_in_haste_is_not_evidence_in_the_proof(confirm_runs):
    def app(steps):
        in_haste = rig.calls[-1][0] is Phase.SEARCH and 1 not in steps
        return replace(Outcome.broken(at=2), hasty=True) if in_haste else needs(0, 2)(steps)

    rig = Rig(3, app, confirm_runs=confirm_runs)
    assert (rig.run().status, rig.ledger.best) == (Status.VERIFIED, (0, 2))
