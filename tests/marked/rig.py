"""A test's source taken apart without pytest, and a minimization in a project checked from end to end."""

import subprocess
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

from pytest_reproseed.marked.emit_body import Body
from pytest_reproseed.marked.instrument import Instrumented, Tracker
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.source import Located, Source
from pytest_reproseed.marked.steps import StepTable
from tests.project import SHORTEST, Project


def dedent(text: str) -> str:
    return textwrap.dedent(text).lstrip("\n")


def load(text: str) -> dict:
    namespace: dict = {}
    exec(compile(text, "<sample>", "exec"), namespace)  # noqa: S102
    return namespace


def behaviour(function) -> tuple[list, str | None]:
    """Return what it passed to `log`, and how it ended."""
    logged: list = []
    try:
        function(lambda value=None: logged.append(value) or value)
    except Exception as error:
        return logged, "NameError" if isinstance(error, NameError) else repr(error)
    return logged, None


class Sample:
    """A module with a function `test(log)`."""

    def __init__(self, text: str) -> None:
        self.source = Source(dedent(text))
        self.outline = Outline(self.source, self.source.function(["test"]))
        self.errors: list = []
        _, tracker = self._replay(None)
        self.table = StepTable(self.outline, tracker.loops)
        self.problem = self.table.problem()
        self.ids = [label.id for label in self.table.labels({})]

    def _replay(self, selection):
        function = load(self.source.text)["test"]
        tracker = Tracker(
            self.outline.statements, selection, lambda place, _: self.errors.append(place), lambda _: None
        )
        with Instrumented(Located(function, self.source, ("test",)), SimpleNamespace()).running(tracker):
            return behaviour(function), tracker

    def without(self, *ids: object) -> tuple[int, ...]:
        return self.problem.without(self.problem.everything, [self.ids.index(str(name)) for name in ids])

    def named(self, steps: Iterable[int]) -> list[str]:
        return [self.ids[step] for step in sorted(steps)]

    def body(self, steps: tuple[int, ...]) -> Body:
        return Body(self.outline, self.table.selection(steps), self.table.loops)

    def text(self, steps: tuple[int, ...]) -> str:
        return self.body(steps).module().text

    def replayed(self, steps: tuple[int, ...]) -> tuple[list, str | None]:
        return self._replay(self.table.selection(steps))[0]

    def emitted(self, steps: tuple[int, ...]) -> tuple[list, str | None]:
        return behaviour(load(self.text(steps))["test"])


def lint(path: Path) -> str:
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--quiet", str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=path.parent)
    return done.stdout + done.stderr


def _minimized(project: Project, status: str, *args: object) -> str:
    """Minimize the project's one marked test, and return what was emitted."""
    before = {path: path.read_bytes() for path in project.path.rglob("*.py")}
    project.minimize(*args)
    report = project.report()
    assert report["status"] == status, report["message"]
    emitted = project.path / report["testPath"]
    assert {path: path.read_bytes() for path in project.path.rglob("*.py") if path != emitted} == before
    return emitted.read_text(encoding="utf-8")


def verified(project: Project, *args: object) -> str:
    return _minimized(project, "verified-one-minimal", *args)


def unconfirmed(project: Project, *args: object) -> str:
    return _minimized(project, "unconfirmed", *args)


def shortest(project: Project, *args: object) -> str:
    """Return the shortest failing test, which costs no control runs."""
    return unconfirmed(project, SHORTEST, *args)


def refused(project: Project, *args: object) -> dict:
    project.minimize(*args)
    assert not project.emitted()
    return project.report()


def kept(project: Project) -> list[str]:
    return [step["source"] for step in project.report()["steps"] if step["kept"]]


def lead(project: Project) -> list[str]:
    """Return the shortest failing steps, of which an unconfirmed test may have more."""
    report = project.report()
    return [step["source"] for step in report["steps"] if step["id"] in report["shortestStepIds"]]
