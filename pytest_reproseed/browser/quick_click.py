"""Clicks for replays that are only guesses.

Playwright watches an element for two frames before each click, which is most of what a click costs.
On a page with nothing going on, one look tells as much.
"""

from contextlib import suppress

from playwright.sync_api import Error, Locator

from pytest_reproseed.runtime.network import Network

# About what a click that takes the quick way saves.
SAVED_SECONDS = 0.04

_COVERED = "covered"
# A point, "covered", or null where Playwright must decide. It needs `WATCH_ACTIVITY` in the page.
_AIM = """([element, another]) => {
  if (!element || another || window !== top || !window.__reproseedIsStill?.([0, 60])) return null;
  if (element.closest(":disabled, [aria-disabled=true]") || !element.checkVisibility({ visibilityProperty: true })) return null;
  const aim = () => {
    const box = [...element.getClientRects()].find((one) => one.width && one.height);
    const point = box && [box.x + box.width / 2, box.y + box.height / 2];
    return box && element.contains(element.getRootNode().elementFromPoint(...point)) ? point : null;
  };
  const point = aim();
  if (point) return point;
  const behindModal = document.querySelector("dialog:modal") && element.getRootNode() === document && !element.closest("dialog:modal");
  return behindModal && window.__reproseedIsStill([0, 5000]) ? "covered" : null;
}"""


def clicked_quickly(locator: Locator, network: Network) -> bool:
    """False if nothing was done, and the click is still to be made."""
    traffic = network.gateway.traffic
    pending = traffic.pending()
    # While its successor is held, a document answers no call.
    if any(one.navigates or not one.held for one in pending) or network.under_way() > len(pending):
        return False
    aim = None
    with suppress(Error):
        aim = locator.evaluate_all(_AIM)
    if aim == _COVERED and not pending:
        raise Error("A modal dialog intercepts pointer events")
    if not isinstance(aim, list):
        return False
    locator.page.mouse.click(*aim)
    return True
