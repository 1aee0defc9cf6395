"""Python source as numbered lines."""

import ast
import io
from collections.abc import Container


def lines_of(source: str) -> list[str]:
    """Split as Python does. `str.splitlines` also splits at form feeds and the like."""
    return io.StringIO(source, newline=None).readlines()


def span(node: ast.stmt) -> range:
    """The statement's line numbers, decorators included."""
    first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
    return range(first, (node.end_lineno or node.lineno) + 1)


def drop_lines(source: str, gone: Container[int]) -> str:
    return "".join(line for number, line in enumerate(lines_of(source), 1) if number not in gone)
