"""What may differ between two failures that are the same."""

import time
from types import SimpleNamespace

import pytest

from pytest_reproseed.marked.failure import Comparisons, Failure
from pytest_reproseed.marked.same_failure import Likeness
from pytest_reproseed.scrub import patterns as masks
from pytest_reproseed.scrub.volatile import portable


def failure(actual, expected="1", **rest):
    return Failure("AssertionError", (("actual", actual), ("expected", expected)), **rest)


def likeness(*actuals):
    return Likeness([failure(actual) for actual in actuals])


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ("order {} lost", ["a1b2c3", "9f8e7d", "00aa11", "77cc88"]),
        ("/orders/{} lost", [3, 4, 5, 60]),
        ("id={} lost", [3, 4, 5, 60]),
        ("port {} lost", [40001, 51234, 38000, 60000]),
        ("{}-0000-4000-8000-00000000000a lost", ["a" * 8, "b" * 8, "c" * 8, "d" * 8]),
        ("at {} lost", ["12:59:58", "12:59:58", "13:00:01", "13:04:00"]),
        ("at {} lost", ["2020-01-01T23:59:59.1", "2020-01-02T00:00:00.2", "2020-01-02T00:00:01.0", "9:00"]),
        ("after {} ms lost", [12, 40, 12, 7]),
        ("{} lost", [1700000000.5, 1700000001.25, 1700000003.0, 1700000009.5]),
    ],
)
def test_ids_ports_and_times_are_masked_and_the_words_around_them_are_not(shape, values):
    *seen, later = (shape.format(value) for value in values)
    learnt = likeness(*seen)
    assert learnt.agreed and not learnt.leak()
    assert learnt.same_values(failure(later))
    assert not learnt.same_values(failure(later.replace("lost", "kept")))
    assert not learnt.same_values(failure("[]"))


@pytest.mark.parametrize(
    ("actuals", "how"),
    [
        (["3", "4", "5"], "a number goes 3, 4, 5"),
        (["9 left", "7 left", "5 left"], "a number goes 9, 7, 5"),
        (["100003", "100004", "100005"], "a number goes 100003, 100004, 100005"),
        (["['a']", "['a', 'a']", "['a', 'a', 'a']"], "it grows"),
    ],
)
def test_a_leak_is_named_and_not_masked(actuals, how):
    assert not likeness(*actuals).agreed
    assert how in likeness(*actuals).leak()


def test_a_leak_is_not_taken_for_the_tests_own_data_when_the_expected_value_follows_it():
    assert Likeness([failure(str(n + 1), str(n)) for n in (3, 4, 5)]).leak()


@pytest.mark.parametrize(
    "actuals", [["3", "7", "4"], ["red", "green", "blue"], ["a1b2", "a1b2", "c3d4"], ["1:00", "2:00", "3:00"]]
)
def test_any_other_difference_is_not_masked(actuals):
    assert not likeness(*actuals).agreed


def test_a_word_that_the_test_made_up_is_masked():
    assert Likeness([failure(f"Hello {name}", typed=name) for name in ("Ann", "Bo", "Cyril")]).agreed


@pytest.mark.parametrize(
    ("seen", "later", "same"),
    [
        ("14:28", "14:30", True),
        ("2:28", "2:29", True),
        ("14:30", "14:30", True),
        ("14:30", "none", False),
        ("14:30", "11:11", False),
        ("14:30", "14:45", False),
        ("09:30", "14:30", False),
    ],
)
def test_a_steady_time_may_only_have_moved_on_to_the_present(monkeypatch, seen, later, same):
    now = time.struct_time((2020, 1, 1, 14, 30, 0, 0, 1, 0))
    clock = SimpleNamespace(localtime=lambda: now, gmtime=lambda: now, strftime=time.strftime)
    monkeypatch.setattr(masks, "time", clock)
    assert likeness(*[f"Slot {seen}"] * 3).same_values(failure(f"Slot {later}")) is same


def test_a_number_in_hex_is_a_value_and_not_an_address():
    assert portable("colour 0xFF0000") != portable("colour 0x00FF00")


def test_an_anomaly_is_required_only_if_every_baseline_replay_showed_it():
    runs = [failure("2", anomalies=frozenset(seen)) for seen in ({"500", "x"}, {"500"}, {"500"})]
    accepts = Likeness(runs).bug().accepts
    assert accepts(failure("2", anomalies=frozenset({"500", "y"})))
    assert not accepts(failure("2", anomalies=frozenset({"x"})))


def test_what_belongs_to_one_process_is_left_out():
    text = "http://localhost:{0}/ <A at 0x7f00{0}> /tmp/pytest-of-me/pytest-{0}/test_a{0}/f Timeout {0}ms"
    assert portable(text.format(4000)) == portable(text.format(5001))


@pytest.fixture
def facts(request, monkeypatch):
    comparisons = Comparisons()
    comparisons.pytest_runtest_setup(request.node)
    request.config.pluginmanager.register(comparisons)

    def of(function, *args):
        try:
            function(*args)
        except Exception as error:
            return comparisons.facts_of(error)

    yield of
    request.config.pluginmanager.unregister(comparisons)


def test_values_are_kept_in_full_and_sets_in_order(facts):
    def check(value):
        assert value == []

    assert facts(check, list(range(500)))["actual"] == repr(list(range(500)))
    assert facts(check, ({8, 1},))["actual"] == "({1, 8},)"


def test_every_comparison_of_an_assertion_counts(facts):
    def check(a, b):
        assert a == 1 or b == 1

    assert facts(check, 2, 0) != facts(check, 3, 0)


def test_two_places_in_one_helper_are_two_failures(facts):
    def check(first):
        if first:
            raise AssertionError from None
        raise AssertionError

    assert facts(check, True) == facts(check, True) != facts(check, False)
