"""Turn a test that fails on a bug into one that passes for as long as it fails in that way."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence

from pytest_reproseed.marked.failure import statement_key
from pytest_reproseed.marked.outline import Outline, Statement
from pytest_reproseed.marked.source import Source
from pytest_reproseed.runner.messages import ExpectedException
from pytest_reproseed.scrub.patterns import MASK, tokens
from pytest_reproseed.scrub.volatile import ANY_MASK, looks_like_id
from pytest_reproseed.subject.python_source import literal

Values = Mapping[str, Sequence[str]]

_RAISED = {"AssertionError": "AssertionError", "Failed": "pytest.fail.Exception"}
# Beyond this pytest shortens an operand in its message, by an amount that depends on -v.
_SHOWN_IN_FULL = 28


def asserting_the_bug(source: Source, expected: ExpectedException) -> Source:
    outline = Outline(source, source.function(expected.path))
    alike = [
        statement for statement in outline.statements if statement_key(statement.text) == expected.statement
    ]
    *_, outermost = (failing := alike[-1]).lineage()
    values = expected.values
    pinned = failing is outermost and expected.type == "AssertionError" and _pinned(source, failing, values)
    # What came after the failure never ran, and may need what the failing statement would have done.
    lines = range(outermost.lines.start, outline.top.statements[-1].lines.stop)
    if pinned:
        text = f"{source.indent(lines.start)}{pinned}\n"
    else:
        text = "".join(_raising(source, failing, outermost, expected.type, values))
    return source.edited([source.dropping(lines, text)])


def _pinned(source: Source, failing: Statement, values: Values) -> str | None:
    """`assert total == 27` becomes `assert total == 23`, if that can be written."""
    node = failing.node
    if not (len(failing.nodes) == 1 and isinstance(node, ast.Assert) and isinstance(node.test, ast.Compare)):
        return None
    seen = [values.get(name, ()) for name in ("actual", "expected")]
    if [type(operator) for operator in node.test.ops] != [ast.Eq] or "origin" in values:
        return None
    if not all(len(texts) == 1 and _is_literal(texts[0]) and not _may_vary(texts[0]) for texts in seen):
        return None
    # Either side may be the app's, so each one that is computed is held to its value.
    sides = [
        (source.segment(side) if _is_atom(side) else f"({source.segment(side)})", _spelled(value))
        for side, (value,) in zip([node.test.left, *node.test.comparators], seen, strict=True)
        if not _is_literal(side)
    ]
    if not sides or any(value in ("None", "True", "False") for _, value in sides):
        return None
    return f"\n{source.indent(failing.line)}".join(f"assert {side} == {value}" for side, value in sides)


def _raising(
    source: Source, failing: Statement, outermost: Statement, kind: str, values: Values
) -> Iterator[str]:
    indent = source.indent(outermost.line)
    checks = [] if kind in _RAISED else [f"raised.typename == {literal(kind)}"]
    places = [] if failing is outermost else [_first_line(source, failing)]
    places += [origin.partition(": ")[2] for origin in values.get("origin", ())[:1]]
    for place in filter(None, map(_hard, places)):
        checks.append(f"any({literal(place)} in str(entry.statement) for entry in raised.traceback)")
    match = f", match={_raw(pattern)}" if (pattern := _message(values)) else ""
    yield f"{indent}with pytest.raises({_RAISED.get(kind, 'Exception')}{match}){' as raised' * bool(checks)}:\n"
    for number in outermost.lines:
        line = source.line(number)
        # A line inside a string must stay as it is.
        deeper = line.strip() and number - 1 in source.line_ends
        yield ("\t" if "\t" in indent else "    ") * bool(deeper) + (
            _hard(line) if number in failing.lines else line
        )
    yield from (f"{indent}assert {check}\n" for check in checks)


def _first_line(source: Source, statement: Statement) -> str:
    return source.code(statement.node).partition("\n")[0]


def _hard(code: str) -> str:
    """A soft assertion raises only after the test has returned."""
    return code.replace("expect.soft(", "expect(")


def _message(values: Values) -> str | None:
    """Return a pattern for what the exception says of the values, whatever pytest's options."""
    if "error" in values:
        first_lines = [text.partition("\n")[0] for text in values["error"]]
        plain = all(line and not line.startswith("assert ") for line in first_lines)
        return _any_of(first_lines) if plain else None
    actual, expected = values.get("actual", ()), values.get("expected", ())
    if actual and all(re.match(r"(not )?to ", text) for text in expected):
        return rf"Actual value: {_any_of(actual)} ?(\n|$)"
    if actual and all(len(text) <= _SHOWN_IN_FULL and _is_scalar(text) for text in [*actual, *expected]):
        left, right = _any_of(actual), _any_of(expected)
        return rf"(?<![\w.-])({left} ([!=<>]+|is( not)?) {right}|{right} (not )?in {left})(?![\w.])"
    return None


def _any_of(texts: Sequence[str]) -> str:
    def pattern(text: str) -> str:
        words = tokens(ANY_MASK.sub(MASK, text))
        return "".join(".+" if _may_vary(word) else _escaped(word) for word in words)

    patterns = sorted(set(map(pattern, texts)))
    return patterns[0] if len(patterns) == 1 else f"({'|'.join(patterns)})"


def _escaped(word: str) -> str:
    """Escape less than `re.escape` does, so that people can read it."""
    word = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", word)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in word)


def _may_vary(text: str) -> bool:
    """An id may vary even if all replays shared it, since another process may make another."""
    return bool(ANY_MASK.search(text)) or any(map(looks_like_id, tokens(text)))


def _raw(pattern: str) -> str:
    return 'r"' + pattern.replace('"', r"\"") + '"'


def _spelled(text: str) -> str:
    value = ast.literal_eval(text)
    return literal(value) if isinstance(value, str) else text


def _is_atom(node: ast.expr) -> bool:
    simple = isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.BinOp)
    bracketed = isinstance(node, ast.List | ast.ListComp | ast.Dict | ast.DictComp | ast.Set | ast.SetComp)
    return bracketed or (simple and node.lineno == node.end_lineno)


def _is_literal(code: str | ast.expr) -> bool:
    try:
        ast.literal_eval(code)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return False
    # The repr of a list that holds itself.
    return not (isinstance(code, str) and "[...]" in code)


def _is_scalar(text: str) -> bool:
    return _is_literal(text := ANY_MASK.sub("1", text)) and text[0] not in "[({"
