"""Write the statements of a helper or a page object's method as the test itself would have them."""

import ast
import builtins
import copy
import inspect
import textwrap
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType, FunctionType, ModuleType

from pytest_reproseed.marked.names import names_of
from pytest_reproseed.marked.source import Located, is_docstring
from pytest_reproseed.subject.protocol import InnerStep

# A branch or a loop on an argument would read badly once the argument stands in its place.
_PLAIN = (ast.Expr, ast.Assign, ast.AnnAssign, ast.Assert, ast.With)
_NOT_MOVABLE = (
    ast.Return,
    ast.Yield,
    ast.YieldFrom,
    ast.Await,
    ast.Global,
    ast.Nonlocal,
    ast.Import,
    ast.ImportFrom,
)
_HAS_ITS_OWN_NAMES = (ast.Lambda, ast.comprehension, ast.FunctionDef, ast.ClassDef)
_MISSING = object()


@dataclass(frozen=True)
class Callee:
    function: FunctionType
    is_method: bool


def callee_of(call: ast.Call, frame: FrameType) -> Callee | None:
    """Return the Python function that the call is about to reach. No property is run to find it."""

    def value_of(node: ast.expr) -> object:
        if isinstance(node, ast.Name):
            return frame.f_locals.get(node.id, frame.f_globals.get(node.id))
        if isinstance(node, ast.Attribute):
            return inspect.getattr_static(value_of(node.value), node.attr, None)
        return None

    if not isinstance(function := value_of(call.func), FunctionType):
        return None
    if not isinstance(call.func, ast.Attribute) or isinstance(owner := value_of(call.func.value), ModuleType):
        return Callee(function, is_method=False)
    is_method = getattr(type(owner), call.func.attr, None) is function
    return Callee(function, is_method=True) if is_method else None


def inner_steps(
    call: ast.Call, callee: Callee, test: Located, root: Path, *, uses_the_page: bool
) -> list[InnerStep]:
    """Return none unless the callee is part of the suite, and its arguments can stand in for its parameters."""
    function, file = callee.function, Path(callee.function.__code__.co_filename)
    is_local = file.is_relative_to(root) and not any(part.endswith("-packages") for part in file.parts)
    # The app's own functions are what is being tested, and stay whole.
    if not (function.__globals__ is test.function.__globals__ or (is_local and uses_the_page)):
        return []
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    except (OSError, SyntaxError):
        return []
    if not isinstance(node, ast.FunctionDef) or node.decorator_list or function.__closure__:
        return []
    body = [statement for statement in node.body if not is_docstring(statement)]
    if body and isinstance(last := body[-1], ast.Return):
        body[-1:] = [ast.Expr(last.value)] if isinstance(last.value, ast.Call) else []
    own, _ = names_of(part for statement in body for part in ast.walk(statement))
    if (arguments := _arguments(call, callee)) is None or not own.isdisjoint(arguments):
        return []
    taken = set().union(*names_of(part for statement in test.node.body for part in ast.walk(statement)))
    taken |= set(inspect.signature(test.function).parameters)
    local = set(test.function.__code__.co_varnames) | set(test.function.__code__.co_cellvars)

    def is_the_same(name: str) -> bool:
        here, there = (
            scope.get(name, getattr(builtins, name, _MISSING))
            for scope in (test.function.__globals__, function.__globals__)
        )
        return here is there and name not in local

    steps = []
    for statement in body:
        bound, used = names_of(ast.walk(statement))
        can_stand = (
            _reads_well(statement, arguments)
            and bound.isdisjoint(taken)
            and all(map(is_the_same, used - own - set(arguments)))
        )
        moved = _Substitution(arguments).visit(copy.deepcopy(statement))
        texts = (ast.unparse(moved), ast.unparse(_without_targets(moved))) if can_stand else ("", "")
        steps.append(InnerStep(*texts, frozenset(bound), frozenset(used & own)))
    return steps


def _without_targets(statement: ast.stmt) -> ast.stmt:
    match statement:
        case ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, ast.expr() as value):
            return ast.Expr(value)
        case ast.With(items):
            for item in items:
                item.optional_vars = None
    return statement


def _arguments(call: ast.Call, callee: Callee) -> dict[str, ast.expr] | None:
    """Return each parameter's value, if all of them can be written twice or not at all without a difference."""
    signature = inspect.signature(callee.function)
    given = [call.func.value] if callee.is_method and isinstance(call.func, ast.Attribute) else []
    try:
        bound = signature.bind(
            *given, *call.args, **{str(option.arg): option.value for option in call.keywords}
        )
    except TypeError:
        return None
    bound.apply_defaults()
    values = {
        name: ast.Constant(value) if value is None or type(value) in (str, int, float, bool) else value
        for name, value in bound.arguments.items()
    }
    return values if all(map(_is_simple, values.values())) else None


def _is_simple(value: object) -> bool:
    return isinstance(value, ast.Constant | ast.Name) or (
        isinstance(value, ast.Attribute) and _is_simple(value.value)
    )


def _reads_well(statement: ast.stmt, parameters: Collection[str]) -> bool:
    parts = list(ast.walk(statement))
    return (
        all(isinstance(part, _PLAIN) for part in parts if isinstance(part, ast.stmt))
        and not any(isinstance(part, _NOT_MOVABLE) for part in parts)
        and not any(isinstance(part, ast.Attribute) and part.attr.startswith("_") for part in parts)
        and not any(
            isinstance(part, _HAS_ITS_OWN_NAMES)
            or (isinstance(part, ast.IfExp) and not names_of(ast.walk(part.test))[1].isdisjoint(parameters))
            for part in parts
        )
    )


class _Substitution(ast.NodeTransformer):
    def __init__(self, arguments: Mapping[str, ast.expr]) -> None:
        self._arguments = arguments

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return copy.deepcopy(self._arguments.get(node.id, node))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        """A constant becomes part of the text, so that f"Add {name}" reads "Add Mug"."""
        self.generic_visit(node)
        for place, part in enumerate(node.values):
            match part:
                case ast.FormattedValue(ast.Constant(value), -1, None):
                    node.values[place] = ast.Constant(format(value))
        texts = [str(part.value) for part in node.values if isinstance(part, ast.Constant)]
        return ast.Constant("".join(texts)) if len(texts) == len(node.values) else node
