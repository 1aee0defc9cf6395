"""Speed up replays that are only guesses: waits and holds move a clock, and clicks skip their checks.

The page and the gateway share that clock. Timers on the server, in workers and in CSS do not follow it.
Playwright watches an element for two frames before each click, and on a quiet page one look tells as much.
"""

import time
from contextlib import suppress

from playwright.sync_api import Error, Locator, Page

from pytest_reproseed.runtime.network import PATIENCE_SECONDS, Network
from pytest_reproseed.runtime.timers import WATCH_TIMERS
from pytest_reproseed.runtime.traffic import Exchange

# Anything shorter is over before a skip would be.
LEAST_MS = 60
_POLL_MS = 4


class SkippedTime:
    def __init__(self, page: Page, network: Network) -> None:
        self._page = page
        self._network = network
        self._traffic = network.gateway.traffic
        page.context.clock.install()
        page.context.add_init_script(WATCH_TIMERS)

    def wait(self, ms: float) -> None:
        end = self._traffic.now() + ms / 1000
        # Answers that would have come during the wait must come before the page's timers fire.
        while self._come_to_rest(end):
            self._skip_to(min([end, *self._dues()]))

    def drain(self) -> None:
        """Go on to when the last timed hold has ended."""
        limit = self._traffic.now() + 1
        # A socket that never falls silent always has another message in a hold.
        messages_until = self._traffic.now() + PATIENCE_SECONDS
        while self._come_to_rest(limit) and (dues := self._dues(messages_until)):
            self._skip_to(min(dues))
            limit = self._traffic.now() + 1

    def finish_timers(self) -> None:
        """Go on to when the timers that are now awaited have ended. What they start takes its real time."""
        if (ms := self._network.finishing_ms()) >= LEAST_MS:
            self.wait(ms)
            self.drain()

    def _dues(self, messages_until: float = float("inf")) -> list[float]:
        held = [sent for sent in self._traffic.pending() if sent.held]
        return [sent.due for sent in held if sent.due and (sent.arrived or 0) < messages_until]

    def _come_to_rest(self, limit: float) -> bool:
        """Wait until only held requests are under way. Return False if the limit came first."""
        calm = 0
        while self._traffic.now() < limit:
            pending = self._traffic.pending()
            waiting = all(sent.held and (sent.due or float("inf")) > self._traffic.now() for sent in pending)
            calm = calm + 1 if waiting and self._network.under_way() <= _requests_among(pending) else 0
            if calm > 2:
                return True
            self._page.wait_for_timeout(_POLL_MS)
        return False

    def _skip_to(self, moment: float) -> None:
        seconds = max(0.0, moment - self._traffic.now())
        # While its successor is held, a document answers no call, and its timers no longer matter.
        if not any(sent.held and sent.navigates for sent in self._traffic.pending()):
            self._page.context.clock.run_for(round(seconds * 1000))
        with self._traffic.changed:
            self._traffic.skipped += seconds
            self._traffic.changed.notify_all()


def _requests_among(exchanges: list[Exchange]) -> int:
    return sum(not sent.is_message for sent in exchanges)


# About what forcing saves on a click.
SAVED_SECONDS = 0.03

# For the page to show an answer that has arrived.
_SHOWING_SECONDS = 0.04
# "ready", "covered", or null where Playwright must decide. It needs `WATCH_ACTIVITY` in the page.
_LOOK = """([element, another]) => {
  if (!element || another || window !== top || !window.__reproseed?.isStill([0, 60])) return null;
  if (element.closest(":disabled, [aria-disabled=true]") || !element.checkVisibility({ visibilityProperty: true })) return null;
  const box = [...element.getClientRects()].find((rect) => rect.width && rect.height);
  const point = box && [box.x + box.width / 2, box.y + box.height / 2];
  if (point && element.contains(element.getRootNode().elementFromPoint(...point))) return "ready";
  const behindModal = document.querySelector("dialog:modal") && element.getRootNode() === document && !element.closest("dialog:modal");
  return behindModal && window.__reproseed.isStill([0, 5000]) ? "covered" : null;
}"""


def may_be_forced(locator: Locator, network: Network) -> bool:
    """Return whether Playwright's checks would pass at once. Raise, as it would, if they never will."""
    found = None
    with suppress(Error):
        found = locator.evaluate_all(_LOOK) if _is_quiet(network) else None
    # Only during that call did Playwright tell of a request that the last step began.
    if not (found and _is_quiet(network)):
        return False
    if found == "covered" and not network.gateway.traffic.pending():
        raise Error("A modal dialog intercepts pointer events")
    return bool(found == "ready")


def _is_quiet(network: Network) -> bool:
    """An answer may move things about. And while its successor is held, a document answers no call."""
    traffic = network.gateway.traffic
    pending = traffic.pending()
    return (
        all(sent.held and not sent.navigates for sent in pending)
        and network.under_way() <= _requests_among(pending)
        and time.monotonic() - traffic.last_change > _SHOWING_SECONDS
    )
