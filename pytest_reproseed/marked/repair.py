"""Give a marked test the wait that it lacks. No edit sleeps, retries the test, or changes what it expects."""

import ast
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import cast

from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.instrument import Place
from pytest_reproseed.marked.names import names_of
from pytest_reproseed.marked.outline import Statement
from pytest_reproseed.marked.source import Edit, Located, Source
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.runtime.faults import Fault
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.volatile import is_volatile_part
from pytest_reproseed.subject.protocol import Replay, WaitPoint
from pytest_reproseed.subject.python_source import formatted, literal, span

_STATES = {
    f"is_{state}": f"to_be_{state}"
    for state in ("visible", "hidden", "enabled", "disabled", "checked", "editable")
}
# For each read, these are its retrying twin and the number of its own arguments.
_VALUES = {
    "inner_text": ("to_have_text", 0),
    "text_content": ("to_have_text", 0),
    "all_inner_texts": ("to_have_text", 0),
    "all_text_contents": ("to_have_text", 0),
    "input_value": ("to_have_value", 0),
    "count": ("to_have_count", 0),
    "get_attribute": ("to_have_attribute", 1),
    "title": ("to_have_title", 0),
}
_MOST_CHANGES = 3


class BodyRepairer:
    def __init__(
        self, located: Located, table: StepTable, as_test: Callable[[Source, Sequence[Fault], int], str]
    ) -> None:
        self._source = located.source
        self._table = table
        self._as_test = as_test
        self._await = "await " if located.is_async else ""
        self._api = f"playwright.{'async' if located.is_async else 'sync'}_api"

    def as_test(self, text: str, faults: Sequence[Fault], runs: int) -> str:
        return self._as_test(Source(text), faults, runs)

    def candidates(self, point: WaitPoint, cured: Replay, late: Sequence[Exchange]) -> Iterator[str]:
        place, _ = cast(tuple[Place, int], point.key)
        statement, page = place.statement, cured.page_name
        if edit := self._retrying_read(statement, cured):
            yield self._text([edit, *self._import_of_expect()])
        for change in cured.changes[:_MOST_CHANGES] if page else ():
            values = ", ".join(map(literal, change.values))
            line = (
                f"{self._await}expect({page}.locator({literal(change.selector)})).{change.method}({values})"
            )
            yield self._text([self._before(statement, line), *self._import_of_expect()])
        if page and late and (edit := self._awaiting(late[-1], cured, page)):
            yield self._text([edit])

    def _retrying_read(self, statement: Statement, cured: Replay) -> Edit | None:
        """An assertion on a read becomes `expect`. If they are two statements, the read gets that in front."""
        match statement.nodes:
            case [ast.Assert(test, message) as node] if twin := self._twin_of(test, message):
                return self._source.replacing(node, twin)
            case [ast.Assign([ast.Name(name)], read)]:
                failure = cured.options.treatment and cured.options.treatment.failure
                failing = (
                    failure.place.statement.node if isinstance(failure, Failure) and failure.place else None
                )
                if isinstance(failing, ast.Assert) and (
                    twin := self._twin_of(failing.test, None, {name: read})
                ):
                    return self._before(statement, twin)
        return None

    def _twin_of(
        self, test: ast.expr, message: ast.expr | None, reads: dict[str, ast.expr] | None = None
    ) -> str | None:
        """`reads` has the variable that holds the read, if the assertion does not make it itself."""

        def read_in(node: ast.expr) -> ast.Call | None:
            if reads:
                if not (isinstance(node, ast.Name) and node.id in reads):
                    return None
                node = reads[node.id]
            node = node.value if isinstance(node, ast.Await) else node
            is_read = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in {*_STATES, *_VALUES}
            return node if isinstance(node, ast.Call) and is_read and not node.keywords else None

        def twin(read: ast.Call, method: str, own: int, *expected: ast.expr) -> str | None:
            assert isinstance(read.func, ast.Attribute)
            # A variable may not have its value yet where the read is.
            is_early = reads and any(names_of(ast.walk(value))[1] for value in expected)
            if is_early or len(read.args) - own not in (0, 1):
                return None
            subject, arguments = (
                self._source.segment(read.func.value),
                [*map(self._source.segment, [*read.args, *expected])],
            )
            if len(read.args) > own:
                subject = f"{subject}.locator({arguments.pop(0)})"
            said = f", {self._source.segment(message)}" if message else ""
            return f"{self._await}expect({subject}{said}).{method}({', '.join(arguments)})"

        negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
        if read := read_in(test.operand if isinstance(test, ast.UnaryOp) and negated else test):
            method = _STATES.get(getattr(read.func, "attr", ""))
            return twin(read, f"{'not_' * negated}{method}", 0) if method else None
        if not (isinstance(test, ast.Compare) and len(test.ops) == 1):
            return None
        for side, expected in ((test.left, test.comparators[0]), (test.comparators[0], test.left)):
            if (read := read_in(side)) and (name := getattr(read.func, "attr", "")) in _VALUES:
                if isinstance(test.ops[0], ast.Eq):
                    return twin(read, *_VALUES[name], expected)
                if (
                    isinstance(test.ops[0], ast.In)
                    and expected is test.left
                    and name in ("inner_text", "text_content")
                ):
                    return twin(read, "to_contain_text", 0, expected)
        return None

    def _awaiting(self, late: Exchange, cured: Replay, page: str) -> Edit | None:
        """Put `expect_response` around the statement that caused that request."""
        causes = [span for span in cured.spans if span.began <= late.began and not span.only_watches]
        if not causes or (statement := self._table.steps[causes[-1].step].statement).suites:
            return None
        lines = statement.lines
        if not self._source.line_ends.issuperset(lines):
            return None
        path, has_query, _ = late.target.partition("?")
        glob = "/".join("*" if is_volatile_part(part) else part for part in path.split("/")) + "*" * bool(
            has_query
        )
        indent = self._source.indent(lines.start)
        head = f"{indent}{'async ' * bool(self._await)}with {page}.expect_response({literal('**' + glob)}):\n"
        body = textwrap.indent("".join(map(self._source.line, lines)), "\t" if "\t" in indent else "    ")
        return self._source.dropping(lines, head + body)

    def _before(self, statement: Statement, line: str) -> Edit:
        first = self._source.with_comments(statement.node).start
        return self._source.dropping(range(first, first), f"{self._source.indent(statement.line)}{line}\n")

    def _import_of_expect(self) -> list[Edit]:
        body = self._source.tree.body
        if "expect" in names_of(node for statement in body for node in ast.walk(statement))[0]:
            return []
        imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
        if own := next((node for node in imports if getattr(node, "module", "") == self._api), None):
            end = self._source.extent(own.names[-1])[1]
            return [(end, end, ", expect")]
        theirs = [node for node in imports if "pytest" in self._source.segment(node)] or imports
        line = span(theirs[0]).stop if theirs else span(body[-1]).start
        return [self._source.dropping(range(line, line), f"from {self._api} import expect\n")]

    def _text(self, edits: list[Edit]) -> str:
        """A file in another style than ruff's default keeps its own."""
        text = self._source.edited(edits).text
        return formatted(text) if formatted(self._source.text) == self._source.text else text
