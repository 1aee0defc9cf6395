"""Whole minimizations of tests that need no browser, each in a pytest of its own."""

import re

import pytest

from tests.marked.rig import dedent, kept, lead, lint, refused, shortest, unconfirmed, verified
from tests.project import ON_THE_FIX, SHORTEST, UNWANTED

# Every bug is switched off by FIXED=1.
CART = """
    import os

    FIXED = os.environ.get("FIXED") == "1"


    class Cart:
        def __init__(self):
            self.items, self.notes, self.listeners = [], [], []
            self.broken = False

        def add(self, name):
            self.items.append(name)
            self.broken |= name == "fig" and not FIXED

        def remove(self, name):
            if FIXED:
                self.items.remove(name)
                for listener in self.listeners:
                    listener(name)

        def on(self, listener):
            self.listeners.append(listener)

        def note(self, text):
            self.notes.append(text)

        def pay(self):
            if FIXED:
                raise ValueError("the cart is empty")
"""
FIXTURE = """
    import pytest
    from cart import Cart


    @pytest.fixture
    def cart():
        return Cart()
"""
FIXED = {"FIXED": "1"}
BODY = 'cart.note("decoy")\ncart.add("fig")\nassert not cart.broken'


@pytest.fixture
def shop(project):
    project.write("cart.py", CART)
    project.write("conftest.py", FIXTURE)
    # Each run starts several pytests, and Playwright's plugin is a third of a start.
    project.env["PYTEST_ADDOPTS"] = f"{UNWANTED} -p no:playwright"
    return project


def write(shop, body=BODY, head="", arguments="cart", name="test_cart.py"):
    lines = "".join(f"    {line}\n" for line in dedent(body).splitlines())
    text = f"import pytest\n{dedent(head)}\n@pytest.mark.reproseed\ndef test_it({arguments}):\n{lines}"
    shop.write(name, text)


def goes_green(shop, *args):
    return shop.pytest(*shop.emitted(), *args, env=FIXED).outcomes == {"passed": 1}


def is_red_then_green(shop):
    return shop.pytest(*shop.emitted()).outcomes == {"failed": 1} and goes_green(shop)


def test_a_test_with_every_kind_of_block_shrinks_to_its_own_lines(shop):
    shop.write(
        "test_cart.py",
        """\
        import contextlib
        import json

        import pytest

        FRUIT = ["apple", "pear", "fig", "plum"]


        @pytest.mark.reproseed
        def test_basket(cart):
            cart.note("wanted")  # reproseed: keep
            while len(cart.notes) < 3:
                cart.note(json.dumps("decoy"))
            try:
                # Fill it
                with contextlib.nullcontext():
                    for name in FRUIT:
                        cart.note(name)
                        if name:
                            cart.add(name)
                assert not cart.broken
                cart.note("too late")
            finally:
                cart.items.clear()
            cart.note("much too late")
        """,
    )
    emitted = shortest(shop)
    assert emitted.endswith(
        dedent("""
            import contextlib


            def test_basket(cart):
                cart.note("wanted")  # reproseed: keep
                try:
                    # Fill it
                    with contextlib.nullcontext():
                        for name in ["fig"]:
                            if name:
                                cart.add(name)
                    assert not cart.broken
                finally:
                    cart.items.clear()
        """)
    )
    report = shop.report()
    assert report["testPath"] == "test_cart__basket_minimized.py"
    assert report["keptStepIds"] == ["11", "14", "16", "17", "19", "20", "17[2]", "21", "24"]
    assert '+                  for name in ["fig"]:' in report["diff"]
    for words in ("not seen to pass", "--reproseed-control"):
        assert words in " ".join(emitted.split())
    assert not lint(shop.emitted()[0])
    assert goes_green(shop, "-p", "no:reproseed", "--strict-markers")


TRAPS = {
    "an ignored call": 'cart.remove("pear")\nassert len(cart.items) == 0',
    "a flag that is never set": """
        cart.add("plum")
        cart.remove("plum")
        gone = False
        for name in ["pear", "plum"]:
            if name not in cart.items:
                gone = True
        assert gone
    """,
    "a poll that gives up": """
        cart.remove("pear")
        for _ in range(3):
            if not cart.items:
                break
        else:
            pytest.fail("still there")
    """,
    "an early return": 'cart.remove("pear")\nif not cart.items: return\nraise AssertionError',
    "an error that does not come": """
        try:
            cart.pay()
            pytest.fail("it was accepted")
        except ValueError:
            pass
    """,
    "a retry": """
        cart.remove("pear")
        for attempt in itertools.count():
            try:
                assert not cart.items
                break
            except AssertionError:
                if attempt == 2:
                    raise
    """,
    "a while loop that the failure ends": """
        cart.remove("pear")
        left = 2
        while left:
            assert not cart.items
            left -= 1
    """,
    "a loop whose first line fails": """
        cart.remove("pear")
        for name in [["empty"][len(cart.items)]]:
            print(name)
    """,
    "sys.exit": 'cart.remove("pear")\nif cart.items:\n    raise SystemExit(3)',
    "pytest.raises": "with pytest.raises(ValueError):\n    cart.pay()",
    "a listener": 'seen = []\ncart.on(seen.append)\ncart.remove("pear")\nassert len(seen) == 1',
}


@pytest.mark.parametrize("trap", TRAPS.values(), ids=TRAPS)
def test_with_no_control_what_lets_the_test_pass_stays(shop, trap):
    write(shop, f'cart.note("decoy")\ncart.add("pear")\n{dedent(trap)}', "import itertools")
    assert 'cart.note("decoy")  # not needed to fail' in unconfirmed(shop)
    assert 'cart.note("decoy")' not in lead(shop)
    assert is_red_then_green(shop)


@pytest.mark.parametrize(
    "trap",
    [
        "a listener",
        "a poll that gives up",
        "a retry",
        "pytest.raises",
    ],
)
def test_with_a_control_what_lets_the_test_pass_stays_and_decoys_go(shop, trap):
    write(shop, f'log = []\ncart.note("decoy")\ncart.add("pear")\n{dedent(TRAPS[trap])}', "import itertools")
    emitted = verified(shop, ON_THE_FIX)
    assert "decoy" not in emitted and "log = " not in emitted
    assert is_red_then_green(shop)


@pytest.mark.parametrize("control", [[], [ON_THE_FIX]], ids=["alone", "with a control"])
def test_an_item_that_a_later_one_replaces_stays(shop, control):
    head = """
        from cart import FIXED

        def put(cart, name):
            cart.items = [*cart.items, name] if FIXED else [name]
    """
    steps = ['put(cart, "mug")', 'put(cart, "pot")', "assert len(cart.items) == 2"]
    write(shop, "\n".join(steps), head)
    (verified if control else unconfirmed)(shop, *control)
    assert kept(shop) == steps
    assert is_red_then_green(shop)


CHECKED = """
    class Till:
        def __init__(self, cart):
            self.cart = cart

        def ring(self, name):
            self.cart.items.append(name)
            return True

        @property
        def receipt(self):
            return self.ring("receipt")

        def __contains__(self, name):
            return self.ring(name)
"""


def test_with_no_control_only_checks_that_call_nothing_and_what_follows_the_failure_go(shop):
    stay = [
        "till = Till(cart)",
        'assert till.ring("pear")',
        "assert till.receipt",
        'assert "plum" in till',
        "assert (count := 1)",
        "assert cart.notes == []  # reproseed: keep",
        'cart.remove("pear")',
    ]
    go = ["assert len(cart.items) == 3", "assert all(name for name in cart.items)", "assert not cart.broken"]
    failing = "assert (len(cart.items) == 2) is True"
    write(shop, "\n".join([*stay[:-1], *go, stay[-1], failing, 'cart.note("too late")']), CHECKED)
    body = unconfirmed(shop).partition("def test_it(cart):\n")[2]
    lines = [line.strip().removesuffix("  # not needed to fail") for line in body.splitlines()]
    assert lines == [*stay, failing]
    assert is_red_then_green(shop)


SERVER = """
    from types import SimpleNamespace

    from cart import FIXED

    def post(cart, buggy):
        return SimpleNamespace(status_code=(201 if cart.notes else 422) if FIXED else buggy)
"""


@pytest.mark.parametrize(
    ("answer", "check", "status", "control"),
    [
        (500, "< 500", "verified-one-minimal", "crash"),
        (500, "== 201", "unconfirmed", "none"),
        (404, "< 400", "unconfirmed", "none"),
    ],
)
def test_only_a_test_that_asserts_no_more_than_that_there_is_no_5xx_needs_no_good_build(
    shop, answer, check, status, control
):
    write(shop, f'cart.note("name")\nreply = post(cart, {answer})\nassert reply.status_code {check}', SERVER)
    shop.minimize()
    assert (shop.report()["status"], shop.report()["control"]) == (status, control)
    # Without that step the fixed app answers 422.
    assert ('cart.note("name")' in kept(shop)) == (control == "none")
    assert is_red_then_green(shop)


TWO_CRASHES = """
    import logging, traceback
    from types import SimpleNamespace

    from cart import FIXED, Cart

    SHARED = Cart()

    def post(cart):
        try:
            cart.items[0] + ("" if FIXED else 1)
        except Exception as error:
            return SimpleNamespace(status_code=500, text={tells})
        return SimpleNamespace(status_code=201)
"""
LOGS = 'logging.exception("Oops")'


@pytest.mark.parametrize(
    ("tells", "cart", "flags"),
    [
        pytest.param(LOGS, "cart", [], id="in a log"),
        pytest.param("traceback.print_exc()", "cart", ["-s"], id="on stderr under -s"),
        pytest.param("repr(error)", "cart", [], id="in the reply"),
        pytest.param(LOGS, "SHARED", [], id="only in a new pytest"),
    ],
)
def test_fewer_steps_may_not_reach_another_crash_with_the_same_status(shop, tells, cart, flags):
    """Without its pear, the cart crashes at the same line for another reason, and does so after the fix too."""
    shop.write("server.py", TWO_CRASHES.format(tells=tells))
    body = f'{cart}.add("pear")\n{cart}.note("decoy")\nassert post({cart}).status_code < 500'
    write(shop, body, "from server import SHARED, post")
    shop.minimize(*flags)
    assert (shop.report()["status"], shop.report()["control"]) == ("verified-one-minimal", "crash")
    assert kept(shop)[:-1] == [f'{cart}.add("pear")']


def test_an_exception_in_python_is_no_crash(shop):
    write(shop, 'cart.add("pear")\ncart.remove("pear")\n["empty"][len(cart.items)]')
    unconfirmed(shop)
    assert is_red_then_green(shop)


def test_a_control_keeps_the_steps_that_the_good_build_needs(shop):
    write(shop, 'cart.add("pear")\ncart.remove("pear")\ncart.note("decoy")\nassert len(cart.items) == 0')
    emitted = verified(shop, ON_THE_FIX)
    assert [step["why"] for step in shop.report()["steps"]][1:3] == ["control", None]
    assert "passes-on-good-build" in emitted and "not seen to pass" not in emitted


def test_a_control_gets_the_branch_that_only_the_good_build_takes(shop):
    body = 'gone = False\ncart.add("fig")\nif not cart.broken:\n    gone = True\nassert gone'
    write(shop, body)
    assert "gone = True" in verified(shop, ON_THE_FIX)


def test_a_strict_xfail_is_red_only_once_the_bug_is_fixed(shop):
    write(shop, head="@pytest.mark.xfail(reason='theirs')")
    assert "theirs" not in shortest(shop, "--reproseed-xfail")
    assert shop.pytest(*shop.emitted()).outcomes == {"xfailed": 1}
    assert shop.pytest(*shop.emitted(), env=FIXED).outcomes == {"failed": 1}


def test_an_xfail_test_is_minimized_and_stays_one(shop):
    write(shop, head="@pytest.mark.xfail(reason='theirs')")
    emitted = shortest(shop)
    assert "theirs" in emitted and "decoy" not in emitted


def test_decorators_with_and_without_wraps_and_patches_apply_in_every_replay(shop):
    shop.write(
        "test_cart.py",
        """
        import functools
        from unittest import mock

        import pytest

        def wrapping(test):
            @functools.wraps(test)
            def wrapper(*args, **options):
                options["cart"].note("wrapped")
                return test(*args, **options)
            return wrapper

        def bare(test):
            def wrapper(cart):
                return test(cart=cart)
            return wrapper

        @pytest.mark.reproseed
        @bare
        @wrapping
        @mock.patch("os.getlogin", return_value="fig")
        def test_it(getlogin, cart):
            cart.add("decoy")
            cart.add(getlogin())
            assert (cart.broken, cart.notes) == (False, ["wrapped"])
        """,
    )
    assert "decoy" not in shortest(shop)
    assert goes_green(shop)


def test_a_unittest_case_is_set_up_afresh_for_each_replay(shop):
    shop.write(
        "test_cart.py",
        """
        import unittest

        import pytest
        from cart import Cart

        class Basket(unittest.TestCase):
            def setUp(self):
                self.cart = Cart()

            def test_other(self):
                pass

            @pytest.mark.reproseed
            def test_it(self):
                self.cart.note("decoy")
                self.cart.add("fig")
                self.assertEqual((self.cart.broken, len(self.cart.items)), (False, 1))
        """,
    )
    assert "decoy" not in shortest(shop)
    assert shop.report()["signature"]["facts"]["actual"] == "(True, 1)"
    assert goes_green(shop)


def test_each_failing_parameter_set_and_class_gets_a_file_of_its_own_under_xdist(shop):
    shop.write(
        "test_cart.py",
        """
        import pytest

        @pytest.fixture(params=["fig"])
        def fruit(request):
            return request.param

        @pytest.mark.reproseed
        @pytest.mark.parametrize("n", [1, 2], ids=["one", "two"])
        class TestA:
            def test_it(self, cart, fruit, n):
                cart.note("decoy")
                cart.add(fruit)
                assert cart.broken * n == 0
        """,
    )
    assert shop.minimize(SHORTEST, "-n", 2).outcomes == {"failed": 2}
    assert [report["status"] for report in shop.reports()] == ["unconfirmed"] * 2
    ran = shop.pytest(*shop.emitted(), "-v", env=FIXED)
    assert ran.outcomes == {"passed": 2} and ran.says("[fig-one]") and ran.says("[fig-two]")


def test_reruns_and_a_timeout_on_the_same_test_do_not_disturb_it(shop):
    write(shop, head="@pytest.mark.flaky(reruns=2)\n@pytest.mark.timeout(200)")
    emitted = shortest(shop, "--reruns", 1)
    assert "mark.flaky" not in emitted and "mark.timeout(200)" in emitted


@pytest.mark.parametrize("mode", ["prepend", "append", "importlib"])
def test_relative_imports_work_in_a_package_under_each_import_mode(shop, mode):
    shop.ini(pythonpath=".", addopts=f"--import-mode={mode}")
    shop.write("suite/__init__.py", "")
    shop.write("suite/data.py", "FRUIT, OTHER = 'fig', 'decoy'")
    body = "cart.note(OTHER)\ncart.add(FRUIT)\nassert not cart.broken"
    write(shop, body, "from .data import FRUIT, OTHER", name="suite/test_cart.py")
    assert "from .data import FRUIT\n" in shortest(shop)


def test_modules_of_one_name_in_two_folders_give_files_that_can_be_collected_together(shop):
    for folder in "ab":
        write(shop, name=f"{folder}/test_cart.py")
        shop.minimize(folder)
    assert shop.pytest(*shop.emitted(), env=FIXED).outcomes == {"passed": 2}


def test_a_latin_1_file_with_crlf_and_tabs_is_minimized_and_left_untouched(shop):
    head = "# coding: latin-1\nimport pytest\n@pytest.mark.reproseed\ndef test_it(cart):\n"
    body = (
        "\tcart.note('decoy')\n\tcart.note('é'); cart.add('fig')\n\tassert (cart.broken, 'é') == (0, 'é')\n"
    )
    shop.write("test_cart.py", (head + body).replace("\n", "\r\n").encode("latin-1"))
    assert "test_it(cart):\n\tcart.note('é'); cart.add('fig')\n" in shortest(shop)


@pytest.mark.parametrize("ending", ["pytest.exit('x')", "pytest.skip()", "sys.exit()", "time.sleep(999)"])
def test_a_candidate_that_exits_skips_or_hangs_ends_only_its_replay(shop, ending):
    head = f"import sys, time\ndef add(cart):\n    cart.notes or {ending}\n    cart.add('fig')"
    write(shop, 'cart.note("needed")\ncart.add("decoy")\nadd(cart)\nassert not cart.broken', head)
    shop.write("test_later.py", "def test_later(): pass")
    assert shop.minimize(SHORTEST).outcomes == {"failed": 1, "passed": 1}
    assert kept(shop) == ['cart.note("needed")', "add(cart)", "assert not cart.broken"]


def test_a_failure_elsewhere_in_a_helper_is_not_the_bug(shop):
    shop.write("checks.py", "def check(cart):\n    assert cart.notes\n    assert not cart.broken")
    write(shop, 'cart.note("needed")\ncart.add("fig")\ncheck(cart)', "from checks import check")
    shortest(shop)
    assert goes_green(shop)


def test_ids_and_times_that_differ_in_every_run_are_masked(shop):
    body = """
        order = f"{uuid.uuid4()} at {datetime.datetime.now():%H:%M:%S.%f}"
        cart.note("decoy")
        cart.add("fig")
        assert f"{order} {cart.broken}" == f"{order} False"
    """
    write(shop, body, "import datetime, uuid")
    assert "decoy" not in shortest(shop)
    assert shop.report()["signature"]["facts"]["actual"] == "'<*> at <*> True'"


def test_state_that_leaks_within_a_process_is_met_with_fresh_processes(shop):
    write(shop, 'cart.note("decoy")\nROWS.append(1)\nassert len(ROWS) == 0', "ROWS = [1]")
    shortest(shop)
    assert kept(shop) == ["ROWS.append(1)", "assert len(ROWS) == 0"]
    assert shop.report()["signature"]["facts"]["actual"] == "2"
    assert any("a pytest of its own" in note for note in shop.report()["notes"])


def test_state_that_leaks_from_process_to_process_is_named_and_nothing_is_emitted(shop):
    head = 'from pathlib import Path\nROWS = Path("rows.txt")'
    shop.write("rows.txt", "x")
    write(shop, 'ROWS.write_text(ROWS.read_text() + "x")\nassert len(ROWS.read_text()) == 0', head)
    report = refused(shop)
    assert "State leaks" in report["message"] and "3, 4, 5" in report["message"]


def test_a_failing_fixture_is_not_blamed_on_the_test(shop):
    write(shop, head="@pytest.fixture\ndef cart():\n    raise OSError('no disk')")
    assert "fixture that fails" in refused(shop)["message"]


def test_a_test_that_always_hangs_is_not_blamed_on_a_leak(shop):
    write(shop, "time.sleep(300)", "import time\n@pytest.mark.timeout(1)")
    assert refused(shop)["message"].startswith("Each replay hung at line")


def test_a_wider_fixture_does_not_keep_the_replays_alive(project):
    project.write(
        "test_it.py",
        """
        import gc
        import pytest

        @pytest.fixture(scope="session")
        def server():
            yield
            gc.collect()
            print("alive:", sum(isinstance(found, pytest.Function) for found in gc.get_objects()))

        @pytest.fixture
        def client(server):
            pass

        @pytest.mark.reproseed
        def test_it(client):
            numbers = [1]
            numbers.append(2)
            assert numbers == []
        """,
    )
    alive = [int(count) for count in re.findall(r"alive: (\d+)", project.minimize("-s").output)]
    assert project.report()["counts"]["replayExecutions"] >= 8
    assert alive and max(alive) <= 4
