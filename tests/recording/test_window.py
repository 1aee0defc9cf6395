"""`reproseed record`, with a person at a real window."""

import os
import signal
import sys

import pytest
import yaml

from pytest_reproseed.cli import main
from tests.recording.desktop import desktop, needs_a_desktop

PAGE = """<!doctype html><title>Ready</title>
<style>body > * {display: block; width: 100%; height: 33vh; box-sizing: border-box} body {margin: 0}</style>
<input aria-label="Secret" type="password" oninput="document.title = 'Typed' + value.length">
<button ondblclick="document.title = 'Twice'">Twice</button>
<button onclick="fetch('/asking'); if (confirm('Sure?')) { document.title = 'Broken'; missing() }">Break</button>"""


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        pytest.param(
            ["127.0.0.1:1"],
            "there is no display",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="X11"),
        ),
        (["/"], "Give a URL such as"),
        (["file:///tmp/a.html"], "Give a URL such as"),
        (["http://127.0.0.1:1", "--command", "python app.py"], "give a path"),
        (["http://127.0.0.1:1", "-o", "mine.yaml"], "is there already"),
        (["http://127.0.0.1:1", "-o", "mine.yaml/a.yaml"], "cannot be written"),
    ],
)
def test_what_would_spoil_a_recording_is_said_before_it(arguments, complaint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "mine.yaml").write_text("mine")
    assert main(["record", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


@pytest.mark.slow
@needs_a_desktop
def test_a_person_with_a_mouse_a_keyboard_and_ctrl_c(project, app):
    app.routes.update({"GET /": PAGE, "/asking": "ok"})
    with desktop() as screen, project.started("reproseed", "record", app.origin, env=screen.env) as process:
        screen.wait_for("Ready")
        screen.do("mousemove", 600, 250, "click", 1, "type", "Dummy-horse7")
        screen.wait_for("Typed12")
        screen.do("key", "F5")
        screen.wait_for("Ready")
        screen.do("mousemove", 600, 480, "click", "--repeat", 2, "--delay", 60, 1)
        screen.wait_for("Twice")
        screen.do("mousemove", 600, 720, "click", 1)
        screen.wait_for("Twice")
        screen.do("sleep", 2, "mousemove", 640, 160, "key", "Return")
        screen.wait_for("Broken")
        os.killpg(process.pid, signal.SIGINT)
        ran = project.finish(process)
    text = (project.path / "recorded.scenario.yaml").read_text()
    assert [
        tuple(step.values())
        for step in yaml.safe_load(text)["steps"]
        if step["kind"] not in ("wait", "delay")
    ] == [
        ("goto", "/"),
        ("fill", 'input[aria-label="Secret"]', {"env": "REPROSEED_PASSWORD"}),
        ("reload",),
        ("dblclick", 'role=button[name="Twice"]'),
        ("dialog", True),
        ("click", 'role=button[name="Break"]'),
    ]
    assert ran.code == 0
    assert ran.says("Seen: pageerror: ReferenceError: missing is not defined")
    assert "horse" not in text + ran.output
    assert "Traceback" not in ran.output


@pytest.mark.slow
@needs_a_desktop
def test_a_clean_visit_has_nothing_to_reproduce(project, app):
    app.routes["GET /"] = PAGE
    with desktop() as screen, project.started("reproseed", "record", app.origin, env=screen.env) as process:
        screen.wait_for("Ready")
        screen.do("key", "ctrl+w")
        ran = project.finish(process)
    assert ran.code == 2
    assert ran.stdout == "No error was seen, so there is nothing to reproduce.\n"
    assert not list(project.path.glob("*.yaml"))
