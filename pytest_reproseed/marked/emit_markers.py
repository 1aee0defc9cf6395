"""Edit a test's markers for the emitted file: one parameter set, and nothing that retries or minimizes."""

import ast
import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pytest

from pytest_reproseed.marked.source import Edit, Function, Source, is_plain_display, is_plain_value
from pytest_reproseed.runner.internals import fixture_definitions
from pytest_reproseed.subject.python_source import literal

RETRIES_AND_OURS = ("reproseed", "flaky", "retry", "repeat")


def marker_name(node: ast.expr, namespace: Mapping[str, object]) -> str | None:
    """`namespace` is the module's, in which a marker may go by any name."""
    while isinstance(node, ast.Call) or (isinstance(node, ast.Attribute) and node.attr == "with_args"):
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Attribute) and (
        ast.unparse(node.value).rpartition(".")[2] == "mark"
        or _value_of(node.value, namespace) is pytest.mark
    ):
        return node.attr
    if isinstance(value := _value_of(node, namespace), pytest.MarkDecorator):
        return value.name
    return "flaky" if ast.unparse(node) in ("flaky", "flaky.flaky") else None


def _value_of(node: ast.expr, namespace: Mapping[str, object]) -> object:
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_value_of(node.value, namespace), node.attr, None)
    return namespace.get(node.id) if isinstance(node, ast.Name) else None


def without_markers(source: Source, names: Collection[str], namespace: Mapping[str, object]) -> Source:
    def unwanted(node: ast.expr) -> bool:
        return marker_name(node, namespace) in names

    edits: list[Edit] = []
    for node in ast.walk(source.tree):
        for decorator in getattr(node, "decorator_list", ()):
            if unwanted(decorator):
                edits.append(source.dropping(range(decorator.lineno, decorator.end_lineno + 1)))
        targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
        is_pytestmark = getattr(targets[0], "id", "") == "pytestmark"
        if (
            isinstance(node, ast.Assign | ast.AnnAssign | ast.keyword)
            and node.value
            and (is_pytestmark or getattr(node, "arg", "") == "marks")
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
    """Add them outermost, so that they apply whatever the other decorators return."""
    function = source.function(path)
    first = min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])
    text = "".join(f"{source.indent(first)}{line}\n" for line in lines)
    return source.edited([source.dropping(range(first, first), text)])


def one_parameter_set(source: Source, path: Sequence[str], item: pytest.Function) -> tuple[Source, list[str]]:
    """Return the source with only the item's parameters, and the names that could not be narrowed."""
    params = dict(item.callspec.params) if hasattr(item, "callspec") else {}
    left = set(params) - {"browser_name"}
    edits: list[Edit] = []
    namespace = vars(item.module)
    calls = [
        node
        for node in _around(source.tree, source.function(path), item)
        if isinstance(node, ast.Call) and marker_name(node, namespace) == "parametrize"
    ]
    for mark in item.iter_markers("parametrize"):
        arguments = dict(zip(("argnames", "argvalues"), mark.args, strict=False)) | dict(mark.kwargs)
        names = _names(arguments["argnames"])
        values, rows = [params[name] for name in names], arguments["argvalues"]
        for call in calls:
            written = dict(zip(("argnames", "argvalues"), call.args, strict=False)) | {
                keyword.arg: keyword.value for keyword in call.keywords
            }
            if "argvalues" not in written or _written_names(written.get("argnames"), namespace) != names:
                continue
            listed_ids = isinstance(arguments.get("ids"), list | tuple) and "ids" in written
            # An iterator is spent by now, and a set has another order in the next process.
            ordered = isinstance(rows, Collection) and not isinstance(rows, set | frozenset)
            if ordered and (place := _place_of(values, rows)) is not None:
                node = written["argvalues"]
                if (
                    isinstance(node, ast.List | ast.Tuple)
                    and is_plain_display(node)
                    and len(node.elts) != len(rows)
                ):
                    continue
                edits += _narrowed(source, node, place)
                edits += _narrowed(source, written["ids"], place) if listed_ids else ()
            elif is_plain_value(values) and not listed_ids:
                row = ", ".join(literal(value) if isinstance(value, str) else repr(value) for value in values)
                edits.append(source.replacing(written["argvalues"], f"[pytest.param({row})]"))
            else:
                continue
            left -= set(names)
    # A fixture's own parameters give way to the test's.
    of_fixtures = [name for name in sorted(left) if _has_params(item, name) and is_plain_value(params[name])]
    overrides = [
        f'@pytest.mark.parametrize("{name}", [{params[name]!r}], indirect=True)' for name in of_fixtures
    ]
    return with_decorators(source.edited(set(edits)), path, overrides), sorted(left - set(of_fixtures))


def _around(node: ast.AST, test: Function, item: pytest.Function) -> Iterator[ast.AST]:
    """Yield all syntax but that of other functions and of classes that the test has nothing to do with."""
    owners = [parent.cls for parent in item.listchain() if isinstance(parent, pytest.Class)]
    related = {base.__name__ for owner in owners for base in owner.__mro__}
    waiting = [node]
    while waiting:
        part = waiting.pop()
        is_function = isinstance(part, Function)
        if part is test or not (is_function or (isinstance(part, ast.ClassDef) and part.name not in related)):
            yield part
            waiting += ast.iter_child_nodes(part)


def _names(argnames: str | Sequence[str]) -> list[str]:
    return [
        name.strip()
        for name in (argnames.split(",") if isinstance(argnames, str) else argnames)
        if name.strip()
    ]


def _written_names(node: ast.expr | None, namespace: Mapping[str, Any]) -> list[str] | None:
    if isinstance(node, ast.Name) and isinstance(namespace.get(node.id), str | list | tuple):
        return _names(namespace[node.id])
    try:
        return _names(ast.literal_eval(node)) if node else None
    except ValueError:
        return None


def _place_of(values: list[object], argvalues: Any) -> int | None:
    """Find the row by identity first, since 1, 1.0 and True are equal."""
    rows = []
    for row in argvalues:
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
    return any(fixture.params for fixture in fixture_definitions(item).get(name, ()))
