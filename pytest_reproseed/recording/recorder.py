"""Write down what is done in a Playwright page, by a script or by a person in a window that we open."""

import json
import os
import re
import secrets
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import pytest
from playwright.sync_api import Browser, Error, Frame, Page, Playwright, Request, Response, sync_playwright

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording.draft import Fetch, ScenarioDraft, origin_of
from pytest_reproseed.recording.events_to_steps import Tab, Visit, draft_of
from pytest_reproseed.recording.playwright_calls import (
    HOUSEKEEPING,
    READS,
    WAITS,
    listeners_of,
    page_of,
    unusual_options,
)
from pytest_reproseed.recording.saving import Saved, require_free, save
from pytest_reproseed.runtime.anomalies import Anomalies
from pytest_reproseed.runtime.browsers import patch_launch
from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.scrub.redaction import redact

if TYPE_CHECKING:
    from playwright.async_api import Page as AsyncPage

NOTHING_TO_REPRODUCE = "No error was seen, so there is nothing to reproduce."
_SCRIPTS = ("selectors", "watching", "hovering", "acting", "starting")
_QUIET_MS = 100
_LAST_ANSWERS_MS = 5000
# A request that the next action cut off would have taken longer still.
_CUT_OFF_MS = 1000
# The page sees these calls as a person's doing, and its script writes them down.
_SEEN_BY_THE_PAGE = re.compile(
    r"(?:dbl)?click|(?:un)?check|hover|tap|fill|type|press|selectOption|setInputFile\w+|dragAndDrop|goto|reload"
    r"|go(?:Back|Forward)|keyboard\w+|mouse\w+|touchscreenTap"
)
_LOOKS_OR_ANSWERS = re.compile(
    r"expect|waitFor(?:Selector|Timeout)|accept|dismiss|resolve|close|newContext|zip"
)
_AS_WRITTEN = {"setNetworkInterceptionPatterns": "route", "evaluateExpression": "evaluate"}

_Calls = Iterator[Callable[[], Any]]
"""Calls of Playwright, which the sync API makes and the async API awaits."""


class Recorder:
    """Record a page, and the popups and tabs that follow it. For an async page, use `async with`."""

    def __init__(self, page: "Page | AsyncPage") -> None:
        self._page: Any = page
        self._context: Any = self._page.context
        self._visit = Visit()
        self._anomalies = Anomalies()
        self._tabs = {self._page: Tab(1)}
        self._others = set(self._context.pages) - {self._page}
        self._pending: dict[Request, Fetch] = {}
        self._last_answer = 0.0
        self._stopped: float | None = None
        self._listeners = listeners_of(page)
        self._handlers: dict[str, Callable[[Any], object]] = {
            "page": self._opened,
            "request": self._asked,
            "response": self._responded,
            "requestfinished": self._answered,
            "requestfailed": self._answered,
        }
        self._page.on("websocket", self._connected)
        if isinstance(page, Page):
            for call in self._starting():
                call()
            self._watch_the_script(self._context.cookies())

    def __enter__(self) -> "Recorder":  # noqa: PYI034
        if not isinstance(self._page, Page):
            raise TypeError("An async page is recorded with `async with Recorder(page)`.")
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> "Recorder":  # noqa: PYI034
        for call in self._starting():
            await call()
        self._watch_the_script(await self._context.cookies())
        return self

    async def __aexit__(self, *_: object) -> None:
        for call in self._stopping():
            with suppress(Error):
                await call()

    @property
    def anomalies(self) -> list[str]:
        """List the console errors, uncaught exceptions and error replies so far."""
        self.draft()  # This makes the passwords known.
        return [redact(str(anomaly)) for anomaly in self._anomalies.found]

    def stop(self) -> None:
        """Wait for the answers to the last action, and record no more."""
        if self._stopped is None and not isinstance(self._page, Page):
            raise TypeError("An async recording ends with its `async with` block. Save it after that.")
        for call in self._stopping():
            with suppress(Error):
                call()

    def save(
        self, path: str | os.PathLike[str], *, oracle: Mapping[str, Any] | None = None, force: bool = False
    ) -> Saved:
        """Stop, and write a scenario file. Its oracle is `no-errors` unless another is given."""
        self.stop()
        require_free(Path(path), force=force, flag="force=True")
        draft = self.draft()
        if not draft.origin:
            raise ReproseedError("No page of an app was opened, so there is nothing to save.")
        draft.oracle = dict(oracle or draft.oracle)
        saved = save(draft, Path(path))
        if not (oracle or self._anomalies.found):
            saved.advice.insert(0, NOTHING_TO_REPRODUCE)
        return saved

    def draft(self) -> ScenarioDraft:
        draft = draft_of(self._visit, self._stopped or _now())
        done = [action.began for action in draft.actions[1:]]
        if done and self._visit.troubles and self._visit.troubles[0] < done[0]:
            first = self._anomalies.found[0].message.partition("\n")[0]
            draft.warn(
                f"the first error came before anything was done ({redact(first)[:200]}), and no-errors stops there. "
                "If it is not the bug, add a part of it to the oracle's `ignore` list."
            )
        return draft

    def _starting(self) -> _Calls:
        binding = f"__reproseed_{secrets.token_hex(4)}"
        if origin_of(self._page.url):
            self._tabs[self._page].blank = False
            self._visit.go({"kind": "goto", "url": self._page.url}, self._tabs[self._page], _now(), _now())
            self._visit.viewport = self._page.viewport_size
            self._visit.warnings.append(
                "the page was open already, and what was done before is not in the file."
            )
        self._anomalies.listeners.append(lambda _: self._visit.trouble(_now()))
        self._anomalies.watch(self._context)
        for event, handler in self._handlers.items():
            self._context.on(event, handler)
        yield lambda: self._context.expose_binding(binding, self._heard)
        yield lambda: self._context.add_init_script(_script(binding, is_new=True))
        for frame in self._page.frames:
            # A lazy iframe has no document yet, and evaluating would wait for one.
            if frame.url and not frame.is_detached():
                yield partial(frame.evaluate, _script(binding, is_new=False))

    def _watch_the_script(self, cookies: object) -> None:
        """Warn of what a script has given the context, and from now on of its calls that no page sees."""
        given = unusual_options(getattr(self._context._impl_obj, "_options", {}))
        for name in given + ["cookies"] * bool(cookies):
            self._visit.warnings.append(f"the context began with {name}, which a replay lacks.")
        if self._listeners is None:
            self._visit.warnings.append(
                "calls such as page.route are left out, and this Playwright hides them."
            )
        else:
            self._listeners.append(self._called)

    def _called(self, owner: Any, method: str, params: Mapping[str, Any]) -> None:
        if any(kind.fullmatch(method) for kind in (HOUSEKEEPING, READS, WAITS, _LOOKS_OR_ANSWERS)):
            return
        if _SEEN_BY_THE_PAGE.fullmatch(method) or (method, params.get("type")) == ("dispatchEvent", "click"):
            if (page := page_of(owner)) and page not in [tab._impl_obj for tab in self._tabs]:
                self._visit.warnings.append("what was done in a page that is not recorded was left out.")
        # The first page tells its size.
        elif method != "setViewportSize" or self._visit.viewport:
            self._visit.warnings.append(
                f"{owner._type}.{_AS_WRITTEN.get(method, method)} was left out: it is not recorded as a step."
            )

    def _stopping(self) -> _Calls:
        if self._stopped is not None:
            return
        if self._listeners and self._called in self._listeners:
            self._listeners.remove(self._called)
        began = self._last_answer = _now()
        # Playwright hands over what the pages have said only during a call.
        for page in self._open_pages():
            yield partial(page.wait_for_function, "true", timeout=1000)
        while (pages := self._open_pages()) and _now() - began < _LAST_ANSWERS_MS:
            yield lambda: pages[0].wait_for_timeout(20)
            waiting = any(
                not fetch.ended and began - fetch.began < _LAST_ANSWERS_MS for fetch in self._pending.values()
            )
            if not waiting and _now() - self._last_answer > _QUIET_MS:
                break
        self._stopped = _now()
        for fetch in self._pending.values():
            if fetch.ended is None:
                fetch.waited = self._stopped - fetch.began
        self._anomalies.stop()
        for event, handler in self._handlers.items():
            self._context.remove_listener(event, handler)

    def _open_pages(self) -> list[Any]:
        return [page for page in self._tabs if not page.is_closed()]

    def _opened(self, page: Page) -> Tab:
        if page not in self._tabs:
            page.on("websocket", self._connected)
        # Playwright announces a popup once it has its first document, and a new tab while it is blank.
        return self._tabs.setdefault(page, Tab(len(self._tabs) + 1, opened_by_page=bool(origin_of(page.url))))

    def _connected(self, _: object) -> None:
        self._visit.has_a_socket |= self._stopped is None

    def _heard(self, source: dict[str, Any], text: str) -> None:
        frame: Frame = source["frame"]
        if self._stopped is None and source["page"] not in self._others:
            self._visit.hear(json.loads(text), self._opened(source["page"]), from_top=not frame.parent_frame)

    def _asked(self, request: Request) -> None:
        frame = None
        # A service worker has no frame, and a popup has none yet for its first request.
        with suppress(Error):
            frame = request.frame
        if frame and frame.page in self._others:
            return
        fetch = Fetch(request.method, request.url, request.resource_type, _now())
        self._visit.fetches.append(fetch)
        if request.resource_type != "eventsource":
            self._pending[request] = fetch
        if (
            frame
            and not frame.parent_frame
            and request.is_navigation_request()
            and not request.redirected_from
        ):
            self._opened(frame.page).asked_for = fetch

    def _responded(self, response: Response) -> None:
        """Time a request early, since it may never be said to finish, as when its answer closes a popup."""
        if fetch := self._pending.get(response.request):
            self._time(fetch, response.request)

    def _answered(self, request: Request) -> None:
        if fetch := self._pending.pop(request, None):
            self._time(fetch, request)

    def _time(self, fetch: Fetch, request: Request) -> None:
        self._last_answer = fetch.ended = _now()
        timing = request.timing
        # The browser's own times, since ours are late whenever the script is busy elsewhere.
        if timing["startTime"] > 0 and timing["responseStart"] >= 0:
            fetch.began = timing["startTime"]
            fetch.ended = fetch.began + max(timing["responseEnd"], timing["responseStart"])
            fetch.waited = timing["responseStart"] - max(timing["requestStart"], 0)
        elif "ABORTED" in (request.failure or "") and fetch.ended - fetch.began > _QUIET_MS:
            fetch.waited = fetch.ended - fetch.began + _CUT_OFF_MS
            fetch.ended += _CUT_OFF_MS


def _script(binding: str, *, is_new: bool) -> str:
    parts = (
        files(__package__).joinpath("scripts").joinpath(f"{name}.js").read_text("utf-8") for name in _SCRIPTS
    )
    given = f"const BINDING = {json.dumps(binding)}, IS_NEW = {json.dumps(is_new)};"
    return f"(() => {{ {given}\n{''.join(parts)} }})()"


def _now() -> float:
    return time.time() * 1000


def require_display() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise ReproseedError(
            "Recording needs a window, and there is no display. Run it on a desktop, or record with "
            "Chrome's Recorder panel there and use `reproseed import`."
        )


def record_in_a_window(url: str, when_open: Callable[[], object]) -> Recorder:
    """Open a window for a person, and record until they close it."""
    origin = origin_of(url)
    with _ending() as asked_to_end, sync_playwright() as playwright:
        browser = _launch(playwright)
        # A test app signs its own certificate.
        context = browser.new_context(ignore_https_errors=bool(origin and is_loopback(origin.host)))
        # With no listener, Playwright would dismiss a dialog before the person saw it.
        context.on("dialog", lambda _: None)
        page = context.new_page()
        recorder = Recorder(page)
        try:
            page.goto(url, wait_until="commit")
        except Error as error:
            if not (page.is_closed() or recorder.anomalies):
                cause = error.message.removeprefix("Page.goto: ").split(" at ")[0].splitlines()[0]
                raise ReproseedError(
                    f"{origin} did not open ({cause}). Start the app, or give --command."
                ) from None
        when_open()
        while context.pages and browser.is_connected() and not asked_to_end.is_set():
            with suppress(Error):
                context.pages[0].wait_for_timeout(100)
        recorder.stop()
        with suppress(Error):
            browser.close()
    return recorder


def _launch(playwright: Playwright) -> Browser:
    patch_launch(playwright.chromium)
    try:
        return playwright.chromium.launch(
            headless=False, handle_sigint=False, handle_sigterm=False, handle_sighup=False
        )
    except (pytest.fail.Exception, Error) as error:
        if "X server" in str(error) or "XServer" in str(error):
            raise ReproseedError(
                f"No window can be opened on the display {os.environ.get('DISPLAY')}."
            ) from None
        raise ReproseedError(str(error).splitlines()[0]) from None


@contextmanager
def _ending() -> Iterator[Event]:
    """Let Ctrl-C end a recording as closing the window does. As an exception it would hang Playwright."""
    asked = Event()

    def ask(*_: object) -> None:
        asked.set()

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
