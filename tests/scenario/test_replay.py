import pytest

from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scenario.replay import Plan, Player


@pytest.fixture
def play(project, app, page, reproseed_network):
    def some_steps(count, timeout_ms, **changes):
        file = load(project.scenario(**changes), "s.json")
        plan = Plan(file, list(enumerate(file.scenario.steps))[:count], timeout_ms)
        client = App(Origin.of_app(app.origin, "origin"), app.app_id, "", {})
        return Player(plan, client, page, reproseed_network).play().outcome

    return some_steps


@pytest.fixture
def timeouts(page, monkeypatch):
    given, set_timeout = [], page.set_default_timeout
    monkeypatch.setattr(page, "set_default_timeout", lambda ms: (given.append(ms), set_timeout(ms)))
    return given


def test_a_candidate_with_no_steps_waits_for_the_oracle_no_longer_than_for_a_step(play, timeouts):
    outcome = play(0, 50, oracle={"id": "dom-text", "selector": "#status", "expect": ""})
    assert ("Timeout 50ms" in outcome.detail, timeouts[-1]) == (True, 50)


@pytest.mark.parametrize(
    "fault",
    [{"kind": "delay", "urlIncludes": "/a"}, {"kind": "stretchTimers"}, {"kind": "slowAnimations"}],
    ids=lambda fault: fault["kind"],
)
def test_a_step_is_also_given_the_time_that_the_faults_add(play, timeouts, fault):
    outcome = play(2, 50, steps=[{**fault, "ms": 70}, {"kind": "click", "selector": "#absent"}])
    assert (outcome.index, "Timeout 120ms" in outcome.detail, timeouts[-1]) == (1, True, 120)
