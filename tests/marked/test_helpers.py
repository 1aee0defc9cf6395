"""A kept call of a helper gives way to a few of its statements, if a good build vouches for that."""

import ast
import sys
from pathlib import Path

import pytest

from pytest_reproseed.marked.helpers import callee_of, inner_steps
from pytest_reproseed.marked.source import Located, Source
from tests.builds.shop import BAD, GOOD, Shop
from tests.marked.rig import dedent, lint

TEST = """
import pytest
from shop import Cart


def prepare(cart, price, percent=10):
    cart.note = "Ring twice"
    cart.add(price)
    cart.note += "!"
    reply = cart.coupon(percent)
    assert reply is None
    assert cart.prices


@pytest.mark.reproseed
def test_total():
    cart = Cart()
    prepare(cart, 50)
    assert cart.total() == 45
"""


def body_of(path):
    return [ast.unparse(statement) for statement in ast.parse(path.read_text()).body[-1].body]


@pytest.mark.parametrize("has_a_good_build", [True, False])
def test_a_helper_is_inlined_only_where_a_good_build_vouches_for_what_is_left(tmp_path, has_a_good_build):
    shop = Shop(tmp_path / "shop")
    shop.commit("Add the shop", {"shop.py": GOOD if has_a_good_build else BAD})
    shop.commit("Tidy the shop", {"shop.py": BAD, "test_shop.py": TEST.lstrip()})
    shop.minimize()
    (emitted,) = shop.emitted()
    # The buggy app ignores the coupon, so only the good build keeps that line.
    middle = ["cart.add(50)", "cart.coupon(10)"] if has_a_good_build else ["prepare(cart, 50)"]
    assert body_of(emitted) == ["cart = Cart()", *middle, "assert cart.total() == 45"]
    assert shop.report()["status"] == ("verified-one-minimal" if has_a_good_build else "unconfirmed")
    assert ("def prepare" in emitted.read_text()) is not has_a_good_build
    assert lint(emitted) == ""
    assert shop.pytest(emitted).outcomes == {"failed": 1}
    shop.write("shop.py", GOOD)
    assert shop.pytest(emitted).outcomes == {"passed": 1}


def test_a_helper_that_needs_half_of_its_statements_stays_a_call(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.commit("Add the shop", {"shop.py": GOOD})
    test = TEST.replace("    assert reply is None\n    assert cart.prices\n", "")
    shop.commit("Tidy the shop", {"shop.py": BAD, "test_shop.py": test})
    shop.minimize()
    assert shop.result() == ("verified-one-minimal", ["15", "16", "17"])
    assert body_of(*shop.emitted())[1] == "prepare(cart, 50)"


def texts(tmp_path, helper, call, *, in_another_module=False, uses_the_page=True):
    """Return how the helper's statements would stand in a test that makes that call."""
    theirs = {}
    (path := tmp_path / "pages.py").write_text(dedent(helper))
    exec(compile(path.read_text(), str(path), "exec"), theirs)  # noqa: S102
    ours = {"helper": theirs.get("helper"), "Page": theirs.get("Page")} if in_another_module else theirs
    source = f"def test(page):\n    notes = Page() if Page else None\n    taken = 1\n    return look()\n    {call}\n"
    node = ast.parse(call).body[0].value
    ours |= {"look": lambda: callee_of(node, sys._getframe(1)), "Page": ours.get("Page")}
    exec(source, ours)  # noqa: S102
    if not (callee := ours["test"](None)):
        return []
    located = Located(ours["test"], Source(source), ("test",))
    return [
        step.text for step in inner_steps(node, callee, located, Path(tmp_path), uses_the_page=uses_the_page)
    ]


def test_arguments_and_the_receiver_take_the_places_of_the_parameters(tmp_path):
    helper = """
    class Page:
        def add(self, name, count=2):
            "Add it."
            self.page.click(f"Add {name} {count} {self.x}")
            self.page.fill(f"#{name}", name)
            return self
    """
    assert texts(tmp_path, helper, "notes.add('Mug')") == [
        "notes.page.click(f'Add Mug 2 {notes.x}')",
        "notes.page.fill('#Mug', 'Mug')",
    ]


@pytest.mark.parametrize(
    "statement",
    [
        "if page: page.go()",
        "page._secret()",
        "taken = page.go()",
        "page.go(LIMIT)",
        "page.on(lambda page: page)",
    ],
)
def test_a_statement_that_would_read_badly_or_mean_another_thing_cannot_stand_in_the_test(
    tmp_path, statement
):
    helper = f"LIMIT = 3\ndef helper(page):\n    page.open(len('a'))\n    {statement}\n"
    assert texts(tmp_path, helper, "helper(page)", in_another_module=True) == ["page.open(len('a'))", ""]


@pytest.mark.parametrize(
    ("helper", "call"),
    [
        ("def helper(page):\n    page.go()\n", "helper(page.next())"),
        ("def helper(page):\n    page = page.go()\n", "helper(page)"),
        ("def helper(*pages):\n    pages.go()\n", "helper(page)"),
        ("def helper(page=[]):\n    page.go()\n", "helper()"),
        ("def same(f): return f\n@same\ndef helper(page):\n    page.go()\n", "helper(page)"),
        ("class Page:\n    @property\n    def go(self):\n        raise SystemExit\n", "notes.go()"),
    ],
)
def test_a_call_whose_arguments_cannot_be_copied_is_not_looked_into(tmp_path, helper, call):
    assert texts(tmp_path, helper, call) == []


def test_a_function_of_the_app_is_not_looked_into(tmp_path):
    helper = "def helper(cart):\n    cart.go()\n"
    assert texts(tmp_path, helper, "helper(page)", in_another_module=True, uses_the_page=False) == []
