"""Clicks for replays that are only guesses.

Playwright watches an element for two frames before each click, which is most of what a click costs.
On a page with nothing going on, one look tells as much.
"""

import time
from contextlib import suppress

from playwright.sync_api import Error, Locator

from pytest_reproseed.runtime.network import Network

# About what a click that takes the quick way saves.
SAVED_SECONDS = 0.04

# For the page to show an answer that has arrived.
_SHOWING_SECONDS = 0.04
_COVERED = "covered"
# A point, "covered", or null where Playwright must decide. It needs `WATCH_ACTIVITY` in the page.
_AIM = """([element, another]) => {
  if (!element || another || window !== top || !window.__reproseedIsStill?.([0, 60])) return null;
  if (element.closest(":disabled, [aria-disabled=true]") || !element.checkVisibility({ visibilityProperty: true })) return null;
  const box = [...element.getClientRects()].find((one) => one.width && one.height);
  const point = box && [box.x + box.width / 2, box.y + box.height / 2];
  if (point && element.contains(element.getRootNode().elementFromPoint(...point))) return point;
  const behindModal = document.querySelector("dialog:modal") && element.getRootNode() === document && !element.closest("dialog:modal");
  return behindModal && window.__reproseedIsStill([0, 5000]) ? "covered" : null;
}"""


def clicked_quickly(locator: Locator, network: Network) -> bool:
    """False if nothing was done, and the click is still to be made."""
    aim = None
    with suppress(Error):
        aim = locator.evaluate_all(_AIM) if _is_quiet(network) else None
    # Only during that call did Playwright tell of a request that the last step began.
    if not (aim and _is_quiet(network)):
        return False
    if aim != _COVERED:
        locator.page.mouse.click(*aim)
    elif not network.gateway.traffic.pending():
        raise Error("A modal dialog intercepts pointer events")
    return bool(aim != _COVERED)


def _is_quiet(network: Network) -> bool:
    """An answer may move things about. And while its successor is held, a document answers no call."""
    traffic = network.gateway.traffic
    pending = traffic.pending()
    return (
        all(one.held and not one.navigates for one in pending)
        and network.under_way() <= len(pending)
        and time.monotonic() - traffic.last_change > _SHOWING_SECONDS
    )
