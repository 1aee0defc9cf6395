"""Each run in REPRO.md as a pytest test."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.manifest import Entry, Status
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.agent.wording import printable


class SavedRuns(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        store = Store(self.path.parent.resolve())
        try:
            entries = store.entries()
        except ReproseedError as error:
            raise self.CollectError(printable(str(error))) from None
        for entry in entries.values():
            item = SavedRun.from_parent(self, name=entry.id, store=store, entry=entry)
            if entry.status is Status.CLOSED:
                item.add_marker(pytest.mark.skip(reason="closed in REPRO.md"))
            yield item


class SavedRun(pytest.Item):
    def __init__(self, *, store: Store, entry: Entry, **rest: Any) -> None:
        super().__init__(**rest)
        self._runs = store
        self._entry = entry

    def runtest(self) -> None:
        from pytest_reproseed.extras.agent.replay import Verdict, replay

        entry = self._entry
        try:
            recording = self._runs.open(entry.id)
            result = replay(self._runs, recording, entry.assertions, current=entry.status is Status.FIXED)
        except ReproseedError as error:
            raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
        if result.verdict is not Verdict.PASSED:
            pytest.fail(printable("\n".join([entry.title, *result.lines()])), pytrace=False)
        for warning in result.warnings:
            self.warn(pytest.PytestWarning(printable(warning)))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._entry.line - 1, f"agent run {self.name}"
