"""A marked test that is emitted to assert its bug."""

import json
import re
import sys
import uuid

import pytest

from pytest_reproseed.marked.emit_defect import asserting_the_bug
from pytest_reproseed.marked.source import Source
from pytest_reproseed.runner.messages import ExpectedException
from pytest_reproseed.subject.python_source import formatted
from tests.marked.rig import dedent, lint, refused, unconfirmed, verified

DEFECT = ("--reproseed-emit", "defect")
MODULE = """
import os

import pytest

APP = os.environ["APP"]


def shown(bug, fixed, other):
    return {"bug": bug, "fixed": fixed, "other": other}[APP]


def check(total):
    assert total > 0
    assert total == 27


def pay(error):
    if error:
        raise error


def test_it():
"""
TOTAL = {"actual": ["23"], "expected": ["27"]}
# The body, whose last line that is marked with `# here` fails; the exception; and the values.
CASES = {
    "equal": ("assert shown(23, 27, 24) == 27  # here\npay(OSError())", "AssertionError", TOTAL),
    "reversed": ("assert 23 == shown(27, 23, 24)  # here", "AssertionError", TOTAL),
    "computed": ("assert shown(23, 27, 23) == shown(27, 27, 28)  # here", "AssertionError", TOTAL),
    "long": (
        "assert shown([1] * 40, [], [1] * 41) == []  # here",
        "AssertionError",
        {"actual": [repr([1] * 40)], "expected": ["[]"]},
    ),
    "less": ("assert shown(23, 28, 123 - 146) > 27  # here", "AssertionError", TOTAL),
    "within": (
        'assert "a.b" in shown(\'say "x"\', "a.b", "say")  # here',
        "AssertionError",
        {"actual": [repr('say "x"')], "expected": ["'a.b'"]},
    ),
    "helper": (
        "check(shown(23, 27, 0))  # here",
        "AssertionError",
        TOTAL | {"origin": ["check: assert total == 27"]},
    ),
    "loop": (
        'for n in range(2):\n    assert """a\nb""" == "a\\nb" and APP != "other"\n    assert n < shown(1, 2, 2) or []  # here',
        "AssertionError",
        {"error": ["assert (1 < 1 or [])"]},
    ),
    "masked": (
        'pay(shown(KeyError(f"no order {os.getpid()}"), None, KeyError("gone")))  # here',
        "KeyError",
        {"error": ["'no order <*>'"]},
    ),
    "type": ("pay(shown(KeyError(1), None, OSError(1)))  # here", "KeyError", {"error": ["1"]}),
    "fail": (
        'APP == "fixed" or pytest.fail(shown("(late)", "", "late"))  # here',
        "Failed",
        {"error": ["(late)"]},
    ),
}


def test_each_kind_of_failure_passes_on_its_bug_and_fails_on_a_fix_and_on_another_bug(project):
    for name, (body, kind, values) in CASES.items():
        lines = [line if line.startswith('b"""') else f"    {line}" for line in body.splitlines()]
        statement = next(line for line in lines if "# here" in line).partition("  # here")[0].strip()
        expected = ExpectedException(statement, kind, values, ["test_it"])
        source = asserting_the_bug(Source(MODULE + "\n".join(lines)), expected)
        project.write(f"test_{name}.py", source.text.encode())
    assert (project.path / "test_equal.py").read_text().endswith("\n    assert shown(23, 27, 24) == 23\n")
    for app, options, outcome in [
        ("bug", "-q", "passed"),
        ("bug", "-vv", "passed"),
        ("fixed", "-q", "failed"),
        ("other", "-q", "failed"),
    ]:
        assert project.pytest(options, "-p", "no:playwright", env={"APP": app}).outcomes == {
            outcome: len(CASES)
        }


LONG = """
    import json
    import os
    import time
    import unittest
    import uuid

    import pytest

    APP = os.environ["APP"]
    expected = []


    def rows(count, **more):
        middle = count // 2 if APP == "other" else -1
        return [{"n": n, "total": 8 if n == middle else 7, **more} for n in range(count)]


    def varying(count):
        when = time.strftime("%Y-%m-%d %H:%M:%S")
        return [{"id": str(uuid.uuid4()), **row, "at": when, "token": os.environ["KEY"]} for row in rows(count)]


    def check(found):
        assert found == expected


    def check_none(found):
        assert not found, "some were found"


    def refuse(text):
        raise ValueError(text)


    def test_it():
        {}
"""
LONG_CASES = [
    "check(rows(5))",
    "check(rows(500))",
    "check(varying(2))",
    "check(varying(200))",
    "check([[str(uuid.uuid4()) for _ in range(9)], [1, 2], rows(3), object()])",
    "check(rows(3, tags={'a', 'b', 'c', 'd'}))",
    "assert rows(500) == []",
    "assert rows(3, token=os.environ['KEY']) == []",
    "assert 'paid' in json.dumps(rows(9), indent=1)",
    "assert len(rows(3)) == 3 and rows(9) == []",
    "assert not (found := rows(3)) and found",
    "check_none(rows(90))",
    "assert not rows(90)",
    "assert False, json.dumps(varying(20), indent=1)",
    "unittest.TestCase().assertEqual(rows(90), [])",
    "refuse('refused:' + json.dumps(rows(3), indent=1))",
]
NOTING = """
    import json

    from pytest_reproseed.marked.failure import Comparisons
    from pytest_reproseed.scrub.volatile import portable

    COMPARISONS = Comparisons()


    def pytest_configure(config):
        config.pluginmanager.register(COMPARISONS)


    def pytest_runtest_makereport(item, call):
        if call.excinfo:
            facts = COMPARISONS.facts_of(call.excinfo.value)
            values = {name: [portable(text)] for name, text in facts.items()}
            item.path.with_suffix(".json").write_text(json.dumps([call.excinfo.typename, values]))
"""


def test_a_long_value_is_pinned_without_its_secrets_and_ids(project):
    def outcomes(app, *options):
        env = {"APP": app, "KEY": f"ghp_{uuid.uuid4().hex}abcd"}
        return project.pytest("-p", "no:playwright", *options, env=env).outcomes

    paths = [
        project.write(f"test_{number}.py", LONG.replace("{}\n", f"{code}\n"))
        for number, code in enumerate(LONG_CASES)
    ]
    noting = project.write("conftest.py", NOTING)
    outcomes("bug", "--tb=no")
    noting.unlink()
    for path, code in zip(paths, LONG_CASES, strict=True):
        expected = ExpectedException(code, *json.loads(path.with_suffix(".json").read_text()), ["test_it"])
        path.write_text(text := formatted(asserting_the_bug(Source(path.read_text()), expected).text))
        assert "ghp_" not in text and len(text) < 3000 and max(map(len, text.splitlines())) < 100, text
    # Unused imports are pruned later.
    assert set(re.findall(r"(?m)^[A-Z]+\d+(?= )", lint(project.path))) <= {"F401"}
    assert outcomes("bug", "-vv") == {"passed": len(paths)}
    assert outcomes("other", "--tb=no") == {"failed": len(paths)}


TEST = """
    import os

    import pytest


    @pytest.mark.reproseed
    def test_total(request):
        prices = []
        decoy = 1
        prices.append(4)
        assert sum(prices) * (1 if os.environ.get("FIXED") else 2) == 4
"""


def test_a_defect_test_is_checked_here_and_on_the_good_build(project):
    project.write("test_cart.py", TEST)
    text = verified(project, *DEFECT, "--reproseed-control", f"FIXED=1 {sys.executable} -m pytest {{}}")
    assert text.endswith("else 2) == 8\n") and "decoy" not in text
    report = project.report()
    assert f"\nDefect fingerprint: {report['fingerprint']}\n" in text
    assert (report["control"], report["counts"]["exportRuns"]) == ("passes-on-good-build", 2)
    assert lint(project.emitted()[0]) == ""


def test_a_defect_test_with_a_long_value_is_tidy_and_holds_no_secret(project):
    test = """
        import os
        import uuid

        import pytest


        def cart():
            lines = [{"id": str(uuid.uuid4()), "total": 7} for _ in range(40)]
            lines[20]["total"] = int(os.environ.get("TOTAL", "8"))
            return ["ghp_" + "a1B2" * 9, lines]


        @pytest.mark.reproseed
        def test_total(request):
            assert cart() == []
    """
    project.write("test_cart.py", test)
    text = unconfirmed(project, *DEFECT)
    (emitted,) = project.emitted()
    assert (lint(emitted), formatted(text)) == ("", text) and "a1B2a1B2" not in text
    assert project.pytest(emitted, env={"TOTAL": "9"}).outcomes == {"failed": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sabotage", "said"),
    [
        (
            'if not DEFECT and OURS: os.environ["FIXED"] = "1"',
            "written as a regression test, was run in a new pytest, it passed",
        ),
        ('if DEFECT: os.environ["FIXED"] = "1"', "its call ended with AssertionError"),
        ('if DEFECT and "FIXED" not in os.environ: pytest.skip()', "its setup did not go through"),
        ('if DEFECT: os.environ.pop("FIXED", 0)', "did not fail on the good build"),
    ],
)
def test_a_defect_test_that_does_not_end_as_it_must_does_not_stay(project, sabotage, said):
    project.write("test_cart.py", TEST)
    fixture = f"""
        import os, pytest

        @pytest.fixture(autouse=True)
        def sabotage(request):
            OURS, DEFECT = (word in request.path.read_text() for word in ("Checksum", "Defect"))
            {sabotage}
    """
    project.write("conftest.py", fixture)
    report = refused(project, *DEFECT, "--reproseed-control", f"FIXED=1 {sys.executable} -m pytest {{}}")
    assert report["status"] == "error" and said in report["message"]


@pytest.mark.slow
def test_a_defect_test_cannot_be_an_xfail(project):
    ran = project.minimize(*DEFECT, "--reproseed-xfail")
    assert ran.code == 4 and ran.says("cannot be an xfail")


@pytest.mark.slow
@pytest.mark.parametrize(
    "check",
    [
        'expect(page.locator("#status")).to_have_text("Saved", timeout=1000)',
        'expect.soft(page.locator("#status")).to_have_text("Saved", timeout=1000)',
        'expect(page.locator("#status"), "not saved").to_have_text("Saved", timeout=1000)',
        'page.get_by_text("Saved").click(timeout=1000)',
    ],
)
def test_a_failure_in_a_browser_is_asserted(project, app, check):
    def showing(text):
        app.routes["GET /"] = (
            f"""<p id="status">New</p><a onclick="document.all.status.innerText = '{text}'">Go</a>"""
        )

    test = f"""
        import pytest
        from playwright.sync_api import expect


        @pytest.mark.reproseed
        def test_save(page):
            page.goto("/")
            page.get_by_text("Go").click()
            {check}
    """
    project.write("test_page.py", dedent(test))
    project.ini(base_url=app.origin)
    showing("Lost ($2)")
    print(unconfirmed(project, *DEFECT))
    (emitted,) = project.emitted()
    assert lint(emitted) == ""
    for text in ["Saved", *["Lost ($2) too"] * ("expect" in check)]:
        showing(text)
        assert project.pytest(emitted).outcomes == {"failed": 1}


@pytest.mark.slow
def test_a_flaky_result_is_written_as_a_regression_test(project):
    test = """
        import random

        import pytest


        @pytest.mark.reproseed
        def test_dice(request):
            decoy = 1
            assert DICE.choice([1, 2, 2]) == 1


        DICE = random.Random(7)
    """
    project.write("test_dice.py", test)
    ran = project.minimize(*DEFECT)
    assert project.report()["status"] == "verified-flaky" and ran.says("not a defect test")
    assert "\nFingerprint: " in project.emitted()[0].read_text()
