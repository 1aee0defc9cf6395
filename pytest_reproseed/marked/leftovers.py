"""What deletion leaves behind and cannot take away: tests that ours builds on, and names that nothing reads."""

import ast
import inspect
import re
import unittest
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import pytest

from pytest_reproseed.marked.names import names_of, parameters
from pytest_reproseed.marked.source import Source


def others_switched_off(source: Source, item: pytest.Function, is_test: Callable[[str], bool]) -> Source:
    """A base class, or a test that is called as a helper, has to stay, and pytest would run it too."""
    if not (lines := list(_switches(source, item, is_test))):
        return source
    return Source("\n".join([source.text, "", "# Only the minimized test is to be collected here.", *lines]))


def _switches(source: Source, item: pytest.Function, is_test: Callable[[str], bool]) -> Iterator[str]:
    module = item.getparent(pytest.Module)
    assert module
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    ours = [*classes, item.originalname][0]
    bound = names_of(node for one in source.tree.body for node in ast.walk(one))[0]
    functions = [node for node in ast.walk(source.tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    read_later = {node.id for one in functions for node in ast.walk(one) if isinstance(node, ast.Name)}
    inherited = False
    for name, value in vars(item.module).items():
        if name == ours or (name not in bound and "*" not in bound):
            continue
        if inspect.isclass(value):
            collected = module.istestclass(value, name) or issubclass(value, unittest.TestCase)
            collected = collected and any(map(is_test, dir(value)))
        else:
            collected = inspect.isfunction(value) and module.istestfunction(value, name)
        if not (collected and getattr(value, "__test__", True)):
            continue
        if value.__module__ == item.module.__name__:
            inherited |= inspect.isclass(value) and issubclass(item.cls or object, value)
            yield f"{name}.__test__ = False"
        elif name not in read_later:
            # Its own module shares the object, and must go on running it.
            yield f"del {name}"
    if inherited:
        yield f"{'.'.join(classes)}.__test__ = True"
    if item.cls:
        own = {one.__name__ for one in item.cls.__mro__ if one.__module__ == item.module.__name__}
        owners = [
            node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef) and node.name in own
        ]
        methods = {one.name for node in owners for one in node.body if isinstance(one, ast.FunctionDef)}
        for name in sorted(methods - {item.originalname}):
            method = getattr(item.cls, name, None)
            if inspect.isfunction(method) and module.istestfunction(method, name):
                yield f"{'.'.join(classes)}.{name}.__test__ = False"


def excusing_unused_names(source: Source, path: Sequence[str], original: ast.FunctionDef) -> Source:
    """The name stays, since the line is the user's, and since it may be what keeps an object alive."""
    function = source.function(path)
    read_before = {node.id for node in ast.walk(original) if _reads(node) and isinstance(node, ast.Name)}
    local, read = names_of(node for one in function.body for node in ast.walk(one))
    declared = {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
    unused = (local & read_before) - read - declared - {one.arg for one in parameters(function)}
    # Linters point to a name's last assignment.
    last = {name.id: (name, code) for name, code in _assignments(function) if name.id in unused}
    codes = defaultdict(set)
    for name, code in last.values():
        if code and not name.id.startswith("_"):
            codes[min(number for number in source.line_ends if number >= name.lineno)].add(code)
    edits = []
    for number, found in codes.items():
        line = source.line(number).rstrip()
        if not re.search(r"#\s*noqa", source.comments.get(number, "")):
            line = f"{line}  # noqa: {', '.join(sorted(found))}\n"
            edits.append(source.dropping(range(number, number + 1), line))
    return source.edited(edits)


def _reads(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load | ast.Del)


def _assignments(parent: ast.AST) -> Iterator[tuple[ast.Name, str | None]]:
    """Each name that is assigned, with the rule that it breaks if nothing reads it."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(
            node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension
        ):
            continue
        target = getattr(node, "target", None) or getattr(node, "optional_vars", None)
        for one in filter(None, getattr(node, "targets", [target])):
            written_out = isinstance(getattr(node, "value", None), ast.List | ast.Tuple)
            code = "F841" if isinstance(one, ast.Name) or written_out else "RUF059"
            for name in ast.walk(one):
                if isinstance(name, ast.Name) and not _reads(name):
                    yield name, None if isinstance(node, ast.For) else code
        if isinstance(node, ast.ExceptHandler) and node.name:
            yield ast.copy_location(ast.Name(node.name), node), "F841"
        yield from _assignments(node)
