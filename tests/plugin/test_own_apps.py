"""Each way of bringing an app, from the scenario to an emitted test that runs without the plugin."""

import json
import secrets

import pytest

from tests.frameworks import FRAMEWORKS, django, snippet
from tests.project import EMAIL, LAUNCHED, NOTE, OPEN, SAVE, SHORTEST

UNCONFIRMED = "unconfirmed"
SESSION, TOKEN = "dummy-session-91c7e2", "dummy-token-5b20aa"
# The bug shows only when signed in, on a narrow screen, and with the second server's script.
PICKY = """<!doctype html><link rel="icon" href="data:,">
<input id="note"> <button id="save">Save</button> <p id="status">Saved</p><script src="API/ready.js"></script>
<script>
  const signedIn = document.cookie.includes("SESSION") && localStorage.token === "TOKEN";
  document.getElementById("save").onclick = () => {
    if (signedIn && innerWidth === 400 && window.ready) document.getElementById("status").textContent = "Lost";
  };
</script>"""
CLICK = {"id": "save", "kind": "click", "selector": "#save"}
SAVED = {"id": "dom-text", "selector": "#status", "expect": "Saved"}


@pytest.fixture
def picky(project, other):
    """Writes a scenario for that page, with a state that was saved on another port and host."""

    def written(**changes):
        other.routes["GET /ready.js"] = "window.ready = true"
        page = PICKY.replace("API", other.origin).replace("SESSION", SESSION).replace("TOKEN", TOKEN)
        project.write("index.html", page)
        cookie = {"name": "session", "value": SESSION, "domain": "localhost", "path": "/", "expires": -1}
        origin = {"origin": "http://localhost:1", "localStorage": [{"name": "token", "value": TOKEN}]}
        project.write("auth/me.json", json.dumps({"cookies": [cookie], "origins": [origin]}))
        project.write("reset.py", "import sys; print(sys.argv[1], file=open('resets.log', 'a'))")
        project.scenario(target=LAUNCHED)
        keys = {
            "target": LAUNCHED | {"allow": [other.origin]},
            "reset": {"command": ["python", "reset.py", "{port}"]},
            "storageState": "auth/me.json",
            "viewport": {"width": 400, "height": 600},
        }
        return project.scenario(steps=[OPEN, NOTE, CLICK], oracle=SAVED, **keys | changes)

    return written


def test_the_whole_setting_reaches_the_copies_the_emitted_test_and_the_minimized_scenario(
    project, picky, other
):
    picky(budget={"verifyRuns": 2})
    project.ini(reproseed_standalone="true")
    ran = project.minimize(SHORTEST, "--reproseed-instances=2", "--device=Desktop Chrome")
    report = project.report()
    assert (report["status"], report["keptStepIds"]) == (UNCONFIRMED, ["open", "save"])
    assert ran.says("ran side by side") and not ran.says("as foreseen")
    assert set(map(int, (project.path / "resets.log").read_text().split())) == set(project.launches())
    assert {str(one) for one in other.requests} == {"GET /ready.js"}
    assert not any("reproseed" in str(one.headers).lower() for one in other.requests)
    written = [*project.emitted(), *(one for one in (project.path / ".reproseed").rglob("*.json"))]
    assert [one for one in written if SESSION in one.read_text() or TOKEN in one.read_text()] == []
    (minimized,) = project.path.rglob("minimized.scenario.json")
    assert project.pytest(minimized).says("actual=Lost")
    alone = project.pytest("-p", "no:reproseed", *project.emitted())
    assert (alone.outcomes, alone.says("'Lost' == 'Saved'")) == ({"failed": 1}, True)


# Saving fails once the server is armed, and it stays armed.
ARMED = """<!doctype html><link rel="icon" href="data:,"><button id="arm">Arm</button> <button id="save">Save</button>
<p id="status">Saved</p><script>
  const [arm, save, shown] = ["arm", "save", "status"].map((id) => document.getElementById(id));
  let armed = fetch("/api/armed").then((reply) => reply.json());
  arm.onclick = () => armed = armed.then(() => fetch("/api/armed", {method: "POST"})).then(() => true);
  save.onclick = () => armed.then((yes) => shown.textContent = yes === true ? "Lost" : "Saved");
</script>"""


@pytest.fixture
def unreset(project, app):
    def minimize(*decoys):
        app.routes["GET /"] = ARMED
        steps = [OPEN, *decoys, {"id": "arm", "kind": "click", "selector": "#arm"}, CLICK]
        project.scenario(reset="none", steps=steps, oracle=SAVED, budget={"baselineRuns": 2})
        return project.minimize(SHORTEST, "--base-url", app.origin)

    return minimize


def test_with_no_reset_state_that_outlives_a_replay_ends_the_run(project, app, unreset):
    app.routes["GET /api/armed"] = lambda handler: handler.answer(200, bool(app.seen("POST /api/armed")))
    app.routes["POST /api/armed"] = "ok"
    ran = unreset()
    assert (project.report()["status"], project.emitted()) == ("error", [])
    assert ran.says("GET /api/armed gave another answer")


@pytest.mark.slow
def test_with_no_reset_a_server_that_takes_writes_keeps_every_step(project, app, unreset):
    app.routes["GET /api/armed"] = lambda handler: handler.answer(200, {"tip": secrets.token_hex(4)})
    app.routes["POST /api/armed"] = "ok"
    ran = unreset({"id": "decoy", "kind": "click", "selector": "#status"})
    assert (project.report()["status"], project.report()["keptStepIds"]) == (
        UNCONFIRMED,
        ["open", "decoy", "arm", "save"],
    )
    assert ran.says("outlives the tests, and nothing shows that all of it is reset")
    assert app.seen("GET /__reproseed") == app.seen("POST /__reproseed") == []


@pytest.mark.slow
def test_a_reset_command_that_begins_to_fail_ends_the_run(project, picky):
    picky()
    project.write("reset.py", "open('once', 'x')")
    ran = project.minimize()
    assert (project.report()["status"], project.emitted(), ran.says("FileExistsError")) == ("error", [], True)


@pytest.mark.slow
def test_scenarios_that_share_a_reset_command_take_turns_under_xdist(project):
    project.write("reset.py", "import time; open('busy', 'x'); time.sleep(3); import os; os.remove('busy')")
    for name in "ab":
        keys = {"target": LAUNCHED, "reset": {"command": ["python", "reset.py"]}}
        project.scenario(f"{name}.scenario.json", **keys)
    assert project.pytest("-n2", env={"FIXED": "1"}).outcomes == {"passed": 2}


@pytest.mark.slow
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_an_app_with_the_middleware_is_minimized(project, name):
    project.scenario(target={"command": FRAMEWORKS[name](project)})
    project.minimize(SHORTEST)
    assert (project.report()["status"], project.report()["keptStepIds"]) == (
        UNCONFIRMED,
        ["open", "email", "save"],
    )


@pytest.mark.slow
def test_djangos_flush_serves_as_the_reset_command(project):
    reset = {"command": ["python", "manage.py", "flush", "--no-input"]}
    project.scenario(target={"command": django(project)}, reset=reset, steps=[OPEN, EMAIL, SAVE])
    project.minimize()
    assert project.report()["status"] == UNCONFIRMED


@pytest.mark.slow
def test_pytest_djangos_live_server_serves_the_scenario_and_the_emitted_test(project):
    django(project)
    project.write("conftest.py", snippet("pytest-django"))
    project.ini(DJANGO_SETTINGS_MODULE="shop.settings", pythonpath=".")
    project.env["PYTEST_ADDOPTS"] = "-p no:hypothesispytest"
    project.scenario(steps=[OPEN, EMAIL, SAVE])
    project.minimize()
    report = project.report()
    assert (report["status"], report["counts"]["exportRuns"]) == (UNCONFIRMED, 1)
    assert "localhost:" not in project.emitted()[0].read_text()


def test_files_in_upper_case_and_other_scripts_are_collected(project):
    names = ["A.SCENARIO.JSON", "b.Scenario.YAML", "c/SCENARIO.YML", "購入.scenario.json"]
    for name in names:
        project.scenario(name)
    lines = project.pytest("--collect-only", "-q").stdout.splitlines()
    assert sorted(line.partition("::")[0] for line in lines if "::" in line) == names


def doctor(project, path, env=None):
    checks = json.loads(project.reproseed("doctor", "--json", path, env=env).stdout)["checks"]
    return {one["name"]: one["state"] for one in checks}


def test_doctor_checks_the_whole_setting_and_runs_no_reset(project, picky, other):
    setup = [{"kind": "fill", "selector": "#note", "value": {"env": "DUMMY_PASSWORD"}}]
    path = picky(setup=[*setup, {"kind": "upload", "selector": "#file", "files": "photo.png"}])
    project.write("photo.png", b"")
    parts = ["variables", "uploads", "allowed", "storage"]
    sound = dict.fromkeys(["file", "app", "browser", *parts], "ok") | {"reset": "skip"}
    assert doctor(project, path, {"DUMMY_PASSWORD": "dummy"}) == sound
    assert not (project.path / "resets.log").exists()
    other.stop()
    for name in ("photo.png", "reset.py"):
        (project.path / name).unlink()
    project.write("auth/me.json", (project.path / "auth/me.json").read_text().replace("-1", "1"))
    assert doctor(project, path) == sound | dict.fromkeys([*parts, "reset"], "FAIL")
