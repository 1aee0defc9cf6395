"""From a failing checkout in a real browser to one issue, and on to its closing."""

import copy
import json
import sys
import zipfile
from types import SimpleNamespace

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.extras.github.markdown import Marked
from tests.extras.github.checkout import GO, HEALTHY, NO_ERRORS, PAY, TYPE, Checkout
from tests.extras.github.fake import REPO, TOKEN, FakeGitHub, answering
from tests.extras.github.rig import headings, parts
from tests.project import ROOT, Project

FILE = ("--reproseed-github", REPO)


def scenarios(first, second):
    first.scenario("pay.scenario.json", steps=[GO, PAY], oracle=NO_ERRORS)
    second.scenario("other.scenario.json", steps=[HEALTHY, GO, TYPE, PAY], oracle=NO_ERRORS)
    return lambda: second.scenario("fine.scenario.json", steps=[HEALTHY], oracle=NO_ERRORS)


def marked_tests(first, second):
    head = "import pytest\nfrom playwright.sync_api import expect\n\n\n@pytest.mark.reproseed\n"
    go, pay = '    page.goto("/checkout")\n', '    page.locator("#pay").click()\n'
    check = '    expect(page.locator("#status")).to_have_text("Paid", timeout=1500)\n'
    first.write("test_pay.py", f"{head}def test_pay(page):\n{go}{pay}{check}")
    noise = '    page.locator("#note").fill("hello")\n'
    second.write("test_other.py", f"# Moved.\n\n{head}def test_other(page):\n{go}{noise}{pay}{noise}{check}")
    return lambda: second.write("test_fine.py", f'{head}def test_fine(page):\n    page.goto("/healthy")\n')


@pytest.fixture(scope="module", params=[scenarios, pytest.param(marked_tests, marks=pytest.mark.slow)])
def story(request, tmp_path_factory):
    """A defect test of one copy of the app, a regression test of another, a clean run, and the fix."""
    first, second = (Project(tmp_path_factory.mktemp("shop")) for _ in range(2))
    add_clean = request.param(first, second)
    told = SimpleNamespace(first=first)
    with FakeGitHub() as github, Checkout() as shop, Checkout() as another:
        for project, app in [(first, shop), (second, another)]:
            project.ini(base_url=app.origin, reproseed_artifacts=project is first)
            project.env |= app.env | github.env

        first.minimize(*FILE, "--reproseed-emit", "defect")
        told.report, told.filed = first.report(), copy.deepcopy(github.issues)
        (told.folder,) = first.path.glob(".reproseed/runs/*/")
        told.markdown = first.reproseed("report", told.folder).stdout
        told.defect_on_the_bug = first.pytest(*first.emitted())

        told.filed_again = first.reproseed("report", told.folder, "--github", REPO)
        second.minimize(*FILE)
        told.again, told.updated = second.report(), copy.deepcopy((github.issues, github.comments))

        github.calls.clear()
        clean = add_clean()
        told.on_the_bug = second.minimize(*FILE, "--reproseed-github-close", clean, *second.emitted())
        told.calls_when_clean = list(github.calls)

        shop.fixed = another.fixed = True
        told.defect_on_the_fix = first.pytest(*first.emitted())
        told.on_the_fix = second.pytest(*FILE, "--reproseed-github-close", *second.emitted())
        told.github = github
    return told


@pytest.mark.slow
def test_logged_errors_uncaught_errors_and_error_replies_are_all_captured(story):
    found = {anomaly["kind"]: anomaly for anomaly in story.report["anomalies"]}
    assert set(found) == {"console.error", "pageerror", "http_error"}
    assert {anomaly["selector"] for anomaly in found.values()} == {"#pay"}
    assert found["pageerror"]["message"].startswith("TypeError")
    assert "bundle.js:" in found["pageerror"]["source"]


def test_a_trace_a_screenshot_and_a_har_are_on_disk(story):
    with zipfile.ZipFile(story.folder / "trace.zip") as trace:
        assert any(name.endswith(".trace") for name in trace.namelist())
    assert (story.folder / "failure.png").read_bytes().startswith(b"\x89PNG")
    log = json.loads((story.folder / "network.har").read_text())["log"]
    assert log["version"] == "1.2"
    assert 500 in [entry["response"]["status"] for entry in log["entries"]]


def test_the_markdown_has_every_section_and_the_test_itself(story):
    text = story.markdown
    assert [heading for heading in headings(text) if heading != "Shortest failing steps"] == [
        "Failure",
        "Steps",
        "Test",
        "Error replies",
        "Errors in the page",
        "Environment",
        "Artifacts",
    ]
    assert Marked(text).fingerprint == story.report["fingerprint"]
    assert "\ndef test_pay(" in (test := parts(text, "fence")[1])
    assert test in story.first.emitted()[0].read_text()
    assert any("Ask @octocat" in block for block in parts(text, "fence"))
    assert {"trace.zip", "failure.png", "network.har"} <= set(parts(text, "code_inline"))
    assert TOKEN not in text


def test_the_defect_test_passes_on_the_bug_and_fails_on_the_fix(story):
    assert (story.defect_on_the_bug.outcomes, story.defect_on_the_fix.outcomes) == (
        {"passed": 1},
        {"failed": 1},
    )


def test_the_regression_test_fails_on_the_bug_and_passes_on_the_fix(story):
    assert (story.on_the_bug.outcomes, story.on_the_fix.outcomes) == (
        {"failed": 1, "passed": 1},
        {"passed": 1},
    )


def test_the_first_run_creates_an_issue(story):
    (issue,) = story.filed.values()
    marked = Marked(issue["body"])
    assert (issue["number"], marked.fingerprint, marked.tally.count) == (1, story.report["fingerprint"], 1)


def test_a_run_that_pytest_has_filed_is_known_by_its_folder(story):
    assert story.filed_again.says("this run is on issue 1 already")


def test_the_same_bug_with_other_ids_from_other_steps_updates_that_issue(story):
    issues, comments = story.updated
    assert story.again["fingerprint"] == story.report["fingerprint"]
    assert (len(issues), Marked(issues[1]["body"]).tally.count, len(comments[1])) == (1, 2, 1)


def test_a_clean_run_sends_nothing(story):
    assert story.on_the_bug.says("no-reproducible-failure")
    assert story.calls_when_clean == []


def test_the_issue_is_closed_once_the_emitted_test_passes(story):
    assert (story.github.issues[1]["state"], story.github.issues[1]["state_reason"]) == (
        "closed",
        "completed",
    )
    assert "passes now" in story.github.said(1)[-1]


@pytest.mark.slow
def test_a_failure_to_file_loses_nothing_and_the_run_can_be_filed_later(served, github):
    served.scenario()
    github.once("POST /", answering(403, "Resource not accessible by integration"))
    ran = served.minimize(*FILE)
    assert (ran.code, Status(served.report()["status"]).has_test, len(served.emitted())) == (1, True, 1)
    assert ran.says("issues: write")
    assert ran.says(f"reproseed report RUN_DIR --github {REPO}")
    assert served.reproseed("report", *served.path.glob(".reproseed/runs/*/"), "--github", REPO).code == 0
    assert len(github.issues) == 1


@pytest.mark.slow
def test_workers_that_find_one_bug_file_it_once_and_a_strict_xfail_closes_it(project, github):
    for name in ("a", "b"):
        project.scenario(f"{name}.scenario.json", target={"command": ["python", "app.py"]})
    project.minimize(*FILE, "--reproseed-xfail", "-n", 2)
    assert (github.writes, len(project.emitted())) == (["POST /"], 2)
    project.pytest(*FILE, "--reproseed-github-close", *project.emitted(), "-n", 2, env={"FIXED": "1"})
    assert github.issues[1]["state"] == "closed"


@pytest.mark.slow
def test_a_rehearsed_defect_test_is_still_run_itself_and_on_the_good_build(project):
    project.scenario(target={"command": ["python", "app.py"], "isolated": True})
    (project.path / "app.py").write_bytes((ROOT / "tests" / "tiny_app.py").read_bytes())
    control = f"FIXED=1 {sys.executable} -m pytest {{}}"
    project.minimize("--reproseed-emit", "defect", "--reproseed-instances", 2, "--reproseed-control", control)
    report = project.report()
    assert (report["control"], report["counts"]["exportRuns"]) == ("passes-on-good-build", 2)
    assert f"Defect fingerprint: {report['fingerprint']}" in project.emitted()[0].read_text()
