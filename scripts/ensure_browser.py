"""Make sure that a browser starts: use one that is there, and otherwise install one."""

import os
import platform
import subprocess
import sys

import pytest
from playwright.sync_api import Error, sync_playwright

from pytest_reproseed.runtime.browsers import patch_launch


def complaint() -> str | None:
    """Launch it as the plugin would: a browser on PATH may be a stub, or lack a library."""
    try:
        with sync_playwright() as playwright:
            patch_launch(playwright.chromium)
            playwright.chromium.launch().close()
    except (Error, pytest.fail.Exception) as error:
        return str(error)
    return None


def succeeds(*command: str) -> bool:
    print(" ".join(command), flush=True)
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.run(command, env=env, check=False).returncode == 0


def distribution() -> str:
    try:
        return platform.freedesktop_os_release()["ID"]
    except OSError:
        return ""


def install() -> None:
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    if root and distribution() == "debian":
        # One unreachable source fails the update, and the package may come from another.
        succeeds("apt-get", "update", "-qq")
        if succeeds("apt-get", "install", "-qq", "--no-install-recommends", "chromium-headless-shell"):
            return
    libraries = ["--with-deps"] if root and distribution() == "ubuntu" else []
    succeeds(sys.executable, "-m", "playwright", "install", *libraries, "--only-shell", "chromium")


def main() -> str | None:
    problem = complaint()
    # A browser that was asked for by name would still be used after any install.
    if problem and not os.environ.get("REPROSEED_BROWSER"):
        install()
        problem = complaint()
    return problem


if __name__ == "__main__":
    sys.exit(main())
