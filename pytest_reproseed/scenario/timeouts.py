"""How long a step or the oracle may wait for its element."""

import time

from pytest_reproseed.browser.idle import Idleness
from pytest_reproseed.runtime.faults import Hold
from pytest_reproseed.scenario.expressions import Scope
from pytest_reproseed.scenario.steps import Need


class Timeouts:
    def __init__(self, scope: Scope, full_ms: float, given_ms: float, *, hurried: bool) -> None:
        """`given_ms` is less than the scenario's `full_ms` in a search."""
        self.cut_short = False
        """The last timeout was shortened, and the page was not seen to be done."""
        self._scope = scope
        self._given_ms = given_ms
        self._cut_by_ms = full_ms - given_ms
        self._hurried = hurried

    def set_for(self, need: Need | None) -> None:
        network, cut_by_ms = self._scope.reproseed_network, self._cut_by_ms
        # A step may have to sit out the responses that we hold. The search allows for those under way only.
        held_ms = sum(one.ms or 0 for one in network.gateway.faults if isinstance(one, Hold))
        in_haste = self._hurried and cut_by_ms and need
        if in_haste and not (network.under_way() or network.gateway.traffic.pending()):
            held_ms, cut_by_ms = 0, cut_by_ms + held_ms
        allowed = self._given_ms + held_ms
        # Finding the element may mean waiting for its popup.
        self._set(allowed)
        self.cut_short = cut_by_ms > 0
        if not (self._hurried and need):
            return
        locator = need.locator.evaluate(self._scope)
        if need.visible or not locator.count():
            began = time.monotonic()
            timeout = Idleness(network).timeout_for(locator, allowed, cut_by_ms)
            if timeout < allowed:
                self.cut_short &= (time.monotonic() - began) * 1000 >= allowed
                self._set(timeout)

    def _set(self, ms: float) -> None:
        page = self._scope.page
        page.context.set_default_timeout(ms)
        page.set_default_timeout(ms)  # A fixture may have given it one of its own.
