"""Minimize a marked test."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, ReplayError
from pytest_reproseed.engine.minimizer import Minimizer, Rules
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import ControlKind, Proven, Result, Status, Stop
from pytest_reproseed.marked import anchors
from pytest_reproseed.marked.baseline import OwnFailure, in_words, refuse_leak, require_likeness
from pytest_reproseed.marked.body import Body
from pytest_reproseed.marked.emitter import Emitter, Extras
from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.marked.likeness import Likeness, kind_of
from pytest_reproseed.marked.locate import locate
from pytest_reproseed.marked.replay import Plan, Replayer, Run, aimed_elsewhere
from pytest_reproseed.marked.replays import Replays
from pytest_reproseed.marked.verdict import statement_key
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.subject.contract import Ending, Observations, StepLabel, Style, Workbench, error_text
from pytest_reproseed.subject.emitted import describe, xfail_marker
from pytest_reproseed.subject.literals import identifier

_RULES = Rules(keep_steadying_steps=True)


class MarkedSubject:
    def __init__(self, item: pytest.Function, comparisons: Comparisons, ending: Ending) -> None:
        self.steps: list[StepLabel] = []
        self.seen = Observations()
        self._item = item
        self._located = locate(item)
        self._comparisons = comparisons
        self._ending = ending
        self._emitter = Emitter(item, self._located)
        self._replays: Replays
        self._likeness: Likeness
        if error := ending.setup or (not ending.call and ending.teardown):
            raise ReproseedError(f"It is a fixture that fails, not the test: {error_text(error)}")

    def file_names(self) -> Iterator[str]:
        item = self._item
        module = item.path.stem if item.path.stem.startswith("test_") else f"test_{item.path.stem}"
        own = identifier(item.originalname).removeprefix("test_")
        ids = item.callspec.id.split("-") if hasattr(item, "callspec") else []
        parts = [
            identifier(item.cls.__name__.removeprefix("Test")) if item.cls else "",
            own,
            identifier("-".join(one for one in ids if one != "chromium")),
        ]
        yield f"{module}__{own}_minimized.py"
        yield f"{module}__{'__'.join(filter(None, parts))}_minimized.py"
        yield f"{module}__{'__'.join(filter(None, [*parts, identifier(item.path.parent.name)]))}_minimized.py"

    def minimize(self, bench: Workbench) -> Result:
        host = urlsplit(str(bench.base_url or "")).hostname
        if host and not is_loopback(host):
            raise ReproseedError(aimed_elsewhere(host))
        replayer = Replayer(self._item, self._located, bench, self._comparisons)
        error = self._ending.call
        own = OwnFailure.of(error, self._located, replayer.outline, self._comparisons) if error else None
        with bench.shared_pages_rebuilt(), replayer.ready():
            # The steps are known only once a replay has shown how long the loops are.
            first = _first_replay(replayer)
            replays = self._replays = Replays(replayer, first)
            self.steps = replays.table.labels()
            problem = replays.table.problem()
            ledger = bench.open_ledger(problem.everything, replays, Budget())
            outcome = replays.outcome(first, problem.everything)
            ledger.enter(Phase.BASELINE, problem.everything, outcome, first.seconds)
            result = ledger.conclude(lambda: self._work(bench, ledger, problem, own))
        self.seen.blocked = replays.blocked
        if result.status.verified:
            self.seen.diff = self._body(result.kept).diff()
        return result

    def _work(self, bench: Workbench, ledger: Ledger, problem: Problem, own: OwnFailure | None) -> Proven:
        runs = [self._replays.last]
        while len(runs) < _RULES.baseline_runs:
            ledger.replay(Phase.BASELINE, ledger.best)
            runs.append(self._replays.last)
        failures = [run.failure for run in runs if run.failure]
        if not failures and not own:
            raise Stop(Status.NO_FAILURE, f"The test passed, and so did {len(runs)} replays.")
        likeness = (
            Likeness(failures)
            if len(failures) == len(runs) and len(set(map(kind_of, failures))) == 1
            else None
        )
        if likeness:
            refuse_leak(likeness)
        if not own or (failures and not (likeness and likeness.agreed)):
            raise Stop(
                Status.FLAKY_BASELINE, f"The test is flaky. Its replays: {'; '.join(map(in_words, runs))}."
            )
        require_likeness(own, runs)
        assert likeness
        return self._reduce(bench, ledger, problem, likeness, runs)

    def _reduce(
        self, bench: Workbench, ledger: Ledger, problem: Problem, likeness: Likeness, runs: Sequence[Run]
    ) -> Proven:
        replays, run = self._replays, runs[0]
        assert run.place
        self._likeness, replays.target = likeness, run.place
        replays.fit_timeouts(runs)
        good_build = bench.good_build(lambda steps: self._module(steps, bench.style, Extras(drop_xfail=True)))
        pins = [(run.place, "the failing statement")]
        if not good_build:
            pins += [*anchors.waits(run), *anchors.intent(run)]
        for place, why in pins:
            for index in replays.table.at(place):
                self.seen.pins.setdefault(index, why)
        problem = replace(problem, pinned=problem.pinned | set(self.seen.pins))
        # What never ran before the failure has no part in it.
        reached = {index for one in runs for place in one.visited for index in replays.table.at(place)}
        ledger.move_to(problem.viable(problem.with_ancestors(reached | problem.pinned)))
        self._note_method(likeness, run, same_state=not good_build)
        bug = likeness.bug(same_state=not good_build)
        proven = Minimizer(problem, ledger, _RULES, good_build).reduce(bug, Outcome.failed(bug.signature))
        self._note_result(run, ledger.best, proven)
        return proven

    def _note_method(self, likeness: Likeness, run: Run, *, same_state: bool) -> None:
        seen = self.seen
        seen.route = run.page.route
        seen.seam = next(
            (call.selector for call in reversed(run.calls) if call.kind.acts and call.selector), ""
        )
        seen.notes.append("A call of a helper or page object is one step. Nothing inside it was minimized.")
        if caps := self._replays.caps:
            seen.notes.append(
                f"In the search and the proof, timeouts were cut to {caps.action / 1000:.1f} s for actions and "
                f"{caps.expect / 1000:.1f} s for expect, and a wait ended early on a page with nothing "
                "left to do. Verification used the test's own."
            )
        if same_state and not likeness.state:
            seen.warn(
                "The page around the failure differed in every replay, so candidates were not compared by it."
            )

    def _note_result(self, run: Run, kept: Steps, proven: Proven) -> None:
        last = anchors.last_trigger(run)
        if (
            last
            and proven.control is ControlKind.NONE
            and self._replays.table.index(last.place.statement) not in kept
        ):
            self.seen.warn(
                f"The last action, on line {last.place.statement.line}, was deleted. If the bug is that it has "
                "no effect, pin it with `# reproseed: keep` and minimize again."
            )

    def _body(self, steps: Steps) -> Body:
        table = self._replays.table
        return Body(table.outline, table.selection(steps), table.loops)

    def _module(self, steps: Steps, style: Style, extras: Extras) -> str:
        return self._emitter.module(self._body(steps).module(), style, extras)

    def source(self, result: Result, style: Style) -> str:
        markers = [xfail_marker(result, None)] if style.xfail else []
        text = self._module(result.kept, style, Extras(describe(result), markers, drop_xfail=style.xfail))
        if names := self._emitter.unnarrowed:
            self.seen.warn(f"The emitted test still runs for every value of {', '.join(names)}.")
        return text

    def expectation(self, result: Result) -> dict[str, Any]:
        failure = self._likeness.first
        values = self._likeness.values
        return {
            "kind": "marked",
            "path": list(self._located.path),
            "statement": statement_key(failure.fact("statement")),
            "type": failure.code,
            "values": {
                name: list(values[name].variants) for name in values if name not in ("statement", "locator")
            },
        }

    def files(self, result: Result, folder: Path) -> Mapping[str, str]:
        return {}


def _first_replay(replayer: Replayer) -> Run:
    """There is no ledger yet to retry it."""
    try:
        try:
            return replayer.run(Plan())
        except ReplayError:
            return replayer.run(Plan())
    except (ReplayError, Stop) as error:
        raise ReproseedError(str(error)) from None
