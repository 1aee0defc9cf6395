import threading

import pytest

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.provoke.diagnosis import diagnose, is_forced, keep_in_order
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runtime.faults import HeldResponse, SlowCpu, StretchedTimers
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.subject.protocol import WaitPoint
from tests.provoke.fakes import BROKEN, FAILED, LAST_READ, PASSED, FakeSubject, exchange, replay

HOLD = HeldResponse(method="GET", url="/a", ms=1000)
HELD = exchange("/a", 1, 10)
OVERTAKER = exchange("/b", 3, 4)
EARLIER_READ = WaitPoint("line 7", 7)


def diagnosed(failing, outcome_of=lambda asked: FAILED, fault=HOLD):
    subject = FakeSubject(lambda asked: replay(outcome=outcome_of(asked)))
    return diagnose(subject.replays(), (0,), [fault], failing)


def clicking(*moments):
    points = [WaitPoint(f"line {moment}", moment, moment) for moment in moments]
    return {"actions": [(moment, moment + 0.1) for moment in moments], "action_points": points}


def passes_in_order(asked):
    return PASSED if asked.in_order else FAILED


def passes_if_waiting_by(moment):
    return lambda asked: (
        PASSED if not asked.treatment.point or asked.treatment.point.moment <= moment else FAILED
    )


def test_passing_with_the_responses_in_order_is_a_race_in_the_app():
    found = diagnosed(replay(HELD, OVERTAKER, actions=[(2, 3.1)]), passes_in_order)
    assert found.finding is Finding.APP_RACE and "keep their order" in found.text


def test_order_that_helps_only_once_names_no_side():
    outcomes = iter([PASSED, FAILED])
    found = diagnosed(replay(HELD, OVERTAKER), lambda asked: next(outcomes) if asked.in_order else FAILED)
    assert found.finding is Finding.UNDECIDED


def test_an_action_during_the_hold_is_named_at_the_last_point_where_waiting_helps():
    found = diagnosed(replay(HELD, OVERTAKER, **clicking(2, 3, 4)), passes_if_waiting_by(3))
    assert (found.finding, found.point.where) == (Finding.ACTED_WHILE_PENDING, "line 3")
    assert found.raced_with == "the request GET /a"


def test_a_test_that_needs_several_waits_has_no_single_point():
    found = diagnosed(replay(HELD, **clicking(2, 3)), passes_if_waiting_by(0))
    assert (found.finding, found.point) == (Finding.ACTED_WHILE_PENDING, None)


@pytest.mark.parametrize("moment", [0.9, 2])
def test_where_no_waiting_helps_no_side_is_named(moment):
    assert diagnosed(replay(HELD, **clicking(moment))).finding is Finding.UNDECIDED


def test_a_timer_is_named_with_its_line():
    timer = Activity("timer", "the timer at /app.js:7", 1, 10)
    found = diagnosed(
        replay(activities=[timer], **clicking(2)), passes_if_waiting_by(2), StretchedTimers(700)
    )
    assert found.raced_with == timer.name


def test_a_fault_forces_the_failure_only_if_nothing_else_was_under_way():
    alone, beside = (replay(*sent, **clicking(3.5)) for sent in ([HELD], [HELD, OVERTAKER]))
    found = diagnosed(alone, passes_if_waiting_by(3.5))
    assert (is_forced(alone, [HOLD], found), is_forced(beside, [HOLD], found)) == (True, False)


def test_passing_after_a_wait_is_an_impatient_test_with_its_line():
    found = diagnosed(replay(HELD), passes_if_waiting_by(9))
    assert found.finding is Finding.IMPATIENT_TEST and "line 9" in found.text


def test_the_read_that_is_too_early_need_not_be_the_last():
    found = diagnosed(
        replay(HELD, reads=[WaitPoint("line 5", 5), EARLIER_READ, LAST_READ]), passes_if_waiting_by(7)
    )
    assert found.finding is Finding.IMPATIENT_TEST and "line 7" in found.text


def test_a_read_is_not_blamed_for_the_action_that_follows_it():
    failing = replay(HELD, reads=[EARLIER_READ, LAST_READ], **clicking(8))
    assert diagnosed(failing, passes_if_waiting_by(8)).finding is Finding.ACTED_WHILE_PENDING


def test_a_fault_that_only_outlasts_the_tests_timeout_is_no_finding():
    assert diagnosed(replay(HELD, timed_out=True), passes_if_waiting_by(9)) is None


def test_a_control_that_never_saw_the_response_arrive_is_no_finding():
    subject = FakeSubject(lambda asked: replay(HELD, outcome=FAILED, failed_at=5, timed_out=True))
    assert diagnose(subject.replays(), (0,), [HOLD], replay(HELD)) is None


def test_a_control_that_could_not_run_is_no_finding():
    assert diagnosed(replay(HELD), lambda asked: BROKEN) is None


def test_a_control_that_another_failure_spoilt_is_run_again():
    outcomes = iter([BROKEN, PASSED])
    assert diagnosed(replay(HELD), lambda asked: next(outcomes)).finding is Finding.IMPATIENT_TEST


def test_a_failure_on_a_slow_cpu_that_waiting_does_not_cure_is_undecided():
    assert diagnosed(replay(timed_out=True), fault=SlowCpu(6)).finding is Finding.UNDECIDED


def test_in_order_a_response_does_not_queue_behind_a_long_poll():
    network = Network()
    try:
        keep_in_order(network)
        (queue, _), traffic = network.gateway.faults, network.gateway.traffic
        queue.ms = None  # So that only its turn can end the wait.
        traffic.exchanges += [exchange("/poll", float("-inf"), None), later := exchange("/b", 0, None)]
        waiter = threading.Thread(target=queue.keep, args=(later,), daemon=True)
        waiter.start()
        waiter.join(30)
        assert not waiter.is_alive()
    finally:
        network.gateway.stop()
