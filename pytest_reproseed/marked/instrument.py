"""Compile the test once, with a switch in front of every statement.

Only the function's code object is swapped, so its decorators, defaults and line numbers stay as they
are, and the file is never touched.
"""

import ast
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

import pytest
from _pytest.assertion.rewrite import rewrite_asserts

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.marked.locate import Located
from pytest_reproseed.marked.outline import Outline, Statement, Suite
from pytest_reproseed.marked.source import is_plain_display
from pytest_reproseed.marked.tracker import Tracker

_TRACKER = "_reproseed_tracker_"


class Instrumented:
    def __init__(self, located: Located, config: pytest.Config) -> None:
        self._function = located.function
        original = located.function.__code__
        # A second outline, of a tree that may be cut up. Its statements have the same numbers.
        source = copy.copy(located.source)
        source.tree = ast.parse(source.text)
        outline = Outline(source, source.function(located.path))
        _guard(outline.top, outline.statements)
        ast.fix_missing_locations(source.tree)
        if "@pytest_ar" in located.function.__globals__:
            rewrite_asserts(source.tree, source.text.encode(), original.co_filename, config)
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


def _guard(suite: Suite, statements: list[Statement]) -> None:
    guarded = {}
    for statement in suite.statements:
        number = statements.index(statement)
        for inner in statement.suites:
            _guard(inner, statements)
        if statement.is_loop and isinstance(node := statement.node, ast.For):
            if isinstance(display := node.iter, ast.List | ast.Tuple) and is_plain_display(display):
                # The emitted list lacks the other elements, so their calls must not be made here either.
                display.elts = [
                    ast.IfExp(_call("wants", ast.Constant(number), ast.Constant(n)), one, ast.Constant(None))
                    for n, one in enumerate(display.elts)
                ]
            node.iter = ast.copy_location(_call("items", ast.Constant(number), node.iter), node.iter)
        watched = ast.With([ast.withitem(ast.Name(_TRACKER, ast.Load()))], statement.nodes)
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
