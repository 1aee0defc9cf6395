"""Turn a test that fails on a bug into one that passes for as long as it fails in that way."""

import ast
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from pytest_reproseed.marked.failure import statement_key
from pytest_reproseed.marked.outline import Outline, Statement
from pytest_reproseed.marked.source import Source
from pytest_reproseed.report.comparison import SEPARATOR, UNCUT
from pytest_reproseed.runner.messages import ExpectedException
from pytest_reproseed.scrub.patterns import MASK, tokens
from pytest_reproseed.scrub.redaction import MASKS, redact
from pytest_reproseed.scrub.volatile import ANY_MASK, looks_like_id, normalize
from pytest_reproseed.subject.python_source import literal

Values = Mapping[str, Sequence[str]]

_RAISED = {"AssertionError": "AssertionError", "Failed": "pytest.fail.Exception"}
# Beyond this pytest shortens an operand in its message, by an amount that depends on -v.
_SHOWN_IN_FULL = 28
_CUT_SHORT = re.compile(r"(?m)^assert .*\.\.\..*\Z")
_READABLE = 120
_PLAYWRIGHTS = ("Error", "TimeoutError", "TargetClosedError")
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_LONGEST_SPELLED = 400
"""A longer value is pinned by its hash."""
_WILDCARD = "\ue000"
"""This stands for a part of a text that must not be pinned."""
_LINE = 64
# What can follow an open part, up to the first character that an id or a secret is unlikely to hold.
_UNTIL = re.compile(rf"[\w .:+/=-]{{0,8}}[^{_WILDCARD}]?")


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
        return source.edited([source.dropping(lines, f"{source.indent(lines.start)}{pinned}\n")])
    names = _Names(source)
    pattern, checks = _message(expected.type, values), list(_place_checks(source, failing, expected, names))
    code = [*_origins(values), _first_line(source, failing)][0]
    checks += () if pattern else _value_checks(expected.type, code, values, names)
    arguments = _RAISED.get(expected.type, "Exception") + (f", match={_raw(pattern)}" if pattern else "")
    is_read = re.search(rf"\b{names['raised']}\b", _STRING.sub("", "\n".join(checks)))
    opening = f"with pytest.raises({arguments})" + f" as {names['raised']}" * bool(is_read)
    text = "".join(_inside(opening, source, failing, outermost, checks))
    edited = source.edited([source.dropping(lines, text)])
    return Source("\n".join([edited.text, *_support("\n".join(checks), values, names)]))


def _pinned(source: Source, failing: Statement, values: Values) -> str | None:
    """`assert total == 27` becomes `assert total == 23`, if that can be written."""
    node = failing.node
    if not (len(failing.nodes) == 1 and isinstance(node, ast.Assert) and isinstance(node.test, ast.Compare)):
        return None
    seen = [values.get(name, ()) for name in ("actual", "expected")]
    if [type(operator) for operator in node.test.ops] != [ast.Eq] or "origin" in values:
        return None
    if not all(len(texts) == 1 and _can_be_spelled(texts[0]) for texts in seen):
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


def _origins(values: Values) -> list[str]:
    return [origin.partition(": ")[2] for origin in values.get("origin", ())[:1]]


def _place_checks(
    source: Source, failing: Statement, expected: ExpectedException, names: "_Names"
) -> Iterator[str]:
    raised = names["raised"]
    if expected.type not in _RAISED:
        yield f"assert {raised}.typename == {literal(expected.type)}"
    is_in_a_block = len(list(failing.lineage())) > 1
    places = [_first_line(source, failing)] * is_in_a_block + _origins(expected.values)
    for place in filter(None, map(_hard, places)):
        yield f"assert any({literal(place)} in str(entry.statement) for entry in {raised}.traceback)"


def _inside(
    opening: str, source: Source, failing: Statement, outermost: Statement, checks: Sequence[str]
) -> Iterator[str]:
    indent = source.indent(outermost.line)
    yield f"{indent}{opening}:\n"
    for number in outermost.lines:
        line = source.line(number)
        # A line inside a string must stay as it is.
        deeper = line.strip() and number - 1 in source.line_ends
        yield ("\t" if "\t" in indent else "    ") * bool(deeper) + (
            _hard(line) if number in failing.lines else line
        )
    yield from (f"{indent}{check}\n" for check in checks)


def _first_line(source: Source, statement: Statement) -> str:
    return source.code(statement.node).partition("\n")[0]


def _hard(code: str) -> str:
    """A soft assertion raises only after the test has returned."""
    return code.replace("expect.soft(", "expect(")


def _message(kind: str, values: Values) -> str | None:
    """Return a pattern for the exception's message, if that says all of the values whatever pytest's options."""
    if UNCUT in values:
        return None
    if errors := values.get("error"):
        if any(map(_CUT_SHORT.search, errors)):
            return f"^{_any_of([_cut_short(text) for text in errors])}"
        # Playwright goes on with a log.
        return rf"{_any_of(errors)}\s*(\n|$)" if kind in _PLAYWRIGHTS and all(errors) else None
    actual, expected = values.get("actual", ()), values.get("expected", ())
    if actual and all(re.match(r"(not )?to ", text) for text in expected):
        return rf"Actual value: {_any_of(actual)} ?(\n|$)" if max(map(len, actual)) <= _READABLE else None
    if actual and all(len(text) <= _SHOWN_IN_FULL and _is_scalar(text) for text in [*actual, *expected]):
        left, right = _any_of(actual), _any_of(expected)
        return rf"(?<![\w.-])({left} ([!=<>]+|is( not)?) {right}|{right} (not )?in {left})(?![\w.])"
    return None


def _cut_short(message: str) -> str:
    """How much of the middle pytest leaves out depends on -v."""
    start, word, values = message.rpartition("assert ")
    return start + word + re.sub(r"\w*\.\.\.\w*", MASK, values)


def _value_checks(kind: str, code: str, values: Values, names: "_Names") -> Iterator[str]:
    """Yield the lines that pin what no pattern can. `code` is the statement that raised."""
    actual, expected, raised = names["actual"], names["expected"], names["raised"]
    if UNCUT in values:
        named = re.match(r"assert not (\w+)\s*(,|#|$)", code)
        yield f"{actual} = {names['negated_value']}({raised}{f', {literal(named[1])}' if named else ''})"
        pinned = {actual: values[UNCUT]}
    elif any(values.get("error", ())):
        # pytest goes on to print every object involved.
        explained = '.partition("\\n + ")[0]' * (kind == "AssertionError")
        yield f"{names['message']} = str({raised}.value){explained}.strip()"
        pinned = {names["message"]: values["error"]}
    elif "actual" not in values:
        return
    elif "origin" not in values and not re.search(r"^assert\b|\bassert[A-Z]", code):
        yield f"{actual} = {names['actual_value_in']}({raised})"
        pinned = {actual: values["actual"]}
    else:
        yield f"{actual}, {expected} = {_operands(code, values, names)}"
        pinned = {actual: values["actual"], expected: values["expected"]}
    for name, variants in pinned.items():
        yield from _pinning(name, variants, names["masked"], names["digest"])


def _operands(code: str, values: Values, names: "_Names") -> str:
    if not re.match(r"assert\b", code) and re.search(r"\bassert[A-Z]", code):
        return f"{names['operands_of']}({names['raised']})"
    made = 1 + min(_STRING.sub("", values[name][0]).count(SEPARATOR) for name in ("actual", "expected"))
    kept = names["failed_comparisons"]
    return f"{kept}[-1]" if made == 1 else f"map({literal(SEPARATOR)}.join, zip(*{kept}[-{made}:]))"


class _Names(dict[str, str]):
    """It has a spelling for each name that we add, which the module does not use."""

    def __init__(self, source: Source) -> None:
        nodes = list(ast.walk(source.tree))
        self._taken = {
            str(getattr(node, key, "")) for node in nodes for key in ("id", "arg", "name", "asname")
        }

    def __missing__(self, name: str) -> str:
        return next(free for free in (name + "_" * count for count in range(99)) if free not in self._taken)


def _support(checks: str, values: Values, names: _Names) -> Iterator[str]:
    """Yield the definitions that those checks need."""
    code = _STRING.sub("", checks)
    texts = [text for name, text in _SUPPORT.items() if re.search(rf"\b{names[name]}[(\[]", code)]
    shown = (_STRING.sub("", text) for name in ("actual", "expected", UNCUT) for text in values.get(name, ()))
    if any(re.search(r"\{[^:]+\}", text) for text in shown) and "repr(" in "".join(texts):
        texts = [*(text.replace("repr(", "ordered_repr(") for text in texts), _SUPPORT["ordered_repr"]]
    for text in texts:
        yield re.sub(rf"\b(?:{'|'.join(_SUPPORT)})\b", lambda found: names[found[0]], text)


def _any_of(texts: Sequence[str]) -> str:
    patterns = sorted({".+".join(map(_escaped, _with_wildcards(text).split(_WILDCARD))) for text in texts})
    return patterns[0] if len(patterns) == 1 else f"({'|'.join(patterns)})"


def _can_be_spelled(text: str) -> bool:
    return len(text) <= _LONGEST_SPELLED and _is_literal(text) and _WILDCARD not in _with_wildcards(text)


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


# Holding a text to what the replays saw, but for its secrets and the parts that vary


def _with_wildcards(text: str) -> str:
    """An id may vary even if all replays shared it, since another process may make another."""
    words = tokens(ANY_MASK.sub(_WILDCARD, MASKS.sub(_WILDCARD, redact(text))))
    text = "".join(_WILDCARD if looks_like_id(word) or _is_a_moment(word) else word for word in words)
    return re.sub(rf"{_WILDCARD}(?:[ .:-]?{_WILDCARD})+", _WILDCARD, text)


def _is_a_moment(word: str) -> bool:
    return ":" in word and normalize(word) != word


def _pinning(name: str, variants: Sequence[str], masked: str, digest: str) -> Iterator[str]:
    """Yield the lines that check the variable `name`. The last two arguments name the emitted functions."""
    texts = sorted(set(map(_with_wildcards, variants)))
    for (after, until), repeats in groupby(_closing(texts)):
        line = f"{name} = {masked}({name}, after={_raw(after)}, until={_raw(until)})"
        times = len(list(repeats))
        yield from [line] if times == 1 else [f"for _ in range({times}):", f"    {line}"]
    if max(map(len, texts)) > _LONGEST_SPELLED:
        yield f"# It has {len(texts[0])} characters, and begins {literal(texts[0][:40])}"
        name, texts = f"{digest}({name})", [_digest(text) for text in texts]
    if len(texts) > 1:
        yield f"assert {name} in {literal(texts)}"
    elif len(texts[0]) <= _LINE:
        yield f"assert {name} == {literal(texts[0])}"
    else:
        pieces = re.findall(rf"(?s).{{1,{_LINE}}}(?:(?<=\s)|\Z)|.{{1,{_LINE}}}", texts[0])
        yield from [f"assert {name} == (", *(f"    {literal(piece)}" for piece in pieces), ")"]


def _closing(texts: list[str]) -> Iterator[tuple[str, str]]:
    """Mask the open parts in place, as the emitted test will, and yield what stands before and after each."""
    while text := next((text for text in texts if _WILDCARD in text), None):
        place = text.index(_WILDCARD)
        until = _escaped(_UNTIL.findall(text[place + 1 : place + 10])[0]) or "$"
        # The shortest context serves the most rows of a list, but it must not fit anything that is to be pinned.
        for width in (4, 8, 12, 16, 32, 64, 128):
            after = "^" * (width > place) + _escaped(text[max(0, place - width) : place])
            pattern = re.compile(f"(?s)(?<={after}).+?(?={until})")
            if {found for text in texts for found in pattern.findall(text)} <= {_WILDCARD, MASK}:
                break
        before, texts[:] = texts[:], [pattern.sub(MASK, text) for text in texts]
        assert texts != before
        yield after, until


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _escaped(text: str) -> str:
    """Escape less than `re.escape` does, so that people can read it."""
    text = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _raw(pattern: str) -> str:
    return 'r"' + pattern.replace('"', r"\"") + '"'


# A defect test may carry these, so that it needs nothing but pytest. Each reads a value as `marked.failure` does, and
# imports for itself, which leaves the module's imports in their order.
_SUPPORT = {
    "failed_comparisons": '''
failed_comparisons = []


@pytest.fixture(autouse=True)
def keeping_operands(request):
    """pytest's message cuts long values short, so they are taken from its hook."""

    class Keeper:
        def pytest_assertrepr_compare(self, op, left, right):
            pair = (right, left) if op in ("in", "not in") else (left, right)
            failed_comparisons.append([repr(value) for value in pair])

    request.config.pluginmanager.register(keeper := Keeper())
    yield
    request.config.pluginmanager.unregister(keeper)
''',
    "operands_of": '''
def operands_of(raised):
    """Return what unittest has compared, since its message cuts long values short."""
    frames = (entry.locals for entry in raised.traceback)
    seen = [names for names in frames if {"first", "second"} <= set(names)][-1]
    return [repr(value) for value in (seen["first"], seen["second"])]
''',
    "actual_value_in": '''
def actual_value_in(raised):
    """Return what Playwright has found."""
    import re

    ending = r" ?(\\nError: |\\nCall log:|\\nAria snapshot:|\\Z)"
    return re.search(rf"(?s)\\nActual value: (.*?){ending}", str(raised.value))[1]
''',
    "negated_value": '''
def negated_value(raised, name=None):
    """Return the value of `assert not value`, which pytest's message may cut short."""
    frame = raised.traceback[-1].frame
    seen = {**frame.f_globals, **frame.f_locals}
    if not name:
        # pytest numbers the parts of an assertion, and the last is the whole.
        parts = [key for key in seen if "@py_assert" in key and seen[key] is not None]
        name = sorted(parts, key=lambda key: int(key[10:]))[-2]
    return repr(seen[name])
''',
    "ordered_repr": '''
def ordered_repr(value):
    """The order of a set changes from process to process."""
    if isinstance(value, (set, frozenset)) and value:
        return "{" + ", ".join(sorted(map(ordered_repr, value))) + "}"
    if type(value) is dict:
        pairs = (f"{key!r}: {ordered_repr(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(ordered_repr, value)) + "]"
    if type(value) is tuple:
        return f"({', '.join(map(ordered_repr, value))}{',' * (len(value) == 1)})"
    return repr(value)
''',
    "masked": '''
def masked(text, after, until):
    """Leave out a part that is secret, or that differs from run to run."""
    import re

    return re.sub(f"(?s)(?<={after}).+?(?={until})", "<*>", text)
''',
    "digest": '''
def digest(text):
    """Stand for a value that is too long to spell out."""
    import hashlib

    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
''',
}
