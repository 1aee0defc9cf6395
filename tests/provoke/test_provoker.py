"""The provoker, and what the driver makes of it."""

from itertools import count, cycle
from random import Random
from types import SimpleNamespace

import pytest

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.ledger import Budget
from pytest_reproseed.engine.result import Status
from pytest_reproseed.pipeline.checkpoint import Checkpoint
from pytest_reproseed.pipeline.driver import Driver
from pytest_reproseed.pipeline.file_check import FileChecks
from pytest_reproseed.pipeline.leaks import LeakCheck
from pytest_reproseed.pipeline.reproduce import Reproducer
from pytest_reproseed.pipeline.settings import Settings
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runtime.faults import SlowCpu
from pytest_reproseed.subject.protocol import Style
from tests.provoke.fakes import FAILED, PASSED, FakeSubject, exchange, failure, replay

SIZE, NEEDED, WAIT = 6, 2, 4
# A fault of ours comes first in a report.
PROVOKED = ["fault-1", f"step-{NEEDED}"]


def nothing(*arguments):
    return None


@pytest.fixture
def minimized(request, tmp_path, monkeypatch):
    """Give a function that drives a fake subject, with no good build, and returns the report."""
    settings = Settings(
        report_dir=tmp_path,
        force=False,
        tune=False,
        resume=False,
        real_time=False,
        instances=1,
        control=None,
        good="none",
        bad=None,
        build=None,
        bisect=False,
        shortest=False,
        style=Style(),
        flag_budget=Budget(max_replays=2000),
        ini_budget=Budget(),
        artifacts=False,
        keep_days=0,
    )

    # A fake world has no files.
    monkeypatch.setattr(LeakCheck, "_written_here", lambda self: [])

    def run(world, waits=()):
        driver = Driver(
            FakeSubject(world, SIZE, waits),
            settings,
            runner=SimpleNamespace(item=request.node),
            children=None,
            checks=FileChecks(None),
            good_builds=SimpleNamespace(named=nothing, from_history=nothing),
            checkpoint=Checkpoint(tmp_path, request.node.nodeid, resume=False),
            progress=SimpleNamespace(begin=nothing, before_replay=nothing),
        )
        return driver.run().report

    return run


def two_searches(late, outcome, **changes):
    return replay(
        exchange("/s?q=a", 1, 5 if late else 2), exchange("/s?q=b", 3, 4), outcome=outcome, **changes
    )


def stale(asked):
    late = asked.holds("/s?q=a") and not asked.in_order
    return two_searches(late, FAILED if late and NEEDED in asked.steps else PASSED)


def test_a_race_that_never_shows_by_itself_is_provoked_and_minimized(minimized):
    report = minimized(stale)
    assert (report.status, report.control) == (Status.VERIFIED, ControlKind.SOMETIMES)
    assert report.kept_step_ids == PROVOKED
    assert (report.finding, report.provoked_only) == (Finding.APP_RACE, True)
    assert "GET /s?q=a arrives after the one to GET /s?q=b, this fails 5 of 5" in report.finding_in_words


def test_an_overtaking_that_never_happened_is_not_reported(minimized):
    def one_after_the_other(asked):
        return two_searches(False, FAILED if asked.holds("/s?q=a") else PASSED)

    report = minimized(one_after_the_other)
    assert "ms late" in report.finding_in_words and "arrives after" not in report.finding_in_words


def test_a_pair_of_holds_is_found_when_no_single_one_will_do(minimized):
    report = minimized(lambda asked: two_searches(False, FAILED if len(asked.faults) == 2 else PASSED))
    first, second = (step.source for step in report.steps if step.kept)
    assert "/s?q=b" in first and "/s?q=a" in second


def test_when_nothing_fails_the_message_says_what_was_tried(minimized):
    report = minimized(lambda asked: two_searches(False, PASSED))
    assert (report.status, report.finding) == (Status.NO_FAILURE, None)
    assert "3 held response(s), 2 slow CPU(s), 1 pair(s) of holds" in report.message


def test_a_harsh_fault_is_given_up_after_two_timeouts(minimized):
    timeouts = []

    def harsh(asked):
        timeouts.append(timed_out := SlowCpu(16) in asked.faults and not asked.treatment)
        return two_searches(False, FAILED if timed_out else PASSED, timed_out=timed_out)

    report = minimized(harsh)
    assert report.status is Status.NO_FAILURE and "1 only outlasted the test's own timeouts" in report.message
    assert sum(timeouts) == 2


def test_probing_stops_in_time_and_still_tries_the_slow_cpu():
    def slow_page(asked):
        subject.now += 30 * len(asked.faults)
        return replay(*(exchange(f"/{name}", 1, 2) for name in "abcdefghij"))

    subject = FakeSubject(slow_page)
    replays = subject.replays()
    ending = replays.ledger.conclude(Reproducer(replays, replays.ledger.limits).provoke)
    assert "4 held response(s), 2 slow CPU(s). 12 more were left out" in ending.message


def test_a_fault_that_brings_out_another_failure_is_not_taken_for_the_flaky_one(minimized):
    dice = Random(0)

    def world(asked):
        if asked.holds("/s?q=b"):
            return two_searches(False, failure("something else"))
        return two_searches(False, FAILED if NEEDED in asked.steps and dice.random() < 0.5 else PASSED)

    report = minimized(world)
    assert (report.status, report.signature.code, report.finding) == (Status.VERIFIED_FLAKY, "wrong", None)


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.9])
def test_a_failure_that_owes_nothing_to_timing_is_seldom_put_down_to_a_fault(minimized, rate):
    def report_for(seed):
        dice = Random(seed)

        def world(asked):
            outcome = FAILED if NEEDED in asked.steps and dice.random() < rate else PASSED
            return replay(*(exchange(f"/{name}", 1, 2) for name in "abcdef"), outcome=outcome)

        return minimized(world)

    reports = [report_for(seed) for seed in range(100)]
    assert sum(report.finding is not None for report in reports) <= 2


def test_a_declared_flaky_failure_is_counted_once_its_lucky_baseline_ends(minimized):
    def ending(seed):
        dice, number = Random(seed), count(1)

        def world(asked):
            fails = next(number) <= 10 or dice.random() < 0.5
            return replay(outcome=FAILED if fails and NEEDED in asked.steps else PASSED)

        report = minimized(world)
        return report.status, report.kept_step_ids

    endings = [ending(seed) for seed in range(40)]
    # Not all: the luck can last through the verification.
    assert endings.count((Status.VERIFIED_FLAKY, [f"step-{NEEDED}"])) >= 36


def test_the_most_frequent_failure_is_pursued_and_the_others_are_listed(minimized):
    outcomes = cycle([failure("rare"), FAILED, PASSED, FAILED, PASSED, FAILED, PASSED])
    report = minimized(lambda asked: replay(outcome=next(outcomes) if NEEDED in asked.steps else PASSED))
    assert report.signature.code == "wrong"
    assert "Another failure came 2 time(s), and was not pursued: it ended as rare." in report.notes


def impatient_without_its_wait(asked):
    """Then it fails under the hold whatever the app does, unless the control waits for it."""
    if WAIT in asked.steps or NEEDED not in asked.steps:
        return stale(asked)
    late = asked.holds("/s?q=a")
    return two_searches(late, FAILED if late and not asked.treatment else PASSED)


def test_a_wait_stays_if_the_test_would_be_impatient_without_it(minimized):
    report = minimized(impatient_without_its_wait, waits=(WAIT,))
    assert (report.kept_step_ids, report.finding) == ([*PROVOKED, f"step-{WAIT}"], Finding.APP_RACE)
    assert {step.id: step.pinned_as for step in report.steps}[f"step-{WAIT}"] == "a wait"


def test_a_result_that_only_its_own_haste_makes_fail_is_not_verified(minimized):
    report = minimized(impatient_without_its_wait)
    assert (report.status, report.finding) == (Status.UNSTABLE, None)
