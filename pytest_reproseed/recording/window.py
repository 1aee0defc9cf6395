"""Open a window for a person, and record until they close it."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event

import pytest
from playwright.sync_api import Browser, Error, Playwright, sync_playwright

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording.draft import origin_of
from pytest_reproseed.recording.recorder import Recorder
from pytest_reproseed.runtime.browsers import patch_launch
from pytest_reproseed.runtime.origins import is_loopback


def require_display() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise ReproseedError(
            "Recording needs a window, and there is no display. Run it on a desktop, or record with "
            "Chrome's Recorder panel there and use `reproseed import`."
        )


def record(url: str, when_open: Callable[[], object]) -> Recorder:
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
    """Ctrl-C ends a recording as closing the window does. As an exception it would hang Playwright."""
    asked = Event()

    def ask(*_: object) -> None:
        asked.set()

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
