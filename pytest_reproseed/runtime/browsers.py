"""Find a browser: REPROSEED_BROWSER, else Playwright's own, else a Chromium on PATH."""

import os
import shutil
import sys
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserType, Error

HEADLESS_NAMES = ("chromium-headless-shell", "chrome-headless-shell")
FULL_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def teach_to_find(browser_type: BrowserType, explain: bool = True) -> None:
    """Wrap `launch` itself, so that no fixture which the user overrides has to be replaced."""
    if browser_type.name != "chromium" or "launch" in vars(browser_type):
        return
    launch = browser_type.launch

    def launch_found(**options: Any) -> Browser:
        named = os.environ.get("REPROSEED_BROWSER")
        headed = options.get("headless") is False
        displays = [(options.get("env") or os.environ).get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")]
        if explain and headed and sys.platform == "linux" and not any(displays):
            path, complaint = None, "There is no display for a window. Leave out --headed, or use xvfb-run."
        elif named and not options.get("channel"):
            path = shutil.which(named)
            complaint = f"REPROSEED_BROWSER is {named}, which is not a program. Correct or unset it."
        else:
            try:
                return launch(**options)
            except Error as error:
                if "Executable doesn't exist" not in error.message or options.get("executable_path"):
                    raise
                names = FULL_NAMES if headed else HEADLESS_NAMES + FULL_NAMES
                path = next(filter(None, map(shutil.which, names)), None)
                if not (path or explain):
                    raise
            complaint = (
                f"No browser {'with a window ' if headed else ''}was found. Run `playwright install "
                "chromium`, or install your system's Chromium, or set REPROSEED_BROWSER."
            )
        if path:
            try:
                return launch(**{**options, "executable_path": path})
            except Error as error:
                complaint = f"The browser {path} did not start: {error.message[:1000]}"
        pytest.fail(complaint, pytrace=False)

    vars(browser_type)["launch"] = launch_found
