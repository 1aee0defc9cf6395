"""The workbench: what the plugin does for a subject while that is being minimized."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserContext, Page

from pytest_reproseed.browser.artifacts import ArtifactRecorder
from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.budget import Budget, Limits
from pytest_reproseed.engine.events import Event
from pytest_reproseed.engine.ledger import Ledger, Replay
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result
from pytest_reproseed.plugin import internals
from pytest_reproseed.plugin.fresh_runs import FreshRuns
from pytest_reproseed.plugin.good_build import GoodBuilds
from pytest_reproseed.plugin.interrupts import CtrlC, deadline
from pytest_reproseed.plugin.revisions import Revisions
from pytest_reproseed.plugin.servers import end_servers
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.subject.contract import Ending


class Bench:
    def __init__(
        self,
        item: pytest.Function,
        settings: Settings,
        ctrl_c: CtrlC,
        own_run: Ending,
        *,
        say: Callable[[str], None],
        opened: Callable[[Ledger], None],
        listener: Callable[[Event], None],
        rehearse: Callable[[Result], None],
    ) -> None:
        self.style = settings.style
        self.shortest = settings.shortest
        self.tune = settings.tune
        self.speed = settings.speed
        self.stack = ExitStack()
        self.gatherer = self.stack.enter_context(closing(ArtifactRecorder()))
        self.observer: Observer | None = self.gatherer if settings.artifacts else None
        self.ledger: Ledger | None = None
        self.processes = FreshRuns(item, own_run.began, own_run.seconds, self.end_servers)
        repository = self.processes.repository
        self.revisions = (
            None
            if not repository
            else Revisions(item, repository, self.processes, settings.build, self.stack, say)
        )
        self.good_builds = GoodBuilds(item, settings, self.processes, self.revisions)
        self._item = item
        self._settings = settings
        self._ctrl_c = ctrl_c
        self._opened = opened
        self._listener = listener
        self._rehearse = rehearse
        self._flaky_limits: Limits | None = None

    def rehearse(self, result: Result) -> None:
        self._rehearse(result)

    def rerun(self, prepare: Callable[[pytest.Function], None], seconds: float | None) -> Ending:
        self._ctrl_c.check()
        began = time.monotonic()
        limit = min(filter(None, [seconds, internals.timeout_of(self._item)]), default=None)
        item = internals.fresh_copy(self._item)
        prepare(item)
        call = None
        with deadline(limit):
            if not (setup := internals.run_stage(item, "setup")):
                call = internals.run_stage(item, "call")
        self._ctrl_c.check()
        browser = item.funcargs.get("browser")
        died = isinstance(browser, Browser) and not browser.is_connected()
        with deadline(limit and limit + 30):
            teardown = internals.run_stage(item, "teardown")
        internals.release(item)
        self._ctrl_c.check()
        return Ending(setup, call, teardown, time.monotonic() - began, died)

    def time_limit(self) -> AbstractContextManager[None]:
        return deadline(internals.timeout_of(self._item))

    def fixture_values(self) -> dict[str, Any]:
        return internals.wider_values(self._item)

    def may_reset(self) -> bool:
        return internals.may_reset(self._item)

    def own_fixtures(self) -> set[str]:
        return internals.own_fixtures(self._item)

    @contextmanager
    def shared_pages_rebuilt(self) -> Iterator[None]:
        values = internals.wider_values(self._item).values()
        shared = any(
            isinstance(one, Page | BrowserContext) or (isinstance(one, Browser) and one.contexts)
            for one in values
        )
        if shared:
            internals.end_all_fixtures(self._item)
        yield
        # Later tests must not get a context whose gateway has gone.
        if shared:
            internals.end_all_fixtures(self._item)

    def open_ledger(self, steps: Steps, replay: Replay, own: Budget) -> Ledger:
        budget = self._settings.budget(own)
        limits, self._flaky_limits = budget.for_steps(len(steps)), budget.for_steps(len(steps), flaky=True)
        self.ledger = Ledger(steps, replay, limits, time.monotonic, self._listener)
        self._opened(self.ledger)
        return self.ledger

    def allow_for_flakiness(self, ledger: Ledger) -> None:
        ledger.limits = self._flaky_limits or ledger.limits

    def end_servers(self) -> bool:
        return end_servers(self._item)
