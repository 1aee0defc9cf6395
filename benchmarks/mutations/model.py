"""Tests as data, and a way to run them in this process, with no pytest and no browser."""

import ast
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from types import CodeType, SimpleNamespace
from typing import Any

from benchmarks.mutations.apps import App


@dataclass(frozen=True, eq=False)
class Line:
    """A simple statement. Two with the same text are still two."""

    text: str


@dataclass(frozen=True)
class Loop:
    name: str
    items: tuple[object, ...]
    body: tuple[Line, ...]


Statement = Line | Loop


@dataclass(frozen=True)
class Failure:
    line: Line
    item: object
    """The loop's item, if the line is in a loop."""
    error: str


def lines_of(statements: Sequence[Statement]) -> list[str]:
    lines = []
    for statement in statements:
        if isinstance(statement, Loop):
            lines.append(f"for {statement.name} in {list(statement.items)!r}:")
            lines += [f"    {line.text}" for line in statement.body]
        else:
            lines.append(statement.text)
    return lines


def steps_in(statement: Statement) -> int:
    """A statement is one step, and each round of a loop after its first is one more."""
    return len(statement.body) + len(statement.items) if isinstance(statement, Loop) else 1


class Page:
    """Stands in for Playwright's page on the board. The study checks that a browser agrees with it."""

    def __init__(self, board: Any) -> None:
        self.texts: dict[str, str] = {}
        self.title = ""
        self._board = board

    def goto(self, _: str) -> None:
        self.texts, self.title = self._board.texts(), ""

    def get_by_label(self, _: str) -> SimpleNamespace:
        self._require_a_page()
        return SimpleNamespace(fill=lambda title: setattr(self, "title", title))

    def get_by_role(self, _: str, name: str) -> SimpleNamespace:
        def click() -> None:
            self._board.press(name, self.title)
            self.goto("/")

        self._require_a_page()
        return SimpleNamespace(click=click)

    def get_by_test_id(self, name: str) -> str:
        return self.texts[name]

    def _require_a_page(self) -> None:
        if not self.texts:
            raise TimeoutError("The page is blank.")


def _expect(actual: str) -> SimpleNamespace:
    return SimpleNamespace(to_have_text=lambda expected: _require_equal(actual, expected))


def _require_equal(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(actual, expected)


class Run:
    """A run of statements on a new instance of an app, up to the first that fails."""

    def __init__(self, app: App, source: str, statements: Sequence[Statement]) -> None:
        self._instance = _class_in(source)()
        self._page = Page(self._instance)
        self._given = {
            app.name: self._instance,
            "page": self._page,
            "expect": _expect,
            "equal": _require_equal,
        }
        self._locals: dict[str, object] = {}
        self.failure = next(filter(None, map(self._play, statements)), None)

    def value_of(self, expression: str) -> object:
        return eval(expression, self._given, self._locals)

    def state(self) -> bytes:
        """Two runs with the same state go on alike."""
        return pickle.dumps((vars(self._instance), self._page.texts, self._page.title, self._locals))

    def _play(self, statement: Statement) -> Failure | None:
        if isinstance(statement, Line):
            return self._execute(statement, None)
        for item in statement.items:
            self._given[statement.name] = item
            for line in statement.body:
                if failure := self._execute(line, item):
                    return failure
        return None

    def _execute(self, line: Line, item: object) -> Failure | None:
        try:
            exec(_compiled(line.text), self._given, self._locals)  # noqa: S102
        except Exception as error:
            return Failure(line, item, repr(error))
        return None


@cache
def _class_in(source: str) -> Any:
    names: dict[str, Any] = {}
    exec(source, names)  # noqa: S102
    return names["App"]


@cache
def _compiled(text: str) -> CodeType:
    """A failed comparison must tell its values, as it does under pytest."""
    match ast.parse(text).body:
        case [ast.Assert(test=ast.Compare(left=actual, comparators=[expected]))]:
            text = f"equal({ast.unparse(actual)}, {ast.unparse(expected)})"
    return compile(text, "<test>", "exec")
