"""The provoker, and the method around it."""

from itertools import cycle
from random import Random

import pytest
from pytest_reproseed.provoke.pursuit import Pursuit
from pytest_reproseed.subject.contract import Observations

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Problem, Rules
from pytest_reproseed.engine.result import Status
from pytest_reproseed.report.model import Finding
from pytest_reproseed.subject.protocol import Treatment
from tests.provoke.fakes import FAILED, PASSED, FakeStage, exchange, trace

SIZE, NEEDED, WAIT = 6, 2, 4


def pursued(world, **options):
    stage = FakeStage(world, SIZE, **options)
    ledger, seen = stage.ledger(), Observations()

    def pursue(failures):
        return Problem(SIZE), Bug(failures[0].outcome.signature)

    def work():
        pursuit = Pursuit(ledger, stage, pursue, seen, Rules())
        pursuit.measure(known_to_fail=False)
        return pursuit.run(None)

    return ledger.conclude(work), seen, stage


def holds(asked, url):
    return any(fault.url == url for fault in asked.faults)


def two_searches(late, outcome, **changes):
    return trace(
        exchange("/s?q=a", 1, 5 if late else 2), exchange("/s?q=b", 3, 4), outcome=outcome, **changes
    )


def stale(asked):
    late = holds(asked, "/s?q=a") and asked.treatment is not Treatment.IN_ORDER
    return two_searches(late, FAILED if late and NEEDED in asked.steps else PASSED)


def test_a_race_that_never_shows_by_itself_is_provoked_and_minimized():
    result, seen, _ = pursued(stale)
    assert (result.status, result.control, result.kept) == (
        Status.VERIFIED,
        ControlKind.SOMETIMES,
        (NEEDED, SIZE),
    )
    assert (seen.finding, seen.provoked_only) == (Finding.APP_RACE, True)
    assert "GET /s?q=a arrives after the one to GET /s?q=b, this fails 5 of 5" in seen.finding_in_words


def test_an_overtaking_that_never_happened_is_not_reported():
    def one_after_the_other(asked):
        return two_searches(False, FAILED if holds(asked, "/s?q=a") else PASSED)

    _, seen, _ = pursued(one_after_the_other)
    assert "ms late" in seen.finding_in_words and "arrives after" not in seen.finding_in_words


def test_a_pair_of_holds_is_found_when_no_single_one_will_do():
    result, _, stage = pursued(
        lambda asked: two_searches(False, FAILED if len(asked.faults) == 2 else PASSED)
    )
    assert {stage.faults[step].url for step in result.kept} == {"/s?q=a", "/s?q=b"}


def test_when_nothing_fails_the_message_says_what_was_tried():
    result, seen, _ = pursued(lambda asked: two_searches(False, PASSED))
    assert (result.status, seen.finding) == (Status.NO_FAILURE, None)
    assert "3 held response(s), 2 slow CPU(s), 1 pair(s) of holds" in result.message


def test_a_harsh_fault_is_given_up_after_two_timeouts():
    def harsh(asked):
        timed_out = any(fault.cpu == 16 for fault in asked.faults) and not asked.treatment
        return two_searches(False, FAILED if timed_out else PASSED, timed_out=timed_out)

    result, _, stage = pursued(harsh)
    assert result.status is Status.NO_FAILURE and "1 only outlasted the test's own timeouts" in result.message
    assert sum(one.timed_out for one in stage.traces) == 2


def test_probing_stops_in_time_and_still_tries_the_slow_cpu():
    def slow_page(asked):
        stage.now += 30 * len(asked.faults)
        return trace(*(exchange(f"/{name}", 1, 2) for name in "abcdefghij"))

    stage = FakeStage(slow_page)
    ledger = stage.ledger()
    pursuit = Pursuit(ledger, stage, None, Observations(), Rules())
    pursuit.measure(known_to_fail=False)
    result = ledger.conclude(lambda: pursuit.run(None))
    assert "4 held response(s), 2 slow CPU(s). 12 more were left out" in result.message


def test_a_fault_that_brings_out_another_failure_is_not_taken_for_the_flaky_one():
    dice = Random(0)

    def world(asked):
        if holds(asked, "/s?q=b"):
            return two_searches(False, Outcome.failed("something else"))
        return two_searches(False, FAILED if NEEDED in asked.steps and dice.random() < 0.5 else PASSED)

    result, seen, _ = pursued(world)
    assert (result.status, result.signature, seen.finding) == (Status.VERIFIED_FLAKY, "wrong", None)


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.9])
def test_a_failure_that_owes_nothing_to_timing_is_seldom_put_down_to_a_fault(rate):
    def finding(seed):
        dice = Random(seed)

        def world(asked):
            outcome = FAILED if NEEDED in asked.steps and dice.random() < rate else PASSED
            return trace(*(exchange(f"/{name}", 1, 2) for name in "abcdef"), outcome=outcome)

        return pursued(world)[1].finding

    assert sum(finding(seed) is not None for seed in range(100)) <= 2


def test_the_most_frequent_failure_is_pursued_and_the_others_are_listed():
    outcomes = cycle([Outcome.failed("rare"), FAILED, PASSED, FAILED, PASSED, FAILED, PASSED])
    result, seen, _ = pursued(
        lambda asked: trace(outcome=next(outcomes) if NEEDED in asked.steps else PASSED)
    )
    assert result.signature == "wrong"
    assert "Another failure came 2 time(s), and was not pursued: rare." in seen.notes


def impatient_without_its_wait(asked):
    """Then it fails under the hold whatever the app does, unless the control waits for it."""
    if WAIT in asked.steps or NEEDED not in asked.steps:
        return stale(asked)
    late = holds(asked, "/s?q=a")
    return two_searches(late, FAILED if late and not asked.treatment else PASSED)


def test_a_wait_stays_if_the_test_would_be_impatient_without_it():
    result, seen, _ = pursued(impatient_without_its_wait, waiting={WAIT})
    assert (result.kept, seen.finding, seen.pins[WAIT]) == ((NEEDED, WAIT, SIZE), Finding.APP_RACE, "a wait")


def test_a_result_that_only_its_own_haste_makes_fail_is_not_verified():
    result, seen, _ = pursued(impatient_without_its_wait)
    assert (result.status, seen.finding) == (Status.UNSTABLE, None)
