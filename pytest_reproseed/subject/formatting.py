"""Lay out an emitted test as ruff does, and tell a change of layout from an edit."""

import ast
import io
import subprocess
import tokenize
from collections.abc import Iterator
from itertools import groupby


def formatted(source: str) -> str:
    """Return the source as `ruff format` writes it by default. A result is never lost for want of that."""
    try:
        from ruff.__main__ import find_ruff_bin

        command = [find_ruff_bin(), "format", "--isolated", "--no-cache", "--stdin-filename=test.py", "-"]
        return subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout.decode()
    except (ImportError, OSError, subprocess.CalledProcessError):
        return source


def without_layout(source: str) -> str:
    """Return the code and the comments, without what formatters and import sorters change.

    `ast.dump` would do for the code if it gave the same text in every version of Python.
    """
    try:
        code = list(_parts(ast.parse(source)))
        tokens = tokenize.generate_tokens(io.StringIO(source).readline)
        comments = sorted("".join(token.string.split()) for token in tokens if token.type == tokenize.COMMENT)
    except (SyntaxError, ValueError, RecursionError, tokenize.TokenError):
        return source
    return "\n".join([*code, *comments])


def _parts(node: object) -> Iterator[str]:
    match node:
        case list():
            for are_imports, run in groupby(node, lambda item: isinstance(item, ast.Import | ast.ImportFrom)):
                if are_imports:
                    yield from sorted(name for statement in run for name in _imported(statement))
                else:
                    yield from (part for item in run for part in _parts(item))
        case ast.Expr(ast.Constant(str(docstring))):
            yield " ".join(docstring.split())
        case ast.Constant(value):
            yield ascii(value)
        case ast.JoinedStr(values):
            # Some versions of Python put empty strings between the parts.
            yield from ("f(", *_parts([part for part in values if getattr(part, "value", None) != ""]), ")")
        case ast.AST():
            yield f"{type(node).__name__}("
            for field, value in sorted(ast.iter_fields(node)):
                if value not in (None, []):
                    yield from (f"{field}=", *_parts(value))
            yield ")"
        case _:
            yield ascii(node)


def _imported(statement: ast.Import | ast.ImportFrom) -> Iterator[str]:
    module = f"{'.' * statement.level}{statement.module}" if isinstance(statement, ast.ImportFrom) else ""
    return (f"import {module}:{name.name} as {name.asname}" for name in statement.names)
