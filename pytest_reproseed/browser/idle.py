"""Stop waiting once the page has nothing left to do.

Most candidates wait for something that will not come. If no request, timer or animation is pending
and the page has stood still for a while, the rest of the timeout is only lost time.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from playwright.sync_api import Error, Locator

from pytest_reproseed.runtime.network import Network

WATCH_ACTIVITY = """(() => {
  const due = new Map();
  let changed = performance.now();
  let unseen = false;
  const wrap = (name, apply) => { if (window[name]) window[name] = new Proxy(window[name], { apply }); };
  for (const [set, clear, repeats] of [["setTimeout", "clearTimeout", false], ["setInterval", "clearInterval", true]]) {
    wrap(set, (real, self, args) => {
      const id = Reflect.apply(real, self, args);
      const ms = Number(args[1]) || 0;
      due.set(id, { ms, at: repeats ? null : performance.now() + ms });
      return id;
    });
    wrap(clear, (real, self, args) => (due.delete(args[0]), Reflect.apply(real, self, args)));
  }
  let called = -Infinity;
  for (const name of ["requestAnimationFrame", "requestIdleCallback"]) {
    wrap(name, (real, self, args) => ((called = performance.now()), Reflect.apply(real, self, args)));
  }
  // These can speak at any time, and nothing here would know beforehand.
  for (const name of ["WebSocket", "EventSource", "Worker", "SharedWorker"]) {
    if (window[name]) window[name] = new Proxy(window[name], {
      construct: (real, args, target) => ((unseen = true), Reflect.construct(real, args, target)),
    });
  }
  new MutationObserver(() => (changed = performance.now()))
    .observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  const isStill = ([forMs, horizonMs]) => {
    const now = performance.now();
    for (const [id, timer] of due) {
      if (timer.at === null ? timer.ms < horizonMs : timer.at > now - forMs && timer.at < now + horizonMs) return false;
      if (timer.at !== null && timer.at < now) due.delete(id);
    }
    const moving = document.getAnimations().some((one) => one.playState === "running")
      || [...document.querySelectorAll("audio, video")].some((one) => !one.paused)
      || document.querySelector("meta[http-equiv=refresh i]");
    const rested = now - changed >= forMs && now - called > Math.max(forMs, 40);
    return !unseen && !moving && rested && document.readyState === "complete";
  };
  Object.defineProperty(window, "__reproseedIsStill", { value: isStill, configurable: true });
})()"""

_IS_STILL = "(times) => window.__reproseedIsStill?.(times) ?? location.href === 'about:blank'"
_STILL_MS = 100
_HORIZON_MS = 60_000


def is_obstruction(complaint: str) -> bool:
    return "intercepts pointer events" in complaint


class Idleness:
    def __init__(self, network: Network) -> None:
        self._network = network

    def check(self, attempt: Callable[[float], Any], timeout_ms: float, cut_by_ms: float = 0) -> Any:
        """Try an assertion in short slices, which is safe since it changes nothing.

        `cut_by_ms` is how much longer it might wait in earnest. A timer that is due by then counts.
        """
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout_ms / 1000
        said, was_still = None, False
        while (left_ms := (deadline - time.monotonic()) * 1000) > 2 * _STILL_MS:
            try:
                return attempt(_STILL_MS)
            except AssertionError as error:
                # On a busy machine a slice can end before the first look. Two that agree did not.
                before, said = said, str(error).partition("\nCall log:")[0]
                looked = "Actual value: None" not in said or "\nError: " in said
                if looked and before == said and was_still:
                    raise
                # Asked before the last look, since the page may change and come to rest in between.
                was_still = self.is_still(left_ms + cut_by_ms)
        return attempt(max(left_ms, 2 * _STILL_MS))

    def timeout_for(self, locator: Locator, timeout_ms: float, cut_by_ms: float = 0) -> float:
        """Wait for an action's element first, since an action cannot be tried twice. Return its timeout."""
        began = time.monotonic()
        with suppress(Error):
            while not locator.is_visible():
                waited_ms = (time.monotonic() - began) * 1000
                if waited_ms > timeout_ms or (
                    waited_ms > _STILL_MS and self.is_still(timeout_ms + cut_by_ms - waited_ms)
                ):
                    return timeout_ms if locator.is_visible() else 1
                locator.page.wait_for_timeout(20)
        return timeout_ms

    def is_idle(self) -> bool:
        """Return whether the page has nothing under way at this very moment."""
        return self.is_still(_HORIZON_MS, 0)

    def is_still(self, horizon_ms: float, for_ms: float = _STILL_MS) -> bool:
        traffic = self._network.gateway.traffic
        if (
            any(not exchange.ended for exchange in traffic.exchanges)
            # One that the test's own route holds never reaches the gateway.
            or self._network._requests
            or time.monotonic() - traffic.last_change < for_ms / 1000
        ):
            return False
        frames = [frame for page in self._network.pages for frame in page.frames]
        with suppress(Error):
            return bool(frames) and all(frame.evaluate(_IS_STILL, [for_ms, horizon_ms]) for frame in frames)
        return False
