import pytest

from pytest_reproseed.engine.outcome import Bug
from pytest_reproseed.provoke.tuning import tune
from pytest_reproseed.runtime.faults import HeldResponse
from tests.provoke.fakes import FAILED, PASSED, FakeSubject, replay


def tuned(fails, *, control=lambda: True, max_replays=100):
    subject = FakeSubject(lambda asked: replay(outcome=FAILED if fails(asked.faults[0].ms) else PASSED))
    replays, hold = subject.replays(max_replays), HeldResponse(method="GET", url="/a", ms=2000)
    step = replays.add(hold)
    replays.ledger.best, replays.ledger.bug = (0, step), Bug(FAILED.signature)
    notes = tune(replays, {step: hold.timed()}, control, 5)
    return replays.faults[step].ms, " ".join(notes), subject


@pytest.mark.parametrize("least", [10, 200, 600])
def test_a_hold_is_shortened_to_a_safe_margin_above_its_window(least):
    ms, notes, subject = tuned(lambda ms: ms >= least)
    assert 2 * least + 250 <= ms <= 2.4 * least + 360
    assert f"The test uses {ms} ms" in notes
    assert [asked.faults[0].ms for asked in subject.asked[-5:]] == [ms] * 5


def test_the_window_is_reported():
    assert "the failure came at 1000 ms, and at 875 ms it did not" in tuned(lambda ms: ms >= 1000)[1]


def test_a_hold_is_never_made_longer():
    assert tuned(lambda ms: ms >= 1900)[0] == 2000


def test_a_time_that_does_not_reproduce_is_not_kept():
    ms, notes, _ = tuned(lambda ms: ms in (500, 1000, 2000))
    assert ms == 2000 and "did not hold up" in notes


def test_a_time_that_loses_the_control_is_not_kept():
    assert tuned(lambda ms: ms >= 200, control=lambda: False)[0] == 2000


def test_running_out_of_budget_keeps_the_verified_time():
    ms, notes, _ = tuned(lambda ms: ms >= 200, max_replays=3)
    assert ms == 2000 and "budget ran out" in notes
