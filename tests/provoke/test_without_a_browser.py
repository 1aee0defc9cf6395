"""Flaky tests that no fault can reach. A seeded generator makes every run of these the same."""

import re

import pytest

SHOP = """
    import os
    import random

    dice = random.Random(1)
    LUCKY = int(os.environ.get("LUCKY", 0))
    orders = 0


    def total(cart):
        global orders
        orders += 1
        unlucky = orders <= LUCKY or dice.random() < 0.5
        return 10 * len(set(cart) & {"express"}) + (unlucky and "express" in cart and "FIXED" not in os.environ)


    def stock():
        return dice.random() > 0.15 or not orders


    def is_warm():
        # False only once, also across processes.
        was = os.path.exists("warm")
        open("warm", "w").close()
        return was
"""
FUNCTION = """
    import pytest
    from shop import stock, total

    @pytest.mark.reproseed
    def test_total():
        cart = []
        cart.append("pen")
        cart.append("express")
        cart.append("ink")
        assert total(cart) == 10
"""
METHOD = """
    import unittest

    import pytest
    from shop import total

    class TestCart(unittest.TestCase):
        @pytest.mark.reproseed
        def test_total(self):
            cart = []
            cart.append("pen")
            cart.append("express")
            cart.append("ink")
            self.assertEqual(total(cart), 10)
"""


@pytest.fixture(autouse=True)
def shop(project):
    project.write("shop.py", SHOP)


@pytest.mark.parametrize("source", [FUNCTION, METHOD], ids=["function", "unittest"])
def test_the_emitted_test_repeats_and_is_red_until_the_fix(project, source):
    project.write("test_cart.py", source)
    project.minimize()
    report = project.report()
    assert (report["status"], report["control"], report["finding"]) == (
        "verified-flaky",
        "passes-sometimes",
        None,
    )
    assert re.search(r"\d+ of \d+ fresh replays failed.* at most 1% of the time", report["message"])
    (emitted,) = project.emitted()
    text = emitted.read_text()
    assert re.findall(r'append\("(\w+)"\)', text) == ["express"]
    runs = int(re.search(r"the test runs (\d+) times", text)[1])
    assert 0.5**runs <= 0.01
    red = project.pytest(emitted).outcomes
    assert red["failed"] + red["passed"] == runs
    assert project.pytest(emitted, env={"FIXED": "1"}).outcomes == {"passed": runs}


def test_a_baseline_that_was_lucky_switches_to_the_flaky_rules(project):
    project.write("test_cart.py", FUNCTION)
    project.minimize(env={"LUCKY": "4"})  # The test's own run, and three replays.
    report = project.report()
    assert [(one["phase"], one["outcome"]) for one in report["replays"][:3]] == [("baseline", "failed")] * 3
    assert report["replays"][3]["phase"] == "search"
    assert (report["status"], report["control"]) == ("verified-flaky", "passes-sometimes")
    assert "failed" not in project.pytest(*project.emitted(), env={"FIXED": "1"}).outcomes


def test_a_rarer_failure_is_listed_and_not_pursued(project):
    project.write("test_cart.py", FUNCTION.replace("cart = []", "assert stock()\n        cart = []"))
    ran = project.minimize()
    report = project.report()
    assert report["signature"]["facts"]["statement"] == "assert total(cart) == 10"
    assert ran.says("and was not pursued: it failed at line 7 with AssertionError")


def test_it_is_said_when_the_result_is_not_the_failure_that_pytest_reported(project):
    once = FUNCTION.replace("cart = []", "assert is_warm()\n        cart = []")
    project.write(
        "test_cart.py", once.replace("from shop import stock, total", "from shop import is_warm, total")
    )
    assert project.minimize().says("In its own run the test failed at line 7 with AssertionError")
    assert project.report()["signature"]["facts"]["statement"] == "assert total(cart) == 10"


def test_a_test_that_never_fails_stays_passed_and_nothing_is_emitted(project):
    project.write("test_cart.py", FUNCTION)
    ran = project.minimize(env={"FIXED": "1"})
    assert (ran.code, project.report()["status"], project.emitted()) == (0, "no-reproducible-failure", [])
    assert ran.says("Replays failed 0 of 10 (95% interval 0% to 31%)") and ran.says("no browser traffic")
