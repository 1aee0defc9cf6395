"""Minimize a marked test."""

import inspect
import unittest
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Replay, ReplayError
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result, Stop
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.marked.additions import (
    asking_for_network,
    fault_fixture,
    fault_lines,
    repeat_fixture,
    repeated_methods,
)
from pytest_reproseed.marked.baseline import OwnFailure
from pytest_reproseed.marked.body import Body
from pytest_reproseed.marked.emitter import Emitter, Extras
from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.marked.investigation import Investigation
from pytest_reproseed.marked.locate import locate
from pytest_reproseed.marked.replay import Plan, Replayer, Run, aimed_elsewhere
from pytest_reproseed.marked.replays import Replays
from pytest_reproseed.marked.verdict import expectation_of
from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.subject.contract import Ending, Observations, StepLabel, Style, Workbench, error_text
from pytest_reproseed.subject.emitted import describe, repeats_for, xfail_marker
from pytest_reproseed.subject.python_source import identifier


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
        self._investigation: Investigation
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
        host = urlsplit(str(bench.fixture_values().get("base_url") or "")).hostname
        if host and not is_loopback(host):
            raise ReproseedError(aimed_elsewhere(host))
        replayer = Replayer(self._item, self._located, bench, self._comparisons)
        error = self._ending.call
        own = OwnFailure.of(error, self._located, replayer.outline, self._comparisons) if error else None
        bench.stack.enter_context(bench.shared_pages_rebuilt())
        bench.stack.enter_context(replayer.ready())
        # The steps are known only once a replay has shown how long the loops are.
        first = _first_replay(replayer)
        replays = self._replays = Replays(replayer, first, self.seen.courses)
        self.steps = replays.labels
        whole = tuple(range(len(self.steps)))
        ledger = bench.open_ledger(whole, replays, Budget())
        ledger.enter(Phase.BASELINE, whole, replays.traces[0].outcome, first.seconds)
        self._investigation = Investigation(
            bench,
            ledger,
            replays,
            self.seen,
            lambda steps: self._module(steps, bench.style, Extras(drop_xfail=True)),
        )
        result = ledger.conclude(lambda: self._investigation.run(own))
        self.seen.blocked, self.seen.has_browser = replays.blocked, replayer.saw_a_context
        # The kept steps name the bug, so that a step which was deleted cannot change its fingerprint.
        scene = replays.scenes.get(result.shortest or result.kept)
        self.seen.route, self.seen.seam = scene or (self.seen.route, self.seen.seam)
        if result.status.has_test:
            self.seen.diff = self._body(result.kept, fault_lines(replays.faults_in(result.kept))).diff()
        return result

    def observed(self, observer: Observer) -> Replay:
        return partial(self._replays.observed, observer)

    @property
    def _is_unittest(self) -> bool:
        return isinstance(self._item.cls, type) and issubclass(self._item.cls, unittest.TestCase)

    def _body(self, steps: Steps, first_lines: Sequence[str], needed: Steps | None = None) -> Body:
        table = self._replays.table
        selection = table.selection(steps)
        spare = selection.statements - table.selection(steps if needed is None else needed).statements
        return Body(table.outline, selection, table.loops, first_lines, spare)

    def _module(
        self, steps: Steps, style: Style, extras: Extras, runs: int = 1, needed: Steps | None = None
    ) -> str:
        path, faults = self._located.path, self._replays.faults_in(steps)
        # pytest reads the arguments of the outermost function that does not say what it wraps.
        takes_fixtures = (
            not self._is_unittest and inspect.unwrap(self._item.function) is self._located.function
        )
        inline = [fault for fault in faults if takes_fixtures and not fault.early]
        source = self._body(steps, fault_lines(inline), needed).module()
        if inline:
            source = asking_for_network(source, path)
        appended = (
            [fault_fixture(rest)] if (rest := [fault for fault in faults if fault not in inline]) else []
        )
        if runs > 1:
            appended.append(repeated_methods(path, runs) if self._is_unittest else repeat_fixture(runs))
        return self._emitter.module(source, style, replace(extras, appended=appended))

    def source(self, result: Result, style: Style) -> str:
        markers = [xfail_marker(result, None)] if style.xfail else []
        defect = self.expectation() if style.defect else None
        docstring = describe(result, self.seen, style)
        extras = Extras(docstring, markers, drop_xfail=style.xfail or style.defect, defect=defect)
        text = self._module(result.kept, style, extras, repeats_for(result), result.shortest)
        if names := self._emitter.unnarrowed:
            self.seen.warn(f"The emitted test still runs for every value of {', '.join(names)}.")
        return text

    def expectation(self) -> dict[str, Any]:
        return {**expectation_of(self._investigation.likeness), "path": list(self._located.path)}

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
