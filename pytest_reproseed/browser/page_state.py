"""The state of the page around a failing assertion.

Equal values can come from different pages: three rows because one was not removed, or three rows
because nobody asked to remove one. This is what tells them apart.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from playwright.sync_api import Error, Locator, Page

from pytest_reproseed.browser.calls import selector_of
from pytest_reproseed.evidence.volatile import normalize

WATCH_INPUT = """(() => {
  const changed = [];
  let armed = false;
  Object.defineProperty(window, "__reproseedChanged", { value: changed, configurable: true });
  const input = { target: null, at: 0, earlier: [], typingHeard: false };
  Object.defineProperty(window, "__reproseedInput", { value: input, configurable: true });
  const arm = (event) => {
    if (event.type === "change" && event.target.tagName !== "SELECT") return;
    if (armed) input.earlier = [...input.earlier.slice(-99), { target: input.target, at: input.at, changed: [...changed] }];
    armed = true;
    input.at = Date.now();
    changed.length = 0;
    input.target = event.target;
  };
  for (const type of ["pointerdown", "keydown", "change"]) addEventListener(type, arm, true);
  const typing = ["input", "beforeinput", "change", "keydown", "keyup", "keypress"];
  const listening = new WeakSet();
  addEventListener("input", (event) => {
    input.typingHeard ||= event.composedPath().some((node) => listening.has(node) || typing.some((type) => node[`on${type}`]));
  }, true);
  addEventListener("pointerdown", () => (input.typingHeard = false), true);
  EventTarget.prototype.addEventListener = new Proxy(EventTarget.prototype.addEventListener, {
    apply: (real, self, args) => (typing.includes(args[0]) && listening.add(self ?? window), Reflect.apply(real, self, args)),
  });
  new MutationObserver((records) => {
    if (armed && changed.length < 1000) changed.push(...records.slice(0, 1000).map((one) => one.target));
  }).observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
})()"""

# A container that holds all of the page's controls would pin every decoy, so the matches stand in.
_AROUND = """(matches) => {
  if (!matches.length) return null;
  let box = matches[0], up = 0;
  while (box.parentElement && (!up || !matches.every((one) => box.contains(one)))) {
    box = box.parentElement;
    up++;
  }
  const controls = [...document.querySelectorAll("input:not([type=hidden]), textarea, select, button")];
  const rows = "ul, ol, table, [role=list], [role=table], [role=grid], [role=listbox], [role=tree]";
  const wholePage = !box.closest(rows) && (box.matches("html, body, main")
    || (controls.length > 0 && controls.every((one) => box.contains(one))));
  const near = wholePage ? matches : [box];
  const changed = window.__reproseedChanged ?? [];
  const touches = (node) => near.some((one) => one.contains(node) || (node !== document.body && node.contains(one)));
  const wentElsewhere = ({ target, changed }) =>
    changed.length > 0 && !near.some((one) => one.contains(target ?? null)) && !changed.some(touches);
  const last = { ...window.__reproseedInput, changed };
  const elsewhere = wentElsewhere(last);
  let since = elsewhere ? last.at : null;
  // What has left the page since may well have been near.
  for (const input of elsewhere ? [...last.earlier].reverse() : []) {
    if (!wentElsewhere(input) || !input.changed.every((node) => node.isConnected)) break;
    since = input.at;
  }
  return { up: wholePage ? 0 : up, count: matches.length, elsewhere, since };
}"""
_TICKED_ROWS = (
    """() => [...document.querySelectorAll(":is(li, tr, [role=row]) input[type=checkbox]:checked")].length"""
)
_TYPING_HEARD = "() => window.__reproseedInput?.typingHeard ?? true"
_MOST_MATCHES = 20
_TIMEOUT_MS = 2000


@dataclass(frozen=True)
class PageState:
    text: str = ""
    route: str = ""
    acted_elsewhere: bool = False
    """The last click or key changed the page, but neither it nor its effect was near the assertion."""
    typing_heard: bool = True
    """False if no script listens to any field that was typed into since the last click."""


def page_state(page: Page, locator: Locator | None) -> PageState:
    url = urlsplit(page.url)
    lines = [f"fragment: {normalize(url.fragment)}"]
    around, heard = None, True
    with suppress(Error):
        for nearest in _widening(locator) if locator else ():
            if around := nearest.evaluate_all(_AROUND):
                # Buttons that show on hover would make the state depend on the last click's place.
                page.mouse.move(0, 0)
                if around["up"]:
                    parts = [nearest.first.locator("xpath=" + "/".join([".."] * around["up"]))]
                else:
                    parts = [nearest.nth(number) for number in range(min(around["count"], _MOST_MATCHES))]
                for part in parts:
                    snapshot = part.aria_snapshot(timeout=_TIMEOUT_MS).splitlines()
                    # Links hold record ids, which shift when an unrelated record is left out.
                    lines += [line for line in snapshot if not line.lstrip().startswith("- /url:")]
                break
        lines.append(f"ticked rows: {page.evaluate(_TICKED_ROWS)}")
        heard = typing_heard(page)
    if not around:
        # An element is missing from every other page too, the blank one included.
        lines.append(f"path: {normalize(url.path)}")
    return PageState("\n".join(lines), url.path, bool(around and around["elsewhere"]), heard)


def own_state(locator: Locator) -> str:
    """What one element shows besides its text, such as which of its boxes are ticked."""
    with suppress(Error):
        snapshot = locator.aria_snapshot(timeout=_TIMEOUT_MS).splitlines()
        return "\n".join(line for line in snapshot if not line.lstrip().startswith("- /url:"))
    return ""


def elsewhere_since(locator: Locator) -> float | None:
    """From when on, by `time.monotonic`, every click and key changed only other parts of the page."""
    with suppress(Error):
        for nearest in _widening(locator):
            if around := nearest.evaluate_all(_AROUND):
                return around["since"] and float(around["since"] / 1000 - time.time() + time.monotonic())
    return None


def typing_heard(page: Page) -> bool:
    with suppress(Error):
        return any(frame.evaluate(_TYPING_HEARD) for frame in page.frames)
    return True


def _widening(locator: Locator) -> list[Locator]:
    """The locator, and then ever shorter beginnings of it, for when it matches nothing."""
    selector = selector_of(locator)
    unquoted = re.sub(r'"(?:[^"\\]|\\.)*"|\[[^\]]*\]|\([^)]*\)', lambda found: "_" * len(found[0]), selector)
    first = unquoted.partition(" >> ")[0]
    cuts = [found.start() for found in re.finditer(" >> ", unquoted)]
    if re.fullmatch(r"[\w\s#.>:*-]+", first):
        cuts += [found.start() for found in re.finditer(r"\s*>\s*|\s+", first)]
    beginnings = [selector[:cut] for cut in sorted(cuts, reverse=True)]
    return [locator, *(locator.page.locator(one) for one in beginnings if not one.endswith("enter-frame"))]
