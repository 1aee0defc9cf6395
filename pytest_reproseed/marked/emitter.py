"""Write a marked test's result as a module of its own."""

import ast
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pytest

from pytest_reproseed.marked.defect import asserting_the_bug
from pytest_reproseed.marked.leftovers import excusing_unused_names, others_switched_off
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
from pytest_reproseed.subject.python_source import formatted, literal, span
from pytest_reproseed.subject.standalone import FIXTURES, MARK, runtime_copy


@dataclass(frozen=True)
class Extras:
    docstring: str = ""
    decorators: Sequence[str] = ()
    drop_xfail: bool = False
    appended: Sequence[str] = ()
    """Definitions of ours, for the end of the module."""
    defect: Mapping[str, Any] | None = None
    """The subject's expectation, if the test is to assert that failure."""


class Emitter:
    def __init__(self, item: pytest.Function, located: Located) -> None:
        self._item = item
        self._path = located.path
        self._function = located.node
        self._is_formatted = formatted(located.source.text) == located.source.text
        self.unnarrowed: list[str] = []

    def module(self, source: Source, style: Style, extras: Extras) -> str:
        item, path = self._item, self._path
        source = Source(source.text.partition(MARK)[0])
        if extras.defect:
            source = asserting_the_bug(source, extras.defect)
        source = without_other_methods(source, path, self._is_test)
        source, self.unnarrowed = one_parameter_set(source, path, item)
        unwanted = (*RETRIES_AND_OURS, *(["xfail"] if extras.drop_xfail else []))
        source = without_markers(source, unwanted, vars(item.module))
        source = with_decorators(self._without_inherited_tests(source), path, extras.decorators)
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        ours = re.findall(r"(?m)^def (\w+)", "".join(extras.appended))
        source = Source("\n\n".join([source.text, *extras.appended]))
        roots = {path[0], *classes[:1], *self._fixtures(), *ours}
        source = pruned(_importing_pytest(source), roots, self._is_test)
        source = others_switched_off(source, item, self._is_test)
        # Laid out first, so that a noqa comment lands on the line where its name stays.
        source = excusing_unused_names(Source(self._laid_out(source.text)), path, self._function)
        text = self._laid_out(_documented(source, extras.docstring))
        uses_ours = any(name in item.fixturenames or name in source.text for name in FIXTURES)
        if not (style.standalone and uses_ours):
            return text
        if style.allow and "REPROSEED_TARGET" not in source.text:
            text = self._laid_out(f'{text}\n\nREPROSEED_TARGET = {{"allow": {literal(style.allow)}}}\n')
        return f"{text}\n\n{runtime_copy()}"

    def _laid_out(self, text: str) -> str:
        """A module in another style than ruff's default keeps its own."""
        return formatted(text) if self._is_formatted else text

    def _fixtures(self) -> set[str]:
        """By their own names, and by those of their functions, under which they are imported."""
        found = self._item._fixtureinfo.name2fixturedefs.values()
        functions = {getattr(one.func, "__name__", "") for definitions in found for one in definitions}
        return {*self._item.fixturenames, *functions}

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
    body = [node for node in source.tree.body if not is_docstring(node)]
    leading = list(takewhile(lambda node: node in imports, body))
    after = next((node for node in leading if not _sorts_before_pytest(node)), None)
    if after and source.starts_its_line(after):
        line, text = span(after).start, "import pytest\n"
    elif leading and not after:
        line, text = span(leading[-1]).stop, "\n" * _is_standard(leading[-1]) + "import pytest\n"
    else:
        line, text = source.with_comments(body[0]).start, "import pytest\n\n\n"
    return source.edited([source.dropping(range(line, line), text)])


def _is_standard(node: ast.stmt) -> bool:
    return ast.unparse(node).split()[1].rstrip(",").partition(".")[0] in sys.stdlib_module_names


def _sorts_before_pytest(node: ast.stmt) -> bool:
    return _is_standard(node) or (isinstance(node, ast.Import) and node.names[0].name < "pytest")


def _documented(source: Source, docstring: str) -> str:
    """The module's own docstring is about all of its tests, so ours replaces it."""
    first = source.tree.body[0]
    top = re.sub(
        r"(?m)^#(!|.*coding[:=]| Written by pytest-reproseed).*\n",
        "",
        source.text[: source.line_start(span(first).start)],
    )
    if is_docstring(first):
        _, *joined = source.by_line(source.tree.body)[0]
        start = source.extent(joined[0])[0] if joined else source.line_start(span(first).stop)
        rest = source.text[start:].lstrip("\n")
        return f"{top}{docstring}\n{rest}"
    return f"{docstring}\n{top}{source.text[source.line_start(span(first).start) :]}".lstrip("\n")
