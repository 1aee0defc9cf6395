"""The public `minimize`, at its edges."""

import pytest

from pytest_reproseed import Budget, BudgetSpent, Outcome, minimize


def needs(*needed):
    return lambda steps: Outcome.failed("bug") if set(needed) <= set(steps) else Outcome.passed()


def test_steps_and_signatures_may_be_any_hashable_values():
    def replay(steps):
        return Outcome.failed(("count", 2)) if None in steps and ("a", 1) in steps else Outcome.passed()

    result = minimize(iter([3.5, None, "x", ("a", 1)]), replay)
    assert (result.status, result.kept) == ("verified-one-minimal", [None, ("a", 1)])
    assert result.signature == ("count", 2)


@pytest.mark.parametrize(
    ("replay", "status"), [(needs(), "verified-one-minimal"), (needs("a"), "no-reproducible-failure")]
)
def test_an_empty_list_is_replayed_like_any_other(replay, status):
    result = minimize([], replay)
    assert (result.status, result.kept) == (status, [])


def test_a_failure_that_needs_no_step_keeps_none():
    assert minimize("abc", needs()).kept == []


def test_equal_steps_are_deleted_one_by_one():
    def replay(steps):
        return Outcome.failed("twice", at="click") if steps.count("click") > 1 else Outcome.passed()

    assert minimize(["click", "wait", "click", "click", "wait"], replay).kept == ["click", "click"]


def test_any_earlier_copy_of_a_step_meets_a_dependency():
    calls = []

    def replay(steps):
        calls.append(steps)
        in_order = steps[:2] == ["open", "type"] and "save" in steps
        return Outcome.failed("bug") if in_order else Outcome.passed()

    result = minimize(["open", "type", "open", "save"], replay, depends_on={"save": ["open"]})
    assert result.kept == ["open", "type", "save"]
    assert all("open" in steps for steps in calls if "save" in steps)


def test_steps_that_depend_on_each_other_stay_or_go_together():
    cycle = {"a": ["b"], "b": ["a"]}
    assert minimize("abc", needs("a"), depends_on=cycle).kept == ["a", "b"]
    assert minimize("abc", needs("c"), depends_on=cycle).kept == ["c"]


def test_an_at_that_is_no_step_is_ignored():
    def replay(steps):
        return Outcome.failed("bug", at=0) if "c" in steps else Outcome.passed()

    assert minimize("abc", replay).replays == minimize("abc", needs("c")).replays


def test_a_replay_may_change_the_list_that_it_gets():
    def replay(steps):
        outcome = needs("b")(steps)
        steps.clear()
        return outcome

    assert minimize("abc", replay).kept == ["b"]


@pytest.mark.parametrize(
    ("depends_on", "error", "message"),
    [
        ({"b": ["z"]}, ValueError, "names 'z', which is not a step"),
        ({"z": ["a"]}, ValueError, "names 'z', which is not a step"),
        ({"b": "a"}, TypeError, r"write \['a'\]"),
        ({"b": 1}, TypeError, r"write \[1\]"),
    ],
)
def test_bad_dependencies_are_refused_before_any_replay(depends_on, error, message):
    with pytest.raises(error, match=message):
        minimize(["a", "b", 1], lambda steps: pytest.fail("replayed"), depends_on=depends_on)


@pytest.mark.parametrize("answer", [True, None, Outcome.failed(["bug"]), Outcome.broken(at=["a"])])
def test_a_replay_that_returns_no_usable_outcome_raises_at_once(answer):
    calls = []
    with pytest.raises(TypeError, match="Outcome"):
        minimize("abc", lambda steps: calls.append(steps) or answer)
    assert len(calls) == 1


def test_a_type_error_inside_the_replay_is_an_error_like_any_other():
    result = minimize("abc", lambda steps: steps + 1)
    assert (result.status, result.replays) == ("error", 2)


@pytest.mark.parametrize("limits", [{"max_replays": 0}, {"max_seconds": -1}, {"max_seconds": float("nan")}])
def test_a_budget_must_be_above_zero(limits):
    with pytest.raises(ValueError, match="must be above 0"):
        Budget(**limits)


def test_the_default_budget_suffices_when_every_step_is_needed():
    assert minimize(range(80), needs(*range(80))).status == "verified-one-minimal"


def test_a_replay_ends_the_run_at_once_when_a_budget_of_its_own_is_spent():
    tried = []

    def replay(steps):
        tried.append(steps)
        if len(tried) > 3:
            raise BudgetSpent("No money is left.")
        return Outcome.failed("bug")

    result = minimize("abc", replay)
    assert (result.status, result.message) == ("budget-exhausted", "No money is left.")
    assert (result.kept, len(tried)) == (["a", "b", "c"], 4)


@pytest.mark.parametrize("name", ["baseline_runs", "confirm_runs", "verify_runs"])
def test_each_count_of_replays_can_be_lowered_but_not_to_nothing(name):
    fewer = minimize("abc", needs("b"), **{name: 1})
    assert (fewer.status, fewer.kept) == ("verified-one-minimal", ["b"])
    assert fewer.replays < minimize("abc", needs("b")).replays
    with pytest.raises(ValueError, match=name):
        minimize("abc", needs("b"), **{name: 0})
