"""Describe a candidate test, and judge what it may look like without running it.

The policy keeps a test honest and easy to review. It is not the security boundary: the sandbox is.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

TEST_BYTES = 32 * 1024
FEWEST_RUNS, MOST_RUNS = 2, 10


class Claim(str, Enum):
    """The claims are in rising order."""

    REJECTED = "rejected"
    COLLECTED = "collected"
    REPEATABLE = "repeatable_base_failure"
    DIFFERENTIAL = "differential_reproduction"

    @property
    def rung(self) -> int:
        return list(Claim).index(self)

    @property
    def reproduces(self) -> bool:
        return self.rung >= Claim.REPEATABLE.rung


class Reason(str, Enum):
    GENERATOR_FAILED = "generator_failed"
    INVALID_REPLY = "invalid_reply"
    SYNTAX_ERROR = "syntax_error"
    POLICY_VIOLATION = "policy_violation"
    INSTALL_FAILED = "install_failed"
    IMPORT_ERROR = "import_error"
    COLLECTION_ERROR = "collection_error"
    SETUP_ERROR = "setup_error"
    TIMEOUT = "timeout"
    RESOURCE_LIMIT = "resource_limit"
    CRASH = "crash"
    SKIPPED = "skipped"
    PASSES_ON_BASE = "passes_on_base"
    UNRELATED_FAILURE = "unrelated_failure"
    FAILS_IN_OWN_CODE = "fails_in_own_code"
    CAUSED_BY_SANDBOX = "caused_by_sandbox"
    INCONSISTENT_FAILURE = "inconsistent_failure"
    PROJECT_NOT_USED = "project_not_used"
    INSTALLED_COPY = "installed_copy"
    SOURCE_CHANGED = "source_changed"
    NOT_PASSING_ON_FIX = "not_passing_on_fix"


class Rejected(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


@dataclass(frozen=True)
class Candidate:
    content: str
    symptom: str
    rationale: str = ""

    @classmethod
    def of(cls, content: str, symptom: str, rationale: str = "") -> "Candidate":
        """Make a candidate with the line ends that a patch needs. What is run is this, too."""
        content = content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return cls(content if content.endswith("\n") else f"{content}\n", symptom.strip(), rationale)

    def patch(self, path: str) -> str:
        lines = self.content.removesuffix("\n").split("\n")
        head = [f"diff --git a/{path} b/{path}", "new file mode 100644", "--- /dev/null", f"+++ b/{path}"]
        return "\n".join([*head, f"@@ -0,0 +1,{len(lines)} @@", *(f"+{line}" for line in lines), ""])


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
    """It holds what the runs are later compared with."""

    imported: frozenset[str]
    used: frozenset[str]
    """The test reads something of these top-level modules."""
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
    names = [
        mention for mention in _names(module, origins) if not (mention[0] in idle and mention[1] in _STARTING)
    ]
    for line, complaint in sorted([*_structure(module), *_forbidden(names), *_foregone_failures(module)]):
        raise Rejected(Reason.POLICY_VIOLATION, f"Line {line}: {complaint}.")
    for node, name in names:
        if re.fullmatch(_SKIPPING, name):
            raise Rejected(Reason.SKIPPED, f"Line {node.lineno}: {name} would keep the test from failing.")
    messages = [node.msg for node in ast.walk(module) if isinstance(node, ast.Assert) and node.msg]
    texts = [
        part.value for message in messages for part in ast.walk(message) if isinstance(part, ast.Constant)
    ]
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
        or any(store.split(".")[0] in imported for store in stores),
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
            yield from ((alias.asname, alias.name) for alias in node.names if alias.asname)
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)


def _names(module: ast.Module, origins: dict[str, str]) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """Yield everything that is imported or mentioned, by its full name."""
    own = {node.name for node in ast.walk(module) if isinstance(node, _DEFINITIONS)}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from ((node, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node, f"{node.module}.{alias.name}") for alias in node.names)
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
    """Tell whether a statement only imports, as under `if TYPE_CHECKING` or in a `try` with a fallback."""
    inner = (child for child in ast.walk(node) if isinstance(child, ast.stmt))
    return all(
        isinstance(child, ast.If | ast.Try | ast.Import | ast.ImportFrom | ast.Pass) for child in inner
    )


def _structure(module: ast.Module) -> Iterator[tuple[int, str]]:
    tests: list[ast.FunctionDef | ast.AsyncFunctionDef] = []
    for node in module.body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (
            is_docstring or isinstance(node, _DECLARATIONS) or _is_main_guard(node) or _only_imports(node)
        ):
            yield node.lineno, "only imports, assignments and definitions may stand outside a function"
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
        if any(
            getattr(target, "id", getattr(target, "name", "")).startswith("pytest_") for target in targets
        ):
            yield node.lineno, "pytest hooks and plugins would interfere with the test run"
        for member in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef) and member.name.startswith("test"):
                tests += (
                    [] if any("fixture" in ast.unparse(mark) for mark in member.decorator_list) else [member]
                )
    if len(tests) != 1:
        yield (
            tests[1].lineno if tests else 1,
            f"there must be exactly one test function, and there are {len(tests)}",
        )
    elif isinstance(tests[0], ast.AsyncFunctionDef):
        yield tests[0].lineno, "the test must be synchronous; call asyncio.run() in it"


_CATCHING = re.compile("raises|suppress", re.IGNORECASE)
_PURE = {"len", "str", "int", "bool", "float", "abs", "sum", "min", "max", "sorted", "repr", "any", "all"}


def _foregone_failures(module: ast.Module) -> Iterator[tuple[int, str]]:
    for test in ast.walk(module):
        if isinstance(test, ast.FunctionDef) and test.name.startswith("test"):
            fixed = _constants(module)
            for statement in _always_reached(test.body):
                if _fails_regardless(statement, fixed):
                    yield statement.lineno, "whether this fails does not depend on the project"


def _always_reached(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield what always runs. `assert False` in an `except` or after a `return` is a fair way to fail."""
    for statement in body:
        if isinstance(statement, ast.If) and isinstance(statement.test, ast.Constant):
            yield from _always_reached(statement.body if statement.test.value else statement.orelse)
        # A `raise` in a `with` is how a context manager of the project's is tested.
        if isinstance(statement, ast.With) and not _CATCHING.search(ast.unparse(statement.items[-1])):
            yield from (
                child for child in _always_reached(statement.body) if not isinstance(child, ast.Raise)
            )
        yield statement
        defines = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        if not defines and any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return


def _fails_regardless(statement: ast.stmt, fixed: set[str]) -> bool:
    if isinstance(statement, ast.Assert):
        return _is_constant(statement.test, fixed)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return ast.unparse(statement.value.func) in ("pytest.fail", "fail", "self.fail")
    return isinstance(statement, ast.Raise)


def _is_constant(expression: ast.expr, fixed: set[str]) -> bool:
    if isinstance(expression, ast.BoolOp) and isinstance(expression.op, ast.And):
        return any(_is_constant(operand, fixed) for operand in expression.values)
    return all(node.id in fixed for node in ast.walk(expression) if isinstance(node, ast.Name))


def _constants(module: ast.Module) -> set[str]:
    """Find the names that are given an immutable literal once. A list could be filled by the project."""
    bound: Counter[str] = Counter()
    literal = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound[node.id] += 1
        elif isinstance(node, ast.arg):
            bound[node.arg] += 1
        elif isinstance(node, ast.alias):
            bound[node.asname or node.name] += 1
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            bound[node.name] += 1
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            literal |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    return {name for name in literal if bound[name] == 1} | (_PURE - bound.keys())
