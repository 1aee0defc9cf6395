"""A scenario file as a pytest module with one test, so that fixtures and --browser apply to it."""

from collections.abc import Iterable
from types import ModuleType

import pytest
from playwright.sync_api import Page

from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.runtime.fixtures import without_traceback
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.scenario.loader import ScenarioFile, load
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.subject.literals import identifier

PLAN = pytest.StashKey[Run]()
"""On a re-run item: the steps to replay instead of all."""
PLAYED = pytest.StashKey[Run]()


def name_for(file: ScenarioFile) -> str:
    return f"test_{identifier(file.scenario.id) or 'scenario'}"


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

        def test(
            request: pytest.FixtureRequest,
            reproseed_app: App,
            reproseed_page: Page,
            reproseed_network: Network,
        ) -> None:
            run = request.node.stash[PLAYED] = request.node.stash.get(PLAN, None) or Run.whole(
                file, watched=minimizing
            )
            with without_traceback(request):
                outcome = run.play(reproseed_app, reproseed_page, reproseed_network)
            if outcome.verdict is Verdict.FAILED:
                pytest.fail(
                    f"{file.at_oracle}: {outcome.signature} {run.doubt or ''}".rstrip(), pytrace=False
                )
            if outcome.verdict is Verdict.BROKEN:
                pytest.fail(outcome.detail, pytrace=False)

        test.__name__ = name_for(file)
        vars(test)["__test__"] = True  # Whatever python_functions says.
        module = ModuleType(test.__name__)
        vars(module).update(
            {
                "__file__": str(self.path),
                "REPROSEED_TARGET": file.scenario.runtime_target(),
                test.__name__: test,
            }
        )
        self.obj = module
        items = list(super().collect())
        for item in items:
            # Otherwise pytest would give this file as the test's place.
            vars(item)["reportinfo"] = lambda name=item.name: (self.path, 0, name)
        return items
