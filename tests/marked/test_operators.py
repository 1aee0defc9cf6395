"""How a failed comparison is shown."""

import json

from pytest_reproseed.scrub.volatile import fingerprint
from tests.marked.rig import unconfirmed

# The assertion, with `status` at 500, and the facts that are shown.
SHOWN = {
    "assert status == 200": ("500", "200"),
    "assert 200 == status": ("500", "200"),
    "assert status != 500": ("500", "!= 500"),
    "assert status < 500": ("500", "< 500"),
    "assert status <= 499": ("500", "<= 499"),
    "assert status > 500": ("500", "> 500"),
    "assert status >= 501": ("500", ">= 501"),
    "assert LIMIT > status": ("500", "< 400"),
    "assert 200 <= status < 300": ("500", "< 300"),
    "assert 600 <= status < 700": ("500", ">= 600"),
    "assert status is None": ("500", "is None"),
    "assert status is not status": ("500", "is not 500"),
    "assert status in (200, 201)": ("500", "in (200, 201)"),
    "assert status not in [500]": ("500", "not in [500]"),
    "assert 'ok' in str(status)": ("'500'", "containing 'ok'"),
    "assert '5' not in str(status)": ("'500'", "not containing '5'"),
    "assert not status == 500": ("500", "!= 500"),
    "assert not status >= 500": ("500", "not >= 500"),
    "assert status > 0 and not (\n        status == 500)": ("500; 500", "> 0; != 500"),
    "unittest.TestCase().assertNotEqual(status, 500)": ("500", "!= 500"),
    "assert not bool(status == 500)": ("500", None),
}
CONFTEST = """
    import json

    from pytest_reproseed.marked.failure import Comparisons, Failure
    from pytest_reproseed.report.model import SignatureRecord

    COMPARISONS = Comparisons()


    def pytest_configure(config):
        config.pluginmanager.register(COMPARISONS)


    def pytest_runtest_makereport(call):
        if call.excinfo:
            failure = Failure("AssertionError", tuple(COMPARISONS.facts_of(call.excinfo.value).items()))
            with open("seen.jsonl", "a") as seen:
                print(json.dumps([SignatureRecord.of(failure).facts, failure.message]), file=seen)
"""


def test_every_operator_is_shown_as_it_reads_and_enters_no_fingerprint(project):
    tests = (f"def test_{number}(status=500):\n    {code}\n" for number, code in enumerate(SHOWN))
    project.write("test_all.py", "\n".join(["import unittest\nLIMIT = 400", *tests]).encode())
    project.write("conftest.py", CONFTEST)
    project.pytest("-p", "no:playwright", "--tb=no")
    lines = (project.path / "seen.jsonl").read_text().splitlines()
    seen = dict(zip(SHOWN, map(json.loads, lines), strict=True))
    assert {code: (facts["actual"], facts.get("expected")) for code, (facts, _) in seen.items()} == SHOWN
    assert seen["assert not bool(status == 500)"][0] == {"actual": "500", "compared with": "500"}
    assert seen["assert 200 == status"][1] == "actual=200, expected=500"
    assert seen["assert status < 500"][1] == "actual=500, expected=500"


def test_the_report_the_page_and_the_emitted_test_show_the_operator(project):
    test = """
        import pytest


        @pytest.mark.reproseed
        def test_total(request):
            total = 27
            assert total < 27
    """
    project.write("test_cart.py", test)
    assert 'expected="< 27"' in unconfirmed(project)
    report, (page,) = project.report(), project.path.glob(".reproseed/runs/*/report.html")
    assert report["signature"]["facts"] == {
        "statement": "assert total < 27",
        "actual": "27",
        "expected": "< 27",
    }
    assert "<code>&lt; 27</code>" in page.read_text()
    bare = 'statement="assert total < 27", actual=27, expected=27'
    assert report["fingerprint"] == fingerprint(route="", type_="AssertionError", message=bare, seam="")
