"""Find the function that an item runs, under whatever decorates it, and its source."""

import ast
import inspect
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.marked.source import Source
from pytest_reproseed.subject.python_source import span


@dataclass(frozen=True)
class Located:
    function: FunctionType
    source: Source
    path: tuple[str, ...]
    """The names of its classes, then its own."""

    @property
    def node(self) -> ast.FunctionDef:
        return self.source.function(self.path)


def locate(item: pytest.Function) -> Located:
    """Raises ReproseedError, with one sentence, for what cannot be minimized."""
    functions = [
        one for one in _functions_within(item.function, set()) if one.__code__.co_name == item.originalname
    ]
    function = next((one for one in functions if Path(one.__code__.co_filename) == item.path), None)
    if any(map(inspect.iscoroutinefunction, [item.function, *functions])):
        raise ReproseedError("Async tests cannot be minimized yet.")
    if getattr(item.function, "is_hypothesis_test", False):
        raise ReproseedError("A Hypothesis test cannot be minimized, since each run draws other examples.")
    if not function:
        raise ReproseedError(f"This test cannot be minimized, because its `def` is not in {item.path.name}.")
    with tokenize.open(item.path) as file:
        source = Source(file.read())
    # functools.wraps may have replaced __qualname__, but not the code's own line.
    path = next(_paths_to(source.tree.body, function.__code__.co_firstlineno), None)
    if (
        not path
        or path[-1] != item.originalname
        or span(source.function(path)).start != function.__code__.co_firstlineno
    ):
        raise ReproseedError(
            "Only a test that is defined directly in its module or in a class can be minimized."
        )
    located = Located(function, source, path)
    if "subtests" in item.fixturenames or ".subTest(" in source.segment(located.node):
        raise ReproseedError("A test with subtests cannot be minimized, since it can have several results.")
    if not source.starts_its_line(located.node.body[0]):
        raise ReproseedError("A test on one line has nothing to delete.")
    return located


def _functions_within(thing: object, seen: set[int]) -> Iterator[FunctionType]:
    """A decorator keeps the function in __wrapped__ or, if it does not use functools.wraps, in a closure."""
    if id(thing) in seen or not callable(thing):
        return
    seen.add(id(thing))
    inner = [getattr(thing, "__wrapped__", None)] if not inspect.isclass(thing) else []
    if isinstance(thing, FunctionType):
        yield thing
        for cell in thing.__closure__ or ():
            with suppress(ValueError):
                inner.append(cell.cell_contents)
    for one in inner:
        yield from _functions_within(one, seen)


def _paths_to(body: list[ast.stmt], line: int) -> Iterator[tuple[str, ...]]:
    for node in body:
        if isinstance(node, ast.FunctionDef) and span(node).start == line:
            yield (node.name,)
        elif isinstance(node, ast.ClassDef):
            yield from ((node.name, *rest) for rest in _paths_to(node.body, line))
