"""Every way to break an app with one mechanical change. The fix is to take that change back."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass

_SWAPS: dict[type, tuple[type, ...]] = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.Is: (ast.IsNot,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
}


@dataclass(frozen=True)
class Mutant:
    change: str
    source: str


def mutants_of(source: str) -> Iterator[Mutant]:
    """Constructors are left alone, since a test whose fixture fails has nothing to minimize."""
    lines = source.encode().splitlines(keepends=True)
    for method in ast.walk(ast.parse(source)):
        if not isinstance(method, ast.FunctionDef) or method.name == "__init__":
            continue
        for node in ast.walk(method):
            for other in _replacements(node):
                assert isinstance(node, ast.stmt | ast.expr) and node.end_lineno
                before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
                after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
                text = ast.unparse(other)
                written = f"({text})" if isinstance(other, ast.expr) else text
                change = f"line {node.lineno}: `{ast.unparse(node)}` becomes `{text}`"
                yield Mutant(change, before.decode() + written + after.decode())


def _replacements(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Delete):
        yield ast.Pass()
    if isinstance(node, ast.Compare):
        for operator in _SWAPS.get(type(node.ops[0]), ()):
            yield ast.Compare(node.left, [operator(), *node.ops[1:]], node.comparators)
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        for operator in _SWAPS.get(type(node.op), ()):
            other = copy.copy(node)
            other.op = operator()
            yield other
