"""The best possible result, by an exhaustive search that shares nothing with the minimizer's."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import combinations, count
from typing import TypeVar

from benchmarks.mutations.apps import App
from benchmarks.mutations.model import Line, Loop, Run, Statement, steps_in

T = TypeVar("T")


def shortest(app: App, mutant: str, test: Sequence[Statement]) -> tuple[Statement, ...]:
    """Return the fewest steps that fail on the mutant as the test does, and that pass on the correct app.

    Subsequences are tried in order of length. One is not extended if another, no longer and ending no
    later, has left both apps in the same state.
    """
    correct, wanted = app.source(), Run(app, mutant, test).failure
    assert wanted
    last = next(
        place
        for place, statement in enumerate(test)
        if wanted.line in (statement.body if isinstance(statement, Loop) else [statement])
    )
    choices = [list(parts_of(statement)) for statement in test[: last + 1]]
    order = count()
    waiting: list[tuple[int, int, int, tuple[Statement, ...]]] = [(0, 0, next(order), ())]
    earliest: dict[tuple[bytes, bytes], int] = {}
    while True:
        steps, start, _, kept = heapq.heappop(waiting)
        if (good := Run(app, correct, kept)).failure:
            continue
        if (bad := Run(app, mutant, kept)).failure == wanted:
            return kept
        if bad.failure:
            continue
        state = good.state(), bad.state()
        end = earliest.get(state, len(choices))
        earliest[state] = min(start, end)
        for place in range(start, end):
            for part in choices[place]:
                heapq.heappush(waiting, (steps + steps_in(part), place + 1, next(order), (*kept, part)))


def parts_of(statement: Statement) -> Iterator[Statement]:
    """Yield what can be left of a statement: a loop may lose rounds, and lines of its body."""
    if isinstance(statement, Line):
        yield statement
        return
    for items in _subsequences(statement.items):
        for body in _subsequences(statement.body):
            yield Loop(statement.name, items, body)


def _subsequences(whole: Sequence[T]) -> Iterator[tuple[T, ...]]:
    for length in range(1, len(whole) + 1):
        yield from combinations(whole, length)
