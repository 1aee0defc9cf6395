"""Find what a failed `assert` demands of each pair of operands. pytest tells the operator, but not a `not` before it."""

import ast
import linecache
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import FrameType
from typing import NamedTuple

from pytest_reproseed.report.comparison import SEPARATOR, SWAPPED, UNKNOWN
from pytest_reproseed.runner.internals import parts_of_the_assertion

_OPPOSITES = {"==": "!=", "is": "is not", "in": "not in"}
_OPPOSITES |= {opposite: operator for operator, opposite in _OPPOSITES.items()}
_FROM_THE_RIGHT = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "in": "containing", "not in": "not containing"}
# pytest does not explain the comparisons inside these.
_UNEXPLAINED = ast.Lambda | ast.IfExp | ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp


class Compared(NamedTuple):
    operator: str
    left: str
    right: str

    @property
    def operands(self) -> tuple[str, str]:
        """Return the one that is stored as actual, and the one that is stored as expected."""
        return (self.right, self.left) if self.operator.endswith("in") else (self.left, self.right)


def reading_of(made: Sequence[Compared], frame: FrameType, line: int) -> str:
    """Return the fact that `report.comparison` reads, for the comparisons of the assertion on that line."""
    test = _test_at(frame, line)
    written = list(_comparisons(test, True)) if test else []
    # Nested `and` and `or` can skip a comparison in the middle, so that those made cannot be told apart.
    nested = test and sum(isinstance(node, ast.BoolOp) for node in ast.walk(test)) > 1
    if len(written) < len(made) or (nested and len(written) > len(made)):
        return UNKNOWN
    return SEPARATOR.join(_reading(compared, *place) for compared, place in zip(made, written, strict=False))


def negated_value(frame: FrameType, line: int) -> object:
    """Return the value of `assert not value`, or None if the assertion on that line is another."""
    match _test_at(frame, line):
        case ast.UnaryOp(ast.Not(), ast.Name(name)):
            return {**frame.f_globals, **frame.f_locals}.get(name)
        case ast.UnaryOp(ast.Not(), operand) if not isinstance(operand, ast.BoolOp):
            values = parts_of_the_assertion(frame)
            return values[-2] if len(values) > 1 else None
    return None


def _test_at(frame: FrameType, line: int) -> ast.expr | None:
    return _test_in("".join(linecache.getlines(frame.f_code.co_filename)), line)


@lru_cache(maxsize=8)
def _test_in(source: str, line: int) -> ast.expr | None:
    try:
        asserts = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assert)]
    except (SyntaxError, ValueError):
        return None
    here = [node.test for node in asserts if node.lineno <= line <= (node.end_lineno or node.lineno)]
    return here[0] if len(here) == 1 else None


def _comparisons(node: ast.AST, must_hold: bool | None) -> Iterator[tuple[ast.Compare, bool | None]]:
    """Yield each with whether it must hold, which is unknown for one that is an argument or an operand."""
    inner = must_hold if isinstance(node, ast.BoolOp) else None
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not) and must_hold is not None:
        inner = not must_hold
    for child in () if isinstance(node, _UNEXPLAINED) else ast.iter_child_nodes(node):
        yield from _comparisons(child, inner)
    if isinstance(node, ast.Compare):
        yield node, must_hold


def _reading(compared: Compared, node: ast.Compare, must_hold: bool | None) -> str:
    is_chain = len(node.ops) > 1
    if must_hold is None or (is_chain and not must_hold):
        return UNKNOWN
    left, right = node.left, node.comparators[0]
    # Of a chain, pytest tells only the link that failed.
    is_first_link = not is_chain or ast.unparse(left) == compared.left
    is_membership = compared.operator.endswith("in")
    if is_membership:
        is_about_the_right = not _is_constant(right) or _is_constant(left)
    else:
        is_about_the_right = is_first_link and _is_constant(left) and not _is_constant(right)
    operator = compared.operator if must_hold else _OPPOSITES.get(compared.operator, compared.operator)
    # Sets and NaN can be neither less nor greater, so `not <` is not `>=`.
    negation = "not " * (not must_hold and compared.operator not in _OPPOSITES)
    operator = _FROM_THE_RIGHT.get(operator, operator) if is_about_the_right else operator
    return SWAPPED * (is_about_the_right != is_membership) + negation + operator


def _is_constant(node: ast.expr) -> bool:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.isupper()
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
            return all(map(_is_constant, items))
        case ast.Dict(values=items):
            return all(map(_is_constant, items))
        case ast.UnaryOp(operand=operand):
            return _is_constant(operand)
    return isinstance(node, ast.Constant)
