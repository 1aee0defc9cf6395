"""One replay of a marked test."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import BrowserContext, Page

from pytest_reproseed.browser.calls import Call, Calls, Caps, Kind
from pytest_reproseed.browser.idle import WATCH_ACTIVITY
from pytest_reproseed.browser.liveness import Liveness, origins_among
from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.marked.failure import Comparisons, Failure, anomaly, first_failure, portable
from pytest_reproseed.marked.instrument import Instrumented
from pytest_reproseed.marked.locate import Located
from pytest_reproseed.marked.outline import Outline, Statement
from pytest_reproseed.marked.shared_pages import SharedPages
from pytest_reproseed.marked.tracker import Loop, Place, Selection, Tracker
from pytest_reproseed.runtime.network import Network, Routing
from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.contract import Workbench, error_text
from pytest_reproseed.subject.overdue import Overdue

_NOT_FAILURES = (pytest.skip.Exception, pytest.xfail.Exception, pytest.exit.Exception, Overdue)


@dataclass
class Plan:
    selection: Selection | None = None
    is_whole: bool = True
    caps: Caps | None = None
    seconds: float | None = None
    before_fixtures: Sequence[Callable[[Network], object]] = ()
    before_body: Sequence[Callable[[Network], object]] = ()
    before_call: Callable[[Call[Place]], None] = lambda call: None
    before_statement: Callable[[Place], None] = lambda place: None
    observer: Observer | None = None


@dataclass
class Run:
    error: BaseException | None = None
    place: Place | None = None
    failure: Failure | None = None
    """None also if the error is no failure: a skip, an exit or a hang."""
    route: str = ""
    """The page's path at the failure."""
    calls: list[Call[Place]] = field(default_factory=list)
    """Those of the test's body."""
    visited: dict[Place, float] = field(default_factory=dict)
    loops: dict[Statement, Loop] = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    body_began: float = 0.0
    entered: dict[Place, float] = field(default_factory=dict)
    failed_at: float = 0.0
    seconds: float = 0.0

    @property
    def seam(self) -> str:
        """The selector that was acted on last."""
        return next((call.selector for call in reversed(self.calls) if call.kind.acts and call.selector), "")


class Replayer:
    def __init__(
        self, item: pytest.Function, located: Located, bench: Workbench, comparisons: Comparisons
    ) -> None:
        self.outline = Outline(located.source, located.node)
        self._instrumented = Instrumented(located, item.config)
        self._bench = bench
        self._plugins = item.config.pluginmanager
        self._comparisons = comparisons
        self._calls: Calls[Place] = Calls()
        self._page_errors: list[str] = []
        self._liveness = Liveness()
        self._addresses: set[str] = set()
        self._shared_pages: SharedPages
        self.network: Network
        self.saw_a_context = False

    @contextmanager
    def ready(self) -> Iterator[None]:
        with Routing.for_every_test(list(self._bench.style.allow)) as network, self._calls.installed():
            self.network = network
            network.watchers.append(self._watch)
            self._shared_pages = SharedPages(network)
            self._plugins.register(self._shared_pages)
            try:
                yield
            finally:
                network.watchers.remove(self._watch)
                self._plugins.unregister(self._shared_pages)

    def _watch(self, context: BrowserContext) -> None:
        self.saw_a_context = True
        context.add_init_script(WATCH_ACTIVITY)
        context.on("request", lambda request: self._addresses.add(request.url))
        context.on("weberror", lambda event: self._page_errors.append(f"uncaught {event.error.message}"))

    def run(self, plan: Plan) -> Run:
        """Raises ReplayError if fixtures failed or the browser died, since that is evidence of nothing."""
        run = Run()
        self._shared_pages.end()
        self.network.clear()
        self._page_errors.clear()
        self._addresses.clear()
        fixtures: list[object] = []
        troubles: list[str | None] = []
        items: list[pytest.Function] = []
        traffic = self.network.gateway.traffic
        calls = self._calls
        calls.made, calls.addresses, calls.caps, calls.before = [], [], plan.caps, plan.before_call

        def on_enter(place: Place) -> None:
            if not run.body_began:
                run.body_began = time.monotonic()
                fixtures.extend(items[0].funcargs.values())
                for fault in plan.before_body:
                    fault(self.network)
            with calls.unwatched():
                plan.before_statement(place)
            run.entered[place] = time.monotonic()

        def on_error(place: Place, error: BaseException) -> None:
            if error is not run.error:
                run.error, run.place, run.failed_at = error, place, time.monotonic()
                run.failure = (
                    None if isinstance(error, (*_NOT_FAILURES, KeyboardInterrupt)) else self._failure(run)
                )
                if run.failure:
                    end_observing()
                if not isinstance(error, KeyboardInterrupt):
                    # Now, since the teardown may stop the app.
                    said = "timed out" if isinstance(error, Overdue) else _connection_errors(error)
                    apps = origins_among(fixtures)
                    troubles.append(
                        self._liveness.trouble(apps, list(traffic.exchanges), said, is_whole=plan.is_whole)
                    )

        def end_observing() -> None:
            if plan.observer:
                with calls.unwatched():
                    plan.observer.ends(self._last_page())

        def prepare(item: pytest.Function) -> None:
            runtest = item.runtest
            items.append(item)

            def observed() -> None:
                runtest()
                end_observing()

            if plan.observer:
                vars(item)["runtest"] = observed
                plan.observer.attach(self.network)

        tracker = Tracker(self.outline.statements, plan.selection, on_error, on_enter)
        calls.place = lambda: tracker.place
        for fault in plan.before_fixtures:
            fault(self.network)
        try:
            with self._instrumented.running(tracker):
                ending = self._bench.rerun(prepare, plan.seconds)
        finally:
            calls.place = lambda: None
        run.calls = calls.made
        run.visited, run.loops, run.seconds = tracker.visited, tracker.loops, ending.seconds
        run.exchanges, run.blocked = list(traffic.exchanges), list(traffic.blocked)
        self._refuse_other_hosts(run)
        if ending.setup:
            raise ReplayError(
                f"A fixture failed in a replay: {error_text(ending.setup)}{blocked_hint(run.blocked)}"
            )
        if ending.browser_died or re.search(r"(Target|Page) crashed", str(ending.call)):
            raise ReplayError("The browser crashed or was closed during a replay.")
        if ending.call and (trouble := next(filter(None, troubles), None)):
            raise ReplayError(trouble)
        self._liveness.note_survivors(
            origins_among([*self._addresses, *(one for one in fixtures if type(one) is str)])
        )
        if not ending.call:
            run.error = run.place = run.failure = None
        elif not run.error:
            run.error = first_failure(ending.call)
        # A fixture may check at its end what the test did, and a candidate may have left that out.
        run.error = run.error or ending.teardown
        return run

    def _last_page(self) -> Page | None:
        return next(filter(None, (one.page for one in reversed(self._calls.made))), None)

    def _failure(self, run: Run) -> Failure:
        assert run.error and run.place
        facts = self._comparisons.facts_of(run.error)
        calls = self._calls.made
        call = calls[-1] if calls and (calls[-1].error or calls[-1].kind is Kind.READ) else None
        if call and call.error and call.selector:
            facts = {"locator": call.selector, **facts}
        typed = " ".join(one.typed for one in calls)
        # An assertion on `page.title()` or on a database row has no locator, but the page still has a path.
        if page := self._last_page():
            run.route = urlsplit(page.url).path
        server_errors = [
            f"{one.status} from {one.method} {urlsplit(one.target).path}"
            for one in self.network.gateway.traffic.exchanges
            if (one.status or 0) >= 500
        ]
        return Failure(
            type(run.error).__name__,
            (
                ("statement", run.place.statement.text),
                *((name, portable(text)) for name, text in facts.items()),
            ),
            run.place,
            frozenset(map(anomaly, [*self._page_errors, *server_errors])),
            typed,
        )

    def _refuse_other_hosts(self, run: Run) -> None:
        """A host that the test's own routes answer for is never contacted, and is fine."""
        url = urlsplit(next(iter(self._calls.addresses), ""))
        reached = {urlsplit(origin).hostname for origin in [*run.blocked, *self._bench.style.allow]}
        if url.hostname and not is_loopback(url.hostname) and url.hostname in reached:
            raise Stop(Status.ERROR, aimed_elsewhere(url.hostname))


def _connection_errors(error: BaseException) -> str:
    """Return the names and first lines of an exception and its causes, unless it is a failed comparison."""
    said: list[str] = []
    cause: BaseException | None = error
    while cause and len(said) < 10 and not isinstance(cause, AssertionError):
        said.append(f"{type(cause).__name__}: {next(iter(str(cause).splitlines()), '')}")
        cause = cause.__cause__ or cause.__context__
    return "\n".join(said)


def aimed_elsewhere(host: str) -> str:
    return f"This test is aimed at {host}, and only an app on this machine (loopback) is replayed."


def blocked_hint(blocked: Sequence[str]) -> str:
    origins = ", ".join(sorted(set(blocked)))
    return (
        f"\nReplays could not reach {origins}. If the test needs that, list it in reproseed_allow."
        if blocked
        else ""
    )
