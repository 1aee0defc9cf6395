"""Several copies of a launched app, for replays that run at once."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from playwright.sync_api import Browser, Error, Page

from pytest_reproseed.browser.concurrent import pause, together
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.runtime.target import Launched, app_of, context_options, launch, shares_reset
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.state_leak import accepted_writes
from pytest_reproseed.subject.contract import Workbench

_MOST = 10
# Replays that start together would all need the CPU in the same moments.
_APART_SECONDS = 0.04
_POLL_SECONDS = 0.02
# A conftest may set these without taking part in a replay.
_SETTINGS = {"browser_context_args", "browser_type_launch_args", "connect_options"}


def obstacle(file: ScenarioFile, bench: Workbench, sent: Iterable[Exchange] = ()) -> str | None:
    """Why copies of this app cannot be replayed on, if they cannot. `sent` is the first replay's traffic."""
    target = file.scenario.target
    if not target.command or os.environ.get("REPROSEED_ORIGIN"):
        return "the app was started by hand"
    if target.origin:
        return "target.origin fixes its port"
    if shares_reset(file.scenario.runtime_target()):
        return "reset.command has no {port} to tell it which one to reset"
    if file.scenario.reset == "none" and accepted_writes(sent):
        return "reset is none and the steps write, so one copy is watched for state that stays"
    if own := sorted(bench.own_fixtures() - _SETTINGS):
        return f"your fixture {own[0]} could serve only one of them"
    return None


def width_for(busy_seconds: float, idle_seconds: float) -> int:
    """As many replays as keep about half of the cores busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(2, cores), min(_MOST, round(cores / 2 * (busy_seconds + idle_seconds) / busy_seconds)))


@dataclass
class _Copy:
    address: Origin
    app: App | Launched
    network: Network | None = None
    page: Page | None = None
    """With its network, opened for the next replay and not yet used."""


class AppPool:
    def __init__(self, file: ScenarioFile, bench: Workbench) -> None:
        self._target = file.scenario.runtime_target(bench.style.allow)
        self._folder = file.path.parent
        self._stack = bench.stack
        fixtures: dict[str, Any] = bench.fixture_values()
        self._browser: Browser = fixtures["browser"]
        self._context_options: dict[str, Any] = fixtures["browser_context_args"]
        self._copies = [_Copy(fixtures["_reproseed_target"].address, fixtures["_reproseed_target"])]
        self._stack.callback(self._close, self._copies)

    def start(self, copies: int) -> None:
        """Returns at once. They get ready while other work goes on."""
        while len(self._copies) < copies:
            launched = launch(self._target, self._folder, None)
            self._stack.callback(launched.tree.stop)
            self._copies.append(_Copy(launched.origin, launched))

    def play(self, runs: Sequence[Run], following: int = 0) -> list[float | Exception]:
        """All at once. Returns the seconds that each took, or what it raised.

        While they only wait for a held response, copies and pages are prepared for `following` replays.
        """
        self.start(len(runs))
        copies = self._copies[: len(runs)]
        apps = [self._app_of(copy) for copy in copies]
        acting, playing = set(range(len(runs))), set(range(len(runs)))

        def play(number: int) -> float:
            run, copy, opened = runs[number], copies[number], pages[number]
            run.before_oracle = lambda network: acting.discard(number)
            began = time.monotonic()
            try:
                if isinstance(opened, Exception):
                    raise opened
                assert copy.network
                run.play(apps[number], opened, copy.network)
            finally:
                acting.discard(number)
                playing.discard(number)
            return time.monotonic() - began

        def prepare() -> float:
            while acting:
                pause(self._browser, _POLL_SECONDS)
            for number in range(len(runs), following):
                if playing:
                    self.start(number + 1)
                    self._page_of(self._copies[number])
            return 0

        try:
            # Opening pages is most of the work, and must not happen while steps are being timed.
            pages = together(self._browser, [partial(self._reset_and_open, copy) for copy in copies])
            plays: list[Callable[[], float]] = [partial(play, number) for number in range(len(runs))]
            return together(self._browser, [*plays, prepare], _APART_SECONDS)[:-1]
        finally:
            self._close(copies)

    def _app_of(self, copy: _Copy) -> App:
        if isinstance(copy.app, Launched):
            copy.app = app_of(copy.app, self._target, self._folder)
        return copy.app

    def _reset_and_open(self, copy: _Copy) -> Page:
        self._app_of(copy).reset()
        return self._page_of(copy)

    def _page_of(self, copy: _Copy) -> Page:
        if not copy.page:
            network = copy.network = copy.network or Network(self._target.get("allow", ()))
            network.app = copy.address
            options = self._context_options | context_options(self._target, self._folder, copy.address)
            options.update(proxy=network.proxy(self._browser.browser_type.name), base_url=str(copy.address))
            context = self._browser.new_context(**options)
            network.adopt(context)
            copy.page = context.new_page()
        return copy.page

    def _close(self, copies: Sequence[_Copy]) -> None:
        networks = [copy.network for copy in copies if copy.network]
        for copy in copies:
            copy.network = copy.page = None
        with suppress(Error):
            together(self._browser, [context.close for network in networks for context in network.contexts])
        for network in networks:
            network.gateway.stop()
