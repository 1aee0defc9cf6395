"""A page that a module or session fixture holds would carry each replay's state into the next."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest
from playwright.sync_api import BrowserContext, Error, Page

from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.subject.contract import error_text


class SharedPages:
    """A pytest plugin that notes such fixtures. Ending only them leaves the browser and the app running."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._holders: list[tuple[pytest.FixtureDef[Any], Any, list[BrowserContext | Page]]] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        before = self._open()
        value = yield
        if fixturedef.scope != "function" and (made := [one for one in self._open() if one not in before]):
            self._holders.append((fixturedef, request, made))
        return value

    def _open(self) -> list[BrowserContext | Page]:
        return [*self._network.contexts, *self._network.pages]

    def end(self) -> None:
        """The next replay sets them up again."""
        while self._holders:
            fixture, request, made = self._holders.pop()
            try:
                fixture.finish(request)
            except (Exception, pytest.fail.Exception) as error:
                raise ReplayError(f"A fixture failed between replays: {error_text(error)}") from None
            for one in made:
                with suppress(Error):
                    one.close()
