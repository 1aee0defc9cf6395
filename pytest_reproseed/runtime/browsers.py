"""Find a browser: the user's `executable_path`, REPROSEED_BROWSER, Playwright's own, or one on PATH."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserType, Error, Playwright

HEADLESS_NAMES = ("chromium-headless-shell", "chrome-headless-shell")
FULL_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# An attribute of a browser that was connected to, and has not yet been seen to reach a gateway.
UNPROVEN = "_reproseed_unproven"


def say_on_stderr(text: str) -> None:
    print(text, file=sys.stderr)


class Notices:
    """This pytest plugin says each text once, at the end. A warning would fail a suite under -W error."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._texts: list[str] = []

    def say(self, text: str) -> None:
        if text in self._texts:
            return
        self._texts.append(text)
        if hasattr(self._config, "workerinput"):  # An xdist worker has no summary, but shares stderr.
            self._config.add_cleanup(lambda: say_on_stderr(f"\nreproseed: {text}"))
        elif not self._config.pluginmanager.is_registered(self):
            self._config.pluginmanager.register(self)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for text in self._texts:
            terminalreporter.write_line(f"reproseed: {text}")


def patch_launch(
    browser_type: BrowserType, explain: bool = True, say: Callable[[str], object] = say_on_stderr
) -> None:
    """Wrap `launch` itself, so that no fixture which the user overrides has to be replaced.

    Without `explain`, a launch that cannot be saved raises what Playwright raised.
    """
    if browser_type.name != "chromium" or "launch" in vars(browser_type):
        return
    launch = browser_type.launch

    def launch_found(**options: Any) -> Browser:
        if options.get("executable_path"):
            return launch(**options)
        headed = options.get("headless") is False
        displays = [(options.get("env") or os.environ).get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")]
        if explain and headed and sys.platform == "linux" and not any(displays):
            complaint = "There is no display for a window. Leave out --headed, or use xvfb-run."
            pytest.fail(complaint, pytrace=False)
        if (named := os.environ.get("REPROSEED_BROWSER")) and not options.get("channel"):
            complaint = f"REPROSEED_BROWSER is {named}, which is not a program. Correct or unset it."
            return launch_at(shutil.which(named), options, complaint)
        try:
            return launch(**options)
        except Error as error:
            if "Executable doesn't exist" not in error.message:
                raise
            missing = error
        path = next(
            filter(None, map(shutil.which, FULL_NAMES if headed else HEADLESS_NAMES + FULL_NAMES)), None
        )
        complaint = (
            f"No browser {'with a window ' if headed else ''}was found. Run `playwright install "
            "chromium`, or install your system's Chromium, or set REPROSEED_BROWSER."
        )
        try:
            browser = launch_at(path, options, complaint)
        except pytest.fail.Exception:
            if explain:
                raise
            raise missing from None
        say(f"Playwright's own Chromium is not installed, so {path} was launched instead.")
        return browser

    def launch_at(path: str | None, options: dict[str, Any], complaint: str) -> Browser:
        if path:
            try:
                return launch(**{**options, "executable_path": path})
            except Error as error:
                complaint = f"The browser {path} did not start: {error.message[:1000]}"
        pytest.fail(complaint, pytrace=False)

    vars(browser_type)["launch"] = launch_found


def prepare_fixture(value: object, config: pytest.Config, *, in_use: bool) -> None:
    """Prepare pytest-playwright's `playwright` or `browser_type`. If we are not in use, only save a launch."""
    if isinstance(value, BrowserType):
        patch_launch(value, explain=in_use, say=Notices(config).say)
    elif isinstance(value, Playwright) and in_use:
        for browser_type in (value.chromium, value.firefox, value.webkit):
            for name in ("connect", "connect_over_cdp"):
                vars(browser_type)[name] = partial(connect_unproven, getattr(browser_type, name))


def connect_unproven(connect: Callable[..., Browser], *args: Any, **options: Any) -> Browser:
    browser = connect(*args, **options)
    vars(browser)[UNPROVEN] = True
    return browser
