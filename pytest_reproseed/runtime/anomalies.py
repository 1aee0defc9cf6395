"""Watch for what goes wrong in a page unasked: logged errors, uncaught ones, and error replies."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import BrowserContext, ConsoleMessage, Error, Page, Response, WebError

from pytest_reproseed.runtime.holds import FAULT_HEADER
from pytest_reproseed.runtime.network import Network

# Between the delays that timers commonly have, so that none of them ends just as this does.
LINGER_SECONDS = 0.7
OUT_OF_ORDER_SECONDS = 0.2


class AnomalyKind(str, Enum):
    CONSOLE = "console.error"
    UNCAUGHT = "pageerror"
    RESPONSE = "http_error"


@dataclass(frozen=True)
class Anomaly:
    kind: AnomalyKind
    message: str
    page_url: str = ""
    source: str = ""
    """The script's URL, line and column, as DevTools shows them."""
    method: str = ""
    url: str = ""
    status: int | None = None
    response: Response | None = field(default=None, repr=False, compare=False)
    at: float = field(default_factory=time.monotonic, compare=False)

    def __str__(self) -> str:
        return f"{self.kind.value}: {self.message}"


def may_follow(heard_first: Anomaly, reply: Anomaly) -> bool:
    """The browser tells of a reply, and of what a script made of it, from two processes and in either order."""
    return heard_first.kind is not AnomalyKind.RESPONSE and reply.at - heard_first.at < OUT_OF_ORDER_SECONDS


class Anomalies:
    """This collects anomalies. Playwright delivers events only during a call, so `found` may lag."""

    def __init__(self, ignore: Iterable[str] = ()) -> None:
        """An anomaly is ignored if one of those texts is in its kind and message, URL or source."""
        self.found: list[Anomaly] = []
        self.error_replies = 0
        """So many have been heard of, those that do not count included."""
        self.listeners: list[Callable[[Anomaly], object]] = []
        self._ignore = list(ignore)
        self._contexts: list[BrowserContext] = []
        self._handlers: dict[Any, Any] = {
            "console": self._logged,
            "weberror": self._uncaught,
            "response": self._answered,
        }

    def watch(self, context: BrowserContext) -> None:
        """Watch all of the context's pages and frames, present and future."""
        if context not in self._contexts:
            self._contexts.append(context)
            for event, handler in self._handlers.items():
                context.on(event, handler)

    def stop(self) -> None:
        while self._contexts:
            context = self._contexts.pop()
            for event, handler in self._handlers.items():
                context.remove_listener(event, handler)

    def _add(self, kind: AnomalyKind, message: str, page: Page | None, **more: Any) -> None:
        anomaly = Anomaly(kind, message, page.url if page else "", **more)
        texts = (str(anomaly), anomaly.url, anomaly.source)
        if not any(part in text for part in self._ignore for text in texts):
            place = len(self.found)
            while kind is AnomalyKind.RESPONSE and place and may_follow(self.found[place - 1], anomaly):
                place -= 1
            self.found.insert(place, anomaly)
            for listener in self.listeners:
                listener(anomaly)

    def _logged(self, message: ConsoleMessage) -> None:
        # What the browser says itself, as of every request that fails, has no arguments.
        if message.type == "error" and message.args:
            at = message.location
            source = f"{at['url']}:{at['lineNumber'] + 1}:{at['columnNumber'] + 1}" if at["url"] else ""
            self._add(AnomalyKind.CONSOLE, message.text, message.page, source=source)

    def _uncaught(self, event: WebError) -> None:
        error = event.error
        frame = re.search(r"^\s*(?:at |\S*@).*?(\w+://\S+:\d+:\d+)\)?$", error.stack or "", re.MULTILINE)
        source = frame[1] if frame else ""
        # A thrown string has no stack. Older Playwrights give no location.
        if not source and (at := getattr(event, "location", None)) and at["url"]:
            source = f"{at['url']}:{at['line'] + 1}:{at['column'] + 1}"
        message = ": ".join(filter(None, [error.name, error.message]))
        self._add(AnomalyKind.UNCAUGHT, message, event.page, source=source)

    def _answered(self, response: Response) -> None:
        status, url, method = response.status, urlsplit(response.url), response.request.method
        self.error_replies += status >= 400
        if status < 400 or url.path == "/favicon.ico" or FAULT_HEADER in response.headers:
            return
        try:
            page = response.frame.page
        except Error:  # A service worker has no frame, and a popup has none yet for its first request.
            page = None
        message = f"{status} from {method} {url.path}{'?' * bool(url.query)}{url.query}"
        more = {"method": method, "url": response.url, "status": status, "response": response}
        self._add(AnomalyKind.RESPONSE, message, page, at=_arrival_of(response), **more)


def _arrival_of(response: Response) -> float:
    """On a busy machine the browser tells of a reply long after a script has acted on it."""
    timing = response.request.timing
    arrival = (timing["startTime"] + timing["responseStart"]) / 1000
    return time.monotonic() - (max(0, time.time() - arrival) if timing["responseStart"] > 0 else 0)


def linger(network: Network, is_over: Callable[[], object]) -> None:
    """Wait a little for an error from a short timer, so that no other steps are needed to pass that time."""
    network.settle()
    end = time.monotonic() + LINGER_SECONDS + network.page_faults.timers_ms / 1000
    while not is_over() and time.monotonic() < end:
        network.pause()
    network.settle()


@contextmanager
def watch_anomalies(
    context: BrowserContext, network: Network, ignore: Iterable[str] = ()
) -> Iterator[list[str]]:
    found: list[str] = []
    anomalies = Anomalies(ignore)
    anomalies.listeners.append(lambda anomaly: found.insert(anomalies.found.index(anomaly), str(anomaly)))
    anomalies.watch(context)
    try:
        yield found
        linger(network, lambda: found)
    except Error:
        # A step that cannot run after an anomaly is only its consequence.
        if not found:
            raise
    finally:
        anomalies.stop()
