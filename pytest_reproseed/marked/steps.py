"""Statements and loop iterations as the engine's steps."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.marked.instrument import Loop, Place, Selection
from pytest_reproseed.marked.names import Providers
from pytest_reproseed.marked.outline import Outline, Statement
from pytest_reproseed.marked.source import is_plain_display
from pytest_reproseed.runtime.faults import Timed
from pytest_reproseed.subject.protocol import StepLabel

# Beyond this a loop is a load generator, and is kept or deleted whole.
_MOST_ITERATIONS = 1000


@dataclass(frozen=True)
class BodyStep:
    statement: Statement
    iteration: int | None = None


class StepTable:
    """A loop comes before its body, and its body before its iterations, so a prefix is a run cut short."""

    def __init__(self, outline: Outline, loops: Mapping[Statement, Loop]) -> None:
        self.outline = outline
        self.loops = {
            loop: seen
            for loop, seen in loops.items()
            if 1 < seen.length <= _MOST_ITERATIONS and not loop.cleans_up
        }
        self.steps: list[BodyStep] = []
        self._add(outline.top.statements)
        self._index = {step: index for index, step in enumerate(self.steps)}

    def _add(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            self.steps.append(BodyStep(statement))
            self._add(statement.children)
            if statement in self.loops:
                self.steps += [BodyStep(statement, number) for number in range(self.loops[statement].length)]

    def labels(self, times: Mapping[int, float]) -> list[StepLabel]:
        return [self._label(step, times.get(index)) for index, step in enumerate(self.steps)]

    def _label(self, step: BodyStep, tuned_ms: float | None) -> StepLabel:
        statement, node = step.statement, step.statement.node
        if ms := statement.milliseconds:
            before, _, after = statement.text.rpartition(self.outline.source.segment(ms))
            text = statement.text if tuned_ms is None else f"{before}{tuned_ms:g}{after}"
            timed = Timed(f"line {statement.line}", ast.literal_eval(ms), is_hold=bool(statement.fault))
            return StepLabel(str(statement.line), text, timed)
        if step.iteration is None or not isinstance(node, ast.For):
            return StepLabel(str(statement.line), statement.text)
        shown = self.loops[statement].shown(step.iteration)
        return StepLabel(f"{statement.line}[{step.iteration}]", f"{ast.unparse(node.target)} = {shown}")

    def index(self, statement: Statement) -> int:
        return self._index[BodyStep(statement)]

    def at(self, place: Place) -> set[int]:
        """Return the steps that must stay for a statement to run in those iterations."""
        steps = [BodyStep(place.statement), *(BodyStep(loop, number) for loop, number in place.iterations)]
        return {self._index[step] for step in steps if step in self._index}

    def blame(self, place: Place, chosen: Steps) -> int:
        """Return the smallest step whose deletion would get past an error at that place."""
        selection = self.selection(chosen)
        for loop, number in place.iterations:
            if BodyStep(loop, number) in self._index and len(selection.iterations.get(loop, "all")) > 1:
                return self._index[BodyStep(loop, number)]
        return self.index(place.statement)

    def selection(
        self,
        chosen: Steps,
        times: Mapping[int, float] | None = None,
        inlined: Mapping[int, str] | None = None,
    ) -> Selection:
        steps = [self.steps[index] for index in chosen]
        kept: dict[Statement, list[int]] = {loop: [] for loop in self.loops}
        for step in steps:
            if step.iteration is not None:
                kept[step.statement].append(step.iteration)
        shortened = {
            loop: numbers for loop, numbers in kept.items() if len(numbers) < self.loops[loop].length
        }
        statements = frozenset(step.statement for step in steps if step.iteration is None)
        return Selection(
            statements,
            shortened,
            {self.steps[index].statement: ms for index, ms in (times or {}).items()},
            {self.steps[index].statement: source for index, source in (inlined or {}).items()},
        )

    def problem(self) -> Problem:
        arguments = self.outline.function.args
        parameters = {node.arg for node in ast.walk(arguments) if isinstance(node, ast.arg)}
        providers = Providers(self.outline.statements, parameters)
        requires: dict[int, frozenset[int]] = {}
        blocks: dict[int, tuple[frozenset[int], ...]] = {}
        for index, step in enumerate(self.steps):
            statement = step.statement
            groups = providers.of(statement, self._parts(step))
            whole = step.iteration is None
            # Clean-up stays for as long as its `try` does, or replays would spoil each other.
            clean_up = [
                inner
                for suite in statement.suites
                if suite.role == "finalbody"
                for last in suite.statements
                for inner in last.descendants()
            ]
            holder = statement.parent if whole else statement
            parents = [holder, *clean_up, *(group[0] for group in groups if len(group) == 1)]
            if needed := frozenset(self.index(parent) for parent in parents if parent):
                requires[index] = needed
            either = [frozenset(map(self.index, group)) for group in groups if len(group) > 1]
            if whole and statement.suites:
                held = (
                    statement.children
                    if isinstance(statement.node, ast.If)
                    else statement.suites[0].statements
                )
                either.append(frozenset(map(self.index, held)))
            if whole and statement in self.loops:
                either.append(
                    frozenset(
                        self._index[BodyStep(statement, n)] for n in range(self.loops[statement].length)
                    )
                )
            if either:
                blocks[index] = tuple(either)
        pinned = frozenset(index for index, step in enumerate(self.steps) if step.statement.keep)
        faults = frozenset(index for index, step in enumerate(self.steps) if step.statement.fault)
        rounds = [
            frozenset(self._index[BodyStep(loop, n)] for n in range(seen.length))
            for loop, seen in self.loops.items()
        ]
        return Problem(len(self.steps), requires, blocks, pinned, faults, rounds)

    def _parts(self, step: BodyStep) -> list[ast.AST]:
        """In `for user in [ann, bo]`, only the second iteration needs `bo`."""
        statement, node = step.statement, step.statement.node
        items = node.iter if isinstance(node, ast.For) and statement in self.loops else None
        elements = items.elts if isinstance(items, ast.List | ast.Tuple) and is_plain_display(items) else []
        if step.iteration is not None:
            return list(ast.walk(elements[step.iteration])) if elements else []
        theirs = {part for element in elements for part in ast.walk(element)}
        return [part for part in statement.own_parts() if part not in theirs]
