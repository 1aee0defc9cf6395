"""Which real runs are one bug, and which are two."""

import pytest

from pytest_reproseed.engine.result import Status
from tests.extras.github.checkout import GO, HEALTHY, NO_ERRORS, PAY, Checkout
from tests.project import EMAIL, OPEN, SAVE
from tests.tiny_app import PAGE

pytestmark = pytest.mark.slow


def fingerprint(project, *args):
    project.minimize(*args)
    report = project.report()
    assert Status(report["status"]).has_test, report["message"]
    assert f"\nFingerprint: {report['fingerprint']}\n" in (project.path / report["testPath"]).read_text()
    return report["fingerprint"]


def of_checkout(project, status=500, **scenario):
    path = project.scenario(**{"steps": [GO, PAY], "oracle": NO_ERRORS} | scenario)
    with Checkout(status) as app:
        project.env |= app.env
        return fingerprint(project, path)


def test_a_404_is_not_a_500(project):
    assert of_checkout(project, 404) != of_checkout(project, 500)


def test_a_logged_error_with_another_id_time_port_and_line_gives_the_same_test(project):
    oracle = NO_ERRORS | {"ignore": ["http_error", "pageerror"]}
    first, text = of_checkout(project, oracle=oracle), project.emitted()[0].read_bytes()
    assert "bundle.js" in str(project.report()["signature"])
    assert (of_checkout(project, oracle=oracle), project.emitted()[0].read_bytes()) == (first, text)


def test_two_records_are_not_three_and_a_later_page_does_not_count(served, app):
    app.routes["GET /healthy"] = "<p>Fine</p>"
    two = fingerprint(served, served.scenario(steps=[OPEN, EMAIL, SAVE]))
    pause = {"id": "pause", "kind": "wait", "ms": 1000}
    assert fingerprint(served, served.scenario(steps=[OPEN, EMAIL, SAVE, pause, HEALTHY])) == two
    app.routes["GET /"] = PAGE.replace("if (!fixed) post();", "post(); post();")
    assert fingerprint(served, served.scenario(steps=[OPEN, EMAIL, SAVE])) != two


def test_totals_that_look_like_times_are_told_apart_and_moved_lines_are_not(project):
    def of(total, above=""):
        body = f"def test_total(request):\n    total = {total}\n    check(total)\n"
        helper = "def check(total):\n    assert total == 1400000000\n"
        text = f"import pytest\n{above}\n{helper}\n@pytest.mark.reproseed\n{body}"
        return fingerprint(project, project.write("test_total.py", text))

    assert of(1500000000) == of(1500000000, above="\n# Moved.\n") != of(1600000000)
