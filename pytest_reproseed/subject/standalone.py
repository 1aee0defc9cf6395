"""The copy of `runtime/` that lets an emitted test run without this plugin."""

import ast
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Container, Iterable
from importlib import resources

from pytest_reproseed.subject.source_lines import drop_lines, span

MARK = "# ---- Support code from pytest-reproseed follows. The test ends here. ----"

_PACKAGE = "pytest_reproseed.runtime"
_NETWORK_FIXTURES = ("_reproseed_routing", "reproseed_network")
_APP_FIXTURES = ("_reproseed_target", "reproseed_app", "reproseed_context", "reproseed_page")
_STEP_FIXTURES = ("reproseed_user", "reproseed_anomalies", "reproseed_secret")
# The plugin does this for every session from a hook, which a test module cannot have.
_BROWSER_FIXTURE = """\
@pytest.fixture(scope="session", autouse=True)
def _reproseed_browser(browser_type: BrowserType, pytestconfig: pytest.Config) -> None:
    teach_to_find(browser_type, say=Notices(pytestconfig).say)
"""


def runtime_copy(*, with_app: bool, uses: Container[str] = ()) -> str:
    """One function holds it all, so that none of its names can clash with the test's.

    `uses` has the names in the test, by which the fixtures that few tests need are chosen.
    """
    further = [name for name in _STEP_FIXTURES if name in uses]
    fixtures = [*_NETWORK_FIXTURES, *(_APP_FIXTURES if with_app or further else ()), *further]
    paste = _Paste(leave_out={*_APP_FIXTURES, *_STEP_FIXTURES}.difference(fixtures))
    paste.add("browsers")
    paste.add("fixtures")
    if further:
        paste.add("step_fixtures")
    names = "".join(f"    {name},\n" for name in ["_reproseed_browser", *fixtures])
    body = "\n".join([paste.imports(), *paste.bodies, _BROWSER_FIXTURE, f"return (\n{names})\n"])
    return f"{MARK}\ndef _reproseed_support():\n{textwrap.indent(body, '    ')}\n\n(\n{names}) = _reproseed_support()\n"


class _Paste:
    def __init__(self, leave_out: Iterable[str]) -> None:
        self.bodies: list[str] = []
        self._leave_out = set(leave_out)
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
            if isinstance(statement, ast.FunctionDef) and statement.name in self._leave_out:
                gone.update(span(statement))
                continue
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
                self.add(node.module.rpartition(".")[2])
        elif node.module:
            self._imports[node.module].update(n.name for n in node.names if n.name != "TYPE_CHECKING")

    def imports(self) -> str:
        """Merged, in the order that ruff and isort want."""
        sections = []
        # A fixture that was left out may have been the only one to need an import.
        used = set(re.findall(r"\w+", "\n".join([*self.bodies, _BROWSER_FIXTURE])))
        for standard in (True, False):
            modules = [
                m for m in sorted(self._imports) if (m.split(".")[0] in sys.stdlib_module_names) == standard
            ]
            lines = [f"import {module}\n" for module in modules if "" in self._imports[module]]
            for module in modules:
                names = sorted(
                    self._imports[module] & used, key=lambda n: (not n.isupper(), n[0].islower(), n.lower())
                )
                line = f"from {module} import {', '.join(names)}\n"
                if len(line) > 80:
                    line = f"from {module} import (\n" + "".join(f"    {name},\n" for name in names) + ")\n"
                lines += [line] if names else []
            sections.append("".join(lines))
        return "\n".join(sections)
