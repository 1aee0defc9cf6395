"""Write the test's own lines, with some taken out."""

import ast
import builtins
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from pytest_reproseed.marked.instrument import Loop, Selection
from pytest_reproseed.marked.names import names_of, parameters
from pytest_reproseed.marked.outline import Outline, Statement, Suite
from pytest_reproseed.marked.source import Edit, Source, is_plain_display
from pytest_reproseed.subject.emitted import NOT_NEEDED
from pytest_reproseed.subject.python_source import formatted, literal, span

_PURE = ("range", "enumerate", "zip", "sorted", "reversed")


class Body:
    def __init__(
        self,
        outline: Outline,
        selection: Selection,
        loops: Mapping[Statement, Loop],
        first_lines: Sequence[str] = (),
        spare: Collection[Statement] = (),
    ) -> None:
        """`spare` are statements that stay, with a comment that the failure did not need them."""
        self._outline = outline
        self._source = outline.source
        self._selection = selection
        self._loops = loops
        self._gone: set[int] = set()
        self._added: dict[int, str] = {}
        """This holds new text, by the line that it goes in front of."""
        self._trim(outline.top, outline.function.lineno)
        self._close_gaps()
        for statement in spare:
            if statement.parent not in spare:
                self._mark(statement)
        if first_lines:
            first = outline.top.statements[0]
            top = self._source.with_comments(first.node).start
            lines = "".join(f"{self._source.indent(first.line)}{line}\n" for line in first_lines)
            self._added[top] = lines + self._added.get(top, "")

    def module(self) -> Source:
        numbered = enumerate([*self._source.lines, ""], 1)
        return Source(
            "".join(self._added.get(n, "") + ("" if n in self._gone else line) for n, line in numbered)
        )

    def diff(self) -> str:
        lines = []
        function = self._outline.function
        for number in range(function.lineno, span(function).stop + 1):
            lines += [f"+      {line}" for line in self._added.get(number, "").splitlines()]
            if number in span(function):
                sign = "-" if number in self._gone else " "
                lines.append(f"{sign} {number:>4} {self._source.line(number)}".rstrip())
        return "\n".join(lines)

    def _mark(self, statement: Statement) -> None:
        """A formatter would break up a line that the comment makes too long, so that one gets it above."""
        first = statement.lines.start
        line = self._source.line(first).rstrip("\n")
        marked = f"{line}  # {NOT_NEEDED}"
        is_plain = len(statement.lines) == 1 or line.endswith(":")
        if is_plain and len(marked) <= 88 and first not in {*self._source.comments, *self._gone}:
            self._gone.add(first)
            mark = marked
        else:
            mark = f"{self._source.indent(first)}# {NOT_NEEDED}:"
        self._added[first] = f"{self._added.get(first, '')}{mark}\n"

    def _trim(self, suite: Suite, above: int) -> None:
        """`above` is a line before the suite's first."""
        kept = self._selection.statements
        statements = suite.statements
        starts = [
            self._source.with_comments(statement.node, before.lines[-1] if before else above).start
            for before, statement in zip([None, *statements], statements, strict=False)
        ]
        # A comment heads its whole paragraph, and goes only when all of that does.
        rest_stays, below = False, 0
        for statement, start in reversed(list(zip(statements, starts, strict=True))):
            rest_stays = statement in kept or (rest_stays and statement.lines.stop == below)
            below = statement.lines.start
            if statement in kept:
                self._trim_inside(statement)
            else:
                self._gone.update(range(statement.lines.start if rest_stays else start, statement.lines.stop))

    def _trim_inside(self, statement: Statement) -> None:
        above = statement.line
        for suite in statement.suites:
            self._trim(suite, above)
            first, last = suite.nodes[0], span(suite.nodes[-1])[-1]
            if self._selection.statements.isdisjoint(suite.statements):
                if suite.role == "orelse":
                    self._gone.update(range(above + 1, last + 1))
                else:
                    self._added[last + 1] = f"{self._source.indent(first.lineno)}pass\n"
            above = last
        if statement in self._selection.iterations and isinstance(statement.node, ast.For):
            node = statement.node.iter
            self._edit(
                node, self._shortened(node, self._loops[statement], self._selection.iterations[statement])
            )
        if (ms := statement.milliseconds) and statement in self._selection.times:
            self._edit(ms, self._source.replacing(ms, f"{self._selection.times[statement]:g}"))
        if source := self._selection.inlined.get(statement):
            self._gone.update(statement.lines)
            lines = textwrap.indent(formatted(f"{source}\n"), self._source.indent(statement.line))
            self._added[statement.lines.stop] = lines

    def _edit(self, node: ast.expr, edit: Edit) -> None:
        start, end, text = edit
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        whole_start, whole_end, _ = self._source.dropping(lines)
        self._gone.update(lines)
        self._added[lines.stop] = (
            self._source.text[whole_start:start] + text + self._source.text[end:whole_end]
        )

    def _shortened(self, node: ast.expr, loop: Loop, kept: Sequence[int]) -> Edit:
        source = self._source
        if isinstance(node, ast.List | ast.Tuple) and is_plain_display(node):
            return source.keeping(node, kept)
        written = source.segment(node)
        contiguous = kept[-1] - kept[0] + 1 == len(kept)
        atom = (
            written
            if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
            else f"({written})"
        )
        if re.fullmatch(r"range\(\d+\)", written) and contiguous:
            text = f"range({f'{kept[0]}, ' if kept[0] else ''}{kept[-1] + 1})"
        elif self._is_constant(node, loop, kept):
            text = f"[{', '.join(_spelled(loop.items[number]) for number in kept)}]"
        elif loop.sliceable and contiguous:
            text = f"{atom}[{kept[0] or ''}:{kept[-1] + 1}]"
        elif loop.listable and contiguous:
            text = f"[*{atom}][{kept[0] or ''}:{kept[-1] + 1}]"
        else:
            # With the range first, nothing is drawn after the last item that stays. There may be no end.
            numbered = f"zip(range({kept[-1] + 1}), {atom})"
            text = f"(item for n, item in {numbered} if n in {literal(list(kept))})"
        return source.replacing(node, text)

    def _is_constant(self, node: ast.expr, loop: Loop, kept: Sequence[int]) -> bool:
        """Return whether the source alone gives the items that were seen, so that they can be spelled out."""
        local, _ = names_of(part for statement in self._outline.statements for part in statement.own_parts())
        local |= {parameter.arg for parameter in parameters(self._outline.function)}
        if not local.isdisjoint(names_of(ast.walk(node))[1]):
            return False
        known = {"__builtins__": {name: getattr(builtins, name) for name in _PURE}}
        for stmt in self._source.tree.body:
            if isinstance(stmt, ast.Assign | ast.AnnAssign) and stmt.value:
                with suppress(ValueError, TypeError):
                    target = stmt.targets[0] if isinstance(stmt, ast.Assign) else stmt.target
                    known[ast.unparse(target)] = ast.literal_eval(stmt.value)
        try:
            iterable = eval(compile(ast.Expression(node), "<loop>", "eval"), known)
            items = list(islice(iterable, kept[-1] + 1))
            return all(repr(items[number]) == repr(loop.items[number]) for number in kept)
        except Exception:
            return False

    def _close_gaps(self) -> None:
        """Deleted paragraphs leave their blank lines behind."""
        function = self._outline.function
        in_strings = {
            number
            for node in ast.walk(function)
            if isinstance(node, ast.Constant | ast.JoinedStr)
            for number in range(node.lineno + 1, node.end_lineno or 0)
        }
        previous, blanks, cut = "", list[int](), False
        for number in span(function):
            line = "" if number in self._gone else self._source.line(number)
            cut |= not line
            for text in filter(None, [self._added.get(number), line]):
                if not text.strip() and number not in in_strings:
                    blanks.append(number)
                    continue
                if cut:
                    self._gone.update(blanks[0 if previous.rstrip().endswith(":") else 1 :])
                previous, blanks, cut = text, [], not line
        self._gone.update(blanks)


def _spelled(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_spelled, value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return literal(value) if isinstance(value, str) else repr(value)
