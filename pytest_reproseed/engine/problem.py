"""The steps of a subject, and which subsets of them may be replayed at all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Steps = tuple[int, ...]
"""Indexes into the subject's steps, ascending."""


@dataclass(frozen=True)
class Problem:
    size: int
    requires: Mapping[int, frozenset[int]] = field(default_factory=dict)
    blocks: Mapping[int, tuple[frozenset[int], ...]] = field(default_factory=dict)
    """A step that only holds others goes when one of its groups has no member left."""
    pinned: frozenset[int] = frozenset()
    faults: frozenset[int] = frozenset()

    @property
    def everything(self) -> Steps:
        return tuple(range(self.size))

    def with_ancestors(self, steps: Iterable[int]) -> set[int]:
        found = set(steps)
        waiting = [step for step in found if step in self.requires]
        while waiting:
            for parent in self.requires.get(waiting.pop(), ()):
                if parent not in found:
                    found.add(parent)
                    waiting.append(parent)
        return found

    def viable(self, steps: Iterable[int]) -> Steps:
        """Drop each step that lacks a declared dependency or holds an empty block."""
        left = set(steps)
        constrained = sorted(left.intersection(self.requires.keys() | self.blocks.keys()))
        while True:
            before = len(left)
            for step in constrained:
                if step in left and not self._stands(step, left):
                    left.remove(step)
            if len(left) == before:
                return tuple(sorted(left))

    def _stands(self, step: int, among: set[int]) -> bool:
        return among.issuperset(self.requires.get(step, ())) and not any(
            group.isdisjoint(among) for group in self.blocks.get(step, ())
        )

    def without(self, steps: Steps, gone: Iterable[int]) -> Steps:
        return self.viable(set(steps).difference(gone))

    def dependents(self, step: int, among: Steps) -> list[int]:
        return [other for other in among if other != step and step in self.requires.get(other, ())]

    def up_to(self, steps: Steps, last: int) -> Steps:
        """Drop what comes after `last`, unless it is pinned or depended on."""
        wanted = self.with_ancestors(step for step in steps if step <= last or step in self.pinned)
        return self.viable(wanted.intersection(steps))
