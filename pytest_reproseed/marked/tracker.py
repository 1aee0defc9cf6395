"""What the instrumented test calls: it decides which statements run, and notes what happened."""

import reprlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import TracebackType

from pytest_reproseed.marked.outline import Statement
from pytest_reproseed.marked.source import is_plain_value


@dataclass(frozen=True)
class Selection:
    statements: frozenset[Statement]
    iterations: Mapping[Statement, Sequence[int]]
    """Only for the loops that are shortened."""


@dataclass(frozen=True)
class Place:
    statement: Statement
    iterations: tuple[tuple[Statement, int], ...]
    """Each loop around it, innermost first, with the iteration that it was in."""


@dataclass
class Loop:
    length: int = 0
    sliceable: bool = False
    items: dict[int, object] = field(default_factory=dict)
    """Those that are plain values."""

    def shown(self, number: int) -> str:
        return reprlib.repr(self.items[number]) if number in self.items else f"item {number}"


class Tracker:
    def __init__(
        self,
        statements: Sequence[Statement],
        selection: Selection | None,
        on_error: Callable[[Place, BaseException], None],
        on_enter: Callable[[Place], None],
    ) -> None:
        self.visited: dict[Place, float] = {}
        """With the seconds spent there."""
        self.loops: dict[Statement, Loop] = {}
        self._statements = statements
        self._selection = selection
        self._on_error = on_error
        self._on_enter = on_enter
        self._stack: list[tuple[Place, float]] = []
        self._iteration: dict[Statement, int] = {}
        self._raised: dict[int, tuple[BaseException, Place]] = {}

    @property
    def place(self) -> Place | None:
        return self._stack[-1][0] if self._stack else None

    def runs(self, number: int) -> bool:
        statement = self._statements[number]
        if self._selection and statement not in self._selection.statements:
            return False
        place = Place(statement, tuple((loop, self._iteration[loop]) for loop in statement.loops()))
        self.visited.setdefault(place, 0.0)
        self._stack.append((place, time.monotonic()))
        return True

    def __enter__(self) -> None:
        self._on_enter(self._stack[-1][0])

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        place, began = self._stack.pop()
        self.visited[place] = time.monotonic() - began
        if error:
            # Clean-up may raise and catch errors of its own while this one is on its way out.
            _, origin = self._raised.setdefault(id(error), (error, place))
            # Looking at the page disturbs it, so that waits until the error is sure to end the test.
            if not place.statement.may_be_caught:
                self._on_error(origin, error)

    def wants(self, number: int, iteration: int) -> bool:
        kept = self._kept(self._statements[number])
        return kept is None or iteration in kept

    def _kept(self, loop: Statement) -> Sequence[int] | None:
        return self._selection.iterations.get(loop) if self._selection else None

    def items(self, number: int, iterable: Iterable[object]) -> Iterator[object]:
        statement = self._statements[number]
        kept = self._kept(statement)
        loop = self.loops.setdefault(statement, Loop(sliceable=True))
        loop.sliceable &= type(iterable) in (list, tuple, range, str)
        size = len(iterable) if isinstance(iterable, list | tuple | range | dict | str) else 0
        loop.length = max(loop.length, size)
        for iteration, item in enumerate(iterable):
            loop.length = max(loop.length, iteration + 1)
            # A slice is a copy, and would not see what the loop does to its own list.
            if isinstance(iterable, list) and len(iterable) != size:
                loop.sliceable = False
            if iteration < 10_000 and is_plain_value(item):
                loop.items[iteration] = item
            if kept is None or iteration in kept:
                self._iteration[statement] = iteration
                yield item
            if kept and iteration >= kept[-1]:
                return
