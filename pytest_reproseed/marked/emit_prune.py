"""Cut a module down to one test and what that test needs."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from pytest_reproseed.marked.names import bound_by, names_of, parameters
from pytest_reproseed.marked.source import Edit, Function, Source, is_docstring
from pytest_reproseed.subject.python_source import span

# Names that pytest, unittest or our fixtures look up by themselves.
_CALLED_FROM_OUTSIDE = re.compile(
    r"pytestmark|pytest_\w+|(setup|teardown)_\w+|(setUp|tearDown)\w*|REPROSEED_TARGET"
)
# Decorators that do nothing but return something. Any other may register what it decorates.
_INERT = re.compile(
    r"pytest\w*|mark|fixture|mock|patch|unittest|skip\w*|functools|wraps|cache|lru_cache|contextlib"
    r"|(async)?contextmanager|dataclass(es)?|typing|overload|final|enum|unique|attrs?|define|allure"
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
    return any(isinstance(part, Function) and is_test(part.name) for part in ast.walk(node))


def pruned(source: Source, roots: Collection[str], is_test: Callable[[str], bool]) -> Source:
    """`roots` are the test's name or class, and the fixtures that it uses."""
    body = [node for node in source.tree.body if not _is_main_guard(node)]
    binds = {node: _binds(node) for node in body}
    needed = set(roots) | {
        name for names in binds.values() for name in names if _CALLED_FROM_OUTSIDE.fullmatch(name)
    }
    kept = {node for node in body if _acts_by_itself(source, node, binds[node], is_test)}
    needed.update(name for node in kept for name in _uses(node))
    while new := [node for node in body if node not in kept and binds[node] & needed]:
        kept.update(new)
        needed.update(name for node in new for name in _uses(node))
    edits = []
    for group in source.by_line(source.tree.body):
        staying = [node for node in group if node in kept]
        if not staying:
            start, _, _ = _removal(source, group[0])
            edits.append((start, source.line_start(span(group[-1]).stop), ""))
        elif len(staying) < len(group):
            text = "; ".join(map(source.segment, staying))
            edits.append((source.extent(group[0])[0], source.extent(group[-1])[1], text))
        else:
            edits += [edit for node in group for edit in _unused_imports(source, node, needed)]
    return _respaced(source.edited(edits))


def _unused_imports(source: Source, node: ast.stmt, needed: set[str]) -> Iterator[Edit]:
    if isinstance(node, ast.Import | ast.ImportFrom) and not _is_imported_on_purpose(source, node):
        yield from _import_of_only(source, node, needed)
    elif isinstance(node, ast.If) and _only_imports(node) and not node.orelse:
        own_lines = all(map(source.starts_its_line, node.body))
        for inner in node.body if own_lines and _binds(node) & needed else ():
            if _binds(inner) & needed:
                yield from _unused_imports(source, inner, needed)
            elif isinstance(inner, ast.Import | ast.ImportFrom) and not _is_imported_on_purpose(
                source, inner
            ):
                yield source.dropping(source.with_comments(inner))


def _binds(node: ast.stmt) -> set[str]:
    names = names_of(ast.walk(node))[0]
    for decorator in getattr(node, "decorator_list", ()):
        names |= {
            str(keyword.value.value)
            for keyword in getattr(decorator, "keywords", ())
            if keyword.arg == "name" and isinstance(keyword.value, ast.Constant)
        }
    return names


def _uses(node: ast.stmt) -> set[str]:
    """Return every name that it may use. A parameter or a string may be a fixture, or an annotation quoted."""
    names = names_of(ast.walk(node))[1]
    for part in ast.walk(node):
        if isinstance(part, Function) and _is_fixture(part):
            names.update(parameter.arg for parameter in parameters(part))
        if annotation := getattr(part, "annotation", None) or getattr(part, "returns", None):
            for piece in ast.walk(annotation):
                names.update(re.findall(r"\w+", str(piece.value)) if isinstance(piece, ast.Constant) else ())
        if isinstance(part, ast.Call):
            called = ast.unparse(part.func).rpartition(".")[2]
            texts = [argument.value for argument in part.args if isinstance(argument, ast.Constant)]
            if called in ("getfixturevalue", "usefixtures", "lazy_fixture", "lf"):
                names.update(map(str, texts))
            elif called in ("skipif", "xfail"):
                # pytest evaluates a condition that is a string in the module's namespace.
                names.update(re.findall(r"\w+", " ".join(map(str, texts))))
    return names


def _acts_by_itself(source: Source, node: ast.stmt, binds: set[str], is_test: Callable[[str], bool]) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return _is_imported_on_purpose(source, node)
    if isinstance(node, _DEFINITIONS):
        tests = _holds_tests(node, is_test) if isinstance(node, ast.ClassDef) else is_test(node.name)
        # Such as a route that a decorator adds to an app.
        return not tests and not all(map(_is_inert, node.decorator_list))
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return not binds or "importorskip" in source.segment(node)
    if _only_imports(node):
        return any(
            _is_imported_on_purpose(source, part) for part in ast.walk(node) if isinstance(part, ast.stmt)
        )
    return not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test))


def _is_imported_on_purpose(source: Source, node: ast.stmt) -> bool:
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return False
    comments = " ".join(source.comments.get(number, "") for number in span(node))
    return (
        bool(re.search(r"#\s*noqa(?!:)|#\s*noqa:.*F40[13]|unused-import", comments))
        or node.names[0].name == "*"
        or getattr(node, "module", "") == "__future__"
    )


def _only_imports(node: ast.stmt) -> bool:
    """Return whether it is an `if` or `try` that chooses among imports, perhaps falling back on `None`."""
    inner = [
        part
        for part in ast.walk(node)
        if isinstance(part, ast.stmt) and not isinstance(part, ast.If | ast.Try)
    ]
    return any(isinstance(part, ast.Import | ast.ImportFrom) for part in inner) and all(
        isinstance(part, ast.Import | ast.ImportFrom | ast.Pass)
        or (isinstance(part, ast.Assign) and isinstance(part.value, ast.Constant) and _binds(part))
        for part in inner
    )


def _is_inert(decorator: ast.expr) -> bool:
    return bool(_INERT.fullmatch(re.split(r"\W", ast.unparse(decorator))[0]))


def _is_fixture(node: Function) -> bool:
    return any(
        "fixture" in ast.unparse(decorator).partition("(")[0].split(".") for decorator in node.decorator_list
    )


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _import_of_only(source: Source, node: ast.Import | ast.ImportFrom, needed: set[str]) -> list[Edit]:
    names = [source.segment(alias) for alias in node.names if needed.intersection(bound_by(alias))]
    if len(names) in (0, len(node.names)):
        return []
    start = (
        f"from {'.' * node.level}{node.module or ''} import" if isinstance(node, ast.ImportFrom) else "import"
    )
    indent = source.indent(node.lineno)
    if len(indent + (line := f"{start} {', '.join(names)}")) > 88 and isinstance(node, ast.ImportFrom):
        line = f"{start} (\n" + "".join(f"{indent}    {name},\n" for name in names) + f"{indent})"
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
            if most == 2 and before and node and re.fullmatch(r"\n(#.*\n)*", gap):
                gap = "\n" + gap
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
