import pytest

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.provoke.suspects import Suspects
from pytest_reproseed.runtime.faults import (
    FailedRequest,
    HeldMessages,
    HeldRequest,
    HeldResponse,
    SlowAnimations,
    SlowCpu,
    StretchedTimers,
)
from tests.provoke.fakes import FAILED, exchange, replay


def suspects(*replays):
    return list(Suspects(replays, [run.outcome.verdict is Verdict.FAILED for run in replays]))


def kind_of(faults):
    if len(faults) > 1:
        return "pair"
    if not isinstance(faults[0], SlowCpu | HeldResponse):
        return faults[0].noun
    return "cpu" if isinstance(faults[0], SlowCpu) else "race" if faults[0].until else "hold"


def timed_holds(*replays):
    return [faults[0] for faults in suspects(*replays) if kind_of(faults) == "hold"]


def searches(first, second, third, **changes):
    """Each argument is when that answer arrives."""
    arrivals = zip(("a", "ab", "abc"), (0.1, 0.2, 0.3), (first, second, third), strict=True)
    return replay(*(exchange(f"/search?q={query}", *times) for query, *times in arrivals), **changes)


def test_the_overtaking_that_only_failing_replays_show_comes_first():
    first, *_ = suspects(searches(2, 1, 3), searches(2, 1, 3), searches(1, 3, 2, outcome=FAILED))
    assert first == (HeldResponse(method="GET", url="/search?q=ab", until="GET /search?q=abc", ms=2500),)


def test_an_answer_that_never_came_in_the_failing_replay_counts_as_overtaken():
    (first,), *_ = suspects(searches(1, 2, 3), searches(None, 2, 3, outcome=FAILED))
    assert (first.url, first.until) == ("/search?q=a", "GET /search?q=ab")


def test_two_answers_from_one_path_rank_above_parallel_loads():
    def run(late, **changes):
        loads = [exchange("/a.js", 0, 0.3 if late else 0.1), exchange("/b.js", 0, 0.2)]
        return replay(
            *loads, exchange("/users/1", 1, 3 if late else 1.5), exchange("/users/2", 1, 2), **changes
        )

    assert [faults[0].url for faults in suspects(run(False), run(True, outcome=FAILED))[:2]] == [
        "/users/1",
        "/a.js",
    ]


def test_with_no_failure_each_answer_of_a_burst_is_held_until_its_last():
    races = [(fault.url, fault.until) for fault, *_ in suspects(searches(1, 2, 3)) if fault.reorders]
    assert races == [("/search?q=ab", "GET /search?q=abc"), ("/search?q=a", "GET /search?q=abc")]


def test_races_come_first_then_holds_then_the_cpu_then_pairs():
    kinds = [kind_of(faults) for faults in suspects(searches(1, 2, 3))]
    assert kinds == ["race"] * 2 + ["hold"] * 3 + ["cpu"] * 2 + ["pair"] * 3


def test_the_latest_request_is_held_first():
    assert [hold.url for hold in timed_holds(searches(1, 2, 3))] == [
        "/search?q=abc",
        "/search?q=ab",
        "/search?q=a",
    ]


@pytest.mark.parametrize(
    ("first", "second", "masked"),
    [
        ("/orders/17/lines?page=2", "/orders/18/lines?page=2", "/orders/*/lines?page=2"),
        ("/feed?r=0.31&kind=new", "/feed?r=0.77&kind=new", "/feed?r=*&kind=new"),
        ("/feed?_=1735000000000", "/feed?_=1735000000000", "/feed?_=*"),
        ("/cart/a81f3c9b27d04e55a1b2c3", "/cart/a81f3c9b27d04e55a1b2c3", "/cart/*"),
        ("/orders/17", "/orders/17", "/orders/17"),
    ],
)
def test_only_the_volatile_parts_of_a_url_are_masked(first, second, masked):
    (hold,) = timed_holds(replay(exchange(first, 0, 1)), replay(exchange(second, 0, 1)))
    assert hold.url == masked
    assert all(hold.held_in([exchange(url, 0, 1)]) for url in (first, second))


def test_a_race_between_equal_requests_names_the_one_to_hold():
    (first,), *_ = suspects(replay(exchange("/cart", 0, 0.1), exchange("/cart", 0.2, 0.3)))
    assert (first.url, first.nth, first.until) == ("/cart", 1, "GET /cart")


def test_a_request_that_comes_only_after_the_failure_is_not_held():
    passing = replay(exchange("/a", 0, 1), exchange("/later", 2, 3))
    assert [hold.url for hold in timed_holds(passing, replay(exchange("/a", 0, 1), outcome=FAILED))] == ["/a"]


def test_scripts_come_first_and_styles_last_and_pictures_or_an_awaited_document_never():
    run = replay(
        exchange("/", 0.1, 0.2, navigates=True),
        exchange("/app", 0.3, 0.4, content_type="text/javascript"),
        exchange("/logo", 0.3, 0.4, content_type="image/png"),
        exchange("/theme", 0.3, 0.4, content_type="text/css"),
        exchange("/favicon.ico", 0.3, 0.4),
        exchange("/next.html", 2, 3, navigates=True),
        loads=[(0, 1)],
    )
    assert [hold.url for hold in timed_holds(run)] == ["/app", "/next.html", "/theme"]


@pytest.mark.parametrize(("timeout", "ms"), [(100, 300), (1200, 600), (5000, 1000), (float("inf"), 1000)])
def test_a_hold_keeps_within_the_tests_timeouts(timeout, ms):
    assert {hold.ms for hold in timed_holds(searches(1, 2, 3, least_timeout_ms=timeout))} == {ms}


def test_a_request_made_by_a_fixture_is_held_from_before_the_fixtures():
    run = replay(exchange("/setup", 0, 1), exchange("/body", 3, 4), body_began=2)
    assert {hold.url: hold.early for hold in timed_holds(run)} == {"/setup": True, "/body": False}


def test_a_test_with_no_browser_has_no_suspects():
    assert suspects(replay(), replay(outcome=FAILED)) == []


def test_an_error_is_repeated_only_if_failing_replays_had_it_and_passing_ones_did_not():
    def run(status, **changes):
        return replay(
            exchange("/gone", 0, 1, status=404), exchange("POST /save", 1, 2, status=status), **changes
        )

    errors = [fault for fault, *_ in suspects(run(200), run(503, outcome=FAILED)) if fault.breaks_a_request]
    assert errors == [FailedRequest(method="POST", url="/save", status=503)]
    assert not any(fault.breaks_a_request for fault, *_ in suspects(run(200), run(503)))


def test_what_a_failing_replay_raced_with_comes_before_any_guess():
    def run(ended, **changes):
        timer = Activity("timer", "the timer at /:1", 4, ended)
        return replay(exchange("/a", 1, 2), activities=[timer], actions=[(5, 6)], **changes)

    assert suspects(run(4.5), run(7, outcome=FAILED))[0] == (StretchedTimers(700),)


def test_a_timer_is_stretched_together_with_the_animation_that_it_may_end():
    def first(began, ended):
        activities = [
            Activity("timer", "the timer at /:1", 4, 7),
            Activity("animation", "the animation of #a", began, ended),
        ]
        return suspects(replay(activities=activities, actions=[(5, 6)], outcome=FAILED))[0]

    assert first(5.1, 7) == (StretchedTimers(700), SlowAnimations(700))
    assert first(1, 2) == (StretchedTimers(700),)


def test_timers_animations_messages_and_writes_are_disturbed_only_where_there_are_some():
    def kinds(run):
        return {type(fault) for faults in suspects(run) for fault in faults} - {HeldResponse, SlowCpu}

    assert kinds(replay(exchange("/a", 1, 2))) == set()
    fade = Activity("animation", "the animation of #a", 1, 2)
    busy = replay(exchange("POST /a", 1, 2), exchange("WS-IN /live", 3, 3), activities=[fade])
    assert kinds(busy) == {HeldRequest, HeldMessages, SlowAnimations}
