"""The copy of `runtime/` that lets an emitted test run without this plugin."""

import ast
import sys
import textwrap
from collections import defaultdict
from importlib import resources
from pathlib import Path

from pytest_reproseed.runtime import fixtures
from pytest_reproseed.subject.python_source import drop_lines, span

MARK = "# ---- Support code from pytest-reproseed follows. The test ends here. ----"
FIXTURES = [name for name in vars(fixtures) if "reproseed_" in name]

_PACKAGE = "pytest_reproseed"
_LAST_LINE = 'pytest_plugins = _reproseed_support(globals().get("pytest_plugins", ()))\n'


def runtime_copy() -> str:
    """One function holds it all, so that none of its names can clash with the test's.

    Every fixture is copied, since a conftest or a test may ask for any of them while it runs.
    """
    paste = _Paste()
    paste.add("runtime/fixtures")
    paste.add("runtime/as_plugin")
    names = "".join(f'    "{name}": {name},\n' for name in FIXTURES)
    end = f"fixtures = {{\n{names}}}\nreturn as_plugin(fixtures, own_plugins)\n"
    body = textwrap.indent("\n".join([paste.imports(), *paste.bodies, end]), "    ")
    return f"{MARK}\n# fmt: off\ndef _reproseed_support(own_plugins):\n{body}\n\n{_LAST_LINE}"


def has_runtime_copy(path: Path) -> bool:
    return path.is_file() and b"\ndef _reproseed_support(own_plugins):" in path.read_bytes()


class _Paste:
    def __init__(self) -> None:
        self.bodies: list[str] = []
        self._added: set[str] = set()
        self._imports: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, module: str) -> None:
        """Add a module after the ones that it imports."""
        if module in self._added:
            return
        self._added.add(module)
        source = resources.files(_PACKAGE).joinpath(f"{module}.py").read_text(encoding="utf-8")
        tree = ast.parse(source)
        gone = set(span(tree.body[0]))
        for statement in tree.body[1:]:
            for_typing = isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"
            for node in ast.walk(statement):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    self._note(node, for_typing)
                    gone.update(span(statement if for_typing else node))
        text = drop_lines(source, gone).strip("\n")
        self.bodies.append(text.replace("\n\n\n", "\n\n").replace(":\n\n", ":\n") + "\n")

    def _note(self, node: ast.Import | ast.ImportFrom, for_typing: bool) -> None:
        if isinstance(node, ast.Import):
            self._imports[node.names[0].name].add("")
        elif node.module and node.module.startswith(_PACKAGE):
            if not for_typing:
                self.add("/".join(node.module.split(".")[1:]))
        elif node.module:
            self._imports[node.module].update(n.name for n in node.names if n.name != "TYPE_CHECKING")

    def imports(self) -> str:
        """Merged, in the order that ruff and isort want."""
        sections = []
        for standard in (True, False):
            modules = [
                m for m in sorted(self._imports) if (m.split(".")[0] in sys.stdlib_module_names) == standard
            ]
            lines = [f"import {module}\n" for module in modules if "" in self._imports[module]]
            for module in modules:
                names = sorted(
                    self._imports[module] - {""}, key=lambda n: (not n.isupper(), n[0].islower(), n.lower())
                )
                line = f"from {module} import {', '.join(names)}\n"
                if len(line) > 80:
                    line = f"from {module} import (\n" + "".join(f"    {name},\n" for name in names) + ")\n"
                lines += [line] if names else []
            sections.append("".join(lines))
        return "\n".join(sections)
