"""Stretch the timers and slow the animations of pages, with a script that runs in each frame."""

import time
from collections.abc import Iterable
from contextlib import suppress

from playwright.sync_api import BrowserContext, Error

STRETCH_TIMERS = (
    "(faults) => {"
    "  const longest = 2 ** 31 - 1;"
    "  const isPlaywright = () => /new UtilityScript|^UtilityScript@|platformOriginals/m.test(Error().stack);"
    "  window.setTimeout = new Proxy(window.setTimeout, {"
    "    apply(real, self, args) {"
    "      const asked = Number(args[1]);"
    "      if (!(faults.timersMs && asked >= 15 && asked <= longest)) return Reflect.apply(real, self, args);"
    "      const ms = Math.min(asked + faults.timersMs, longest);"
    "      const id = Reflect.apply(real, self, [args[0], ms, ...args.slice(2)]);"
    # A wrapper around this one saw only the delay that was asked for, and finds the true one here.
    "      faults.lastTimer = { id, ms };"
    "      return id;"
    "    },"
    # Playwright binds a copy for its own polling and for its clock. That copy is not stretched.
    "    get: (real, key) => (key === 'bind' && isPlaywright() ? real.bind.bind(real) : real[key]),"
    "  });"
    "}"
)
SLOW_ANIMATIONS = (
    "(faults) => {"
    "  const seen = new WeakSet(), rates = new WeakMap(), watched = new WeakSet();"
    "  const slow = (animation) => {"
    "    if (!faults.animationsMs || seen.has(animation)) return animation;"
    "    seen.add(animation);"
    "    const rate = animation.playbackRate;"
    "    const end = animation.effect?.getComputedTiming().endTime;"
    # One that follows scrolling has a percentage for an end.
    "    if (rate && Number.isFinite(end) && end > 0) {"
    "      rates.set(animation, rate);"
    "      animation.playbackRate = (rate * end) / (end + faults.animationsMs * Math.abs(rate));"
    "    }"
    "    return animation;"
    "  };"
    "  const sweep = (nodes) => {"
    "    if (!faults.animationsMs) return;"
    "    const roots = new Set(nodes.flatMap((node) => [node.getRootNode?.(), node.shadowRoot]));"
    "    for (const root of roots) if (watched.has(root)) root.getAnimations().forEach(slow);"
    "  };"
    # An animation's own events come a frame late, when a short one may be over. So its causes are watched too.
    "  const events = ['transitionrun', 'animationstart', 'pointerover', 'pointerout', 'pointerdown',"
    "    'pointerup', 'focusin', 'focusout', 'change'];"
    # Asking for animations computes styles. Before the style sheets are there, that would start transitions.
    "  const observer = new MutationObserver((records) =>"
    "    document.readyState === 'loading' || sweep(records.map((record) => record.target)));"
    "  const watch = (root) => {"
    "    if (watched.has(root)) return root;"
    "    watched.add(root);"
    "    observer.observe(root, { subtree: true, childList: true, attributes: true });"
    "    for (const name of events) root.addEventListener(name, (event) => sweep([event.target]), true);"
    "    return root;"
    "  };"
    "  for (const [name, then] of [['animate', slow], ['attachShadow', watch]])"
    "    Element.prototype[name] = new Proxy(Element.prototype[name], {"
    "      apply: (real, self, args) => then(Reflect.apply(real, self, args)),"
    "    });"
    # What runs already is left as it is, unless the fault is being lifted.
    "  const review = (root) => {"
    "    for (const animation of watch(root).getAnimations()) {"
    "      seen.add(animation);"
    "      if (faults.animationsMs || !rates.has(animation)) continue;"
    "      animation.playbackRate = rates.get(animation);"
    "      rates.delete(animation);"
    "    }"
    "    for (const element of root.querySelectorAll('*')) if (element.shadowRoot) review(element.shadowRoot);"
    "  };"
    "  return () => review(document);"
    "}"
)
SET_PAGE_FAULTS = (
    "(stamp, timersMs, animationsMs) => {"
    "  if (!window.__reproseedFaults)"
    "    Object.defineProperty(window, '__reproseedFaults', { value: { stamp: -1 }, configurable: true });"
    "  const faults = window.__reproseedFaults;"
    # Playwright promises no order among init scripts, so the newest setting wins by its stamp.
    "  if (stamp < faults.stamp) return;"
    "  Object.assign(faults, { stamp, timersMs, animationsMs });"
    f"  if (timersMs && !faults.stretches) ({STRETCH_TIMERS})(faults);"
    "  faults.stretches ||= timersMs > 0;"
    f"  if (animationsMs) faults.review ??= ({SLOW_ANIMATIONS})(faults);"
    "  faults.review?.();"
    "}"
)


class PageFaults:
    """A script cannot be taken back in every Playwright, so each one only sets the times that apply."""

    def __init__(self) -> None:
        self.timers_ms = 0.0
        self.animations_ms = 0.0

    @property
    def extra_ms(self) -> float:
        """Return how much longer a timer and an animation take, one after the other."""
        return self.timers_ms + self.animations_ms

    def script(self) -> str:
        return f"({SET_PAGE_FAULTS})({time.monotonic()}, {self.timers_ms:f}, {self.animations_ms:f})"

    def apply(self, contexts: Iterable[BrowserContext]) -> None:
        """Give the present times to the open documents of those contexts, and to their later ones."""
        script = self.script()
        for context in list(contexts):
            with suppress(Error):  # It may be closing.
                context.add_init_script(script)
            for frame in [frame for page in context.pages for frame in page.frames]:
                # A frame with no URL has not loaded yet, and a lazy one would never answer.
                if frame.url:
                    with suppress(Error):
                        frame.evaluate(script)
