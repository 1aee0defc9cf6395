"""Write Python source: a user's text as literals, lines by their numbers, and the layout that ruff gives it."""

import ast
import io
import re
import subprocess
import textwrap
import tokenize
import unicodedata
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import groupby


def literal(value: object) -> str:
    if isinstance(value, str):
        written = repr(value)
        return written if '"' in value or written[0] == '"' else f'"{written[1:-1]}"'
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    return repr(value)


def arguments(args: Sequence[object], options: Mapping[str, object]) -> str:
    named = (f"{name}={literal(value)}" for name, value in options.items() if value is not None)
    return ", ".join([*map(literal, args), *named])


def docstring(paragraphs: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        plain = "".join(char if char.isprintable() and char != "\\" else repr(char)[1:-1] for char in text)
        return re.sub(r'"(?="")', r'\\"', plain)

    def filled(line: str) -> str:
        hanging = "    " if line.startswith(" ") else ""
        return textwrap.fill(
            escaped(line), 85, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )

    return '"""' + "\n\n".join("\n".join(map(filled, text.split("\n"))) for text in paragraphs) + '\n"""\n'


def identifier(text: str) -> str:
    """The part of a function or module name that stands for `text`."""
    # Python reads names in this form, and a file's name may have 255 bytes.
    letters = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).lower())
    name = re.sub("_+", "_", "".join(char if f"_{char}".isidentifier() else "_" for char in letters))
    return name.strip("_").encode()[:80].decode(errors="ignore")


def lines_of(source: str) -> list[str]:
    """Split as Python does. `str.splitlines` also splits at form feeds and the like."""
    return io.StringIO(source, newline=None).readlines()


def span(node: ast.stmt) -> range:
    """The statement's line numbers, decorators included."""
    first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
    return range(first, (node.end_lineno or node.lineno) + 1)


def drop_lines(source: str, gone: Container[int]) -> str:
    return "".join(line for number, line in enumerate(lines_of(source), 1) if number not in gone)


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
