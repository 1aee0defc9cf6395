"""Check that replays fail as the test itself did, and say why if they do not."""

import traceback
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.marked.failure import Comparisons, Facts, Failure, first_failure, portable
from pytest_reproseed.marked.likeness import Likeness
from pytest_reproseed.marked.locate import Located
from pytest_reproseed.marked.outline import Outline, Statement
from pytest_reproseed.marked.replay import Run, blocked_hint
from pytest_reproseed.subject.contract import error_text
from pytest_reproseed.subject.overdue import Overdue

_LEAK = "Reset that state in a function-scoped fixture."


@dataclass(frozen=True)
class OwnFailure:
    """How the test failed when pytest ran it, with no gateway and nobody watching."""

    statement: Statement | None
    """None for a soft assertion, which is raised after the test has returned."""
    code: str
    facts: Facts

    @classmethod
    def of(
        cls, error: BaseException, located: Located, outline: Outline, comparisons: Comparisons
    ) -> "OwnFailure":
        error = first_failure(error)
        lines = [
            line
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code is located.function.__code__
        ]
        facts = {name: portable(text) for name, text in comparisons.facts_of(error).items()}
        return cls(outline.at_line(lines[0]) if lines else None, type(error).__name__, facts)

    def is_at(self, failure: Hashable) -> bool:
        assert isinstance(failure, Failure) and failure.place
        return self.code == failure.code and self.statement in (None, failure.place.statement)

    def is_like(self, likeness: Likeness) -> bool:
        values = likeness.values
        return self.is_at(likeness.first) and all(
            name in values and values[name].accepts(text) for name, text in self.facts.items()
        )

    def __str__(self) -> str:
        return _in_words(self.statement, self.code, self.facts)


def in_words(run: Run) -> str:
    if run.failure:
        return failure_in_words(run.failure)
    return f"ended with {error_text(run.error)[:200]}" if run.error else "passed"


def failure_in_words(failure: Failure) -> str:
    facts = {name: str(text) for name, text in failure.facts}
    return _in_words(failure.place.statement if failure.place else None, failure.code, facts)


def _in_words(statement: Statement | None, code: str, facts: Facts) -> str:
    value = (facts.get("actual") or facts.get("error") or "").partition("\n")[0][:120]
    return f"failed{f' at line {statement.line}' if statement else ''} with {code}" + (
        f" ({value})" if value else ""
    )


def require_likeness(own: OwnFailure | None, runs: Sequence[Run]) -> None:
    """For replays that agree with each other, but may not agree with the test."""
    failures = [run.failure for run in runs if run.failure]
    if own and failures and own.is_like(Likeness(failures)):
        return
    difference = f"The test {own or 'passed'}, but each replay {in_words(runs[-1])}."
    if hint := blocked_hint([origin for run in runs for origin in run.blocked]):
        raise Stop(Status.ERROR, difference + hint)
    status = Status.FLAKY_BASELINE if failures else Status.NO_FAILURE
    raise Stop(status, f"{difference} Probably state leaks from one run into the next. {_LEAK}")


def refuse_hang(runs: Sequence[Run]) -> None:
    if all(isinstance(run.error, Overdue) for run in runs):
        where = f" at line {runs[0].place.statement.line}" if runs[0].place else ""
        raise Stop(
            Status.NO_FAILURE, f"Each replay hung{where} ({runs[0].error}), and a hang cannot be minimized."
        )


def refuse_leak(likeness: Likeness) -> None:
    if how := likeness.leak():
        assert likeness.first.place
        where = f"line {likeness.first.place.statement.line}"
        raise Stop(Status.FLAKY_BASELINE, f"State leaks between replays: at {where}, {how}. {_LEAK}")
