"""Skipped time, copies of the app and resuming, in a real browser."""

import time

import pytest

from tests.project import EMAIL, LAUNCHED, NOTE, ON_THE_FIX, OPEN, SAVE, SHORTEST
from tests.tiny_app import PAGE

KEPT = ["open", "email", "save"]
TWO_RUNS = {"baselineRuns": 3, "reductionConfirmRuns": 2, "verifyRuns": 2}
STATUS_IS_NEW = {"id": "dom-text", "selector": "#status", "expect": "New"}


def wait(name, ms):
    return {"id": name, "kind": "wait", "ms": ms}


def phases(report, pace):
    return {replay["phase"] for replay in report["replays"] if replay["pace"] == pace}


def isolated(project, **changes):
    project.scenario(target=LAUNCHED)
    project.scenario(target=LAUNCHED | {"isolated": True}, budget=TWO_RUNS, **changes)


def test_a_timer_of_the_page_follows_the_skipped_time(served, app):
    app.routes["GET /"] = (
        PAGE + '<script>setTimeout(() => field("status").textContent = "Expired", 2100)</script>'
    )
    served.scenario(steps=[OPEN, NOTE, wait("idle", 2300)], oracle=STATUS_IS_NEW)
    served.minimize(SHORTEST)
    report = served.report()
    assert (report["status"], report["keptStepIds"]) == ("unconfirmed", ["open", "idle"])
    assert phases(report, "skipping") >= {"calibrate", "search"}
    assert phases(report, "alone") == {"baseline", "proof", "verify"}


def test_a_bug_that_needs_a_timer_on_the_server_is_searched_in_real_time(served, app):
    opened = []

    def page(handler):
        opened.append(time.monotonic())
        handler.answer(200, PAGE.replace("__FIXED__", "true"))

    def save(handler):
        if time.monotonic() - opened[-1] > 2.5:
            app.records.append({"email": "a@example.com"})
        app.save(handler)

    app.routes.update({"GET /": page, "POST /api/records": save})
    served.scenario(steps=[OPEN, NOTE, EMAIL, wait("idle", 2600), SAVE])
    ran = served.minimize(SHORTEST)
    report = served.report()
    assert (report["status"], report["keptStepIds"]) == (
        "unconfirmed",
        ["open", "email", "idle", "save"],
    )
    assert phases(report, "skipping") == {"calibrate"}
    assert ran.says("the search ran in real time")


@pytest.mark.slow
def test_real_time_turns_skipping_off(served):
    served.scenario(steps=[OPEN, EMAIL, wait("pause", 300), SAVE])
    served.minimize(SHORTEST, "--reproseed-real-time")
    assert served.report()["keptStepIds"] == KEPT
    assert phases(served.report(), "skipping") == set()


@pytest.mark.parametrize(
    ("flag", "status"),
    [(ON_THE_FIX, "verified-one-minimal"), (SHORTEST, "unconfirmed")],
    ids=["with a control", "alone"],
)
def test_an_isolated_app_is_replayed_on_copies_which_all_end(project, flag, status):
    isolated(project)
    project.ini(reproseed_artifacts="true")
    project.minimize(flag)
    report = project.report()
    assert (report["status"], report["keptStepIds"]) == (status, KEPT)
    assert phases(report, "parallel") >= {"baseline", "verify", "artifacts"}
    assert {"trace.zip", "failure.png", "network.har"} <= set(report["artifacts"])
    assert report["counts"]["exportRuns"] == 1
    assert len(set(project.launches())) > 2 and project.running_apps() == []
    assert [path.name for path in project.path.glob("*.py") if path.name != "app.py"] == [
        "test_save_minimized.py"
    ]
    assert project.pytest(*project.emitted(), env={"FIXED": "1"}).outcomes == {"passed": 1}


@pytest.mark.parametrize(
    ("flags", "parallel"),
    [([], False), pytest.param(["--reproseed-instances=2"], True, marks=pytest.mark.slow)],
)
@pytest.mark.slow
def test_an_app_that_is_not_declared_isolated_gets_copies_only_on_request(project, flags, parallel):
    project.scenario(target=LAUNCHED, budget=TWO_RUNS)
    project.minimize(*flags)
    assert project.report()["status"] == "unconfirmed"
    assert bool(phases(project.report(), "parallel")) == parallel


@pytest.mark.slow
def test_a_reset_fixture_rules_copies_out(project):
    isolated(project, steps=[OPEN], oracle=STATUS_IS_NEW | {"expect": "Old"})
    project.write("conftest.py", "import pytest\n\n@pytest.fixture\ndef reproseed_reset():\n    pass\n")
    assert project.minimize(SHORTEST).says(
        "because your fixture reproseed_reset could serve only one of them"
    )
    assert (project.report()["status"], phases(project.report(), "parallel")) == (
        "unconfirmed",
        set(),
    )


@pytest.mark.parametrize("count", ["0", "many"])
def test_a_wrong_number_of_instances_is_refused(project, count):
    assert project.minimize(f"--reproseed-instances={count}").says("must be a whole number above 0")


@pytest.mark.slow
def test_a_run_that_ran_out_of_budget_goes_on_from_its_best_list(served):
    decoys = [NOTE | {"id": f"note-{number}"} for number in range(4)]
    served.scenario(steps=[OPEN, *decoys, EMAIL, SAVE])
    served.minimize("--reproseed-max-replays=4")
    stopped = served.report()
    assert (stopped["status"], stopped["keptStepIds"]) == (
        "budget-exhausted",
        ["open", "note-2", "note-3", "email", "save"],
    )
    served.minimize("--reproseed-resume", "--reproseed-max-replays=1")
    assert served.report()["keptStepIds"] == stopped["keptStepIds"]
    served.minimize(SHORTEST, "--reproseed-resume")
    report = served.report()
    assert (report["status"], report["keptStepIds"]) == ("unconfirmed", KEPT)
    assert report["replays"][1]["stepIds"] == stopped["keptStepIds"]


@pytest.mark.slow
def test_a_changed_scenario_is_not_resumed(served):
    served.scenario(steps=[OPEN, NOTE, NOTE | {"id": "more"}, EMAIL, SAVE])
    served.minimize("--reproseed-max-replays=3")
    served.scenario()
    assert served.minimize(SHORTEST, "--reproseed-resume").says("The steps have changed")
    assert served.report()["keptStepIds"] == KEPT
