"""Make the checks of `reproseed doctor`. They send the app nothing but GET requests, and run no reset.

They cover the scenario, the variables and files that its steps use, the app, the allowed origins, the saved
cookies, the credential, the identity endpoint or the reset's program, what the oracle fetches, and the
browser. The app is launched if the scenario says so. Fixtures are not run.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest
from playwright.sync_api import Error, sync_playwright

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.app import App, find_records, json_of
from pytest_reproseed.runtime.browsers import patch_launch
from pytest_reproseed.runtime.origins import Origin, is_listening
from pytest_reproseed.runtime.target import context_options, opened_app
from pytest_reproseed.scenario.fields import listed
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scenario.model import Scenario
from pytest_reproseed.scenario.oracles import Json, RecordCount
from pytest_reproseed.scenario.secrets import expired_cookies
from pytest_reproseed.scenario.steps import Upload

_ADD_IT = " Correct the path in the scenario, or add the endpoint to the app."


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
        self._folder = path.absolute().parent
        self._base_url = base_url
        self._checks: list[Check] = []

    def run(self) -> list[Check]:
        with self._check("file"):
            scenario = load(self._path, str(self._path)).scenario
            setup = f"{len(scenario.setup)} setup steps, " if scenario.setup else ""
            self._say("file", f"{setup}{len(scenario.steps)} steps and a {scenario.oracle.id} oracle")
            self._inputs(scenario)
            with self._check("app"):
                self._app(scenario)
        with self._check("browser"), sync_playwright() as playwright:
            notices: list[str] = []
            patch_launch(playwright.chromium, say=notices.append)
            browser = playwright.chromium.launch()
            self._say("browser", ". ".join([f"Chromium {browser.version}", *notices]))
            browser.close()
        return self._checks

    def _inputs(self, scenario: Scenario) -> None:
        names = scenario.secrets()
        if unset := [name for name in names if not os.environ.get(name)]:
            self._say(
                "variables", f"empty or not set: {', '.join(unset)}. Set each in the environment.", State.FAIL
            )
        elif names:
            self._say("variables", f"set: {', '.join(names)}")
        uploads = [step.files for step in (*scenario.setup, *scenario.steps) if isinstance(step, Upload)]
        files = [name for upload in uploads for name in listed(upload)]
        if absent := [name for name in files if not os.path.exists(self._folder / name)]:
            detail = f"no such file: {', '.join(absent)}. Give its path from the scenario's folder."
            self._say("uploads", detail, State.FAIL)
        elif files:
            self._say("uploads", f"{len(files)} file(s) are there")

    def _app(self, scenario: Scenario) -> None:
        target = scenario.runtime_target()
        is_named = (
            target.keys() & {"command", "origin"} or self._base_url or os.environ.get("REPROSEED_ORIGIN")
        )
        if not is_named and (conftest := self._defines("base_url")):
            self._say("app", f"{conftest} defines base_url, which only pytest can run", State.SKIP)
            return
        with ExitStack() as stack:
            app = stack.enter_context(opened_app(target, self._folder, lambda: self._base_url))
            app.require_alive()
            self._say("app", f"listening at {app.origin}")
            self._allowed(scenario)
            with self._check("storage"):
                self._storage(app, scenario)
            self._reset(app, scenario)
            self._lists(app, scenario)

    def _defines(self, fixture: str) -> Path | None:
        pattern = re.compile(rf"^def {fixture}\b".encode(), re.MULTILINE)
        conftests = (folder / "conftest.py" for folder in self._path.absolute().parents)
        return next(
            (
                conftest
                for conftest in conftests
                if conftest.is_file() and pattern.search(conftest.read_bytes())
            ),
            None,
        )

    def _allowed(self, scenario: Scenario) -> None:
        for origin in (Origin.parse(text, "target.allow") for text in scenario.target.allow):
            if is_listening(origin.host, origin.port):
                self._say("allowed", f"listening at {origin}")
            else:
                self._say(
                    "allowed", f"nothing listens at {origin}. Start it, or correct target.allow.", State.FAIL
                )

    def _storage(self, app: App, scenario: Scenario) -> None:
        options = context_options(scenario.runtime_target(), self._folder, app.address)
        if not (state := options.get("storage_state")):
            return
        names, expired = {cookie["name"] for cookie in state["cookies"]}, set(expired_cookies(state))
        if expired and expired == names:
            raise ReproseedError(f"every cookie in {scenario.storage_state} has expired. Save it again.")
        aside = f" (expired: {', '.join(sorted(expired))})" if expired else ""
        self._say(
            "storage", f"{len(names)} cookie(s){aside}, and storage for {len(state['origins'])} origin(s)"
        )

    def _reset(self, app: App, scenario: Scenario) -> None:
        if command := scenario.reset_command:
            self._reset_command(command, self._folder / (scenario.target.cwd or "."))
        elif conftest := self._defines("reproseed_reset"):
            self._say("reset", f"{conftest} overrides reproseed_reset, which only pytest can run", State.SKIP)
        elif scenario.reset == "none":
            self._say("reset", "none: the server must keep nothing that a replay changes")
        else:
            with self._check("environment"):
                app.require_credential()
                self._say("environment", "the reset credential is set")
            with self._check("identity"):
                app.confirm_identity()
                self._say("identity", "the app has the expected id")
            self._say("reset", "not sent, since it would erase the app's data", State.SKIP)

    def _reset_command(self, command: list[str], folder: Path) -> None:
        program, *words = command
        if program == "python":
            absent = [
                word for word in words[:1] if word.endswith(".py") and not os.path.isfile(folder / word)
            ]
        else:
            absent = (
                [] if shutil.which(folder / program if os.path.dirname(program) else program) else [program]
            )
        if absent:
            self._say("reset", f"{absent[0]} cannot be run in {folder}. Correct reset.command.", State.FAIL)
        else:
            self._say(
                "reset", f"`{' '.join(command)}` was not run, since it would erase the app's data", State.SKIP
            )

    def _lists(self, app: App, scenario: Scenario) -> None:
        if check := scenario.clean_check:
            with self._check("clean check", _ADD_IT):
                self._list("clean check", app.get_json(check.path), check.path, check.within)
        if not isinstance(oracle := scenario.oracle, RecordCount | Json):
            return
        with self._check("oracle", _ADD_IT):
            path = oracle.request.path
            status, body = app.request("GET", path)
            # What a json oracle reads may well be made by the steps.
            if status in (401, 403) or status // 100 == 3 or (isinstance(oracle, Json) and status == 404):
                self._say("oracle", f"GET {path} answers {status} outside a replay", State.SKIP)
            elif isinstance(oracle, RecordCount):
                self._list("oracle", json_of(path, status, body), path, oracle.within)
            else:
                json_of(path, status, body)
                self._say("oracle", f"GET {path} answers with JSON")

    def _list(self, name: str, reply: object, path: str, within: str | None) -> None:
        self._say(name, f"GET {path} lists {len(find_records(reply, within, path))} record(s)")

    def _say(self, name: str, detail: str, state: State = State.OK) -> None:
        self._checks.append(Check(name, state, detail))

    @contextmanager
    def _check(self, name: str, remedy: str = "") -> Iterator[None]:
        try:
            yield
        except (ReproseedError, Error, pytest.fail.Exception) as error:
            self._say(name, f"{error}{remedy}", State.FAIL)
