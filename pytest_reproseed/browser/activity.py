"""Ask a page what it had under way, and what changed in it while it came to rest."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from playwright.sync_api import Error, Page

from pytest_reproseed.runtime.network import Network

WATCH_ACTIVITY = files(__package__).joinpath("activity.js").read_text(encoding="utf-8")
"""Every context of a replay gets this as an init script."""

_TAKE_STOCK = files(__package__).joinpath("changes.js").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Activity:
    """This is something that a test can race with. Moments are by `time.monotonic`."""

    kind: Literal["timer", "animation", "request", "message"]
    name: str
    began: float
    ended: float


@dataclass(frozen=True)
class Change:
    """This assertion of Playwright's did not hold before a wait, and held after it."""

    selector: str
    method: str
    values: tuple[str | int, ...] = ()


def activities_in(network: Network) -> list[Activity]:
    """Return the timers and animations of the documents that are open."""
    if network.is_leaving():
        return []
    found = []
    for frame in [frame for page in network.pages for frame in page.frames if frame.url]:
        with suppress(Error):
            now, log = frame.evaluate("[performance.now(), window.__reproseed?.log ?? []]")
            start = time.monotonic() - now / 1000
            found += [
                Activity(
                    entry["kind"], entry["name"], start + entry["began"] / 1000, start + entry["ended"] / 1000
                )
                for entry in log
            ]
    return found


@contextmanager
def changes_in(page: Page | None, network: Network) -> Iterator[list[Change]]:
    """At the end, the list has what changed in the page meanwhile. It stays empty if another document came."""
    changes: list[Change] = []
    since = None
    with suppress(Error):
        since = page.evaluate_handle(_TAKE_STOCK) if page and not network.is_leaving() else None
    yield changes
    with suppress(Error):
        for found in since.evaluate("since => since()") if since and not network.is_leaving() else ():
            changes.append(Change(found["selector"], found["method"], tuple(found["values"])))
