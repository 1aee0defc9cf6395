"""`setup`, secrets and `xfail`, through a whole minimization with the `no-errors` oracle."""

import json

import pytest

from pytest_reproseed.scenario.loader import load
from tests.project import OPEN, SHORTEST

PASSWORD = "c0rrect horse&battery"
LOGIN = """<link rel="icon" href="data:,"><input id="password" type="password">
<button id="in" onclick="fetch('/login', {method: 'POST', body: password.value})">Sign in</button>
<script>console.error("Not signed in")</script>"""
DESK = """<link rel="icon" href="data:,"><input id="confirm"> <button id="help">?</button>
<button id="pay" onclick="__FIXED__ || setTimeout(() => console.error(
  `No ${document.querySelector('#confirm').value} for ${crypto.randomUUID()}`), 100)">Pay</button>"""
SECRET = {"env": "DESK_WORD"}
SIGN_IN = [
    {"kind": "goto", "path": "/login"},
    {"kind": "fill", "selector": "#password", "value": SECRET},
    {"kind": "click", "selector": "#in"},
]
STEPS = [
    OPEN,
    {"id": "help", "kind": "click", "selector": "#help"},
    {"id": "confirm", "kind": "fill", "selector": "#confirm", "value": SECRET},
    {"id": "pay", "kind": "click", "selector": "#pay"},
    {"id": "help-again", "kind": "click", "selector": "#help"},
    {"id": "pause", "kind": "wait", "ms": 400},
    {"id": "leave", "kind": "goto", "path": "/login"},
]


@pytest.fixture
def desk(served, app):
    def sign_in(handler):
        app.stopped.wait(0.1)
        handler.answer(200, "", set_cookie=f"in={handler.body.decode() == PASSWORD}")

    app.routes |= {"GET /login": LOGIN, "POST /login": sign_in}
    app.routes["GET /"] = lambda one: (
        one.answer(200, DESK) if one.headers["cookie"] == "in=True" else one.answer(403)
    )
    served.env["DESK_WORD"] = PASSWORD
    return served


def test_a_known_bug_behind_a_login_is_minimized_and_its_secret_is_written_nowhere(desk, app):
    desk.scenario(setup=SIGN_IN, steps=STEPS, oracle={"id": "no-errors"}, xfail="Ticket 12")
    desk.ini(reproseed_standalone="true")
    ran = desk.minimize(SHORTEST)
    assert ran.outcomes == {"xfailed": 1}
    report = desk.report()
    assert (report["status"], report["keptStepIds"]) == ("unconfirmed", ["open", "confirm", "pay"])
    assert report["signature"]["facts"] == {"message": "No <redacted> for <UUID>"}
    assert (report["route"], report["seam"]) == ("/", "#pay")
    assert report["setup"][1] == 'locator("#password").fill(reproseed_secret("DESK_WORD"))'

    files = [path for path in desk.path.rglob("*") if path.is_file() and path.suffix != ".zip"]
    assert "c0rrect" not in ran.output
    assert [path.name for path in files if b"c0rrect" in path.read_bytes()] == []
    (minimized,) = desk.path.rglob("minimized.scenario.json")
    assert load(minimized, "m").scenario.secrets() == ["DESK_WORD"]
    assert len(json.loads(minimized.read_text())["setup"]) == 3

    (emitted,) = desk.emitted()
    assert 'strict=True, raises=AssertionError, reason="Ticket 12"' in emitted.read_text()
    app.fixed = True
    # Beside it, a copy that fails at the secret's step, and one that fails on the app's echo of it.
    source = emitted.read_text()
    desk.write("test_stuck.py", source.replace('"#password"', '"html"'))
    desk.write("test_echo.py", source.replace("actual == []", 'page.input_value("#confirm") * 9 == ""'))
    flags = ["--runxfail", "-p", "no:reproseed", "--showlocals", "--junitxml=junit.xml"]
    ran = desk.pytest(emitted, "test_stuck.py", "test_echo.py", *flags)
    assert ran.outcomes == {"passed": 1, "failed": 2}
    said = ran.output + (desk.path / "junit.xml").read_text()
    assert 'fill("<redacted>")' in said and "c0rrect" not in said and "battery" not in said


def test_what_goes_wrong_around_a_known_bug_is_told_and_not_excused(desk):
    known = {"xfail": "known", "oracle": {"id": "no-errors"}, "budget": {"stepTimeoutMs": 2000}}
    # Playwright's error quotes the key.
    desk.scenario("a.scenario.json", setup=[*SIGN_IN[:2], {"kind": "press", "key": PASSWORD}], **known)
    desk.scenario("b.scenario.json", steps=[SIGN_IN[1] | {"value": {"env": "NOT_SET_HERE"}}], **known)
    desk.scenario("c.scenario.json", steps=[{"kind": "upload", "selector": "a", "files": ["x.pdf"]}], **known)
    desk.scenario("d.scenario.json", steps=[{"kind": "wait", "ms": 0}], **known)
    desk.scenario("e.scenario.json", steps=[{"kind": "fill", "selector": "html", "value": "x"}], **known)
    ran = desk.pytest("--tracing", "retain-on-failure")
    assert ran.outcomes == {"failed": 5}
    assert ran.says('setup step "setup-press#3" could not run') and "c0rrect" not in ran.output
    assert ran.says("reads the environment variable NOT_SET_HERE, which is empty or not set")
    assert ran.says('uploads "x.pdf", which is not there')
    assert ran.says("[XPASS(strict)] known")
    assert ran.says("If it is a <select>, use kind: select")
    assert ran.says("A Playwright trace of a.scenario.json holds the value of DESK_WORD")


@pytest.mark.slow
def test_an_unset_variable_ends_a_minimization_before_any_replay(served, app):
    served.scenario(setup=SIGN_IN)
    served.minimize()
    assert (served.report()["status"], served.report()["replays"], app.seen("GET /login")) == (
        "error",
        [],
        [],
    )


@pytest.mark.slow
def test_a_defect_test_passes_on_the_same_anomaly_and_fails_once_it_is_fixed(desk, app):
    desk.scenario(setup=SIGN_IN, steps=STEPS, oracle={"id": "no-errors"})
    desk.minimize("--reproseed-emit", "defect")
    (emitted,) = desk.path.glob("test_*.py")
    assert desk.pytest(emitted).outcomes == {"passed": 1}
    app.fixed = True
    assert desk.pytest(emitted).outcomes == {"failed": 1}
