"""Keep track of the timers and animations that a page is still finishing, so that a test can wait for them.

A long timer is a lifetime, such as that of a toast, and waiting for it would lose what the test is to read. What
repeats may never end. It gets a short while if an input started it, and none if the page ticks by itself.
"""

from contextlib import suppress

from playwright.sync_api import Error, Page

WATCH_TIMERS = """(() => {
  const LONG_MS = 2000, REPEATING_MS = 1000, OVERDUE_MS = 1000;
  const pending = new Map(), latest = new Map(), seen = new WeakSet();
  // A later clock of Playwright's sets a real timer when it is read, and so must not be read from here.
  const clock = performance;
  let inputs = 0, running = null, ended = -Infinity;
  for (const type of ["pointerdown", "pointermove", "keydown", "input", "popstate"])
    addEventListener(type, () => inputs++, true);

  // Work repeats if it is set from its own callback, or if its like has ended since the last input.
  const begin = (id, source, ms, isInterval) => {
    const now = clock.now(), key = `${ms} ${source}`;
    const like = latest.get(key)?.endedAfter === inputs ? latest.get(key) : null;
    const earlier = running?.source === source ? running.series : like;
    const series = earlier ?? { until: inputs ? now + REPEATING_MS : 0 };
    const work = { source, key, ms, series, due: now + ms, repeats: isInterval || Boolean(earlier) };
    pending.set(id, work);
    return work;
  };
  const isAwaited = (work) => !work.repeats || work.due < work.series.until;
  const end = (work) => {
    if (isAwaited(work)) ended = clock.now();
    if (latest.size > 1000) latest.clear();
    latest.set(work.key, Object.assign(work.series, { endedAfter: inputs }));
  };

  const wrap = (name, apply) => (window[name] = new Proxy(window[name], { apply }));
  for (const [set, clear, kind] of [
    ["setTimeout", "clearTimeout", "timer"],
    ["setInterval", "clearInterval", "timer"],
    ["requestAnimationFrame", "cancelAnimationFrame", "frame"],
  ]) {
    wrap(set, (real, self, args) => {
      const [callback, ms] = args, isInterval = set === "setInterval";
      if (typeof callback !== "function") return Reflect.apply(real, self, args);
      function watched(...given) {
        running = work;
        try {
          return Reflect.apply(callback, this, given);
        } finally {
          running = null;
          end(work);
          if (isInterval) work.due = clock.now() + work.ms;
          else pending.delete(kind + id);
        }
      }
      const id = Reflect.apply(real, self, [watched, ...args.slice(1)]);
      const work = begin(kind + id, Function.prototype.toString.call(callback), Number(ms) || 0, isInterval);
      return id;
    });
    wrap(clear, (real, self, args) => (pending.delete(kind + args[0]), Reflect.apply(real, self, args)));
  }

  const watch = (animation) => {
    const { effect, playState, playbackRate, currentTime } = animation;
    const ms = effect?.getComputedTiming().endTime;
    if (seen.has(animation) || playState !== "running" || !(ms < LONG_MS)) return;
    seen.add(animation);
    const name = `${effect.target?.localName} ${animation.animationName ?? animation.transitionProperty}`;
    const work = begin(animation, name, ms);
    work.due = clock.now() + (playbackRate < 0 ? currentTime : ms - currentTime) / Math.abs(playbackRate || 1);
    for (const type of ["finish", "cancel"])
      animation.addEventListener(type, () => (pending.delete(animation), seen.delete(animation), end(work)));
  };
  for (const type of ["transitionrun", "animationstart"])
    addEventListener(type, (event) => event.target.getAnimations?.().forEach(watch), true);
  const sweep = (root) => {
    root.getAnimations().forEach(watch);
    for (const element of root.querySelectorAll("*")) if (element.shadowRoot) sweep(element.shadowRoot);
  };

  const left = (quietMs, stretchMs) => {
    sweep(document);
    const now = clock.now();
    const dues = [...pending.values()]
      .filter((work) => isAwaited(work) && work.ms < LONG_MS + stretchMs && now < work.due + OVERDUE_MS)
      .map((work) => Math.max(1, work.due - now));
    return dues.reduce((a, b) => Math.max(a, b), Math.max(0, ended + quietMs - now));
  };
  Object.defineProperty(window, "__reproseedTimers", { value: left, configurable: true });
})()"""
"""This is an init script. It must be added again after Playwright's clock, which replaces what it wraps."""


def finishing_ms(pages: list[Page], quiet_ms: float, stretch_ms: float) -> float:
    """Return how long it is until those pages have finished, and have then been quiet for `quiet_ms`."""
    longest = 0.0
    # A frame with no URL has not loaded yet, and a lazy one would never answer.
    for frame in [frame for page in pages for frame in page.frames if frame.url]:
        with suppress(Error):
            left = frame.evaluate(
                "(times) => window.__reproseedTimers?.(...times) ?? 0", [quiet_ms, stretch_ms]
            )
            longest = max(longest, left)
    return longest
