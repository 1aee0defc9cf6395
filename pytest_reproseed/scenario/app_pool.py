"""Run replays at once, each on its own copy of a launched app.

The baseline, the proof and the verification run this way. The more a replay sleeps, the more copies the
cores can carry. `obstacle` lists the cases in which copies cannot be used.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

from playwright.sync_api import Browser, Error, Page

from pytest_reproseed.browser.concurrent import pause, together
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.errors import Overdue, ReproseedError
from pytest_reproseed.runner.item import ItemRunner
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.runtime.target import Launched, app_of, context_options, launch, shares_reset
from pytest_reproseed.runtime.timers import WATCH_TIMERS
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replay import Plan, Player
from pytest_reproseed.scenario.state_leak import accepted_writes
from pytest_reproseed.subject.protocol import Replay

_MOST = 10
# That is five verifications, a few deletions, two controls and the artifacts.
_USUAL_BATCH = 11
_CROWDING = 1.6
# Replays that start together would all need the CPU in the same moments.
_APART_SECONDS = 0.04
_POLL_SECONDS = 0.02
# A conftest may set these without taking part in a replay.
_SETTINGS = {"browser_context_args", "browser_type_launch_args", "connect_options"}


def obstacle(file: ScenarioFile, own_fixtures: set[str], sent: Iterable[Exchange] = ()) -> str | None:
    """Return why copies of this app cannot be replayed on, if they cannot. `sent` is the first replay's traffic."""
    target = file.scenario.target
    if not target.command or os.environ.get("REPROSEED_ORIGIN"):
        return "the app was started by hand"
    if target.origin:
        return "target.origin fixes its port"
    if shares_reset(file.scenario.runtime_target()):
        return "reset.command has no {port} to tell it which one to reset"
    if file.scenario.reset == "none" and accepted_writes(sent):
        return "reset is none and the steps write, so one copy is watched for state that stays"
    if own := sorted(own_fixtures - _SETTINGS):
        return f"your fixture {own[0]} could serve only one of them"
    return None


def width_for(busy_seconds: float, idle_seconds: float) -> int:
    """Return as many replays as keep about half of the cores busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(2, cores), min(_MOST, round(cores / 2 * (busy_seconds + idle_seconds) / busy_seconds)))


@dataclass
class _Copy:
    address: Origin
    app: App | Launched
    network: Network | None = None
    page: Page | None = None
    """The page and its network were opened for the next replay, and are not yet used."""


class AppPool:
    def __init__(
        self, file: ScenarioFile, runner: ItemRunner, allow: tuple[str, ...], instances: int | None
    ) -> None:
        self._target = file.scenario.runtime_target(allow)
        self._folder = file.path.parent
        self._runner = runner
        self._instances = instances
        self._stack = runner.stack
        fixtures: dict[str, Any] = runner.fixture_values()
        self._browser: Browser = fixtures["browser"]
        self._context_options: dict[str, Any] = fixtures["browser_context_args"]
        self._copies = [_Copy(fixtures["_reproseed_target"].address, fixtures["_reproseed_target"])]
        self._stack.callback(self._close, self._copies)

    def play_all(self, plans: Sequence[Plan], width: int, *, more_follow: bool) -> list[Replay | ReplayError]:
        """Replay in waves of about that width, unless the user has set one."""
        width = self._instances or width
        # A second wave would sit out every hold again, which costs more than some crowding does.
        utmost = self._instances or min(round(_CROWDING * width), _USUAL_BATCH)
        # The waves are even, since a small last one would take as long as a full one.
        size = len(plans) if len(plans) <= utmost else ceil(len(plans) / ceil(len(plans) / width))
        following = min(utmost, _USUAL_BATCH) if more_follow else 0
        endings: list[Replay | Exception | Overdue] = []
        for first in range(0, len(plans), size):
            wave = plans[first : first + size]
            try:
                with self._runner.time_limit():
                    endings += self._play_at_once(wave, following)
            except (ReproseedError, Error, Overdue) as error:
                endings += [error] * len(wave)
        with suppress(ReproseedError):
            self._start(following)
        return [ending if isinstance(ending, Replay) else ReplayError(str(ending)) for ending in endings]

    def _start(self, copies: int) -> None:
        """Launch copies until there are that many. They get ready while other work goes on."""
        while len(self._copies) < copies:
            launched = launch(self._target, self._folder, None)
            self._stack.callback(launched.tree.stop)
            self._copies.append(_Copy(launched.origin, launched))

    def _play_at_once(self, plans: Sequence[Plan], following: int) -> list[Replay | Exception]:
        """Play those plans. While they wait for a held response, prepare for `following` more replays."""
        self._start(len(plans))
        copies = self._copies[: len(plans)]
        apps = [self._app_of(copy) for copy in copies]
        acting, playing = set(range(len(plans))), set(range(len(plans)))

        def play(number: int) -> Replay:
            plan = replace(plans[number], after_steps=partial(acting.discard, number))
            network, opened = copies[number].network, pages[number]
            try:
                if isinstance(opened, Exception):
                    raise opened
                assert network
                return Player(plan, apps[number], opened, network).play()
            finally:
                acting.discard(number)
                playing.discard(number)

        def prepare() -> None:
            while acting:
                pause(self._browser, _POLL_SECONDS)
            for number in range(len(plans), following):
                if playing:
                    self._start(number + 1)
                    self._page_of(self._copies[number])

        try:
            # Opening pages is most of the work, and must not happen while steps are being timed.
            pages = together(self._browser, [partial(self._reset_and_open, copy) for copy in copies])
            plays: list[Callable[[], Any]] = [partial(play, number) for number in range(len(plans))]
            endings: list[Any] = together(self._browser, [*plays, prepare], _APART_SECONDS)
            return endings[:-1]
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
            network.adopt(context, options)
            context.add_init_script(WATCH_TIMERS)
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
