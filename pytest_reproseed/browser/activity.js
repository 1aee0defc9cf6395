// Runs in every frame of a replay, and keeps track of what the page still has under way.
(() => {
  const timers = new Map();
  let changed = performance.now();
  let framed = -Infinity;
  let isLive = false;
  const wrap = (name, apply) => { if (window[name]) window[name] = new Proxy(window[name], { apply }); };
  for (const [set, clear, repeats] of [["setTimeout", "clearTimeout", false], ["setInterval", "clearInterval", true]]) {
    wrap(set, (real, self, args) => {
      const id = Reflect.apply(real, self, args);
      const ms = Number(args[1]) || 0;
      timers.set(id, { ms, at: repeats ? null : performance.now() + ms });
      return id;
    });
    wrap(clear, (real, self, args) => (timers.delete(args[0]), Reflect.apply(real, self, args)));
  }
  for (const name of ["requestAnimationFrame", "requestIdleCallback"]) {
    wrap(name, (real, self, args) => ((framed = performance.now()), Reflect.apply(real, self, args)));
  }
  // These can speak at any time, and nothing here would know beforehand.
  for (const name of ["WebSocket", "EventSource", "Worker", "SharedWorker"]) {
    if (window[name]) window[name] = new Proxy(window[name], {
      construct: (real, args, target) => ((isLive = true), Reflect.construct(real, args, target)),
    });
  }
  new MutationObserver(() => (changed = performance.now()))
    .observe(document, { subtree: true, childList: true, attributes: true, characterData: true });

  // Returns null if something is under way. Otherwise it returns for how long the page has not changed,
  // its longest interval, and whether it may change without warning.
  const rest = ([forMs, horizonMs]) => {
    const now = performance.now();
    let intervalMs = null;
    for (const [id, timer] of timers) {
      if (timer.at === null) {
        if (timer.ms < horizonMs) intervalMs = Math.max(intervalMs ?? 0, timer.ms);
      } else if (timer.at > now - forMs && timer.at < now + horizonMs) {
        return null;
      } else if (timer.at < now) {
        timers.delete(id);
      }
    }
    const moving = document.getAnimations().some((animation) => animation.playState === "running")
      || [...document.querySelectorAll("audio, video")].some((media) => !media.paused)
      || document.querySelector("meta[http-equiv=refresh i]");
    const rested = now - changed >= forMs;
    // This may be an animation on a canvas, or Playwright's own polling.
    const draws = now - framed <= Math.max(forMs, 40);
    return !moving && rested && document.readyState === "complete" ? { stillMs: now - changed, intervalMs, isLive: isLive || draws } : null;
  };
  const isStill = (times) => {
    const found = rest(times);
    return Boolean(found) && found.intervalMs === null && !found.isLive;
  };
  Object.defineProperty(window, "__reproseed", { value: { rest, isStill }, configurable: true });
})();
