"""Collect each run in REPRO.md as a pytest test."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.repro_md import SavedEntry, SavedStatus
from pytest_reproseed.extras.agent.store import Store


class SavedRuns(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        store = Store(self.path.parent.resolve())
        try:
            entries = store.entries()
        except ReproseedError as error:
            from pytest_reproseed.extras.agent.display import for_terminal

            raise self.CollectError(for_terminal(str(error))) from None
        for entry in entries.values():
            item = SavedRun.from_parent(self, name=entry.id, store=store, entry=entry)
            if entry.status is SavedStatus.CLOSED:
                item.add_marker(pytest.mark.skip(reason="closed in REPRO.md"))
            yield item


class SavedRun(pytest.Item):
    def __init__(self, *, store: Store, entry: SavedEntry, **rest: Any) -> None:
        super().__init__(**rest)
        self._runs = store
        self._entry = entry

    def runtest(self) -> None:
        # Collecting must stay quick, also where no saved run is selected.
        from pytest_reproseed.extras.agent.display import for_terminal
        from pytest_reproseed.extras.agent.replay import AgentVerdict, replay_as_saved

        try:
            result = replay_as_saved(self._runs, self._entry.id)
        except ReproseedError as error:
            raise pytest.fail.Exception(for_terminal(str(error)), pytrace=False) from None
        if result.verdict is not AgentVerdict.PASSED:
            pytest.fail(for_terminal("\n".join([self._entry.title, *result.lines()])), pytrace=False)
        for warning in result.warnings:
            self.warn(pytest.PytestWarning(for_terminal(warning)))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._entry.line - 1, f"agent run {self.name}"
