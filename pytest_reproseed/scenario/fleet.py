"""Several copies of a launched app, for replays that run at once."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from playwright.sync_api import Browser, Error, Page

from pytest_reproseed.browser.together import together
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.launcher import Launched
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.storage import context_options
from pytest_reproseed.runtime.target import app_of, launch, shares_reset
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.drift import accepted_writes
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.subject.contract import Workbench

_MOST = 10
# Replays that start together would all need the CPU in the same moments.
_APART_SECONDS = 0.04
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


class Fleet:
    def __init__(self, file: ScenarioFile, bench: Workbench) -> None:
        self._target = file.scenario.runtime_target(bench.style.allow)
        self._folder = file.path.parent
        self._stack = bench.stack
        fixtures: dict[str, Any] = bench.fixture_values()
        self._browser: Browser = fixtures["browser"]
        self._context_options: dict[str, Any] = fixtures["browser_context_args"]
        self._apps: list[App] = [fixtures["_reproseed_target"]]
        self._starting: list[Launched] = []

    def start(self, copies: int) -> None:
        """Returns at once. They get ready while other work goes on."""
        while len(self._apps) + len(self._starting) < copies:
            launched = launch(self._target, self._folder, None)
            self._stack.callback(launched.tree.stop)
            self._starting.append(launched)

    def play(self, runs: Sequence[Run]) -> list[float | Exception]:
        """All at once. Returns the seconds that each took, or what it raised."""
        self.start(len(runs))
        while len(self._apps) < len(runs):
            self._apps.append(app_of(self._starting.pop(0), self._target, self._folder))
        networks = [Network(self._target.get("allow", ())) for _ in runs]
        try:
            # Opening pages is most of the work, and must not happen while another replay is being timed.
            pages = together(
                self._browser,
                [partial(self._open, *pair) for pair in zip(self._apps, networks, strict=False)],
            )
            plays = [partial(_play, *four) for four in zip(runs, self._apps, pages, networks, strict=False)]
            return together(self._browser, plays, _APART_SECONDS)
        finally:
            with suppress(Error):
                together(
                    self._browser, [context.close for network in networks for context in network.contexts]
                )
            for network in networks:
                network.gateway.stop()

    def _open(self, app: App, network: Network) -> Page:
        app.reset()
        network.app = app.address
        options = self._context_options | context_options(self._target, self._folder, app.address)
        options.update(proxy=network.proxy, base_url=app.origin)
        context = self._browser.new_context(**options)
        network.adopt(context)
        return context.new_page()


def _play(run: Run, app: App, page: Page | Exception, network: Network) -> float:
    if isinstance(page, Exception):
        raise page
    began = time.monotonic()
    run.play(app, page, network)
    return time.monotonic() - began
