"""Run a test item again and again inside its own session, with fresh function fixtures each time."""

import inspect
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from io import StringIO
from typing import Any, Literal

import pytest
from playwright.sync_api import Browser, BrowserContext, Error, Page

from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.runner import internals
from pytest_reproseed.runner.endings import Endings
from pytest_reproseed.runner.interrupts import CtrlC, deadline
from pytest_reproseed.runtime.blocking import blocking
from pytest_reproseed.runtime.network import Network

_PLUGINS_WITHOUT_AN_APP = ("_pytest", "pytest_playwright", "pytest_base_url", "pytest_asyncio", "anyio")


@dataclass(frozen=True)
class ItemRun:
    """What each stage of one run of an item raised, or what a plugin recorded against it."""

    setup: BaseException | None = None
    call: BaseException | None = None
    teardown: BaseException | None = None
    seconds: float = 0.0
    browser_died: bool = False
    began: float = field(default_factory=time.time)
    """This is the time of day."""
    output: str = ""
    """pytest captured this from the streams and the logs."""

    @property
    def passed(self) -> bool:
        return not (self.setup or self.call or self.teardown)


class ItemRunner:
    def __init__(self, item: pytest.Function, ctrl_c: CtrlC, stack: ExitStack) -> None:
        """`stack` is closed when the minimization ends, however it does."""
        self.item = item
        self.stack = stack
        self.fixtures_used: list[pytest.FixtureDef[Any]] = []
        """The latest run had these, including those that it asked for while it ran."""
        self._ctrl_c = ctrl_c
        self._error: BaseException | None = None
        self._endings = Endings(self._note_ending)

    def rerun(self, prepare: Callable[[pytest.Function], None], seconds: float | None) -> ItemRun:
        """Run a fresh copy of the item, which `prepare` sees first."""
        self._ctrl_c.check()
        began = time.monotonic()
        limit = min(filter(None, [seconds, internals.timeout_of(self.item)]), default=None)
        item = internals.fresh_copy(self.item)
        prepare(item)
        call = None
        with _uncaptured_errors(item.config) as printed, deadline(limit):
            if not (setup := self._run_stage(item, "setup")):
                call = self._run_stage(item, "call")
        self._ctrl_c.check()
        self.fixtures_used = internals.fixtures_used(item)
        browser = blocking(item.funcargs.get("browser"))
        died = isinstance(browser, Browser) and not browser.is_connected()
        with deadline(limit and limit + 30):
            teardown = self._run_stage(item, "teardown")
        internals.release(item)
        self._ctrl_c.check()
        return ItemRun(
            setup,
            call,
            teardown,
            time.monotonic() - began,
            died,
            output=internals.output_of(item) + printed.getvalue(),
        )

    def _run_stage(
        self, item: pytest.Function, stage: Literal["setup", "call", "teardown"]
    ) -> BaseException | None:
        item.config.pluginmanager.register(self._endings)
        try:
            internals.run_stage(item, stage)
        finally:
            item.config.pluginmanager.unregister(self._endings)
        return self._error

    def _note_ending(
        self, item: pytest.Item, call: pytest.CallInfo[None], error: BaseException | None
    ) -> None:
        self._error = error

    def time_limit(self) -> AbstractContextManager[None]:
        """Give the test's time limit to replays that do not go through `rerun`."""
        return deadline(internals.timeout_of(self.item))

    def fixture_values(self) -> dict[str, Any]:
        """Return the values of the test's fixtures that outlive it."""
        return internals.cached_values(self.item)

    def own_fixtures(self) -> set[str]:
        """Return the test's fixtures that come from the user's files and not from a plugin."""
        installed = self.item.config.pluginmanager.list_plugin_distinfo()
        packages = {
            "_pytest",
            *(getattr(plugin, "__name__", "").partition(".")[0] for plugin, _ in installed),
        }
        definitions = internals.fixture_definitions(self.item).items()
        own = {
            name for name, found in definitions if found[-1].func.__module__.partition(".")[0] not in packages
        }
        # It is asked for at run time, so it is not among those.
        return own | ({"reproseed_reset"} if internals.is_overridden(self.item, "reproseed_reset") else set())

    def end_servers(self) -> bool:
        """End the wider fixtures that may hold a port or a database, and return whether there were any.

        The browser lives on. So does a fixture with no teardown, since ending it frees nothing and a second
        set-up may fail.
        """
        ended = False
        for definitions in internals.fixture_definitions(self.item).values():
            for fixture in definitions:
                tears_down = inspect.isgeneratorfunction(fixture.func) or "request" in fixture.argnames
                # A child's Django database has another name, and making ours anew would take long.
                is_spared = fixture.func.__module__.startswith(
                    _PLUGINS_WITHOUT_AN_APP
                ) or fixture.argname.startswith(("django_", "_django_", "_reproseed_routing"))
                if tears_down and not is_spared:
                    ended |= _end_fixture(self.item, fixture)
        return ended


class SharedPages:
    """This pytest plugin ends the module and session fixtures that hold a page, and no others.

    Such a page would carry each replay's state into the next.
    """

    def __init__(self, item: pytest.Function, network: Network) -> None:
        self._item = item
        self._network = network
        self._holders: list[tuple[pytest.FixtureDef[Any], list[BrowserContext | Page]]] = []

    @contextmanager
    def watched(self) -> Iterator[None]:
        # A context from before does not go through the gateway, and one from inside must not outlive it.
        if any_shared := shares_a_page(self._item):
            internals.end_all_fixtures(self._item)
        self._item.config.pluginmanager.register(self)
        try:
            yield
        finally:
            self._item.config.pluginmanager.unregister(self)
        if any_shared:
            internals.end_all_fixtures(self._item)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        before = self._open()
        value = yield
        if fixturedef.scope != "function" and (made := [new for new in self._open() if new not in before]):
            self._holders.append((fixturedef, made))
        return value

    def end(self) -> None:
        """End them. The next replay sets them up again."""
        while self._holders:
            fixture, made = self._holders.pop()
            _end_fixture(self._item, fixture)
            for page_or_context in made:
                with suppress(Error):
                    page_or_context.close()

    def _open(self) -> list[BrowserContext | Page]:
        return [*self._network.contexts, *self._network.pages]


@contextmanager
def _uncaptured_errors(config: pytest.Config) -> Iterator[StringIO]:
    """Under -s, keep a copy of what goes to stderr, so that a stack tells as much as it does otherwise."""
    printed = StringIO()
    if config.getoption("capture", "no") != "no":
        yield printed
        return
    with pytest.MonkeyPatch.context() as patch:
        write = sys.stderr.write
        patch.setattr(sys.stderr, "write", lambda text: (printed.write(text), write(text))[1])
        yield printed


def shares_a_page(item: pytest.Function) -> bool:
    """Return whether a fixture that has outlived the test holds a page."""
    return any(
        isinstance(value, Page | BrowserContext) or (isinstance(value, Browser) and value.contexts)
        for value in map(blocking, internals.cached_values(item).values())
    )


def _end_fixture(item: pytest.Function, fixture: pytest.FixtureDef[Any]) -> bool:
    try:
        return internals.end_fixture(item, fixture)
    except (Exception, pytest.fail.Exception) as error:
        raise ReplayError(f"A fixture failed between replays: {error_text(error)}") from None


def error_text(error: BaseException) -> str:
    """Return an exception in words. pytest's own failures are written for people already."""
    if isinstance(error, pytest.fail.Exception):
        return error.msg or ""
    return f"{type(error).__name__}: {error}"
