"""Run a marked test once more, with some of its statements, and watch what it does."""

import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import BrowserContext, Page

from pytest_reproseed.browser.activity import WATCH_ACTIVITY, Activity, Change, activities_in, changes_in
from pytest_reproseed.browser.calls import CallKind, Calls, Caps, WatchedCall, is_the_page
from pytest_reproseed.browser.idle import Idleness
from pytest_reproseed.browser.liveness import Liveness, origins_among
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.errors import Overdue
from pytest_reproseed.marked.caution import Checks
from pytest_reproseed.marked.crash import asserts_no_crash, replies_judged_by
from pytest_reproseed.marked.failure import Comparisons, Failure, anomaly, first_failure
from pytest_reproseed.marked.helpers import Callee, callee_of
from pytest_reproseed.marked.instrument import Instrumented, Loop, Place, Selection, Tracker
from pytest_reproseed.marked.outline import Outline, Statement
from pytest_reproseed.marked.source import Located
from pytest_reproseed.runner.endings import RecordedFailure, unraised
from pytest_reproseed.runner.item import ItemRunner, SharedPages, error_text
from pytest_reproseed.runtime.blocking import blocking
from pytest_reproseed.runtime.network import Network, Routing
from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.volatile import portable
from pytest_reproseed.subject.crashes import signs_in_output, signs_in_replies
from pytest_reproseed.subject.protocol import ReplayOptions, Waiting, blocked_hint

_NOT_FAILURES = (
    pytest.skip.Exception,
    pytest.xfail.Exception,
    pytest.exit.Exception,
    Overdue,
    KeyboardInterrupt,
)


@dataclass
class BodyRun:
    """What was seen of one run of the test's body. It is filled in while that runs."""

    error: BaseException | None = None
    place: Place | None = None
    failure: Failure | None = None
    """It is None also if the error is no failure: a skip, an exit or a hang."""
    route: str = ""
    crash: frozenset[str] | None = None
    """These are its signs, if the failure is no more than a crash."""
    calls: list[WatchedCall[Place]] = field(default_factory=list)
    entered: dict[Place, float] = field(default_factory=dict)
    visited: dict[Place, float] = field(default_factory=dict)
    """So many seconds were spent in each."""
    loops: dict[Statement, Loop] = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    needless_checks: set[Statement] = field(default_factory=set)
    has_browser: bool = False
    body_began: float = 0.0
    failed_at: float = float("inf")
    seconds: float = 0.0
    slept: float = 0.0
    activities: list[Activity] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    page_name: str = ""
    callees: dict[Statement, set[Callee | None]] = field(default_factory=dict)
    """For a statement that is a call, these are the functions that it called. A candidate has none."""


class BodyRunner:
    def __init__(
        self, runner: ItemRunner, located: Located, comparisons: Comparisons, allow: tuple[str, ...]
    ) -> None:
        """Everything that this patches is put back when the runner's stack is closed."""
        self.outline = Outline(located.source, located.node)
        self._instrumented = Instrumented(located, runner.item.config)
        self._runner = runner
        self._comparisons = comparisons
        self._allow = allow
        self._calls: Calls[Place] = Calls()
        self._page_errors: list[str] = []
        self._liveness = Liveness()
        self._addresses: set[str] = set()
        self._saw_a_context = False
        self._has_worked: dict[int, bool] = {}
        """For each call, by all that led up to it, this says whether it has always gone through."""
        self._network = runner.stack.enter_context(self._routed())
        self._shared_pages = SharedPages(runner.item, self._network)
        runner.stack.enter_context(self._shared_pages.watched())

    def idleness(self, quiet_ms: float = float("inf")) -> Idleness:
        return Idleness(self._network, quiet_ms)

    @contextmanager
    def _routed(self) -> Iterator[Network]:
        with Routing.for_every_test(list(self._allow)) as network, self._calls.installed():
            network.watchers.append(self._watch)
            try:
                yield network
            finally:
                network.watchers.remove(self._watch)

    def _watch(self, context: BrowserContext) -> None:
        self._saw_a_context = True
        context.add_init_script(WATCH_ACTIVITY)
        context.on("request", lambda request: self._addresses.add(request.url))
        context.on("weberror", lambda event: self._page_errors.append(f"uncaught {event.error.message}"))

    def run(
        self,
        selection: Selection | None,
        options: ReplayOptions,
        caps: Caps | None = None,
        seconds: float | None = None,
        *,
        is_candidate: bool = False,
    ) -> BodyRun:
        """Raise ReplayError if fixtures failed, or the browser or the app died, since that is evidence of nothing."""
        network, calls, treatment = self._network, self._calls, options.treatment
        self._shared_pages.end()
        network.clear()
        self._page_errors.clear()
        self._addresses.clear()
        run, traffic = BodyRun(), network.gateway.traffic
        items: list[pytest.Function] = []
        fixtures: list[object] = []
        troubles: list[str | None] = []
        replies: list[str] = []
        calls_at: Counter[Place] = Counter()
        # A fault, a wait of ours or an inlined call makes the same statements another way to a call.
        way = hash(
            (
                *options.faults,
                bool(treatment),
                options.skips_time,
                *(selection.inlined.values() if selection else ()),
            )
        )
        ways: dict[WatchedCall[Place], int] = {}
        # Watching the checks takes a moment, which a race would notice, so the second baseline replay has to do.
        is_second = len(options.known) == 1 and not (is_candidate or options.faults)
        checks = Checks(self.idleness().is_idle) if is_second else None

        def wait_at(key: tuple[Place, int], page: Page | None, *, is_needed: bool) -> None:
            """A patient test waits wherever that `is_needed`."""
            if not treatment or not network.pages:
                return
            if not treatment.point and is_needed:
                treatment.wait(network)
            elif treatment.point and treatment.point.key == key:
                page = page or network.pages[-1]
                with changes_in(page, network) as run.changes:
                    treatment.wait(network)
                run.page_name = _name_of(page, tracker.frame)

        def before_statement(place: Place) -> None:
            nonlocal way
            way = hash((way, place))
            if not run.body_began:
                run.body_began = time.monotonic()
                fixtures.extend(map(blocking, items[0].funcargs.values()))
                for fault in options.faults.values():
                    if not fault.early:
                        fault.apply(network)
            if not is_candidate and (call := place.statement.call) and tracker.frame:
                run.callees.setdefault(place.statement, set()).add(callee_of(call, tracker.frame))
            with calls.unwatched():
                wait_at(
                    (place, 0),
                    self._last_page(),
                    is_needed=reads_unwatched(place.statement) or not place.statement.call,
                )
                if checks:
                    checks.before_statement(place)
            run.entered[place] = time.monotonic()

        def before_call(call: WatchedCall[Place]) -> None:
            calls_at[call.place] += 1
            ways[call] = hash((way, calls_at[call.place]))
            call.is_expected_to_work = self._has_worked.get(ways[call], False)
            waits_by_itself = call.kind in (CallKind.CHECK, CallKind.WAIT)
            wait_at(
                (call.place, calls_at[call.place]),
                call.page or self._last_page(),
                is_needed=not waits_by_itself,
            )
            if checks:
                checks.before_call(call)

        def on_error(place: Place, error: BaseException) -> None:
            if error is run.error:
                return
            run.error, run.place, run.failed_at = error, place, time.monotonic()
            run.failure = None if isinstance(error, _NOT_FAILURES) else self._failure(error, place)
            if run.failure:
                # An assertion on `page.title()` or on a database row has no locator, but the page has a path.
                run.route = urlsplit(page.url).path if (page := self._last_page()) else ""
                with calls.unwatched():
                    replies.extend(
                        replies_judged_by(place.statement, tracker.frame.f_locals if tracker.frame else {})
                    )
                look_last()
            if not isinstance(error, KeyboardInterrupt):
                # Now, since the teardown may stop the app.
                said = "timed out" if isinstance(error, Overdue) else _connection_errors(error)
                sent, is_whole = list(traffic.exchanges), not is_candidate
                troubles.append(
                    self._liveness.trouble(origins_among(fixtures), sent, said, is_whole=is_whole)
                )

        def look_last() -> None:
            with calls.unwatched():
                if options.waiting is not Waiting.SHORT and (
                    options.faults or options.artifacts or not is_candidate
                ):
                    run.activities = activities_in(network)
                if options.artifacts:
                    options.artifacts.ends(self._last_page())

        def prepare(item: pytest.Function) -> None:
            runtest = item.runtest
            items.append(item)

            def watched() -> None:
                runtest()
                look_last()

            vars(item)["runtest"] = watched
            if options.artifacts:
                options.artifacts.attach(network)

        tracker = Tracker(self.outline.statements, selection, on_error, before_statement)
        calls.made, calls.addresses, calls.caps, calls.before = run.calls, [], caps, before_call
        for fault in options.faults.values():
            if fault.early:
                fault.apply(network)
        if treatment:
            treatment.before_replay(network)
        calls.place = lambda: tracker.place
        try:
            with self._instrumented.running(tracker), self._sleeps_watched(run, caps):
                ending = self._runner.rerun(prepare, seconds)
        finally:
            calls.place = lambda: None
        run.visited, run.loops, run.seconds = tracker.visited, tracker.loops, ending.seconds
        self._has_worked |= {
            at: not call.error and self._has_worked.get(at, True) for call, at in ways.items()
        }
        run.slept += sum(call.seconds for call in run.calls if call.name == "wait_for_timeout")
        run.exchanges, run.blocked = list(traffic.exchanges), list(traffic.blocked)
        run.has_browser, run.needless_checks = self._saw_a_context, checks.needless if checks else set()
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
            origins_among([*self._addresses, *(value for value in fixtures if type(value) is str)])
        )
        if not ending.call:
            run.error = run.place = run.failure = None
        elif not run.error or isinstance(ending.call, RecordedFailure):
            run.error, run.place, run.failure = first_failure(ending.call), None, None
            if not (is_candidate or isinstance(run.error, _NOT_FAILURES)):
                raise Stop(Status.ERROR, unraised(run.error))
        if run.failure and asserts_no_crash(run.failure, self.outline.statements):
            run.crash = signs_in_replies(run.exchanges, replies) | signs_in_output(ending.output)
        # A fixture may check at its end what the test did, and a candidate may have left that out.
        run.error = run.error or ending.teardown
        return run

    @contextmanager
    def _sleeps_watched(self, run: BodyRun, caps: Caps | None) -> Iterator[None]:
        """Only a `time.sleep` in the test's own file counts, since one in the app may be what is tested."""
        sleep, thread = time.sleep, threading.current_thread()

        def watched(seconds: float) -> None:
            is_the_tests = sys._getframe(1).f_code.co_filename == str(self._runner.item.path)
            if not (is_the_tests and self._network.pages and threading.current_thread() is thread):
                return sleep(seconds)
            run.slept += seconds
            return self._calls.sleep(1000 * seconds) if caps and caps.skips_sleeps else sleep(seconds)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "sleep", watched)
            yield

    def _last_page(self) -> Page | None:
        return next(filter(None, (call.page for call in reversed(self._calls.made))), None)

    def _failure(self, error: BaseException, place: Place) -> Failure:
        facts, calls = self._comparisons.facts_of(error), self._calls.made
        if calls and calls[-1].error and calls[-1].selector:
            facts = {"locator": calls[-1].selector, **facts}
        server_errors = [
            f"{exchange.status} from {exchange.method} {urlsplit(exchange.target).path}"
            for exchange in self._network.gateway.traffic.exchanges
            if (exchange.status or 0) >= 500
        ]
        return Failure(
            type(error).__name__,
            (("statement", place.statement.text), *((name, portable(text)) for name, text in facts.items())),
            place,
            frozenset(map(anomaly, [*self._page_errors, *server_errors])),
            " ".join(call.typed for call in calls),
        )

    def _refuse_other_hosts(self, run: BodyRun) -> None:
        """A host that the test's own routes answer for is never contacted, and is fine."""
        url = urlsplit(next(iter(self._calls.addresses), ""))
        reached = {urlsplit(origin).hostname for origin in [*run.blocked, *self._allow]}
        if url.hostname and not is_loopback(url.hostname) and url.hostname in reached:
            raise Stop(Status.ERROR, aimed_elsewhere(url.hostname))


def reads_unwatched(statement: Statement) -> bool:
    """Return whether it looks at the page by a call that we do not watch."""
    return bool(
        re.search(
            r"\.(evaluate\w*|eval_on_\w+|query_selector\w*|url|title|content|cookies)\b", statement.text
        )
    )


def _name_of(page: Page, frame: FrameType | None) -> str:
    """Return how the test can name that page: by a variable, or by an attribute of one."""
    variables = dict(frame.f_locals) if frame else {}
    attributes = {
        f"{name}.{attribute}": inner
        for name, value in variables.items()
        for attribute, inner in getattr(value, "__dict__", {}).items()
        if not attribute.startswith("_")
    }
    return next((name for name, value in (variables | attributes).items() if is_the_page(value, page)), "")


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
