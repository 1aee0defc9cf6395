"""Look inside the kept calls of helpers, and put a few of their statements in place of a call.

Only a good build can tell a needless statement from one that the buggy app ignores, so this needs one.
"""

from collections.abc import Callable, Sequence
from functools import cache

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.subject.protocol import InnerStep
from pytest_reproseed.subject.replays import Replays

# More lines than these say less than the helper's name does.
_MOST_LINES = 4


def inline_helpers(replays: Replays, passes_on_the_good_build: Callable[[], bool]) -> list[str]:
    """Inline each call of the best list that then loses over half of its statements. Return notes."""
    assert replays.target
    notes, labels = [], replays.labels()
    for step in reversed(replays.ledger.best):
        inner = replays.target.helpers.get(step, ())

        @cache
        def fails(text: str, step: int = step) -> bool:
            replays.inlined[step] = text
            return replays.shows_the_bug(replays.run(Phase.SEARCH, replays.ledger.best))

        @cache
        def suffices(text: str, step: int = step) -> bool:
            replays.inlined[step] = text
            return fails(text) and passes_on_the_good_build()

        # The good build is asked only about the end, unless it objects to that.
        kept = _fewest(inner, fails)
        if kept and not suffices(_text(kept)):
            kept = _fewest(inner, suffices)
        if kept:
            replays.inlined[step] = _text(kept)
            notes.append(
                f"The call at line {labels[step].id} was replaced by {len(kept)} of its {len(inner)} statements. "
                "The deletion of each was tried once, and the claim counts them as one step."
            )
        else:
            replays.inlined.pop(step, None)
    return notes[::-1]


def _fewest(inner: Sequence[InnerStep], suffices: Callable[[str], bool]) -> list[InnerStep]:
    """Return none as soon as it is clear that too many have to stay."""
    most = min(_MOST_LINES, (len(inner) - 1) // 2)
    undecided = _standing(inner)
    if most < 1 or not undecided or (len(undecided) < len(inner) and not suffices(_text(undecided))):
        return []
    needed: list[InnerStep] = []
    while undecided:
        *undecided, last = undecided
        rest = [*undecided, *needed]
        if not (rest and _standing(rest) == rest and suffices(_text(rest))):
            needed.insert(0, last)
        if len(needed) > most:
            return []
    return needed


def _standing(inner: Sequence[InnerStep]) -> list[InnerStep]:
    """Return those that can be written in the test, and that have the names which they use."""
    standing: list[InnerStep] = []
    for step in inner:
        if step.text and step.uses <= step.binds.union(*(earlier.binds for earlier in standing)):
            standing.append(step)
    return standing


def _text(inner: Sequence[InnerStep]) -> str:
    used = frozenset().union(*(step.uses for step in inner))
    return "\n".join(step.text if step.binds & used else step.bare_text for step in inner)
