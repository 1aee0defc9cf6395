"""Failures that a plugin puts into a report, as pytest-check does, while no statement raises."""

from tests.builds.shop import BAD, GOOD, Shop

RECORDING = """
import pytest

NOTED, LATE = [], []


@pytest.fixture
def note():
    return NOTED.append


@pytest.fixture
def raise_later():
    return LATE.append


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    yield
    assert not LATE, LATE.pop()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    if NOTED:
        report.outcome, report.longrepr = "failed", NOTED.pop()
    return report
"""
UNRAISED = """
RUNS = []


def test_always(note):
    note("too dear")


def test_only_in_its_own_run(note):
    RUNS.append(1)
    RUNS[1:] or note("too dear")


def test_raised_afterwards(raise_later):
    raise_later("too dear")
"""
CHECKED = """
import pytest
from shop import Cart


@pytest.mark.reproseed
def test_total(note):
    cart = Cart()
    cart.add(50)
    cart.coupon(10)
    cart.note = "Ring twice"
    assert cart.total() == 45
"""


def test_a_failure_that_no_statement_raised_is_refused_with_its_cause(tmp_path):
    shop = Shop(tmp_path / "shop")
    # A conftest that is loaded during collection has its hooks around those that were there before.
    shop.write("deep/conftest.py", RECORDING)
    shop.write("deep/test_it.py", UNRAISED)
    shop.minimize("--reproseed-select=failed")
    assert [report["status"] for report in shop.reports()] == ["error"] * 3
    for report in shop.reports():
        assert "none of its statements raised" in report["message"] and "too dear" in report["message"]


def test_a_replay_that_a_plugin_fails_does_not_count_as_a_pass(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.write("conftest.py", RECORDING)
    shop.write(
        "test_it.py", "RUNS = []\n\ndef test_it(note):\n    RUNS.append(1)\n    RUNS[1:] and note('dear')\n"
    )
    assert shop.minimize("--reproseed-select=all").says("none of its statements raised (dear)")


def test_a_build_on_which_a_plugin_fails_the_test_is_no_good_build(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.commit("Add the shop", {"shop.py": GOOD})
    files = {"shop.py": BAD, "conftest.py": RECORDING, "test_shop.py": f"{CHECKED}    note('too dear')\n"}
    shop.commit("Tidy the shop", files)
    assert shop.minimize("--reproseed-good=HEAD~").says("HEAD~ is no good build")
    assert not shop.emitted()
