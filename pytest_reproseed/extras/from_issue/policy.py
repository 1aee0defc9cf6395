"""What a candidate may look like, judged without running it.

This keeps a test honest and easy to review. It is not the security boundary: the sandbox is.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_reproseed.extras.from_issue.foregone import foregone_failures
from pytest_reproseed.extras.from_issue.model import TEST_BYTES, Candidate, Reason, Rejected

_FORBIDDEN = {
    "starts or ends processes": (
        r"subprocess|multiprocessing|pty|sys\.exit|exit|quit|signal\.raise_signal|asyncio\.create_subprocess_\w+"
        r"|(os|posix)\.(system|popen|_exit|abort|kill|killpg|fork\w*|exec\w+|spawn\w+|posix_spawn\w*)"
    ),
    "uses the network": r"socket|ftplib|smtplib|telnetlib|urllib\.request\.(urlopen|urlretrieve)",
    "runs code that cannot be reviewed": r"eval|exec|compile|__import__|__builtins__|breakpoint|ctypes|marshal",
    "interferes with the test run": (
        r"_pytest|pluggy|atexit|reproseed_probe|pytest\.(exit|main|hookimpl|mark\.flaky)|sys\.(settrace|setprofile)"
    ),
    "changes where the project is imported from": r"sys\.(meta_path|path_hooks)",
}
_SKIPPING = r"pytest\.(skip|xfail|importorskip|mark\.(skip|skipif|xfail))|unittest\.(skip\w*|SkipTest|expectedFailure)"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, *_DEFINITIONS)
_STARTING = ("pytest.main", "sys.exit", "exit")
_PATCHING = re.compile(r"(^|\.)(setattr|setitem|delattr|delitem|patch|mocker)($|\.)")
# Every failed assertion, or every exception, would match these.
_SAYS_NOTHING = ("assertionerror: assert", "baseexception", "failed: ", "assert false", "assert not")

RULES = (
    "Write one Python file with exactly one synchronous pytest test; helpers, fixtures and parametrize are fine.",
    "At the top level put only imports, assignments and definitions.",
    "Import the project and assert the correct behaviour, so that the test fails now and passes once it is fixed.",
    "expected_symptom is text that the failure will show: the assertion's message, or the exception that the bug raises.",
    "Do not skip, xfail, fail unconditionally, change the project's files, start processes, use the network, eval or exec.",
    f"The file is at most {TEST_BYTES // 1024} KiB.",
)


@dataclass(frozen=True)
class Shape:
    """What the runs are later compared with."""

    imported: frozenset[str]
    used: frozenset[str]
    """Top-level modules of which the test reads something."""
    takes_fixtures: bool
    patches: bool
    symptom_is_message: bool
    """One of its assertions has the symptom for a message."""


def examine(candidate: Candidate) -> Shape:
    if objection := objection_to_symptom(candidate.symptom):
        raise Rejected(Reason.POLICY_VIOLATION, f"The expected symptom {objection}.")
    module = _parse(candidate.content)
    origins = dict(_imports(module))
    # pytest never runs the main guard, whose job is to start pytest or to exit.
    idle = {inner for node in module.body if _is_main_guard(node) for inner in ast.walk(node)}
    names = [one for one in _names(module, origins) if not (one[0] in idle and one[1] in _STARTING)]
    for line, complaint in sorted([*_structure(module), *_forbidden(names), *foregone_failures(module)]):
        raise Rejected(Reason.POLICY_VIOLATION, f"Line {line}: {complaint}.")
    for node, name in names:
        if re.fullmatch(_SKIPPING, name):
            raise Rejected(Reason.SKIPPED, f"Line {node.lineno}: {name} would keep the test from failing.")
    messages = [node.msg for node in ast.walk(module) if isinstance(node, ast.Assert) and node.msg]
    texts = [part.value for one in messages for part in ast.walk(one) if isinstance(part, ast.Constant)]
    stores = [
        name for node, name in names if isinstance(getattr(node, "ctx", None), ast.Store) and "." in name
    ]
    imported = {name.split(".")[0] for node, name in names if isinstance(node, ast.stmt)}
    return Shape(
        frozenset(imported),
        frozenset(imported & {name.split(".")[0] for node, name in names if isinstance(node, ast.expr)}),
        any(isinstance(node, ast.arg) for node in ast.walk(module))
        or any("usefixtures" in name for _, name in names),
        any(_PATCHING.search(name) for _, name in names)
        or any(one.split(".")[0] in imported for one in stores),
        any(isinstance(text, str) and candidate.symptom in text for text in texts),
    )


def objection_to_symptom(symptom: str) -> str | None:
    symptom = symptom.strip()
    if len(symptom) > 500 or not all(char.isprintable() or char in "\n\t" for char in symptom):
        return "must be printable text of at most 500 characters"
    if len(symptom) < 3 or any(symptom.lower() in general for general in _SAYS_NOTHING):
        return f"{symptom!r} would match almost any failure. Give the assertion's message, or the exception"
    return None


def _parse(content: str) -> ast.Module:
    try:
        # As bytes, so that a `coding` line means here what it will mean in the run.
        source = content.encode()
        if len(source) > TEST_BYTES:
            raise Rejected(Reason.POLICY_VIOLATION, f"The test is over {TEST_BYTES // 1024} KiB.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, "candidate", "exec", dont_inherit=True)
            return ast.parse(source)
    except SyntaxError as error:
        raise Rejected(Reason.SYNTAX_ERROR, f"Line {error.lineno or 1}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Rejected(Reason.SYNTAX_ERROR, f"Python cannot read the test: {error}.") from None


def _imports(module: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from ((one.asname, one.name) for one in node.names if one.asname)
        elif isinstance(node, ast.ImportFrom):
            yield from ((one.asname or one.name, f"{node.module}.{one.name}") for one in node.names)


def _names(module: ast.Module, origins: dict[str, str]) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """Everything that is imported or mentioned, by its full name."""
    own = {node.name for node in ast.walk(module) if isinstance(node, _DEFINITIONS)}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from ((node, one.name) for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node, f"{node.module}.{one.name}") for one in node.names)
        elif isinstance(node, ast.Name | ast.Attribute):
            inner: ast.expr = node
            parts: list[str] = []
            while isinstance(inner, ast.Attribute):
                parts.insert(0, inner.attr)
                inner = inner.value
            if isinstance(inner, ast.Name) and inner.id not in own:
                yield node, ".".join([origins.get(inner.id, inner.id), *parts]).removeprefix("builtins.")


def _forbidden(names: list[tuple[ast.stmt | ast.expr, str]]) -> Iterator[tuple[int, str]]:
    # A variable of the test's own may be called `socket` or `exit`.
    variables = {
        name for node, name in names if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    for node, name in names:
        if re.fullmatch(r"(os|sys|pytest|builtins)\.\*", name):
            yield node.lineno, f"import the names that you need, not {name}"
        if isinstance(node, ast.expr) and name.split(".")[0] in variables:
            continue
        for harm, pattern in _FORBIDDEN.items():
            if re.fullmatch(rf"({pattern})(\..*)?", name):
                yield node.lineno, f"{name} {harm}"


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _only_imports(node: ast.stmt) -> bool:
    """As under `if TYPE_CHECKING`, or in a `try` with another module to fall back on."""
    inner = (one for one in ast.walk(node) if isinstance(one, ast.stmt))
    return all(isinstance(one, ast.If | ast.Try | ast.Import | ast.ImportFrom | ast.Pass) for one in inner)


def _structure(module: ast.Module) -> Iterator[tuple[int, str]]:
    tests: list[ast.FunctionDef | ast.AsyncFunctionDef] = []
    for node in module.body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (
            is_docstring or isinstance(node, _DECLARATIONS) or _is_main_guard(node) or _only_imports(node)
        ):
            yield node.lineno, "only imports, assignments and definitions may stand outside a function"
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
        if any(getattr(one, "id", getattr(one, "name", "")).startswith("pytest_") for one in targets):
            yield node.lineno, "pytest hooks and plugins would interfere with the test run"
        for one in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(one, ast.FunctionDef | ast.AsyncFunctionDef) and one.name.startswith("test"):
                tests += [] if any("fixture" in ast.unparse(mark) for mark in one.decorator_list) else [one]
    if len(tests) != 1:
        yield (
            tests[1].lineno if tests else 1,
            f"there must be exactly one test function, and there are {len(tests)}",
        )
    elif isinstance(tests[0], ast.AsyncFunctionDef):
        yield tests[0].lineno, "the test must be synchronous; call asyncio.run() in it"
