"""Waits and holds that move a clock, shared by the page and the gateway, instead of sleeping.

Timers on the server, in workers and in CSS do not follow, so such a replay is only ever a guess.
"""

from playwright.sync_api import Page

from pytest_reproseed.runtime.network import Network

# Anything shorter is over before a skip would be.
LEAST_MS = 60
_POLL_MS = 4


class SkippedTime:
    def __init__(self, page: Page, network: Network) -> None:
        self._page = page
        self._network = network
        self._traffic = network.gateway.traffic
        page.context.clock.install()

    def wait(self, ms: float) -> None:
        end = self._traffic.now() + ms / 1000
        # Answers that would have come during the wait must come before the page's timers fire.
        while self._come_to_rest(end):
            self._skip_to(min([end, *self._dues()]))

    def drain(self) -> None:
        """Go on to when the last timed hold has ended."""
        limit = self._traffic.now() + 1
        while self._come_to_rest(limit) and (dues := self._dues()):
            self._skip_to(min(dues))
            limit = self._traffic.now() + 1

    def _dues(self) -> list[float]:
        return [one.due for one in self._traffic.pending() if one.held and one.due]

    def _come_to_rest(self, limit: float) -> bool:
        """Wait until only held requests are under way. False if the limit came first."""
        calm = 0
        while self._traffic.now() < limit:
            pending = self._traffic.pending()
            waiting = all(one.held and (one.due or float("inf")) > self._traffic.now() for one in pending)
            calm = calm + 1 if waiting and self._network.under_way() <= len(pending) else 0
            if calm > 2:
                return True
            self._page.wait_for_timeout(_POLL_MS)
        return False

    def _skip_to(self, moment: float) -> None:
        seconds = max(0.0, moment - self._traffic.now())
        # While its successor is held, a document answers no call, and its timers no longer matter.
        if not any(one.held and one.navigates for one in self._traffic.pending()):
            self._page.context.clock.run_for(round(seconds * 1000))
        with self._traffic.changed:
            self._traffic.skipped += seconds
            self._traffic.changed.notify_all()
