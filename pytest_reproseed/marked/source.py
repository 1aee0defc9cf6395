"""Find a test's function and its source, and edit that source so that the rest of the text stays as it was."""

import ast
import inspect
import io
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from types import FunctionType

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.subject.python_source import lines_of, span

MOST_STATEMENTS = 5000

Function = ast.FunctionDef | ast.AsyncFunctionDef
Edit = tuple[int, int, str]
"""Replace the text between two offsets."""


class Source:
    def __init__(self, text: str) -> None:
        self.text = text if text.endswith("\n") else text + "\n"
        self.lines = lines_of(self.text)
        self.tree = ast.parse(self.text)
        self._starts = [0, *accumulate(map(len, self.lines))]

    @cached_property
    def _tokens(self) -> list[tokenize.TokenInfo]:
        return list(tokenize.generate_tokens(io.StringIO(self.text).readline))

    @cached_property
    def comments(self) -> dict[int, str]:
        """By line. A `#` in a string is none."""
        return {token.start[0]: token.string for token in self._tokens if token.type == tokenize.COMMENT}

    @cached_property
    def line_ends(self) -> set[int]:
        """The lines that end neither inside a string nor in a backslash, and so can take a comment."""
        return {token.start[0] for token in self._tokens if token.type in (tokenize.NEWLINE, tokenize.NL)}

    def is_comment(self, number: int) -> bool:
        return number in self.comments and self.line(number).strip() == self.comments[number].strip()

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""

    def indent(self, number: int) -> str:
        line = self.line(number)
        return line[: len(line) - len(line.lstrip(" \t"))]

    def line_start(self, number: int) -> int:
        return self._starts[number - 1]

    def _offset(self, line: int, column: int) -> int:
        # The tree counts columns in bytes.
        return self._starts[line - 1] + len(self.line(line).encode()[:column].decode())

    def extent(self, node: ast.expr | ast.stmt | ast.alias | ast.keyword | ast.arg) -> tuple[int, int]:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def segment(self, node: ast.expr | ast.stmt | ast.alias) -> str:
        return self.text[slice(*self.extent(node))]

    def code(self, node: ast.stmt) -> str:
        """Its segment without comments."""
        *lines, last = self.segment(node).split("\n")
        bare = (
            line.removesuffix(self.comments.get(n, "")).rstrip() for n, line in enumerate(lines, node.lineno)
        )
        return "\n".join([*bare, last])

    def starts_its_line(self, node: ast.stmt) -> bool:
        before = self.text[self.line_start(node.lineno) : self.extent(node)[0]]
        return not before.strip() and (node.lineno == 1 or node.lineno - 1 in self.line_ends)

    def by_line(self, nodes: Sequence[ast.stmt]) -> list[list[ast.stmt]]:
        """Statements that semicolons join make one group."""
        groups: list[list[ast.stmt]] = []
        for node in nodes:
            if self.starts_its_line(node) or not groups:
                groups.append([])
            groups[-1].append(node)
        return groups

    def replacing(self, node: ast.expr | ast.stmt, text: str) -> Edit:
        return (*self.extent(node), text)

    def dropping(self, lines: range, instead: str = "") -> Edit:
        return self._starts[lines.start - 1], self._starts[lines.stop - 1], instead

    def with_comments(self, node: ast.stmt, after: int = 0) -> range:
        """The statement's lines, and the comment lines right above them but below line `after`."""
        first = span(node).start
        while first - 1 > after and self.is_comment(first - 1):
            first -= 1
        return range(first, span(node).stop)

    def keeping(self, display: ast.List | ast.Tuple, places: Sequence[int]) -> Edit:
        """A list or tuple with only some of its elements, laid out as it was."""
        if places and (laid_out := self._rows(display)):
            gone = {number for place, row in enumerate(laid_out) if place not in places for number in row}
            start, end = self.extent(display)
            lines = enumerate(lines_of(self.text[start:end]), display.lineno)
            text = "".join(line for number, line in lines if number not in gone)
            return start, end, text
        kept = [self.segment(display.elts[place]) for place in places]
        opening, closing = "[]" if isinstance(display, ast.List) else "()"
        if kept and display.elts[0].lineno > display.lineno:
            rows = "".join(f"{self.indent(display.elts[0].lineno)}{text},\n" for text in kept)
            return self.replacing(
                display, f"{opening}\n{rows}{self.indent(display.end_lineno or 0)}{closing}"
            )
        comma = "," if len(kept) == 1 and opening == "(" else ""
        return self.replacing(display, f"{opening}{', '.join(kept)}{comma}{closing}")

    def _rows(self, display: ast.List | ast.Tuple) -> list[range] | None:
        """Each element's lines and comments, if each has lines to itself and ends in a comma."""
        rows = []
        for element in display.elts:
            (start, end), last = self.extent(element), element.end_lineno or 0
            before = self.text[self.line_start(element.lineno) : start]
            after = self.text[end : self.line_start(last + 1)]
            if before.strip() or after.partition("#")[0].strip() != "," or element.lineno == display.lineno:
                return None
            first = element.lineno
            while self.is_comment(first - 1):
                first -= 1
            rows.append(range(first, last + 1))
        return rows

    def edited(self, edits: Iterable[Edit]) -> "Source":
        text = self.text
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return Source(text)

    def find(self, path: Sequence[str]) -> list[ast.ClassDef | Function]:
        """The definitions along a qualified name. Of two with one name the later counts, as in Python."""
        found: list[ast.ClassDef | Function] = []
        body = self.tree.body
        for name in path:
            named = [node for node in body if isinstance(node, ast.ClassDef | Function) and node.name == name]
            if not named:
                return []
            found.append(named[-1])
            body = named[-1].body
        return found

    def function(self, path: Sequence[str]) -> Function:
        function = self.find(path)[-1]
        assert isinstance(function, Function)
        return function


def is_plain_display(node: ast.expr) -> bool:
    return isinstance(node, ast.List | ast.Tuple) and not any(
        isinstance(item, ast.Starred) for item in node.elts
    )


def is_docstring(node: ast.stmt) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


def is_plain_value(value: object) -> bool:
    """Whether its repr is source that gives an equal value."""
    if type(value) in (list, tuple):
        return all(map(is_plain_value, value))  # type: ignore[call-overload]
    return value is None or type(value) in (str, int, bool) or (type(value) is float and abs(value) < 1e300)


@dataclass(frozen=True)
class Located:
    function: FunctionType
    source: Source
    path: tuple[str, ...]
    """The names of its classes, then its own."""

    @property
    def node(self) -> Function:
        return self.source.function(self.path)

    @property
    def is_async(self) -> bool:
        return isinstance(self.node, ast.AsyncFunctionDef)


def locate(item: pytest.Function) -> Located:
    """Raises ReproseedError, with one sentence, for what cannot be minimized."""
    functions = [
        found
        for found in _functions_within(item.function, set())
        if found.__code__.co_name == item.originalname
    ]
    function = next((found for found in functions if Path(found.__code__.co_filename) == item.path), None)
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
    if (size := sum(isinstance(node, ast.stmt) for node in ast.walk(located.node)) - 1) > MOST_STATEMENTS:
        raise ReproseedError(
            f"This test has {size:,} statements, and at most {MOST_STATEMENTS:,} can be minimized."
        )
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
    for wrapped in inner:
        yield from _functions_within(wrapped, seen)


def _paths_to(body: list[ast.stmt], line: int) -> Iterator[tuple[str, ...]]:
    for node in body:
        if isinstance(node, Function) and span(node).start == line:
            yield (node.name,)
        elif isinstance(node, ast.ClassDef):
            yield from ((node.name, *rest) for rest in _paths_to(node.body, line))
