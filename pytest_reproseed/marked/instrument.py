"""Compile the test once, with a switch in front of every statement, and track what it then does.

Only the function's code object is swapped, so its decorators, defaults and line numbers stay as they
are, and the file is never touched.
"""

import ast
import copy
import reprlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType, TracebackType

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.marked.outline import Outline, Statement, Suite
from pytest_reproseed.marked.source import Located, is_plain_display, is_plain_value
from pytest_reproseed.runner.internals import rewrite_asserts
from pytest_reproseed.runtime.blocking import unblocked

_EMPTY: dict[object, object] = {}
_VIEWS: tuple[Iterable[object], ...] = (_EMPTY.items(), _EMPTY.keys(), _EMPTY.values())
_CONTAINERS: tuple[Iterable[object], ...] = ([], (), range(0), "", _EMPTY, *_VIEWS)
_OVER_CONTAINERS = {*map(type, _VIEWS), *(type(iter(container)) for container in _CONTAINERS)}


@dataclass(frozen=True)
class Selection:
    statements: frozenset[Statement]
    iterations: Mapping[Statement, Sequence[int]]
    """Only the loops that are shortened are in here."""
    times: Mapping[Statement, float] = field(default_factory=dict)
    """These waits and holds get other milliseconds than their own."""
    inlined: Mapping[Statement, str] = field(default_factory=dict)
    """These are calls, and that source runs in their place."""


@dataclass(frozen=True)
class Place:
    statement: Statement
    iterations: tuple[tuple[Statement, int], ...]
    """Each loop around it, innermost first, with the iteration that it was in."""


@dataclass
class Loop:
    length: int = 0
    sliceable: bool = False
    listable: bool = False
    """Its items can all be drawn beforehand, since that runs no code and comes to an end."""
    items: dict[int, object] = field(default_factory=dict)
    """Those that are plain values."""

    def shown(self, number: int) -> str:
        return reprlib.repr(self.items[number]) if number in self.items else f"item {number}"


def _only_views_containers(iterable: object, frame: FrameType | None) -> bool:
    """An iterator that a variable holds may be drawn from again after the loop."""
    parts = iterable.__reduce__()[1] if type(iterable) in (zip, enumerate) else [iterable]
    # The other argument of `enumerate` is its count.
    parts = parts[:1] if type(iterable) is enumerate else parts
    named = set(map(id, frame.f_locals.values())) if frame else set()
    return id(iterable) not in named and all(
        type(part) in _OVER_CONTAINERS and id(part) not in named for part in parts
    )


class Tracker:
    """The instrumented test calls this. It decides which statements run, and notes what happened."""

    def __init__(
        self,
        statements: Sequence[Statement],
        selection: Selection | None,
        on_error: Callable[[Place, BaseException], None],
        on_enter: Callable[[Place], None],
    ) -> None:
        self.visited: dict[Place, float] = {}
        """With the seconds spent there."""
        self.loops: dict[Statement, Loop] = {}
        self.frame: FrameType | None = None
        """This is the frame of the test."""
        self._statements = statements
        self._selection = selection
        self._on_error = on_error
        self._on_enter = on_enter
        self._stack: list[tuple[Place, float]] = []
        self._iteration: dict[Statement, int] = {}
        self._raised: dict[int, tuple[BaseException, Place]] = {}

    @property
    def place(self) -> Place | None:
        return self._stack[-1][0] if self._stack else None

    def runs(self, number: int) -> bool:
        statement, self.frame = self._statements[number], sys._getframe(1)
        if self._selection and statement not in self._selection.statements:
            return False
        place = Place(statement, tuple((loop, self._iteration[loop]) for loop in statement.loops()))
        self.visited.setdefault(place, 0.0)
        self._stack.append((place, time.monotonic()))
        return True

    def __enter__(self) -> None:
        self._on_enter(self._stack[-1][0])

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        place, began = self._stack.pop()
        self.visited[place] = time.monotonic() - began
        if error:
            # Clean-up may raise and catch errors of its own while this one is on its way out.
            _, origin = self._raised.setdefault(id(error), (error, place))
            # Looking at the page disturbs it, so that waits until the error is sure to end the test.
            if not place.statement.may_be_caught:
                self._on_error(origin, error)

    async def __aenter__(self) -> None:
        await unblocked(self.__enter__)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await unblocked(lambda: self.__exit__(kind, error, traceback))

    def runs_inlined(self, number: int) -> bool:
        """Run what stands in for that call, and return whether there is any. It binds none of the test's names."""
        __tracebackhide__ = True
        if not (source := self._selection and self._selection.inlined.get(self._statements[number])):
            return False
        frame = sys._getframe(1)
        exec(compile(source, "<inlined>", "exec"), {**frame.f_globals, **frame.f_locals})  # noqa: S102
        return True

    def wants(self, number: int, iteration: int) -> bool:
        kept = self._kept(self._statements[number])
        return kept is None or iteration in kept

    def milliseconds(self, number: int, own: float) -> float:
        return self._selection.times.get(self._statements[number], own) if self._selection else own

    def _kept(self, loop: Statement) -> Sequence[int] | None:
        return self._selection.iterations.get(loop) if self._selection else None

    def items(self, number: int, iterable: Iterable[object]) -> Iterator[object]:
        statement = self._statements[number]
        kept = self._kept(statement)
        loop = self.loops.setdefault(statement, Loop(sliceable=True, listable=True))
        loop.listable &= _only_views_containers(iterable, self.frame)
        loop.sliceable &= type(iterable) in (list, tuple, range, str)
        size = len(iterable) if isinstance(iterable, list | tuple | range | dict | str) else 0
        loop.length = max(loop.length, size)
        for iteration, item in enumerate(iterable):
            loop.length = max(loop.length, iteration + 1)
            # A slice is a copy, and would not see what the loop does to its own list.
            if isinstance(iterable, list) and len(iterable) != size:
                loop.sliceable = False
            if iteration < 10_000 and is_plain_value(item):
                loop.items[iteration] = item
            if kept is None or iteration in kept:
                self._iteration[statement] = iteration
                yield item
            if kept and iteration >= kept[-1]:
                return


_TRACKER = "_reproseed_tracker_"


class Instrumented:
    def __init__(self, located: Located, config: pytest.Config) -> None:
        self._function = located.function
        original = located.function.__code__
        # A second outline, of a tree that may be cut up. Its statements have the same numbers.
        source = copy.copy(located.source)
        source.tree = ast.parse(source.text)
        outline = Outline(source, source.function(located.path))
        _guard(
            outline.top,
            {statement: number for number, statement in enumerate(outline.statements)},
            located.is_async,
        )
        ast.fix_missing_locations(source.tree)
        rewrite_asserts(source.tree, source.text, located.function, config)
        try:
            module = compile(source.tree, original.co_filename, "exec", dont_inherit=True)
        except SyntaxError as error:
            # Each switch is one more block, and Python limits how deeply they nest.
            raise ReproseedError(
                f"This test cannot be minimized ({error.msg}, line {error.lineno})."
            ) from None
        place = (original.co_name, original.co_firstlineno)
        self._code = next(code for code in _codes_in(module) if (code.co_name, code.co_firstlineno) == place)

    @contextmanager
    def running(self, tracker: Tracker) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self._function, "__code__", self._code)
            patch.setitem(self._function.__globals__, _TRACKER, tracker)
            yield


def _guard(suite: Suite, numbers: Mapping[Statement, int], is_async: bool) -> None:
    guarded = {}
    for statement in suite.statements:
        number = numbers[statement]
        for inner in statement.suites:
            _guard(inner, numbers, is_async)
        node = statement.node
        if statement.is_loop and isinstance(node, ast.For):
            if isinstance(display := node.iter, ast.List | ast.Tuple) and is_plain_display(display):
                # The emitted list lacks the other elements, so their calls must not be made here either.
                display.elts = [
                    ast.IfExp(_call("wants", ast.Constant(number), ast.Constant(n)), item, ast.Constant(None))
                    for n, item in enumerate(display.elts)
                ]
            node.iter = ast.copy_location(_call("items", ast.Constant(number), node.iter), node.iter)
        if (own := statement.milliseconds) and (call := statement.call):
            tuned = _call("milliseconds", ast.Constant(number), own)
            call.args = [tuned if argument is own else argument for argument in call.args]
            for keyword in call.keywords:
                keyword.value = tuned if keyword.value is own else keyword.value
        if (call := statement.call) and isinstance(node, ast.Expr) and node.value is call:
            instead = ast.copy_location(_call("runs_inlined", ast.Constant(number)), call)
            node.value = ast.copy_location(ast.BoolOp(ast.Or(), [instead, call]), call)
        watched = (ast.AsyncWith if is_async else ast.With)(
            [ast.withitem(ast.Name(_TRACKER, ast.Load()))], statement.nodes
        )
        switch = ast.If(_call("runs", ast.Constant(number)), [ast.copy_location(watched, statement.node)], [])
        guarded[statement.node] = ast.copy_location(switch, statement.node)
    following = {node for statement in suite.statements for node in statement.nodes[1:]}
    suite.nodes[:] = [guarded.get(node, node) for node in suite.nodes if node not in following]


def _call(method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(_TRACKER, ast.Load()), method, ast.Load()), list(args), [])


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_in(constant)
