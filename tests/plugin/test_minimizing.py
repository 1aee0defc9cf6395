"""The main job, from a failing scenario to a test that is red on the bug and green after the fix."""

import json
import os
import pty
import re
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from tests.project import EMAIL, LAUNCHED, NOTE, ON_THE_FIX, OPEN, SAVE, Project
from tests.tiny_app import PAGE, TinyApp

KEPT = ["open", "email", "save"]
SAVED = {"id": "dom-text", "selector": "#status", "expect": "Saved"}


def test_a_failing_scenario_becomes_a_test_that_is_red_on_the_bug_and_green_after_the_fix(project):
    project.scenario(target=LAUNCHED, budget={"baselineRuns": 2, "verifyRuns": 2})
    ran = project.minimize(ON_THE_FIX, "--junitxml=junit.xml")
    report = project.report()

    assert (report["status"], report["keptStepIds"]) == ("verified-one-minimal", KEPT)
    assert report["signature"] == {
        "code": "DUPLICATE",
        "facts": {"email": "a@example.com", "actual": 2, "expect": 1},
    }
    assert [step["why"] for step in report["steps"]] == ["dependency", None, "dependency", "needed"]
    assert report["testPath"] == "test_save_minimized.py"
    counts = report["counts"]
    assert (counts["baselineReplays"], counts["verifyReplays"], counts["exportRuns"]) == (2, 2, 1)
    searched = counts["searchReplays"] + counts["otherReplays"]
    assert counts["replayExecutions"] == len(report["replays"]) == 4 + searched

    labels = re.findall(r"^(\w+):  ?", ran.stdout.partition("= reproseed =")[2], re.MULTILINE)
    assert (
        " ".join(labels) == "Status Control Test Next Claim Failure Kept Removed Replays Scenario Page Report"
    )
    assert ran.says("reproseed: verify, replay")
    assert (ran.code, ran.outcomes) == (1, {"failed": 1})
    assert len(ElementTree.parse(project.path / "junit.xml").findall(".//testcase")) == 1
    assert (len(project.launches()), project.running_apps()) == (2 + counts["otherReplays"], [])

    last_failed = json.loads((project.path / ".pytest_cache/v/cache/lastfailed").read_text())
    assert list(last_failed) == ["save.scenario.json::test_save[chromium]"]

    # A bare pytest: the scenario and the emitted test, and nothing from the run's folder.
    assert project.pytest("--strict-markers").outcomes == {"failed": 2}
    assert project.pytest("--strict-markers", env={"FIXED": "1"}).outcomes == {"passed": 2}
    (minimized,) = project.path.glob(".reproseed/runs/*/minimized.scenario.json")
    assert project.pytest(minimized).says("DUPLICATE (email=a@example.com, actual=2, expect=1)")


@pytest.mark.slow
def test_the_emitted_bytes_and_the_fingerprint_depend_only_on_the_result(tmp_path):
    results = []
    for name in ("here", "there"):
        project = Project(tmp_path / name)
        project.scenario(steps=[OPEN, EMAIL, SAVE])
        with TinyApp(app_id=name, credential=f"dummy-{name}-1234") as app:
            project.minimize(env=app.env)
        results.append((project.emitted()[0].read_bytes(), project.report()["fingerprint"]))
    assert results[0] == results[1]


def test_a_scenario_that_passes_stays_passed_and_emits_nothing(served, app):
    app.fixed = True
    served.scenario(steps=[OPEN, {"kind": "delay", "urlIncludes": "/nowhere", "ms": 1}, EMAIL, SAVE])
    ran = served.minimize()
    report = served.report()
    assert (ran.code, report["status"], served.emitted()) == (0, "no-reproducible-failure", [])
    assert report["warnings"] == ["The fault on /nowhere matched no request."]


def test_baselines_that_disagree_emit_nothing(served, app):
    def fixed_from_now_on(handler):
        handler.answer(200, PAGE)
        app.fixed = True

    app.routes["GET /"] = fixed_from_now_on
    served.scenario(budget={"baselineRuns": 2})
    served.minimize()
    assert (served.report()["status"], served.emitted()) == ("flaky-baseline", [])


def test_a_needed_fault_is_kept_with_its_control_and_an_idle_one_goes(served, app):
    app.fixed = True
    faults = [
        {"id": "cpu", "kind": "throttle", "cpu": 1.5},
        {"id": "refuse", "kind": "fail", "url": "/api/records", "method": "POST", "status": 500},
    ]
    served.scenario(steps=[OPEN, *faults, SAVE | {"dependsOn": ["open"]}], oracle=SAVED)
    served.minimize()
    report = served.report()
    assert (report["keptStepIds"], report["control"]) == (["open", "refuse", "save"], "passes-without-fault")
    assert report["signature"]["facts"]["actual"] == "Refused"


def test_a_pinned_step_stays(project):
    project.scenario(target=LAUNCHED, steps=[OPEN, NOTE | {"keep": True}, EMAIL, SAVE])
    flags = ["-p", "no:cacheprovider", "-p", "no:timeout", "-W", "error::pytest.PytestCacheWarning"]
    ran = project.minimize(f"{ON_THE_FIX} -p no:cacheprovider", *flags)
    assert project.report()["keptStepIds"] == ["open", "note", "email", "save"]
    assert ran.says("No single unpinned step")
    assert not (project.path / ".pytest_cache").exists()


@pytest.mark.parametrize("bug", ["the app loses it", "the page sends nothing"])
def test_too_few_records_end_in_a_test_that_can_go_green(served, app, bug):
    app.fixed, healthy = True, dict(app.routes)
    if bug == "the app loses it":
        app.routes["POST /api/records"] = lambda handler: handler.answer(201, {})
    else:
        app.routes["GET /"] = PAGE.partition("<script>")[0]
    served.scenario(steps=[OPEN, NOTE, EMAIL, SAVE | {"dependsOn": ["open"]}])
    served.minimize()
    report = served.report()
    assert (report["signature"]["code"], report["status"]) == ("COUNT_MISMATCH", "unconfirmed")
    assert report["keptStepIds"] == report["inputStepIds"] != report["shortestStepIds"]
    app.routes.update(healthy)
    assert served.pytest(*served.emitted()).outcomes == {"passed": 1}


@pytest.mark.slow
def test_x_stops_after_the_first_scenario_and_lf_comes_back_to_it(served):
    served.scenario("a.scenario.json")
    served.scenario("b.scenario.json")
    assert served.minimize("-x", "--reproseed-max-replays=1").outcomes == {"failed": 1}
    assert served.minimize("--lf", "--reproseed-max-replays=1").outcomes["failed"] == 1
    assert served.report()["nodeId"].startswith("a.scenario.json")


def test_collect_only_lists_the_scenario_and_starts_nothing(project):
    project.scenario(target=LAUNCHED)
    ran = project.minimize("--collect-only", "-q")
    assert ran.stdout.startswith("save.scenario.json::test_save[chromium]\n")
    assert (ran.code, project.launches(), project.reports()) == (0, [], [])


def test_the_flag_says_so_when_there_is_nothing_to_minimize(project):
    project.write("test_plain.py", "def test_plain(): assert False")
    ran = project.minimize()
    assert (ran.outcomes, ran.says("nothing to minimize")) == ({"failed": 1}, True)


def test_on_a_terminal_progress_is_one_line_that_is_rewritten_and_then_cleared(served):
    served.scenario()
    ours, theirs = pty.openpty()
    shown = b""
    with served.started(
        "pytest", "--reproseed-minimize", "--reproseed-max-replays=4", stdout=theirs
    ) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while data := terminal.read(4096):
                shown += data
        served.finish(process)
    (line,) = (line for line in shown.decode().split("\n") if "steps left" in line)
    assert line.count("steps left") >= 2
    assert re.search(r"steps left[^\r]*\r\r +\r", line)


def test_under_xdist_each_worker_launches_an_app_of_its_own(project):
    for name in "ab":
        project.scenario(f"{name}.scenario.json", target=LAUNCHED, steps=[OPEN, EMAIL, SAVE])
    ran = project.minimize("-n", "2")
    assert [report["testPath"] for report in project.reports()] == [
        "test_a_minimized.py",
        "test_b_minimized.py",
    ]
    assert (ran.outcomes, len(re.findall("Status: +unconfirmed", ran.stdout))) == ({"failed": 2}, 2)
    assert (len(project.launches()), project.running_apps()) == (4, [])


def test_under_xdist_workers_take_turns_on_an_app_that_was_started_by_hand(served, app):
    for name in "ab":
        steps = [OPEN | {"path": f"/?{name}"}, EMAIL, SAVE]
        served.scenario(f"{name}.scenario.json", steps=steps, budget={"baselineRuns": 5})
    served.minimize("-n", "2", "--reproseed-max-replays=5")
    assert [report["status"] for report in served.reports()] == ["budget-exhausted"] * 2
    assert "".join(one.target[-1] for one in app.seen("GET /?")) in ("aaaaabbbbb", "bbbbbaaaaa")


def test_pytest_timeout_gives_each_replay_the_whole_time_anew(served):
    served.scenario(budget={"baselineRuns": 3})
    served.write(
        "conftest.py",
        """
        import signal, time, pytest

        @pytest.fixture(autouse=True)
        def log_the_alarm():
            with open("alarms", "a") as log:
                print(signal.getitimer(signal.ITIMER_REAL)[0] + time.monotonic(), time.monotonic(), file=log)
            yield
        """,
    )
    served.minimize("--timeout=500", "--reproseed-max-replays=3")
    lines = [map(float, line.split()) for line in (served.path / "alarms").read_text().splitlines()]
    alarms, starts = zip(*lines, strict=True)
    assert len(alarms) == 3
    assert all(
        before + 500 < alarm < now + 501
        for alarm, before, now in zip(alarms[1:], starts, starts[1:], strict=False)
    )


def test_a_replay_that_hangs_is_ended_by_pytest_timeout_and_the_suite_goes_on(served, app):
    def hang_after_the_first(handler):
        app.routes["GET /"] = lambda _: app.stopped.wait()
        handler.answer(200, PAGE)

    app.routes["GET /"] = hang_after_the_first
    served.scenario(budget={"baselineRuns": 2, "stepTimeoutMs": 3_000_000})
    served.write("test_later.py", "def test_later(page): assert page.evaluate('1') == 1")
    served.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True)
        def short_of_time_in_the_replays_only(request):
            request.node.add_marker(pytest.mark.timeout(1.5))
        """,
    )
    ran = served.minimize()
    report = served.report()
    assert (report["status"], ran.outcomes) == ("error", {"failed": 1, "passed": 1})
    assert "still running after 1.5 s" in report["message"]
