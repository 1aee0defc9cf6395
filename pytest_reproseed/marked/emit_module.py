"""Write a marked test's result as a module of its own, with what it has to gain and what it cannot lose."""

import ast
import inspect
import re
import sys
import unittest
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pytest

from pytest_reproseed.marked.emit_defect import asserting_the_bug
from pytest_reproseed.marked.emit_markers import (
    RETRIES_AND_OURS,
    one_parameter_set,
    with_decorators,
    without_markers,
)
from pytest_reproseed.marked.emit_prune import pruned, without_other_methods
from pytest_reproseed.marked.names import names_of, parameters
from pytest_reproseed.marked.source import Function, Located, Source, is_docstring
from pytest_reproseed.runner.internals import fixture_definitions
from pytest_reproseed.runner.messages import ExpectedException
from pytest_reproseed.runtime.faults import Fault
from pytest_reproseed.subject.protocol import Style
from pytest_reproseed.subject.python_source import formatted, literal, span
from pytest_reproseed.subject.standalone import FIXTURES, MARK, runtime_copy

_DEFINED = re.compile(r"(?m)^def (\w+)")


@dataclass(frozen=True)
class Extras:
    docstring: str = ""
    decorators: Sequence[str] = ()
    drop_xfail: bool = False
    appended: Sequence[str] = ()
    """These definitions of ours go at the end of the module."""
    defect: ExpectedException | None = None
    """The test is to assert this failure."""


class Emitter:
    def __init__(self, item: pytest.Function, located: Located) -> None:
        self._item = item
        self._path = located.path
        self._function = located.node
        self._is_formatted = formatted(located.source.text) == located.source.text

    def module(self, source: Source, style: Style, extras: Extras) -> tuple[str, list[str]]:
        """Return the module, and the parameters that could not be narrowed to one value."""
        item, path = self._item, self._path
        source = Source(source.text.partition(MARK)[0])
        users = set(_DEFINED.findall(source.text))
        if extras.defect:
            source = asserting_the_bug(source, extras.defect)
        ours = (set(_DEFINED.findall(source.text)) - users).union(*map(_DEFINED.findall, extras.appended))
        source = without_other_methods(source, path, self._is_test)
        source, unnarrowed = one_parameter_set(source, path, item)
        unwanted = (*RETRIES_AND_OURS, *(["xfail"] if extras.drop_xfail else []))
        source = without_markers(source, unwanted, vars(item.module))
        source = with_decorators(self._without_inherited_tests(source), path, extras.decorators)
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        source = Source("\n\n".join([source.text, *extras.appended]))
        roots = {path[0], *classes[:1], *self._fixtures(), *ours}
        source = pruned(_importing_pytest(source), roots, self._is_test)
        source = others_switched_off(source, item, self._is_test)
        # Only a result has a docstring. Nobody reads a candidate, so it is not worth the formatter's time.
        laid_out = self._laid_out if extras.docstring else str
        # Laid out first, so that a noqa comment lands on the line where its name stays.
        source = excusing_unused_names(Source(laid_out(source.text)), path, self._function)
        text = laid_out(_documented(source, extras.docstring))
        uses_ours = any(name in item.fixturenames or name in source.text for name in FIXTURES)
        if not (style.standalone and uses_ours):
            return text, unnarrowed
        if style.allow and "REPROSEED_TARGET" not in source.text:
            text = laid_out(f'{text}\n\nREPROSEED_TARGET = {{"allow": {literal(style.allow)}}}\n')
        return f"{text}\n\n{runtime_copy()}", unnarrowed

    def _laid_out(self, text: str) -> str:
        """A module in another style than ruff's default keeps its own."""
        return formatted(text) if self._is_formatted else text

    def _fixtures(self) -> set[str]:
        """Return the fixtures' own names, and those of their functions, under which they are imported."""
        found = fixture_definitions(self._item).values()
        functions = {
            getattr(fixture.func, "__name__", "") for definitions in found for fixture in definitions
        }
        return {*self._item.fixturenames, *functions}

    def _is_test(self, name: str) -> bool:
        parent = self._item.parent
        assert isinstance(parent, pytest.Module | pytest.Class)
        return name.startswith("test") or parent.funcnamefilter(name)

    def _without_inherited_tests(self, source: Source) -> Source:
        """The tests of a base class in another module cannot be deleted, only switched off."""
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
    """Add `import pytest`. Pruning takes it out again if nothing uses it."""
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


_NETWORK = "reproseed_network"


def fault_lines(faults: Iterable[Fault]) -> list[str]:
    return [f"{_NETWORK}.{fault.source}" for fault in faults]


def asking_for_network(source: Source, path: Sequence[str]) -> Source:
    function = source.function(path)
    arguments = function.args
    if any(argument.arg == _NETWORK for argument in [*arguments.args, *arguments.kwonlyargs]):
        return source
    if required := arguments.args[: len(arguments.args) - len(arguments.defaults)]:
        end = source.extent(required[-1])[1]
        return source.edited([(end, end, f", {_NETWORK}")])
    start = source.text.index("(", source.line_start(function.lineno)) + 1
    return source.edited([(start, start, _NETWORK + ("" if source.text[start] == ")" else ", "))])


def fault_fixture(faults: Iterable[Fault]) -> str:
    """Return a fixture, for a fault that must precede the others or a test that cannot take an argument."""
    lines = "".join(f"    {line}\n" for line in fault_lines(faults))
    return f"@pytest.fixture(autouse=True)\ndef provoking_fault({_NETWORK}):\n{lines}"


def repeat_fixture(runs: int) -> str:
    return (
        f"@pytest.fixture(autouse=True, params=range({runs}))\n"
        "def repeated_attempt():\n"
        '    """The failure comes only sometimes, so the test runs once for each of these."""\n'
    )


def repeated_methods(path: Sequence[str], runs: int) -> str:
    """unittest's methods cannot be parametrized."""
    owner = ".".join(path[:-1])
    return (
        "# The failure comes only sometimes, so the test runs under several names.\n"
        f"for attempt in range(1, {runs}):\n"
        f'    setattr({owner}, f"{path[-1]}_{{attempt}}", {owner}.{path[-1]})\n'
    )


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
    bound = names_of(node for statement in source.tree.body for node in ast.walk(statement))[0]
    functions = [node for node in ast.walk(source.tree) if isinstance(node, Function | ast.Lambda)]
    read_later = {
        node.id for function in functions for node in ast.walk(function) if isinstance(node, ast.Name)
    }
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
        own = {base.__name__ for base in item.cls.__mro__ if base.__module__ == item.module.__name__}
        owners = [
            node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef) and node.name in own
        ]
        methods = {member.name for node in owners for member in node.body if isinstance(member, Function)}
        for name in sorted(methods - {item.originalname}):
            method = getattr(item.cls, name, None)
            if inspect.isfunction(method) and module.istestfunction(method, name):
                yield f"{'.'.join(classes)}.{name}.__test__ = False"


def excusing_unused_names(source: Source, path: Sequence[str], original: Function) -> Source:
    """The name stays, since the line is the user's, and since it may be what keeps an object alive."""
    function = source.function(path)
    read_before = {node.id for node in ast.walk(original) if _reads(node) and isinstance(node, ast.Name)}
    local, read = names_of(node for statement in function.body for node in ast.walk(statement))
    declared = {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
    unused = (local & read_before) - read - declared - {parameter.arg for parameter in parameters(function)}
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
    """Yield each name that is assigned, with the rule that it breaks if nothing reads it."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Function | ast.ClassDef | ast.Lambda | ast.comprehension):
            continue
        target = getattr(node, "target", None) or getattr(node, "optional_vars", None)
        for assigned in filter(None, getattr(node, "targets", [target])):
            written_out = isinstance(getattr(node, "value", None), ast.List | ast.Tuple)
            code = "F841" if isinstance(assigned, ast.Name) or written_out else "RUF059"
            for name in ast.walk(assigned):
                if isinstance(name, ast.Name) and not _reads(name):
                    yield name, None if isinstance(node, ast.For) else code
        if isinstance(node, ast.ExceptHandler) and node.name:
            yield ast.copy_location(ast.Name(node.name), node), "F841"
        yield from _assignments(node)
