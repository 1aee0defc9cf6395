"""The pages about recording work as they are written."""

import re
import shlex

import pytest

from tests.project import ROOT
from tests.recording.desktop import desktop, needs_a_desktop

pytestmark = pytest.mark.slow


def blocks(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def shop(screen):
    """What the page asks of its reader."""
    for name in ("milk", "Tea", "bread"):
        screen.wait_for("Shopping")
        screen.do("type", f"{name}\n")
    for _ in ("milk", "Tea"):
        screen.wait_for("Shopping")
        screen.do("key", "Tab", "Tab", "Return")
    screen.wait_for("500 Internal Server Error")
    screen.do("key", "ctrl+w")


@needs_a_desktop
def test_getting_started(project):
    (project.path / "pytest.ini").unlink()
    # This environment is what the first block installs.
    _, *rest = blocks("getting-started.md")
    for language, text in rest:
        if language == "py":
            app = project.write("app.py", text)
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            app.write_text(app.read_text().replace(old, new))
        elif text.startswith("reproseed record"):
            with desktop() as screen, project.started(*shlex.split(text), env=screen.env) as process:
                shop(screen)
                ran = project.finish(process)
            assert ran.code == 0
            assert "warning" not in ran.output
        elif language == "sh":
            ran = project.run(*shlex.split(text))
        else:
            assert [line for line in text.splitlines() if not ran.says(line)] == []
    assert project.report()["status"] == "verified-one-minimal"
    assert ran.outcomes == {"passed": 1}
    test = project.emitted()[0].read_text()
    assert "Remove Tea" in test
    assert "milk" not in test
    assert "bread" not in test


def test_the_exploring_script(project, app):
    app.routes["GET /"] = '<button>Fine</button> <button onclick="missing()">Broken</button>'
    (script,) = [text for language, text in blocks("recording.md") if language == "py"]
    project.write("test_explore.py", script)
    assert project.pytest("--base-url", app.origin).outcomes == {"passed": 1}
    ran = project.pytest("found.scenario.yaml", env=app.env)
    assert ran.outcomes == {"failed": 1}
    assert ran.says("missing is not defined")
