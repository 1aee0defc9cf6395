"""Replays of a marked test in the engine's terms: steps go in, and outcomes come out."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_reproseed.browser.calls import Caps, Kind
from pytest_reproseed.browser.patience import Patience
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.marked.baseline import in_words
from pytest_reproseed.marked.replay import Plan, Replayer, Run
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.marked.tracker import Place

_LEAST_TIMEOUT_MS = 1000
_TIMEOUT_FACTOR = 3


class Replays:
    def __init__(self, replayer: Replayer, first: Run) -> None:
        self.table = StepTable(replayer.outline, first.loops)
        self.last = first
        self.blocked = set(first.blocked)
        self.target: Place | None = None
        """Once this is known, an error anywhere else is a broken step."""
        self.caps: Caps | None = None
        self._replayer = replayer
        self._longest = first.seconds

    def __call__(self, steps: Steps, phase: Phase) -> Outcome:
        self.last = self._replayer.run(self.plan(steps, phase))
        self.blocked.update(self.last.blocked)
        return self.outcome(self.last, steps)

    def plan(self, steps: Steps, phase: Phase) -> Plan:
        plan = Plan(self.table.selection(steps), seconds=60 + 5 * self._longest)
        plan.look_at_page = lambda place: self.target in (None, place)
        if phase in (Phase.SEARCH, Phase.PROOF):
            return replace(plan, caps=self.caps, seconds=2 + 3 * self._longest)
        return plan

    def outcome(self, run: Run, steps: Steps) -> Outcome:
        if not run.error:
            return Outcome.passed()
        at = self.table.blame(run.place, steps) if run.place else None
        if run.failure and self.target in (None, run.place):
            return Outcome.failed(run.failure)
        return Outcome.broken(at, f"the test {in_words(run)}")

    def fit_timeouts(self, runs: Sequence[Run]) -> None:
        """A missing element costs 30 s and a failing expect 5 s, and most candidates have one."""
        self._longest = max(run.seconds for run in runs)
        slowest = {True: 0.0, False: 0.0}
        for run in runs:
            for call in run.calls:
                if not call.error and call.name != "wait_for_timeout":
                    # expect_download and its kin wait for as long as their block takes.
                    waits_for_block = call.name.startswith("expect_") and call.place != run.place
                    seconds = run.visited.get(call.place, 0) if waits_for_block else call.seconds
                    slowest[call.kind is Kind.CHECK] = max(slowest[call.kind is Kind.CHECK], seconds)
        if any(run.calls for run in runs):
            action, expect = (
                max(_LEAST_TIMEOUT_MS, _TIMEOUT_FACTOR * 1000 * slowest[checks]) for checks in (False, True)
            )
            self.caps = Caps(action, expect, Patience(self._replayer.network))
