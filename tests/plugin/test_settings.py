"""The options, and the fixtures that a project may override."""

import shlex
import sys

import pytest

from pytest_reproseed.engine.ledger import Budget
from pytest_reproseed.plugin.options import read_settings
from pytest_reproseed.subject.standalone import MARK
from tests.project import EMAIL, LAUNCHED, OPEN, SAVE
from tests.tiny_app import PAGE

PYTEST = f"{shlex.quote(sys.executable)} -m pytest"


@pytest.mark.slow
def test_a_flag_beats_the_scenarios_budget_which_beats_the_ini_file(served):
    served.ini(reproseed_max_replays=2, reproseed_report_dir="from-ini")
    served.scenario("a.scenario.json", budget={"baselineRuns": 9})
    served.scenario("b.scenario.json", budget={"baselineRuns": 9, "maxReplayExecutions": 3})

    def replays(folder):
        return [(one["status"], one["counts"]["replayExecutions"]) for one in served.reports(folder)]

    served.minimize()
    assert replays("from-ini") == [("budget-exhausted", 2), ("budget-exhausted", 3)]
    served.minimize("--reproseed-max-replays=1", "--reproseed-report-dir=from-flag")
    assert replays("from-flag") == [("budget-exhausted", 1)] * 2
    assert served.emitted() == []


@pytest.mark.parametrize(("flag", "own", "seconds"), [(1, 2, 1), (None, 2, 2), (None, None, 3)])
def test_seconds_have_the_same_precedence(pytester, flag, own, seconds):
    flags = [f"--reproseed-max-seconds={flag}"] if flag else []
    config = pytester.parseconfig("-p", "no:django", "-o", "reproseed_max_seconds=3", *flags)
    assert read_settings(config).budget(Budget(max_seconds=own)).max_seconds == seconds


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ([], (False, False, True, 7)),
        (["--reproseed-emit=defect", "-o", "reproseed_xfail=true"], (True, False, True, 7)),
        (["--reproseed-emit=regression", "-o", "reproseed_emit=defect"], (False, False, True, 7)),
        (["--reproseed-no-artifacts", "-o", "reproseed_keep_days=0"], (False, False, False, 0)),
        (["-o", "reproseed_artifacts=false", "-o", "reproseed_keep_days=0.5"], (False, False, False, 0.5)),
    ],
)
def test_the_kind_of_test_and_the_evidence_are_settings(pytester, arguments, wanted):
    settings = read_settings(pytester.parseconfig("-p", "no:django", *arguments))
    assert (settings.style.defect, settings.style.xfail, settings.artifacts, settings.keep_days) == wanted


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--reproseed-emit=defect", "--reproseed-xfail"], "cannot be an xfail"),
        (["-o", "reproseed_emit=bug"], "reproseed_emit: must be regression or defect"),
        (["-o", "reproseed_keep_days=-1"], "reproseed_keep_days: must be a number"),
    ],
)
def test_settings_that_make_no_sense_are_refused(pytester, arguments, complaint):
    with pytest.raises(pytest.UsageError, match=complaint):
        read_settings(pytester.parseconfig("-p", "no:django", *arguments))


def test_running_out_of_time_reports_the_best_so_far(served):
    served.scenario(budget={"maxWallClockMs": 0.001})
    served.minimize()
    report = served.report()
    assert (report["status"], report["keptStepIds"]) == ("budget-exhausted", report["inputStepIds"])
    assert report["signature"]["code"] == "DUPLICATE"


def test_an_app_with_no_endpoints_of_ours_is_found_by_base_url_and_reset_from_python(project, app):
    del app.routes["GET /__reproseed/identity"], app.routes["POST /__reproseed/reset"]
    app.routes["/wipe"] = lambda handler: (app.records.clear(), handler.answer())
    project.scenario(steps=[OPEN, EMAIL, SAVE])
    project.write(
        "conftest.py",
        f"""
        import http.client, pytest

        @pytest.fixture(scope="session")
        def base_url():
            return "{app.origin}"

        @pytest.fixture
        def reproseed_reset():
            connection = http.client.HTTPConnection("127.0.0.1", {app.server_port})
            connection.request("POST", "/wipe")
            connection.getresponse().read()
            connection.close()
        """,
    )
    project.ini(reproseed_standalone="true")
    project.minimize()
    report = project.report()
    assert report["status"] == "unconfirmed"
    assert len(app.seen("POST /wipe")) == report["counts"]["replayExecutions"] + 1
    app.fixed = True
    assert project.pytest("-p", "no:reproseed").outcomes == {"passed": 1}
    assert not any("__reproseed" in one.target for one in app.requests)


def test_a_reset_fixture_may_return_the_function_that_resets(served, app):
    served.write(
        "test_own.py",
        """
        import pytest

        calls = []

        @pytest.fixture
        def reproseed_reset():
            return lambda: calls.append(1)

        def test_own(reproseed_app):
            reproseed_app.reset()
            assert len(calls) == 2
        """,
    )
    assert (served.pytest().outcomes, app.requests) == ({"passed": 1}, [])


def test_an_allowed_origin_is_reached_without_the_credential_also_by_the_emitted_test(served, app, other):
    other.routes["/page.js"] = lambda handler: handler.answer(
        200, PAGE.partition("<script>")[2].removesuffix("</script>\n"), content_type="text/javascript"
    )
    blocked = f"http://localhost:{other.server_port}"
    app.routes["GET /"] = PAGE.partition("<script>")[0] + "".join(
        f'<script src="{url}"></script>' for url in (f"{blocked}/ad.js", f"{other.origin}/page.js")
    )
    served.ini(reproseed_allow=other.origin, reproseed_standalone="true")
    served.scenario(steps=[OPEN, EMAIL, SAVE])
    served.minimize()
    report = served.report()
    assert (report["status"], report["signature"]["code"]) == ("unconfirmed", "DUPLICATE")
    assert blocked in report["blockedOrigins"]
    assert f'"allow": ["{other.origin}"]' in served.emitted()[0].read_text()
    assert {(one.target, app.credential in str(one.headers)) for one in other.requests} == {
        ("/page.js", False)
    }


@pytest.mark.slow
def test_a_short_xfail_test_uses_the_plugins_fixtures_and_turns_red_when_the_bug_is_fixed(served, app):
    served.ini(python_files="check_*.py")
    served.scenario(steps=[OPEN, EMAIL, SAVE])
    served.minimize("--reproseed-xfail")
    (test,) = served.emitted()
    assert MARK not in test.read_text()
    assert served.report()["warnings"][0].startswith("python_files does not match test_save_minimized.py")
    assert served.pytest(test, "--strict-markers").outcomes == {"xfailed": 1}
    app.fixed = True
    assert served.pytest(test).says("[XPASS(strict)] known bug: DUPLICATE")


@pytest.mark.parametrize(
    "command",
    ["grep -q 'button.*click' {}", pytest.param(f"FIXED=1 {PYTEST} {{}}", marks=pytest.mark.slow)],
    ids=["stand-in", "pytest"],
)
def test_a_good_build_keeps_the_step_without_which_the_test_could_never_pass(project, command):
    project.write(
        "index.html",
        "<p id=status>New</p><button onclick=\"if (__FIXED__) document.querySelector('p').innerText = 'Saved'\">",
    )
    steps = [OPEN, {"id": "save", "kind": "click", "selector": "button", "dependsOn": ["open"]}]
    project.scenario(
        target=LAUNCHED, steps=steps, oracle={"id": "dom-text", "selector": "p", "expect": "Saved"}
    )
    project.minimize(f"--reproseed-control={command}")
    report = project.report()
    assert (report["control"], report["keptStepIds"]) == ("passes-on-good-build", ["open", "save"])
    assert report["steps"][1]["why"] == "control"
    assert [path.name for path in project.path.glob("test_*")] == ["test_save_minimized.py"]


@pytest.mark.parametrize(
    ("command", "said"),
    [("true {}", "succeeds even for a test that always fails"), ("echo no build; false {}", "no build")],
)
def test_a_control_command_that_shows_nothing_is_an_error(served, command, said):
    served.scenario()
    served.minimize(f"--reproseed-control={command}")
    report = served.report()
    assert (report["status"], list(served.path.glob("test_*"))) == ("error", [])
    assert said in report["message"]
