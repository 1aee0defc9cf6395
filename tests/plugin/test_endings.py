"""Runs that are cut short: by Ctrl-C, by a kill, or by the death of the app or of the browser."""

import os
import signal

import pytest

from tests.project import LAUNCHED, SHORTEST, eventually
from tests.tiny_app import PAGE

# Leaves a file once a chosen run of the test is blocked, inside Playwright or in plain Python.
STALLING = """
    import itertools, os, pathlib, time, pytest

    runs = itertools.count(1)

    @pytest.fixture(autouse=True)
    def stall(request, reproseed_page):
        where, number = os.environ["STALL"].split()
        if (next(runs) if where != "child" else request.path.suffix) in (int(number), ".py"):
            ready = pathlib.Path("stalled").touch
            if where == "python":
                ready()
                time.sleep(3000)
            reproseed_page.on("console", lambda _: ready())
            reproseed_page.evaluate("new Promise(() => setTimeout(() => console.log('now'), 20))")
"""


def signalled(project, stall, send, number, *args):
    project.scenario(target=LAUNCHED)
    project.write("conftest.py", STALLING)
    # A shell that runs the tests in the background makes them ignore SIGINT, and children inherit that.
    with project.started(
        "pytest", *args, env={"STALL": stall}, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        eventually(lambda: (project.path / "stalled").exists() or process.poll() is not None)
        assert project.running_apps()
        send(process.pid, number)
        return project.finish(process)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("stall", "send"),
    [
        ("browser 4", os.kill),
        ("browser 4", os.killpg),
        ("browser 1", os.killpg),
        ("child 0", os.killpg),
        slow("python 4", os.kill),
        slow("python 4", os.killpg),
        slow("browser 1", os.kill),
        slow("child 0", os.kill),
    ],
)
def test_ctrl_c_ends_with_an_interrupted_report_and_no_test_and_stops_the_app(project, stall, send):
    """A terminal sends it to the whole process group, Playwright's driver included."""
    ran = signalled(project, stall, send, signal.SIGINT, "--reproseed-minimize", SHORTEST)
    report = project.report()
    assert (ran.code, report["status"], report["testPath"]) == (2, "interrupted", None)
    assert (project.emitted(), project.running_apps()) == ([], [])
    assert ran.says("Status: interrupted")
    assert "Traceback" not in ran.output
    if stall != "browser 1":
        assert report["keptStepIds"] == ["open", "email", "save"]


def test_ctrl_c_under_xdist_leaves_an_interrupted_report_and_stops_the_app(project):
    ran = signalled(project, "browser 4", os.killpg, signal.SIGINT, "--reproseed-minimize", "-n", "1")
    assert (ran.code, project.report()["status"], project.emitted()) == (2, "interrupted", [])
    eventually(lambda: not project.running_apps())


def test_ctrl_c_without_the_flag_stops_the_app_too(project):
    ran = signalled(project, "browser 1", os.killpg, signal.SIGINT)
    assert (ran.code, project.running_apps()) == (2, [])


@pytest.mark.parametrize("stall", ["browser 2", "child 0"])
def test_when_pytest_is_killed_the_app_stops_and_nothing_claims_to_be_verified(project, stall):
    signalled(project, stall, os.kill, signal.SIGKILL, "--reproseed-minimize")
    eventually(lambda: not project.running_apps())
    assert project.report()["status"] == "interrupted"


def test_an_app_that_dies_in_a_replay_ends_the_run_as_an_error_with_its_output(project):
    project.scenario(target=LAUNCHED)
    dying = """
    def page(handler):
        if len(app.seen("POST /__")) == 3:
            print("out of memory")
            os._exit(7)
        handler.answer(200, PAGE)

    app.routes["GET /"] = page
    app.serve_forever()
"""
    source = (project.path / "app.py").read_text()
    project.write("app.py", source.replace("    app.serve_forever()\n", dying))
    ran = project.minimize()
    report = project.report()
    assert (report["status"], project.emitted(), ran.outcomes) == ("error", [], {"failed": 1})
    assert [replay["outcome"] for replay in report["replays"]][-2:] == ["error", "error"]
    assert "exited with code 7. Its output:\nout of memory" in report["message"]


def test_a_browser_that_dies_in_a_replay_ends_the_run_as_an_error(served):
    served.scenario()
    served.write(
        "conftest.py",
        """
        import itertools, os, signal, pytest

        runs = itertools.count(1)

        @pytest.fixture(autouse=True)
        def kill_the_browser(browser, reproseed_page):
            if next(runs) == 3:
                processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
                (pid,) = (one["id"] for one in processes if one["type"] == "browser")
                reproseed_page.on("request", lambda _: os.kill(pid, signal.SIGKILL))
        """,
    )
    ran = served.minimize()
    report = served.report()
    assert (report["status"], served.emitted(), ran.outcomes) == ("error", [], {"failed": 1})
    assert "The browser crashed or was closed" in report["message"]
    assert "\n" not in report["message"]


def test_a_reset_that_is_refused_once_is_tried_again_and_proves_nothing(served, app):
    def page(handler):
        app.routes["GET /"] = PAGE
        app.routes["POST /__reproseed/reset"] = refuse
        handler.answer(200, PAGE)

    def refuse(handler):
        app.routes["POST /__reproseed/reset"] = app.reset
        handler.answer(503)

    app.routes["GET /"] = page
    served.scenario(budget={"baselineRuns": 2})
    served.minimize("--reproseed-max-replays=3")
    report = served.report()
    assert [replay["outcome"] for replay in report["replays"]] == ["failed", "error", "failed"]
    assert report["status"] == "budget-exhausted"
