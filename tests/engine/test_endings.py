"""Every way in which a run ends, and what it has spent by then."""

import pytest

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Evaluated, NoReplay, Phase
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Rules
from pytest_reproseed.engine.result import Counts, Status, Stop, Why
from tests.engine.rig import BUG, PASS, Rig, needs, replays_of, scripted, whys

WHOLE = (0, 1, 2, 3)


def test_a_reliable_failure_is_verified_by_five_fresh_replays():
    rig = Rig(4, needs(1, 3))
    result = rig.run()
    assert (result.status, result.kept, result.signature) == (Status.VERIFIED, (1, 3), "bug")
    assert result.control is ControlKind.NONE
    assert rig.calls[-5:] == [(Phase.VERIFY, (1, 3))] * 5
    assert result.message.startswith("No single step can be deleted without losing the failure; 5 of 5")


def test_a_list_that_passes_has_no_reproducible_failure():
    rig = Rig(4, lambda steps: PASS)
    result = rig.run()
    assert (result.status, result.kept, rig.counts.replays) == (Status.NO_FAILURE, WHOLE, 3)


def test_a_list_that_breaks_is_reported_after_one_replay():
    rig = Rig(4, lambda steps: Outcome.broken(2, "there is no #save."))
    result = rig.run()
    assert (result.status, rig.counts.replays) == (Status.NO_FAILURE, 1)
    assert result.message.endswith("there is no #save.")


@pytest.mark.parametrize("odd", [PASS, Outcome.failed("other"), Outcome.broken(1)])
def test_baseline_replays_that_disagree_end_as_flaky_baseline(odd):
    rig = Rig(4, scripted({WHOLE: [BUG, odd]}, needs(1)))
    result = rig.run()
    assert (result.status, result.signature, rig.counts.replays) == (Status.FLAKY_BASELINE, "bug", 3)


def test_replays_made_before_the_run_count_towards_the_baseline():
    rig = Rig(4, needs(1)).having_seen(BUG, BUG)
    assert rig.run().status is Status.VERIFIED
    assert rig.replayed(Phase.BASELINE) == [WHOLE]


def test_a_replay_that_raises_once_is_retried_and_proves_nothing():
    rig = Rig(4, scripted({(1, 2, 3): [OSError("gone")]}, needs(1, 3)))
    result = rig.run()
    assert (result.status, result.kept) == (Status.VERIFIED, (1, 3))
    assert rig.counts.replays == replays_of(Rig(4, needs(1, 3))) + 1


@pytest.mark.parametrize(
    ("error", "message"), [(OSError("gone"), "OSError: gone"), (ReplayError("It died."), "It died.")]
)
def test_a_replay_that_raises_twice_ends_as_error_with_the_best_so_far(error, message):
    result = Rig(4, scripted({(2, 3): [error, error]}, needs(1, 3))).run()
    assert (result.status, result.message, result.kept) == (Status.ERROR, message, (1, 2, 3))


def test_a_replay_may_stop_the_run_without_a_retry():
    rig = Rig(4, scripted({WHOLE: [Stop(Status.ERROR, "Wrong app.")]}, needs(1)))
    result = rig.run()
    assert (result.status, result.message, rig.counts.replays) == (Status.ERROR, "Wrong app.", 1)


def test_ctrl_c_ends_with_the_best_so_far_and_counts_the_cut_replay():
    rig = Rig(4, scripted({(2, 3): [KeyboardInterrupt()]}, needs(1, 3)))
    result = rig.run()
    assert (result.status, result.kept, result.reasons) == (Status.INTERRUPTED, (1, 2, 3), {})
    assert rig.counts.replays == len(rig.calls) == 5


def test_the_search_stops_short_of_the_replays_that_verification_needs():
    rig = Rig(10, needs(*range(1, 10)), max_replays=12)
    result = rig.run()
    assert (result.status, result.kept) == (Status.BUDGET_EXHAUSTED, tuple(range(1, 10)))
    assert rig.counts.replays == 12 - 5
    assert "12 replays, of which 5 replays are held back" in result.message


def test_the_search_stops_short_of_the_time_that_verification_needs():
    # Every step is needed, so only the baseline tells how long a reproduction takes.
    rig = Rig(10, needs(*range(10)), max_seconds=12)
    result = rig.run()
    assert (result.status, rig.counts.replays) == (Status.BUDGET_EXHAUSTED, 12 - 5)
    assert "12 seconds" in result.message


@pytest.mark.parametrize("limit", ["max_replays", "max_seconds"])
def test_verification_may_spend_the_reserve_to_the_last(limit):
    cost = replays_of(Rig(4, needs(1, 3)))
    assert Rig(4, needs(1, 3), **{limit: cost}).run().status is Status.VERIFIED
    assert Rig(4, needs(1, 3), **{limit: cost - 1}).run().status is Status.BUDGET_EXHAUSTED


def test_a_disagreement_in_the_proof_ends_as_unstable():
    result = Rig(4, scripted({(1,): [PASS, BUG]}, needs(1, 3))).run()
    assert (result.status, result.kept) == (Status.UNSTABLE, (1, 3))
    assert "1 of 2 showed the failure" in result.message


def test_a_step_that_steadies_the_failure_can_be_kept_instead():
    result = Rig(4, scripted({(1,): [PASS, BUG]}, needs(1, 3)), keep_steadying_steps=True).run()
    assert (result.status, whys(result)) == (Status.VERIFIED, {1: Why.NEEDED, 3: Why.STEADIES})
    assert "or making it unreliable" in result.message


def test_a_list_that_fails_verification_gives_way_to_the_one_before_it():
    lucky = {(1,): [BUG, BUG, PASS]}
    result = Rig(4, scripted(lucky, needs(1, 3)), keep_steadying_steps=True).run()
    assert (result.status, whys(result)) == (Status.VERIFIED, {1: Why.NEEDED, 3: Why.STEADIES})
    result = Rig(4, scripted(lucky, needs(1, 3))).run()
    assert (result.status, result.kept) == (Status.UNSTABLE, (1, 3))


def test_a_whole_list_that_fails_verification_is_unstable():
    result = Rig(4, scripted({WHOLE: [BUG] * 7 + [PASS]}, needs(*WHOLE))).run()
    assert (result.status, result.kept) == (Status.UNSTABLE, WHOLE)


def test_counts_add_up_by_phase():
    rig = Rig(3, needs(1), good_build=lambda steps: PASS)
    rig.run()
    # The search asks about (1, 2), (2,) and (1,); the proof asks twice about () and replays it twice.
    assert rig.counts == Counts(baseline=3, search=5, verify=5, other=3, candidates=5, cache_hits=0)
    assert rig.counts.replays == 16


def test_the_proof_reuses_replays_of_the_very_same_candidate():
    rig = Rig(2, needs(0, 1))
    rig.run()
    assert rig.counts.cache_hits == 2
    assert rig.replayed().count((0,)) == 2
    assert Evaluated(Phase.PROOF, (0,), NoReplay.CACHED) in rig.ledger.events


def test_each_replay_is_recorded_in_order_with_its_number():
    rig = Rig(4, needs(1, 3))
    rig.run()
    recorded = [(event.number, (event.phase, event.steps)) for event in rig.ledger.replays]
    assert recorded == list(enumerate(rig.calls, start=1))


def test_the_best_list_follows_each_step_of_the_search():
    bests = []
    rig = Rig(4, lambda steps: bests.append(rig.ledger.best) or needs(1, 3)(steps))
    rig.run()
    assert list(dict.fromkeys(bests)) == [WHOLE, (1, 2, 3), (1, 3)]


@pytest.mark.parametrize("name", ["baseline_runs", "confirm_runs", "verify_runs"])
def test_a_stage_cannot_be_given_no_replays(name):
    with pytest.raises(ValueError, match=f"{name} must be at least 1"):
        Rules(**{name: 0})
