"""Edit a test's markers for the emitted file: one parameter set, and nothing that retries or minimizes."""

import ast
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pytest

from pytest_reproseed.marked.source import Edit, Source, is_plain_display, is_plain_value

RETRIES_AND_OURS = ("reproseed", "flaky", "retry", "repeat")


def marker_name(node: ast.expr) -> str | None:
    called = node.func if isinstance(node, ast.Call) else node
    if isinstance(called, ast.Attribute) and ast.unparse(called.value).rpartition(".")[2] == "mark":
        return called.attr
    return "flaky" if isinstance(called, ast.Name) and called.id == "flaky" else None


def without_markers(source: Source, names: Collection[str]) -> Source:
    aliases = {
        target.id
        for node in source.tree.body
        if isinstance(node, ast.Assign) and marker_name(node.value) in names
        for target in node.targets
        if isinstance(target, ast.Name)
    }

    def unwanted(node: ast.expr) -> bool:
        return marker_name(node) in names or (isinstance(node, ast.Name) and node.id in aliases)

    edits: list[Edit] = []
    for node in ast.walk(source.tree):
        for decorator in getattr(node, "decorator_list", ()):
            if unwanted(decorator):
                edits.append(source.dropping(range(decorator.lineno, decorator.end_lineno + 1)))
        is_pytestmark = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "pytestmark"
        if isinstance(node, ast.Assign | ast.keyword) and (
            is_pytestmark or getattr(node, "arg", "") == "marks"
        ):
            marks = node.value.elts if isinstance(node.value, ast.List | ast.Tuple) else [node.value]
            wanted = [place for place, mark in enumerate(marks) if not unwanted(mark)]
            if not wanted and is_pytestmark:
                edits.append(source.dropping(range(node.lineno, (node.end_lineno or 0) + 1)))
            elif len(wanted) < len(marks) and isinstance(node.value, ast.List | ast.Tuple):
                edits.append(source.keeping(node.value, wanted))
            elif len(wanted) < len(marks):
                edits.append(source.replacing(node.value, "()"))
    return source.edited(edits)


def with_decorators(source: Source, path: Sequence[str], lines: Sequence[str]) -> Source:
    """Outermost, so that they apply whatever the other decorators return."""
    function = source.function(path)
    first = min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])
    text = "".join(f"{source.indent(first)}{line}\n" for line in lines)
    return source.edited([source.dropping(range(first, first), text)])


def one_parameter_set(source: Source, path: Sequence[str], item: pytest.Function) -> tuple[Source, list[str]]:
    """Also returns the parameters that could not be narrowed."""
    params = dict(item.callspec.params) if hasattr(item, "callspec") else {}
    left = set(params) - {"browser_name"}
    edits: list[Edit] = []
    calls = [
        node
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Call) and marker_name(node) == "parametrize"
    ]
    elsewhere = {
        id(part)
        for node in ast.walk(source.tree)
        if isinstance(node, ast.FunctionDef) and node is not source.function(path)
        for part in ast.walk(node)
    }
    for mark in item.iter_markers("parametrize"):
        arguments = dict(zip(("argnames", "argvalues"), mark.args, strict=False)) | dict(mark.kwargs)
        names = _names(arguments["argnames"])
        place = _place_of([params[name] for name in names], arguments["argvalues"], item)
        for call in calls:
            written = dict(zip(("argnames", "argvalues"), call.args, strict=False)) | {
                one.arg: one.value for one in call.keywords
            }
            if (
                place is not None
                and id(call) not in elsewhere
                and _written_names(written.get("argnames")) == names
            ):
                edits += _narrowed(source, written["argvalues"], place)
                if isinstance(arguments.get("ids"), list | tuple):
                    edits += _narrowed(source, written["ids"], place)
                left -= set(names)
    # A fixture's own parameters give way to the test's.
    of_fixtures = [name for name in sorted(left) if _has_params(item, name) and is_plain_value(params[name])]
    overrides = [
        f'@pytest.mark.parametrize("{name}", [{params[name]!r}], indirect=True)' for name in of_fixtures
    ]
    return with_decorators(source.edited(set(edits)), path, overrides), sorted(left - set(of_fixtures))


def _names(argnames: str | Sequence[str]) -> list[str]:
    return [
        name.strip()
        for name in (argnames.split(",") if isinstance(argnames, str) else argnames)
        if name.strip()
    ]


def _written_names(node: ast.expr | None) -> list[str] | None:
    try:
        return _names(ast.literal_eval(node)) if node else None
    except ValueError:
        return None


def _place_of(values: list[object], argvalues: Any, item: pytest.Function) -> int | None:
    """By identity first, since 1, 1.0 and True are equal."""
    rows = []
    for row in argvalues if isinstance(argvalues, Collection) else ():
        if isinstance(row, type(pytest.param())):
            rows.append([row.values])
        else:
            rows.append([[row], *([row] if isinstance(row, list | tuple) else [])])
    for same in (lambda a, b: a is b, lambda a, b: type(a) is type(b) and repr(a) == repr(b)):
        for place, readings in enumerate(rows):
            if any(len(row) == len(values) and all(map(same, row, values)) for row in readings):
                return place
    return None


def _narrowed(source: Source, node: ast.expr, place: int) -> Iterator[Edit]:
    if isinstance(node, ast.List | ast.Tuple) and is_plain_display(node):
        yield source.keeping(node, [place])
    else:
        yield source.replacing(node, f"list({source.segment(node)})[{place}:{place + 1}]")


def _has_params(item: pytest.Function, name: str) -> bool:
    return any(one.params for one in item._fixtureinfo.name2fixturedefs.get(name, ()))
