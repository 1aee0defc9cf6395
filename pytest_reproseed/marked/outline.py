"""The statements of a test, as a tree."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from pytest_reproseed.marked.source import Function, Source, is_docstring
from pytest_reproseed.runtime.faults import KINDS
from pytest_reproseed.subject.python_source import span

_KEEP = re.compile(r"#\s*reproseed:\s*keep\b")
_NETWORK_CALL = re.compile(r"reproseed_network\.(\w+)\(")
_TRY = (ast.Try, getattr(ast, "TryStar", ast.Try))


@dataclass(eq=False)
class Suite:
    role: str
    """body, orelse, handler or finalbody."""
    nodes: list[ast.stmt]
    statements: list["Statement"] = field(default_factory=list)


@dataclass(eq=False)
class Statement:
    """One step. Statements that share a line are one, since a step is known by its line."""

    nodes: list[ast.stmt]
    parent: "Statement | None"
    role: str
    suites: list[Suite] = field(default_factory=list)
    keep: bool = False
    text: str = ""
    """Its source on one line, without the blocks that are steps of their own."""

    @property
    def node(self) -> ast.stmt:
        return self.nodes[0]

    @property
    def line(self) -> int:
        return self.node.lineno

    @cached_property
    def lines(self) -> range:
        return range(span(self.node).start, span(self.nodes[-1]).stop)

    @property
    def is_loop(self) -> bool:
        return bool(self.suites) and isinstance(self.node, ast.For)

    @property
    def call(self) -> ast.Call | None:
        """Return the call, if the statement is nothing else."""
        match self.nodes:
            case [ast.Expr(ast.Call() as call) | ast.Expr(ast.Await(ast.Call() as call))]:
                return call
        return None

    @property
    def fault(self) -> str | None:
        """Return the name of the fault that it adds, such as `delay`."""
        found = _NETWORK_CALL.match(self.text) if self.call else None
        return found[1] if found and found[1] in KINDS else None

    @property
    def milliseconds(self) -> ast.Constant | None:
        """Return the number in a wait or a hold that lasts for a fixed time."""
        if not (call := self.call):
            return None
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        if getattr(call.func, "attr", "") == "wait_for_timeout":
            given = call.args[0] if call.args else options.get("timeout")
        else:
            given = options.get("ms") if self.fault == "delay" and "until" not in options else None
        return given if isinstance(given, ast.Constant) and type(given.value) in (int, float) else None

    @property
    def children(self) -> list["Statement"]:
        return [statement for suite in self.suites for statement in suite.statements]

    def descendants(self) -> Iterator["Statement"]:
        """Itself, then inwards."""
        yield self
        for child in self.children:
            yield from child.descendants()

    def lineage(self) -> Iterator["Statement"]:
        """Itself, then outwards."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def loops(self) -> list["Statement"]:
        """The loops that repeat it, innermost first."""
        return [
            outer.parent
            for outer in self.lineage()
            if outer.parent and outer.parent.is_loop and outer.role == "body"
        ]

    @property
    def cleans_up(self) -> bool:
        return any(outer.role == "finalbody" for outer in self.lineage())

    @property
    def may_be_caught(self) -> bool:
        """Whether the test itself may handle what this statement raises."""
        for outer in self.lineage():
            around = outer.parent.node if outer.parent and outer.role == "body" else None
            if getattr(around, "handlers", None):
                return True
            if (
                isinstance(around, ast.With | ast.AsyncWith)
                and outer.parent
                and re.search("[rR]aises|suppress", outer.parent.text)
            ):
                return True
        return False

    def own_parts(self) -> Iterator[ast.AST]:
        """Its syntax, without the blocks that are steps of their own."""
        inner = {id(node) for suite in self.suites for node in suite.nodes}
        waiting: list[ast.AST] = list(self.nodes)
        while waiting:
            yield (part := waiting.pop())
            waiting += [child for child in ast.iter_child_nodes(part) if id(child) not in inner]


class Outline:
    def __init__(self, source: Source, function: Function) -> None:
        self.source = source
        self.function = function
        self.statements: list[Statement] = []
        """In the order of the source."""
        self._keeps = {line for line, comment in source.comments.items() if _KEEP.search(comment)}
        self.top = self._suite("body", function.body, None)

    def at_line(self, line: int) -> Statement | None:
        return next((statement for statement in reversed(self.statements) if line in statement.lines), None)

    def _suite(self, role: str, nodes: list[ast.stmt], parent: Statement | None) -> Suite:
        suite = Suite(role, nodes)
        for group in self.source.by_line(nodes):
            if not all(
                isinstance(node, ast.Global | ast.Nonlocal)
                or (node is self.function.body[0] and is_docstring(node))
                for node in group
            ):
                suite.statements.append(Statement(group, parent, role))
        for statement in suite.statements:
            self._fill(statement)
        return suite

    def _fill(self, statement: Statement) -> None:
        self.statements.append(statement)
        blocks = _blocks(statement.node)
        if not all(self.source.starts_its_line(nodes[0]) for _, nodes in blocks):
            blocks = []
        last = self.source.with_comments(blocks[0][1][0]).start - 1 if blocks else statement.lines[-1]
        own = range(self.source.with_comments(statement.node).start, last + 1)
        statement.keep = bool(statement.parent and statement.parent.keep) or not self._keeps.isdisjoint(own)
        if blocks:
            header = ast.unparse(statement.node).partition("\n")[0]
            comment = self.source.comments.get(statement.line, "")
            written = self.source.line(statement.line).rstrip("\n").removesuffix(comment).strip()
            statement.text = written if written.endswith(":") else header
        else:
            text = "; ".join(map(self.source.code, statement.nodes))
            statement.text = re.sub(r"\s*\n\s*", " ", re.sub(r"(?<=[(\[])\n\s*|,?\n\s*(?=[)\]])", "", text))
        statement.suites = [self._suite(role, nodes, statement) for role, nodes in blocks]


def _blocks(node: ast.stmt) -> list[tuple[str, list[ast.stmt]]]:
    if not isinstance(node, (ast.With, ast.AsyncWith, ast.For, ast.AsyncFor, ast.While, ast.If, *_TRY)):
        return []
    handlers = [("handler", handler.body) for handler in getattr(node, "handlers", ())]
    rest = [(role, getattr(node, role, [])) for role in ("orelse", "finalbody")]
    return [(role, nodes) for role, nodes in [("body", node.body), *handlers, *rest] if nodes]
