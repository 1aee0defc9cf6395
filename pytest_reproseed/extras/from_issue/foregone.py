"""Failures that no change to the project could prevent."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

_CATCHING = re.compile("raises|suppress", re.IGNORECASE)
_PURE = {"len", "str", "int", "bool", "float", "abs", "sum", "min", "max", "sorted", "repr", "any", "all"}


def foregone_failures(module: ast.Module) -> Iterator[tuple[int, str]]:
    for test in ast.walk(module):
        if isinstance(test, ast.FunctionDef) and test.name.startswith("test"):
            fixed = _constants(module)
            for statement in _always_reached(test.body):
                if _fails_regardless(statement, fixed):
                    yield statement.lineno, "whether this fails does not depend on the project"


def _always_reached(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """`assert False` in an `except`, or after an `if` that returns, is an ordinary way to fail."""
    for statement in body:
        if isinstance(statement, ast.If) and isinstance(statement.test, ast.Constant):
            yield from _always_reached(statement.body if statement.test.value else statement.orelse)
        # A `raise` in a `with` is how a context manager of the project's is tested.
        if isinstance(statement, ast.With) and not _CATCHING.search(ast.unparse(statement.items[-1])):
            yield from (one for one in _always_reached(statement.body) if not isinstance(one, ast.Raise))
        yield statement
        defines = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        if not defines and any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return


def _fails_regardless(statement: ast.stmt, fixed: set[str]) -> bool:
    if isinstance(statement, ast.Assert):
        return _is_constant(statement.test, fixed)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return ast.unparse(statement.value.func) in ("pytest.fail", "fail", "self.fail")
    return isinstance(statement, ast.Raise)


def _is_constant(expression: ast.expr, fixed: set[str]) -> bool:
    if isinstance(expression, ast.BoolOp) and isinstance(expression.op, ast.And):
        return any(_is_constant(one, fixed) for one in expression.values)
    return all(node.id in fixed for node in ast.walk(expression) if isinstance(node, ast.Name))


def _constants(module: ast.Module) -> set[str]:
    """Names that are given an immutable literal once. A list could be filled by the project."""
    bound: Counter[str] = Counter()
    literal = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound[node.id] += 1
        elif isinstance(node, ast.arg):
            bound[node.arg] += 1
        elif isinstance(node, ast.alias):
            bound[node.asname or node.name] += 1
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            bound[node.name] += 1
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            literal |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    return {name for name in literal if bound[name] == 1} | (_PURE - bound.keys())
