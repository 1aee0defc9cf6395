"""Cut a module down to one test and what that test needs."""

import ast
import re
from collections.abc import Callable, Collection, Sequence

from pytest_reproseed.marked.names import bound_by, names_of
from pytest_reproseed.marked.source import Edit, Source, is_docstring
from pytest_reproseed.subject.source_lines import span

# Names that pytest, unittest or our fixtures look up by themselves.
_CALLED_FROM_OUTSIDE = re.compile(
    r"pytestmark|pytest_\w+|(setup|teardown)_\w+|(setUp|tearDown)\w*|REPROSEED_TARGET"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def without_other_methods(source: Source, path: Sequence[str], is_test: Callable[[str], bool]) -> Source:
    """A test's class and its bases keep their set-up, and the methods that are still called."""
    test = source.function(path)
    while True:
        edits: list[Edit] = []
        attributes = {node.attr for node in ast.walk(source.tree) if isinstance(node, ast.Attribute)}
        test_classes = [
            node
            for node in ast.walk(source.tree)
            if isinstance(node, ast.ClassDef) and _holds_tests(node, is_test)
        ]
        for owner in test_classes:
            others = [
                node
                for node in owner.body
                if isinstance(node, _DEFINITIONS)
                and not any(part is test for part in ast.walk(node))
                and node.name not in attributes
                and (
                    _holds_tests(node, is_test)
                    if isinstance(node, ast.ClassDef)
                    else is_test(node.name) and not _is_fixture(node)
                )
            ]
            edits += [_removal(source, node) for node in others]
            if others and len(others) == len(owner.body):
                edits[-1] = (*edits[-1][:2], f"{source.indent(others[-1].lineno)}pass\n")
            if edits:
                break  # Classes may be nested, and edits must not overlap.
        if not edits:
            return source
        source = source.edited(edits)
        test = source.function(path)


def _holds_tests(node: ast.ClassDef, is_test: Callable[[str], bool]) -> bool:
    return any(
        isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef) and is_test(part.name)
        for part in ast.walk(node)
    )


def pruned(source: Source, roots: Collection[str]) -> Source:
    """`roots` are the test's name or class, and the fixtures that it uses."""
    body = [node for node in source.tree.body if not _is_main_guard(node)]
    binds = {node: _binds(node) for node in body}
    needed = set(roots) | {
        name for names in binds.values() for name in names if _CALLED_FROM_OUTSIDE.fullmatch(name)
    }
    kept: set[ast.stmt] = set()
    while new := [
        n for n in body if n not in kept and (binds[n] & needed or _acts_by_itself(source, n, binds[n]))
    ]:
        kept.update(new)
        needed.update(name for node in new for name in _uses(node))
    shared = {node.lineno for node in source.tree.body if not source.starts_its_line(node)}
    edits = []
    for node in source.tree.body:
        if not shared.isdisjoint(span(node)):
            continue
        if node not in kept:
            edits.append(_removal(source, node))
        elif isinstance(node, ast.Import | ast.ImportFrom) and not _acts_by_itself(source, node, binds[node]):
            edits += _import_of_only(source, node, needed)
    return _respaced(source.edited(edits))


def _binds(node: ast.stmt) -> set[str]:
    names = names_of(ast.walk(node))[0]
    for decorator in getattr(node, "decorator_list", ()):
        names |= {
            str(one.value.value)
            for one in getattr(decorator, "keywords", ())
            if one.arg == "name" and isinstance(one.value, ast.Constant)
        }
    return names


def _uses(node: ast.stmt) -> set[str]:
    """Generous: a parameter may be a fixture, and so may a string, or it may be a quoted annotation."""
    names = names_of(ast.walk(node))[1]
    for part in ast.walk(node):
        if isinstance(part, ast.FunctionDef):
            outside = [
                *part.decorator_list,
                *part.args.defaults,
                *(one.annotation for one in part.args.args),
                part.returns,
            ]
            for inner in (inner for one in outside if one for inner in ast.walk(one)):
                names |= {inner.id} if isinstance(inner, ast.Name) else set()
            quoted = [one.annotation for one in part.args.args] + [part.returns]
            names.update(
                word
                for one in quoted
                if isinstance(one, ast.Constant)
                for word in re.findall(r"\w+", str(one.value))
            )
        elif isinstance(part, ast.ClassDef):
            own = [
                *part.bases,
                *part.decorator_list,
                *(one for one in part.body if not isinstance(one, _DEFINITIONS)),
            ]
            names.update(inner.id for one in own for inner in ast.walk(one) if isinstance(inner, ast.Name))
        elif isinstance(part, ast.Call) and ast.unparse(part.func).endswith(
            ("getfixturevalue", "usefixtures")
        ):
            names.update(str(one.value) for one in part.args if isinstance(one, ast.Constant))
    return names


def _acts_by_itself(source: Source, node: ast.stmt, binds: set[str]) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom):
        on_purpose = any(
            re.search(r"#\s*noqa(?!:)|#\s*noqa:.*F40[13]", source.line(number)) for number in span(node)
        )
        return on_purpose or "*" in binds or getattr(node, "module", "") == "__future__"
    if isinstance(node, _DEFINITIONS):
        # Such as a route that a decorator adds to an app.
        return any(_registers(decorator) for decorator in node.decorator_list)
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return not binds or "importorskip" in source.segment(node)
    return not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test))


def _registers(decorator: ast.expr) -> bool:
    called = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
    return called.rpartition(".")[2] in (
        "route",
        "get",
        "post",
        "put",
        "delete",
        "register",
        "receiver",
        "middleware",
        "listens_for",
    )


def _is_fixture(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return any(
        "fixture" in ast.unparse(decorator).partition("(")[0].split(".") for decorator in node.decorator_list
    )


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _import_of_only(source: Source, node: ast.Import | ast.ImportFrom, needed: set[str]) -> list[Edit]:
    names = [source.segment(alias) for alias in node.names if needed.intersection(bound_by(alias))]
    if len(names) == len(node.names):
        return []
    start = (
        f"from {'.' * node.level}{node.module or ''} import" if isinstance(node, ast.ImportFrom) else "import"
    )
    if len(line := f"{start} {', '.join(names)}") > 88 and isinstance(node, ast.ImportFrom):
        line = f"{start} (\n" + "".join(f"    {name},\n" for name in names) + ")"
    return [source.replacing(node, line)]


def _removal(source: Source, node: ast.stmt) -> Edit:
    lines = source.with_comments(node)
    # Comments at the very top are the file's, such as its licence.
    first = span(node).start if lines.start == 1 else lines.start
    while node.col_offset and not source.line(first - 1).strip():
        first -= 1
    return source.dropping(range(first, lines.stop))


def _respaced(source: Source) -> Source:
    """The blank lines that deleted statements leave behind become the usual one or two."""
    edits = []
    body = source.tree.body
    for before, node in zip([None, *body], [*body, None], strict=True):
        start = span(before).stop if before else 1
        stop = span(node).start if node else len(source.lines) + 1
        if start < stop:
            gap = "".join(map(source.line, range(start, stop)))
            most = 2 if isinstance(before, _DEFINITIONS) or isinstance(node, _DEFINITIONS) else 1
            gap = re.sub(r"(?m)(^[ \t]*\n){2,}", "\n" * most, gap)
            gap = (
                gap.lstrip("\n")
                if not before
                else gap.rstrip("\n") + "\n" * bool(gap.strip())
                if not node
                else gap
            )
            edits.append(source.dropping(range(start, stop), gap))
    for owner in (node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef)):
        first = source.with_comments(owner.body[0]).start
        if (
            not is_docstring(owner.body[0])
            and first == owner.lineno + 2
            and not source.line(first - 1).strip()
        ):
            edits.append(source.dropping(range(first - 1, first)))
    return source.edited(edits)
