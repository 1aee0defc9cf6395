"""The fixtures that only some steps and oracles need. pytest loads this module at every start."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from playwright.sync_api import BrowserContext, Page

    from pytest_reproseed.runtime.network import Network
    from pytest_reproseed.runtime.user import User


@pytest.fixture
def reproseed_user(reproseed_page: "Page", reproseed_network: "Network") -> "User":
    """Popups by number, answers to dialogs, and a second click while the next page is on its way."""
    from pytest_reproseed.runtime.user import User

    return User(reproseed_page, reproseed_network)


@pytest.fixture
def reproseed_anomalies(
    reproseed_context: "BrowserContext", reproseed_network: "Network"
) -> Callable[..., AbstractContextManager[list[str]]]:
    """`with reproseed_anomalies(ignore=[...]) as found:` lists what went wrong in the pages meanwhile."""
    from pytest_reproseed.runtime.vigil import vigil

    return partial(vigil, reproseed_context, reproseed_network)


@pytest.fixture
def reproseed_secret(request: pytest.FixtureRequest) -> Iterator[Callable[[str], str]]:
    """`reproseed_secret("NAME")` gives that variable's value, and masks it in this test's failure."""
    from pytest_reproseed.runtime.masking import Masking

    request.config.pluginmanager.register(masking := Masking())
    yield masking
    request.config.pluginmanager.unregister(masking)
