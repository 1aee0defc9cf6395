"""Clicks for replays that are only guesses.

Playwright watches an element for two frames before each click, which is most of what a click costs.
On a page with nothing going on, one look tells as much.
"""

import time
from contextlib import suppress

from playwright.sync_api import Error, Locator

from pytest_reproseed.runtime.network import Network

# About what forcing saves on a click.
SAVED_SECONDS = 0.03

# For the page to show an answer that has arrived.
_SHOWING_SECONDS = 0.04
# "ready", "covered", or null where Playwright must decide. It needs `WATCH_ACTIVITY` in the page.
_LOOK = """([element, another]) => {
  if (!element || another || window !== top || !window.__reproseedIsStill?.([0, 60])) return null;
  if (element.closest(":disabled, [aria-disabled=true]") || !element.checkVisibility({ visibilityProperty: true })) return null;
  const box = [...element.getClientRects()].find((one) => one.width && one.height);
  const point = box && [box.x + box.width / 2, box.y + box.height / 2];
  if (point && element.contains(element.getRootNode().elementFromPoint(...point))) return "ready";
  const behindModal = document.querySelector("dialog:modal") && element.getRootNode() === document && !element.closest("dialog:modal");
  return behindModal && window.__reproseedIsStill([0, 5000]) ? "covered" : null;
}"""


def may_be_forced(locator: Locator, network: Network) -> bool:
    """Whether Playwright's checks would pass at once. Raises, as it would, if they never will."""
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
        all(one.held and not one.navigates for one in pending)
        and network.under_way() <= len(pending)
        and time.monotonic() - traffic.last_change > _SHOWING_SECONDS
    )
