"""What the engine is asked: which subsets of the steps may be replayed, and how many replays count as proof."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

_FEW_ROUNDS = 8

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
    loops: Sequence[frozenset[int]] = ()
    """Each has the rounds of one loop, of which often only the number matters."""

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

    def rounds_with(self, step: int, among: Steps) -> list[int]:
        """Return the rounds of that step's loop, if there are so many that they are worth counting."""
        loop = next((loop for loop in self.loops if step in loop), frozenset())
        rounds = [other for other in among if other in loop] if loop else []
        return rounds if len(rounds) > _FEW_ROUNDS else []

    def up_to(self, steps: Steps, last: int) -> Steps:
        """Drop what comes after `last`, unless it is pinned or depended on."""
        wanted = self.with_ancestors(step for step in steps if step <= last or step in self.pinned)
        return self.viable(wanted.intersection(steps))


@dataclass(frozen=True)
class Rules:
    baseline_runs: int = 3
    confirm_runs: int = 2
    verify_runs: int = 5
    may_be_flaky: bool = False
    """Go on by the statistical rules when replays disagree."""
    keep_steadying_steps: bool = False
    """Keep a step without which the failure comes only sometimes, instead of ending as unstable."""
    recheck_baseline: bool = False
    """Before keeping such a step, replay the whole list again to see whether that fails only sometimes too."""
    control_tries: int = 1
    """Above 1, a list need pass only once without its faults, in up to this many replays."""
    reliable_runs: int = 10
    """So many failures in a row make a failure that might be flaky count as reliable, for the time being."""
    measure_runs: int = 40
    """Measuring ends here. A failure that comes one time in five stays unseen once in 7,500 runs."""

    def __post_init__(self) -> None:
        # With no runs a stage would pass on no evidence.
        for name, value in vars(self).items():
            if not isinstance(value, bool) and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value!r}")
