import threading

from pytest_reproseed.provoke.diagnosis import diagnose, keep_in_order
from pytest_reproseed.provoke.faults import HeldResponse, SlowCpu
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.subject.protocol import Read
from tests.provoke.fakes import BROKEN, FAILED, LAST_READ, PASSED, FakeSubject, exchange, replay

HOLD = HeldResponse("GET", "/a", ms=1000)
HELD = exchange("/a", 1, 10)
OVERTAKER = exchange("/b", 3, 4)
EARLIER_READ = Read("line 7", 7)


def diagnosed(failing, outcome_of=lambda asked: FAILED, fault=HOLD):
    subject = FakeSubject(lambda asked: replay(outcome=outcome_of(asked)))
    return diagnose(subject.replays(), (0,), [fault], failing)


def passes_in_order(asked):
    return PASSED if asked.in_order else FAILED


def passes_if_waiting_by(moment):
    return lambda asked: PASSED if asked.treatment.read.moment <= moment else FAILED


def test_passing_with_the_responses_in_order_is_a_race_in_the_app():
    found = diagnosed(replay(HELD, OVERTAKER, actions=[(2, 3.1)]), passes_in_order)
    assert found.finding is Finding.APP_RACE and "keep their order" in found.text


def test_an_action_during_the_hold_blames_neither_side():
    assert diagnosed(replay(HELD, OVERTAKER, actions=[(2, 3.1)])).finding is Finding.ACTED_WHILE_PENDING


def test_the_click_that_caused_the_request_was_not_taken_while_it_was_pending():
    found = diagnosed(replay(HELD, actions=[(0.9, 1.1)]))
    assert found.finding is Finding.APP_RACE and "although the test waited" in found.text


def test_a_click_that_waited_for_its_page_is_not_the_cause_of_that_pages_request():
    page = exchange("/next", 0.5, 0.7, navigates=True)
    assert (
        diagnosed(replay(page, HELD, actions=[(0.4, 0.8), (0.9, 1.1)])).finding is Finding.ACTED_WHILE_PENDING
    )


def test_passing_after_a_wait_is_an_impatient_test_with_its_line():
    found = diagnosed(replay(HELD), passes_if_waiting_by(9))
    assert found.finding is Finding.IMPATIENT_TEST and "line 9" in found.text


def test_the_read_that_is_too_early_need_not_be_the_last():
    found = diagnosed(
        replay(HELD, reads=[Read("line 5", 5), EARLIER_READ, LAST_READ]), passes_if_waiting_by(7)
    )
    assert found.finding is Finding.IMPATIENT_TEST and "line 7" in found.text


def test_a_read_is_not_blamed_for_the_action_that_follows_it():
    failing = replay(HELD, reads=[EARLIER_READ, LAST_READ], actions=[(8, 8.1)])
    assert diagnosed(failing, passes_if_waiting_by(7)).finding is Finding.ACTED_WHILE_PENDING


def test_a_fault_that_only_outlasts_the_tests_timeout_is_no_finding():
    assert diagnosed(replay(HELD, timed_out=True), passes_if_waiting_by(9)) is None


def test_a_control_that_never_saw_the_response_arrive_is_no_finding():
    subject = FakeSubject(lambda asked: replay(HELD, outcome=FAILED, failed_at=5))
    assert diagnose(subject.replays(), (0,), [HOLD], replay(HELD)) is None


def test_a_control_that_could_not_run_is_no_finding():
    assert diagnosed(replay(HELD), lambda asked: BROKEN) is None


def test_a_control_that_another_failure_spoilt_is_run_again():
    outcomes = iter([BROKEN, PASSED])
    assert diagnosed(replay(HELD), lambda asked: next(outcomes)).finding is Finding.IMPATIENT_TEST


def test_a_failure_on_a_slow_cpu_that_waiting_does_not_cure_is_a_race():
    assert diagnosed(replay(timed_out=True), fault=SlowCpu(6)).finding is Finding.APP_RACE


def test_in_order_a_response_does_not_queue_behind_a_long_poll():
    network = Network()
    try:
        keep_in_order(network)
        (queue,), traffic = network.gateway.faults, network.gateway.traffic
        queue.ms = None  # So that only its turn can end the wait.
        traffic.exchanges += [exchange("/poll", float("-inf"), None), later := exchange("/b", 0, None)]
        waiter = threading.Thread(target=queue.keep, args=(later,), daemon=True)
        waiter.start()
        waiter.join(30)
        assert not waiter.is_alive()
    finally:
        network.gateway.stop()
