"""Stop waiting once the page has come to rest.

Most candidates wait for something that will not come. If no request, timer or animation is pending
and the page has stood still for a while, the rest of the timeout is only lost time.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from enum import Flag, auto
from typing import Any

from playwright.sync_api import Error, Locator
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from pytest_reproseed.runtime.network import Network

_REST = """(times) => window.__reproseed ? __reproseed.rest(times)
  : location.href === "about:blank" ? { stillMs: Infinity, intervalMs: null, isLive: false } : null"""
# This takes one call, where Playwright's own checks take three. If it has a doubt, they decide.
_LOOK = """([element, another]) => {
  if (!element || another) return element ? "ready" : "missing";
  const box = element.getBoundingClientRect();
  const isHidden = !box.width || !box.height || getComputedStyle(element).visibility !== "visible";
  if (isHidden || element.closest(":disabled, [aria-disabled=true]")) return "doubtful";
  const top = element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  return !top || element.contains(top) ? "ready" : "covered";
}"""
_STILL_MS = 100
_MOST_DOCUMENTS = 3
_HORIZON_MS = 60_000
_SOON_MS, _PATIENCE_MS, _LONG_POLL_MS = 4000, 8000, 1500
# In this time Playwright finds out what is in an action's way.
_TELLING_MS = 250


class Needs(Flag):
    """This is what an action asks of its element, beyond being there."""

    NOTHING = 0
    VISIBLE = auto()
    ENABLED = auto()
    UNCOVERED = auto()


def ample_ms(seconds: float) -> float:
    """Return how long to wait for what has never taken longer than that."""
    return max(1000, 3 * 1000 * seconds)


def is_obstruction(complaint: str) -> bool:
    return "intercepts pointer events" in complaint


class Idleness:
    def __init__(self, network: Network, quiet_ms: float = float("inf")) -> None:
        """A page with a socket, a worker, an interval or a loop of frames is at rest once it has not changed for `quiet_ms`."""
        self._network = network
        self.quiet_ms = quiet_ms

    def in_slices(self, attempt: Callable[[float], Any], timeout_ms: float, cut_by_ms: float = 0) -> Any:
        """Try a call that changes nothing again and again, with short timeouts.

        `cut_by_ms` is how much longer it might wait in earnest. A timer that is due by then counts.
        """
        __tracebackhide__ = True
        began = time.monotonic()
        said, was_still, slice_ms = None, False, float(_STILL_MS)
        while (left_ms := timeout_ms - _ms_since(began)) > 2 * slice_ms:
            try:
                return attempt(slice_ms)
            except (AssertionError, PlaywrightTimeout) as error:
                # On a busy machine a slice can end before the first look. Two that agree did not.
                before, said = said, str(error).partition("\nCall log:")[0].partition("Timeout")[0]
                looked = "Actual value: None" not in said or "\nError: " in said
                if looked and before == said and was_still:
                    raise
                # This comes before the last look, since the page may change and come to rest in between.
                asked = time.monotonic()
                was_still = self.is_still(left_ms + cut_by_ms, since=began)
                # An assertion says whether it got to look, so its last slice can be shorter.
                least_ms = _STILL_MS / 4 if was_still and isinstance(error, AssertionError) else _STILL_MS
                slice_ms = max(least_ms, 5 * _ms_since(asked))
        return attempt(max(left_ms, 2 * _STILL_MS))

    def timeout_for(self, locator: Locator, needs: Needs, timeout_ms: float, cut_by_ms: float = 0) -> float:
        """Wait for an action's element first, since an action cannot be tried twice. Return its timeout."""
        began = time.monotonic()
        with suppress(Error):
            while (look := _look_at(locator, needs)) in ("missing", "doubtful"):
                waited_ms = _ms_since(began)
                left_ms = timeout_ms + cut_by_ms - waited_ms
                if waited_ms > timeout_ms or (waited_ms > _STILL_MS and self.is_still(left_ms, since=began)):
                    last_look = _look_at(locator, needs)
                    return {"missing": 1, "doubtful": min(timeout_ms, _TELLING_MS)}.get(last_look, timeout_ms)
                locator.page.wait_for_timeout(20)
            if (
                look == "covered"
                and Needs.UNCOVERED in needs
                and self._stays_covered(locator, timeout_ms, cut_by_ms)
            ):
                return min(timeout_ms, _TELLING_MS)
        return timeout_ms

    def _stays_covered(self, locator: Locator, timeout_ms: float, cut_by_ms: float) -> bool:
        try:
            self.in_slices(lambda ms: locator.hover(trial=True, timeout=ms), timeout_ms, cut_by_ms)
        except PlaywrightTimeout as error:
            return is_obstruction(str(error))
        return False

    def wait(self, is_over: Callable[[], bool], horizon_ms: float) -> bool:
        """Wait until it is over or the page has come to rest, and return whether it is over."""
        began = time.monotonic()
        while not is_over():
            if _ms_since(began) > _STILL_MS and self.is_still(horizon_ms - _ms_since(began), since=began):
                return is_over()
            self._network.pause()
        return True

    def come_to_rest(self) -> None:
        """Wait until the page has done what it is about to do, but not for a long poll or a distant timer."""
        began = time.monotonic()
        while _ms_since(began) < _PATIENCE_MS and not self.is_still(
            _SOON_MS, _STILL_MS / 2, began, _LONG_POLL_MS
        ):
            self._network.pause()

    def is_idle(self) -> bool:
        """Return whether the page has nothing under way at this very moment."""
        return self.is_still(_HORIZON_MS, 0)

    def is_still(
        self,
        horizon_ms: float,
        for_ms: float = _STILL_MS,
        since: float | None = None,
        long_poll_ms: float = float("inf"),
    ) -> bool:
        """Return whether the page is at rest. Only silence `since` that moment shows that no news will come."""
        traffic = self._network.gateway.traffic
        streams = [exchange for exchange in traffic.requests if not exchange.ended]
        if (
            any(sent.faulted or _ms_since(sent.began) < long_poll_ms for sent in traffic.pending())
            # A request that the test's own route holds never reaches the gateway.
            or self._network.unfinished() > len(streams)
            or _ms_since(traffic.last_change) < for_ms
        ):
            return False
        silent_ms = _ms_since(since) if since else 0.0

        def is_at_rest(rest: dict[str, Any] | None) -> bool:
            if rest and (streams or rest["isLive"] or rest["intervalMs"] is not None):
                return bool(min(silent_ms, rest["stillMs"]) >= self.quiet_ms + 2 * (rest["intervalMs"] or 0))
            return bool(rest)

        frames = [frame for page in self._network.pages for frame in page.frames]
        with suppress(Error):
            return bool(frames) and all(
                is_at_rest(frame.evaluate(_REST, [for_ms, horizon_ms, self._network.refreshes]))
                for frame in frames
            )
        return False


def _look_at(locator: Locator, needs: Needs) -> str:
    """A document may go while it is looked at, and then its successor decides. Any other error comes again."""
    for _ in range(_MOST_DOCUMENTS):
        with suppress(Error):
            return _look_once(locator, needs)
    return _look_once(locator, needs)


def _look_once(locator: Locator, needs: Needs) -> str:
    look: str = locator.evaluate_all(_LOOK)
    if look != "doubtful":
        return look
    is_fit = (Needs.VISIBLE not in needs or locator.is_visible()) and (
        Needs.ENABLED not in needs or locator.is_enabled()
    )
    return "ready" if is_fit else look


def _ms_since(moment: float) -> float:
    return (time.monotonic() - moment) * 1000
