"""When a marked test's failure is the same failure: between replays, and between them and its own run."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import pytest

from pytest_reproseed.engine.outcome import Bug
from pytest_reproseed.marked.failure import (
    Comparisons,
    Facts,
    Failure,
    first_failure,
    line_in_the_test,
    statement_key,
)
from pytest_reproseed.marked.outline import Outline, Statement
from pytest_reproseed.report.comparison import READING, as_read
from pytest_reproseed.runner.messages import ExpectedException
from pytest_reproseed.scrub.patterns import drift, learn, tokens
from pytest_reproseed.scrub.volatile import portable
from pytest_reproseed.subject.protocol import Replay, Target


class Likeness:
    """This is learnt from failures of one statement with one type of exception."""

    def __init__(self, failures: Sequence[Failure], *, is_sampled: bool = False) -> None:
        self.first = failures[0]
        self._failures = failures
        own_data = _own_data(failures)
        names = dict.fromkeys(name for failure in failures for name, _ in failure.facts if name != READING)
        self.values = {
            name: learn(
                [failure.fact(name) for failure in failures],
                own_data,
                is_sampled=is_sampled and name == "actual",
            )
            for name in names
        }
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

    def same_values(self, failure: Hashable) -> bool:
        return (
            isinstance(failure, Failure)
            and failure.kind == self.first.kind
            and all(pattern.accepts(failure.fact(name)) for name, pattern in self.values.items())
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
        facts += [(READING, reading)] if (reading := self.first.fact(READING)) else []
        facts += [("anomalies", "; ".join(sorted(self.anomalies)))] if self.anomalies else []
        return Bug(Failure(self.first.code, tuple(facts), self.first.place), accepts)

    def expected(self, path: Sequence[str]) -> ExpectedException:
        compared = (name for name in self.values if name not in ("statement", "locator"))
        values = {name: list(self.values[name].variants) for name in compared}
        return ExpectedException(
            statement_key(self.first.fact("statement")), self.first.code, values, list(path)
        )


def likeness_of(replays: Sequence[Replay]) -> Likeness:
    signatures = (replay.outcome.signature for replay in replays)
    in_motion = any(
        activity.kind == "animation" and activity.ended > replay.failed_at
        for replay in replays
        for activity in replay.activities
    )
    return Likeness([failure for failure in signatures if isinstance(failure, Failure)], is_sampled=in_motion)


def _own_data(failures: Sequence[Failure]) -> list[set[str]]:
    """A number in the expected value does not count: `before + 1` would hide a leak."""
    words = [
        {
            *tokens(failure.typed),
            *(
                word
                for word in tokens(failure.fact("expected") + " " + failure.fact("locator"))
                if not re.fullmatch(r"[\d.]+", word)
            ),
        }
        for failure in failures
    ]
    return [own - set.intersection(*words) for own in words]


@dataclass(frozen=True)
class OwnFailure:
    """How the test ended when pytest ran it. If it passed, there is no `code`."""

    statement: Statement | None
    code: str
    facts: Facts

    @classmethod
    def of(
        cls, item: pytest.Item, error: BaseException | None, outline: Outline, comparisons: Comparisons
    ) -> "OwnFailure":
        if not error:
            return cls(None, "", {})
        line = line_in_the_test(item, error := first_failure(error))
        facts = {name: portable(text) for name, text in comparisons.facts_of(error).items()}
        return cls(outline.at_line(line) if line else None, type(error).__name__, facts)

    @property
    def failed(self) -> bool:
        return bool(self.code)

    def is_at(self, signature: Hashable) -> bool:
        if not (isinstance(signature, Failure) and signature.place):
            return False
        return self.code == signature.code and self.statement in (None, signature.place.statement)

    def is_like(self, target: Target) -> bool:
        likeness = likeness_of(target.failures)
        return self.is_at(likeness.first) and all(
            name in likeness.values and likeness.values[name].accepts(text)
            for name, text in self.facts.items()
            if name != READING
        )

    def __str__(self) -> str:
        return _in_words(self.statement, self.code, self.facts) if self.failed else "passed"


def failure_in_words(failure: Failure) -> str:
    facts = {name: str(text) for name, text in failure.facts}
    return _in_words(failure.place.statement if failure.place else None, failure.code, facts)


def _in_words(statement: Statement | None, code: str, facts: Facts) -> str:
    shown = as_read(facts.items())
    value = str(shown.get("actual") or shown.get("error") or "").partition("\n")[0][:120]
    return f"failed{f' at line {statement.line}' if statement else ''} with {code}" + (
        f" ({value})" if value else ""
    )
