"""What `reproseed doctor` looks at. It sends the app nothing but GET requests."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest
from playwright.sync_api import Error, sync_playwright

from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.browsers import teach_to_find
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.runtime.records import find_records
from pytest_reproseed.runtime.target import opened_app
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scenario.model import Scenario
from pytest_reproseed.scenario.oracles import RecordCount


class State(str, Enum):
    OK = "ok"
    FAIL = "FAIL"
    SKIP = "skip"


@dataclass(frozen=True)
class Check:
    name: str
    state: State
    detail: str


class Checkup:
    def __init__(self, path: Path, base_url: str | None) -> None:
        self._path = path
        self._base_url = base_url
        self._checks: list[Check] = []

    def run(self) -> list[Check]:
        with self._check("file"):
            scenario = load(self._path, str(self._path)).scenario
            self._say("file", f"{len(scenario.steps)} steps and a {scenario.oracle.id} oracle")
            with self._check("app"), ExitStack() as stack:
                folder = self._path.absolute().parent
                app = stack.enter_context(
                    opened_app(scenario.runtime_target(), folder, lambda: self._base_url)
                )
                app.require_alive()
                self._say("app", f"listening at {app.origin}")
                self._reset(app)
                self._lists(app, scenario)
        with self._check("browser"), sync_playwright() as playwright:
            teach_to_find(playwright.chromium)
            browser = playwright.chromium.launch()
            self._say("browser", f"Chromium {browser.version}")
            browser.close()
        return self._checks

    def _reset(self, app: App) -> None:
        for folder in self._path.absolute().parents:
            conftest = folder / "conftest.py"
            if conftest.is_file() and re.search(
                rb"^def reproseed_reset\b", conftest.read_bytes(), re.MULTILINE
            ):
                self._say(
                    "reset", f"{conftest} overrides reproseed_reset, which only pytest can run", State.SKIP
                )
                return
        with self._check("environment"):
            app.require_credential()
            self._say("environment", "the reset credential is set")
        with self._check("identity"):
            app.confirm_identity()
            self._say("identity", "the app has the expected id")
        self._say("reset", "not sent, since it would erase the app's data", State.SKIP)

    def _lists(self, app: App, scenario: Scenario) -> None:
        lists = {}
        if check := scenario.clean_check:
            lists["clean check"] = (check.path, check.within)
        if isinstance(oracle := scenario.oracle, RecordCount):
            lists["oracle"] = (oracle.request.path, oracle.within)
        for name, (path, within) in lists.items():
            with self._check(name, " Correct the path in the scenario, or add the endpoint to the app."):
                self._say(
                    name, f"GET {path} lists {len(find_records(app.get_json(path), within, path))} record(s)"
                )

    def _say(self, name: str, detail: str, state: State = State.OK) -> None:
        self._checks.append(Check(name, state, detail))

    @contextmanager
    def _check(self, name: str, remedy: str = "") -> Iterator[None]:
        try:
            yield
        except (ReproseedError, Error, pytest.fail.Exception) as error:
            self._say(name, f"{error}{remedy}", State.FAIL)
