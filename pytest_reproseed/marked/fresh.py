"""Replays of a marked test that each get a pytest of their own, for state that outlives a replay."""

from collections.abc import Callable

from pytest_reproseed.browser.calls import Caps
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.marked.baseline import failure_in_words
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.marked.tracker import Place
from pytest_reproseed.marked.verdict import statement_key
from pytest_reproseed.subject.contract import OtherProcesses
from pytest_reproseed.subject.file_run import End, FileRun


class FreshReplays:
    def __init__(
        self,
        processes: OtherProcesses,
        table: StepTable,
        source_of: Callable[[Steps], str],
        caps: Caps | None,
    ) -> None:
        self.runs: dict[Steps, FileRun] = {}
        self.target: Place | None = None
        """Once this is known, an error anywhere else is a broken step."""
        self._processes = processes
        self._table = table
        self._source_of = source_of
        self._caps = caps

    def __call__(self, steps: Steps, phase: Phase) -> Outcome:
        caps = self._caps if phase in (Phase.SEARCH, Phase.PROOF) else None
        run = self.runs[steps] = self._processes.run(self._source_of(steps), caps=caps)
        if run.end is End.PASSED:
            return Outcome.passed()
        if run.end is End.FIXTURE_FAILED or (run.end is End.NOT_RUN and not run.error):
            raise ReplayError(f"In a pytest of its own, {run}.\n{run.output}")
        kept = [one for one in self._table.outline.statements if self._table.index(one) in steps]
        alike = [one for one in kept if statement_key(one.text) == run.statement]
        if run.end is not End.FAILED or run.repeat >= len(alike):
            return Outcome.broken(None, str(run))
        place = Place(alike[run.repeat], ())
        failure = Failure(run.error, (("statement", place.statement.text), *run.facts.items()), place)
        if self.target in (None, place):
            return Outcome.failed(failure)
        return Outcome.broken(self._table.index(place.statement), f"the test {failure_in_words(failure)}")
