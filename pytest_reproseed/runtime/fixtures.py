"""These are the fixtures. pytest loads this module at every start, so each imports what it needs itself."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_reproseed.errors import ReproseedError

if TYPE_CHECKING:
    from playwright.sync_api import Browser, BrowserContext, Page

    from pytest_reproseed.runtime.app import App
    from pytest_reproseed.runtime.network import Network
    from pytest_reproseed.runtime.user import User


@contextmanager
def without_traceback(request: pytest.FixtureRequest) -> Iterator[None]:
    try:
        yield
    except ReproseedError as error:
        line = getattr(request.module, "_REPROSEED_LINES", {}).get(error.about)
        place = f"{request.path.name}:{line}" if line else request.path.name
        raise pytest.fail.Exception(f"{place}: {error}", pytrace=False) from None


def target_of(request: pytest.FixtureRequest) -> dict[str, Any]:
    return getattr(request.module, "REPROSEED_TARGET", {})


def optional_fixture(request: pytest.FixtureRequest, name: str, default: Any) -> Any:
    try:
        return request.getfixturevalue(name)
    except pytest.FixtureLookupError as error:
        if error.argname != name:
            raise
        return default


# A wider scope is set up earlier, and this must come before a plain `page` wherever that is listed.
@pytest.fixture(scope="class")
def _reproseed_routing(request: pytest.FixtureRequest) -> Iterator["Network"]:
    from pytest_reproseed.runtime.network import Routing

    if Routing.current and Routing.current.always:
        yield Routing.current.network
        return
    allow = list(target_of(request).get("allow", ()))
    with suppress(ValueError):  # The key is unknown without the plugin.
        allow += request.config.getini("reproseed_allow")
    with without_traceback(request), Routing.installed(allow) as routing:
        request.config.pluginmanager.register(routing)
        yield routing.network
        request.config.pluginmanager.unregister(routing)


@pytest.fixture
def reproseed_network(_reproseed_routing: "Network") -> Iterator["Network"]:
    """Put every context of the test behind the gateway, and offer the faults."""
    yield _reproseed_routing
    unmatched = _reproseed_routing.unmatched()
    unread = _reproseed_routing.gateway.traffic.unread.copy()
    hint = "".join(f" HTTPS to {host} stayed encrypted because {why}." for host, why in unread.items())
    _reproseed_routing.clear()
    for match in unmatched:
        message = f"The fault on {match} matched no request.{hint}"
        warnings.warn(pytest.PytestWarning(message), stacklevel=1)


@pytest.fixture(scope="module")
def _reproseed_target(request: pytest.FixtureRequest) -> Iterator["App"]:
    from pytest_reproseed.runtime.target import opened_app

    locks = None
    if hasattr(request.config, "workerinput"):
        locks = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
    with (
        without_traceback(request),
        opened_app(
            target_of(request),
            request.path.parent,
            lambda: optional_fixture(request, "base_url", None),
            locks,
        ) as app,
    ):
        yield app


@pytest.fixture(scope="class")
def _reproseed_reset_is_shared(request: pytest.FixtureRequest) -> bool:
    """Say whether `reproseed_reset` outlives a test. pytest refuses us a fixture of function scope."""
    with suppress(pytest.fail.Exception):
        request.getfixturevalue("reproseed_reset")
        return True
    return False


@pytest.fixture
def reproseed_app(request: pytest.FixtureRequest, _reproseed_target: "App") -> "App":
    """Reset the app under test, and return a client for it."""
    own = optional_fixture(request, "reproseed_reset", NotImplemented)
    # An override either returns a function that resets, or has done the reset by now.
    _reproseed_target.own_reset = None if own is NotImplemented else own if callable(own) else lambda: None
    with without_traceback(request):
        has_reset = own is not NotImplemented and not callable(own)
        if has_reset and request.getfixturevalue("_reproseed_reset_is_shared"):
            raise ReproseedError(
                "reproseed_reset would reset only once. Give it function scope, or return a function."
            )
        _reproseed_target.reset()
    return _reproseed_target


@pytest.fixture
def reproseed_context(
    request: pytest.FixtureRequest,
    reproseed_app: "App",
    reproseed_network: "Network",
    browser: "Browser",
    new_context: Callable[[], "BrowserContext"],
) -> "BrowserContext":
    """Return a fresh context that can reach only the app."""
    from pytest_reproseed.runtime.network import Routing
    from pytest_reproseed.runtime.target import context_options
    from pytest_reproseed.runtime.timers import WATCH_TIMERS

    if not browser.is_connected():
        pytest.fail("The browser crashed or was closed. See whether it ran out of memory.", pytrace=False)
    reproseed_network.app = reproseed_app.address
    with (
        without_traceback(request),
        Routing.overriding(context_options(target_of(request), request.path.parent, reproseed_app.address)),
    ):
        reproseed_app.context = new_context()
    reproseed_app.context.add_init_script(WATCH_TIMERS)
    return reproseed_app.context


@pytest.fixture
def reproseed_page(reproseed_context: "BrowserContext") -> "Page":
    """Return a page of `reproseed_context`."""
    return reproseed_context.new_page()


@pytest.fixture
def reproseed_user(reproseed_page: "Page", reproseed_network: "Network") -> "User":
    """Offer popups by number, answers to dialogs, and a second click while the next page is on its way."""
    from pytest_reproseed.runtime.user import User

    return User(reproseed_page, reproseed_network)


@pytest.fixture
def reproseed_anomalies(
    reproseed_context: "BrowserContext", reproseed_network: "Network"
) -> Callable[..., AbstractContextManager[list[str]]]:
    """`with reproseed_anomalies(ignore=[...]) as found:` lists what went wrong in the pages meanwhile."""
    from pytest_reproseed.runtime.anomalies import watch_anomalies

    return partial(watch_anomalies, reproseed_context, reproseed_network)


@pytest.fixture
def reproseed_secret(request: pytest.FixtureRequest) -> Iterator[Callable[[str], str]]:
    """`reproseed_secret("NAME")` gives that variable's value, and masks it in this test's failure."""
    from pytest_reproseed.runtime.masking import Masking

    request.config.pluginmanager.register(masking := Masking())
    yield masking
    request.config.pluginmanager.unregister(masking)
