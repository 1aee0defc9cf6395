"""Collect a scenario file as a module with one test, so that fixtures and --browser apply to it."""

import os
import warnings
from collections.abc import Iterable
from types import ModuleType

import pytest
from playwright.sync_api import Page

from pytest_reproseed.browser.liveness import Liveness
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.fixtures import without_traceback
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.scenario.errors import quoted
from pytest_reproseed.scenario.fields import FromEnv, listed
from pytest_reproseed.scenario.loader import ScenarioFile, load
from pytest_reproseed.scenario.replay import Plan, Player, Seen
from pytest_reproseed.scenario.secrets import conceal, remember
from pytest_reproseed.scenario.state_leak import LeakWatch
from pytest_reproseed.scenario.steps import Upload
from pytest_reproseed.subject.protocol import Replay
from pytest_reproseed.subject.python_source import identifier

PLAN = pytest.StashKey[Plan]()
"""An item that has this replays those steps instead of all."""
PLAYED = pytest.StashKey[Replay]()
"""pytest gives a test no way to return a value, so the item keeps the record."""


def name_for(file: ScenarioFile) -> str:
    return f"test_{identifier(file.scenario.id) or 'scenario'}"


class OracleFailed(pytest.fail.Exception):  # type: ignore[name-defined,misc]
    """`xfail` excuses only this failure. A step that cannot run is not the known bug."""

    __module__ = "builtins"  # Or the summary line has room only for this module's name.


def require_inputs(file: ScenarioFile) -> None:
    """Check the variables and files that the steps need. At collection, an error would stop the whole suite."""
    for key, steps in (("setup", file.scenario.setup), ("steps", file.scenario.steps)):
        for index, step in enumerate(steps):
            for value in step.values():
                if isinstance(value, FromEnv) and not os.environ.get(value.env):
                    raise file.document.error(
                        (key, index, "path" if step.kind == "goto" else "value"),
                        f"step {quoted(step.id)} reads the environment variable {value.env}, which is "
                        "empty or not set. Set it for this run.",
                    )
            for path in listed(step.files) if isinstance(step, Upload) else ():
                if not os.path.exists(file.path.parent / path):
                    raise file.document.error(
                        (key, index, "files"),
                        f"step {quoted(step.id)} uploads {quoted(path)}, which is not there. "
                        "Paths start from the scenario's folder.",
                    )


def _failure_text(plan: Plan, replay: Replay) -> str:
    seen: Seen = replay.details
    said = [f"{plan.file.at_oracle}: {replay.outcome.signature}"]
    if seen.anomaly and (index := replay.outcome.index) is not None:
        source = f" It came from {seen.anomaly.source}." if seen.anomaly.source else ""
        said.append(
            conceal(
                f"Seen at step {quoted(dict(plan.steps)[index].id)} ({plan.file.at_step(index)}).{source}"
            )
        )
    return " ".join([*said, *filter(None, [seen.doubt])])


class ScenarioModule(pytest.Module):
    file: ScenarioFile

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        start = self.config.invocation_params.dir
        shown = self.path.relative_to(start) if self.path.is_relative_to(start) else self.path
        try:
            self.file = file = load(self.path, str(shown))
        except ReproseedError as error:
            raise self.CollectError(str(error)) from None

        minimizing = self.config.option.reproseed_minimize
        leak_watch = LeakWatch(file.scenario, minimizing=minimizing)
        remember(secrets := file.scenario.secrets())
        if secrets and self.config.getoption("tracing", "off") != "off":
            message = (
                f"A Playwright trace of {shown} holds the value of {', '.join(secrets)}. Do not share it."
            )
            warnings.warn(pytest.PytestWarning(message), stacklevel=1)

        def test(
            request: pytest.FixtureRequest,
            reproseed_app: App,
            reproseed_page: Page,
            reproseed_network: Network,
        ) -> None:
            # A fixture may have set them, or written the storage state, by now.
            remember(secrets)
            file.remember_saved_secrets()
            try:
                require_inputs(file)
            except ReproseedError as error:
                raise pytest.fail.Exception(str(error), pytrace=False) from None
            plan = request.node.stash.get(PLAN, None) or Plan.whole(file, Liveness() if minimizing else None)
            player = Player(plan, reproseed_app, reproseed_page, reproseed_network)
            with without_traceback(request):
                replay = leak_watch.around(player.play, plan, reproseed_app, reproseed_page.context)
            request.node.stash[PLAYED], outcome = replay, replay.outcome
            if outcome.verdict is Verdict.FAILED:
                raise OracleFailed(_failure_text(plan, replay), pytrace=False)
            if outcome.verdict is Verdict.BROKEN:
                pytest.fail(outcome.detail, pytrace=False)

        test.__name__ = name_for(file)
        vars(test)["__test__"] = True  # Whatever python_functions says.
        if reason := file.scenario.xfail:
            pytest.mark.xfail(reason=reason, strict=not file.scenario.flaky, raises=OracleFailed)(test)
        module = ModuleType(test.__name__)
        vars(module).update(
            {
                "__file__": str(self.path),
                "REPROSEED_TARGET": file.scenario.runtime_target(),
                "_REPROSEED_LINES": file.document.key_lines(),
                test.__name__: test,
            }
        )
        self.obj = module
        items = list(super().collect())
        for item in items:
            # Otherwise pytest would give this file as the test's place.
            vars(item)["reportinfo"] = lambda name=item.name: (self.path, 0, name)
        return items
