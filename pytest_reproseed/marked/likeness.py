"""When a marked test's failure is the same failure."""

import re
from collections.abc import Hashable, Sequence

from pytest_reproseed.engine.ledger import Bug
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.scrub.patterns import drift, learn, tokens


def kind_of(failure: Failure) -> Hashable:
    return failure.place, failure.code


class Likeness:
    """Learnt from failures of one statement with one type of exception."""

    def __init__(self, failures: Sequence[Failure]) -> None:
        self.first = failures[0]
        self._failures = failures
        own_data = _own_data(failures)
        names = dict.fromkeys(name for failure in failures for name, _ in failure.facts)
        self.values = {name: learn([one.fact(name) for one in failures], own_data) for name in names}
        self.anomalies = frozenset.intersection(*(failure.anomalies for failure in failures))

    @property
    def agreed(self) -> bool:
        return all(len(pattern.variants) == 1 for pattern in self.values.values())

    def never_repeats(self) -> bool:
        return any(len(pattern.variants) == len(self._failures) > 1 for pattern in self.values.values())

    def leak(self) -> str | None:
        for name, pattern in self.values.items():
            if len(pattern.variants) == len(self._failures) and (how := drift(pattern.variants)):
                return f"in its {name} value, {how}"
        return None

    def same_values(self, failure: Failure) -> bool:
        return kind_of(failure) == kind_of(self.first) and all(
            pattern.accepts(failure.fact(name)) for name, pattern in self.values.items()
        )

    def bug(self) -> Bug:
        def accepts(failure: Hashable) -> bool:
            return (
                isinstance(failure, Failure)
                and self.same_values(failure)
                and self.anomalies <= failure.anomalies
            )

        # Sorted, so that the emitted file does not depend on which value happened to come first.
        facts = [(name, " or ".join(sorted(pattern.variants))) for name, pattern in self.values.items()]
        facts += [("anomalies", "; ".join(sorted(self.anomalies)))] if self.anomalies else []
        return Bug(Failure(self.first.code, tuple(facts), self.first.place), accepts)


def _own_data(failures: Sequence[Failure]) -> list[set[str]]:
    """A number in the expected value does not count: `before + 1` would hide a leak."""
    words = [
        {
            *tokens(one.typed),
            *(
                word
                for word in tokens(one.fact("expected") + " " + one.fact("locator"))
                if not re.fullmatch(r"[\d.]+", word)
            ),
        }
        for one in failures
    ]
    return [own - set.intersection(*words) for own in words]
