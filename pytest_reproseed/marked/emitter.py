"""Write a marked test's result as a module of its own."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from pytest_reproseed.marked.locate import Located
from pytest_reproseed.marked.markers import (
    RETRIES_AND_OURS,
    one_parameter_set,
    with_decorators,
    without_markers,
)
from pytest_reproseed.marked.prune import pruned, without_other_methods
from pytest_reproseed.marked.source import Source, is_docstring
from pytest_reproseed.subject.contract import Style
from pytest_reproseed.subject.literals import literal
from pytest_reproseed.subject.source_lines import span
from pytest_reproseed.subject.standalone import MARK, runtime_copy


@dataclass(frozen=True)
class Extras:
    docstring: str = ""
    decorators: Sequence[str] = ()
    drop_xfail: bool = False
    appended: Sequence[str] = ()
    """Definitions of ours, for the end of the module."""


class Emitter:
    def __init__(self, item: pytest.Function, located: Located) -> None:
        self._item = item
        self._path = located.path
        self.unnarrowed: list[str] = []

    def module(self, source: Source, style: Style, extras: Extras) -> str:
        item, path = self._item, self._path
        source = Source(source.text.partition(MARK)[0])
        source = without_other_methods(source, path, self._is_test)
        source, self.unnarrowed = one_parameter_set(source, path, item)
        source = without_markers(source, (*RETRIES_AND_OURS, *(["xfail"] if extras.drop_xfail else [])))
        source = with_decorators(self._without_inherited_tests(source), path, extras.decorators)
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        ours = re.findall(r"(?m)^def (\w+)", "".join(extras.appended))
        source = Source("\n\n".join([source.text, *extras.appended]))
        source = pruned(_importing_pytest(source), {path[0], *classes[:1], *item.fixturenames, *ours})
        with_app = "reproseed_app" in item.fixturenames
        if not (style.standalone and (with_app or "reproseed_network" in source.text)):
            return _documented(source, extras.docstring)
        allow = ""
        if style.allow and "REPROSEED_TARGET" not in source.text:
            allow = f'REPROSEED_TARGET = {{"allow": {literal(style.allow)}}}\n\n\n'
        return f"{_documented(source, extras.docstring)}\n\n{allow}{runtime_copy(with_app=with_app)}"

    def _is_test(self, name: str) -> bool:
        parent = self._item.parent
        assert isinstance(parent, pytest.Module | pytest.Class)
        return name.startswith("test") or parent.funcnamefilter(name)

    def _without_inherited_tests(self, source: Source) -> Source:
        """Those of a base class in another module cannot be deleted, only switched off."""
        cls = self._item.cls
        bases = [
            base for base in (cls.__mro__ if cls else ()) if base.__module__ != self._item.module.__name__
        ]
        names = {
            name
            for base in bases
            for name, value in vars(base).items()
            if self._is_test(name) and type(value).__name__ == "function"
        }
        if not (names := names - {self._path[-1]}):
            return source
        function = source.function(self._path)
        first = source.with_comments(function).start
        lines = "".join(f"{source.indent(function.lineno)}{name} = None\n" for name in sorted(names))
        return source.edited([source.dropping(range(first, first), lines + "\n")])


def _importing_pytest(source: Source) -> Source:
    """Pruning takes it out again if nothing uses it."""
    imports = [node for node in source.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    if any(isinstance(node, ast.Import) and "pytest" in map(source.segment, node.names) for node in imports):
        return source
    first = next(
        node
        for node in source.tree.body
        if not is_docstring(node) and getattr(node, "module", "") != "__future__"
    )
    line = span(first).start if first in imports else source.with_comments(first).start
    return source.edited(
        [source.dropping(range(line, line), "import pytest\n" + "\n\n" * (first not in imports))]
    )


def _documented(source: Source, docstring: str) -> str:
    """The module's own docstring is about all of its tests, so ours replaces it."""
    first = source.tree.body[0]
    top = re.sub(
        r"(?m)^#(!|.*coding[:=]| Written by pytest-reproseed).*\n",
        "",
        source.text[: source.line_start(span(first).start)],
    )
    if is_docstring(first):
        rest = source.text[source.line_start(span(first).stop) :].lstrip("\n")
        return f"{top}{docstring}\n{rest}"
    return f"{docstring}\n{top}{source.text[source.line_start(span(first).start) :]}".lstrip("\n")
