"""Which pauses and slow responses become steps."""

import pytest

from pytest_reproseed.recording.draft import Fetch, ScenarioDraft, TimedStep, origin_of, pattern_for
from pytest_reproseed.recording.pacing import paced

APP = "http://127.0.0.1:8000"


def between(gap, *, second="#b", fetches=(), **more):
    """The steps for two clicks, with "click" for each of those."""
    clicks = [
        TimedStep({"kind": "click", "selector": selector}, at, at)
        for selector, at in (("#a", 0), (second, gap))
    ]
    asked = [Fetch("GET", url, "fetch", began, ended, ended - began) for url, began, ended in fetches]
    draft = ScenarioDraft("", clicks, asked, origin=origin_of(APP), ended=gap + 60_000, **more)
    return ["click" if step["kind"] == "click" else (step["kind"], step["ms"]) for step in paced(draft)]


@pytest.mark.parametrize(
    ("gap", "happened", "steps"),
    [
        (8000, {}, []),
        (8000, {"fetches": [(f"{APP}/a", 5, 100)]}, [("wait", 300)]),
        (8000, {"timers": [(1, 300)], "fetches": [(f"{APP}/a", 300, 400)]}, [("wait", 600)]),
        (8000, {"fetches": [(f"{APP}/poll", 5000, 5050)]}, []),
        (8000, {"fetches": [(f"{APP}/long-poll", 5, 30_000)]}, []),
        (8000, {"moments": [2000, 4000]}, [("wait", 2200)]),
        (400, {"timers": [(1, 3000)]}, [("wait", 400)]),
        (600, {"second": "#a"}, [("wait", 600)]),
        (8000, {"fetches": [("https://cdn.example/a", 0, 1000)]}, [("wait", 1200)]),
    ],
    ids=["idle", "answer", "debounce", "polling", "long poll", "error", "timer", "again", "elsewhere"],
)
def test_a_pause_is_kept_for_as_long_as_the_page_needed_it(gap, happened, steps):
    found = between(gap, **happened)
    assert found[: found.index("click", 1) + 1] == ["click", *steps, "click"]


def test_a_slow_answer_that_was_not_waited_for_keeps_its_race():
    assert between(800, fetches=[(f"{APP}/a", 5, 2005)]) == [("delay", 2000), "click", ("wait", 800), "click"]


def test_a_slow_answer_that_was_waited_for_is_waited_for_with_its_hold():
    assert between(9000, fetches=[(f"{APP}/a", 0, 1000)]) == [
        ("delay", 1000),
        "click",
        ("wait", 2200),
        "click",
    ]


def test_what_differs_on_the_next_run_is_a_star():
    assert (
        pattern_for("/v2/orders/17/pay?q=tea&page=2&_=1773000500123") == "/v2/orders/*/pay?q=tea&page=2&_=*"
    )


@pytest.mark.parametrize(("ended", "between_them"), [(100, ["waitFor", "wait"]), (250, ["wait"])])
def test_a_click_on_the_next_page_is_told_from_one_on_the_page_that_is_leaving(ended, between_them):
    clicks = [TimedStep({"kind": "click", "selector": "#next"}, at, at) for at in (0, 150)]
    draft = ScenarioDraft("", clicks, [Fetch("POST", f"{APP}/", "document", 5, ended)], origin=origin_of(APP))
    assert [step["kind"] for step in paced(draft)] == ["click", *between_them, "click"]
