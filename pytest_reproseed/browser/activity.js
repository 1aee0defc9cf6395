// Runs in every frame of a replay, and keeps track of what the page still has under way.
(() => {
  // A shorter timer only yields, and a longer one is no part of a race with a test.
  const LEAST_MS = 15, MOST_MS = 4000, MOST_NOTED = 300;
  // A later clock of Playwright's sets a real timer when it is read, and so must not be read from here.
  const clock = performance;
  const timers = new Map();
  const log = [];
  const note = (kind, name, ended) => {
    if (log.length >= MOST_NOTED) log.shift();
    log.push({ kind, name, began: clock.now(), ended });
    return log.at(-1);
  };
  const caller = () => {
    const [, url, line] = new Error().stack.match(/(https?:\/\/[^\s)]+?):(\d+):\d+/) ?? [];
    return url ? `${new URL(url).pathname}:${line}` : "an unknown line";
  };
  let changed = clock.now();
  let framed = -Infinity;
  let isLive = false;
  const wrap = (name, apply) => { if (window[name]) window[name] = new Proxy(window[name], { apply }); };
  for (const [set, clear, repeats] of [["setTimeout", "clearTimeout", false], ["setInterval", "clearInterval", true]]) {
    wrap(set, (real, self, args) => {
      const id = Reflect.apply(real, self, args);
      // The fault that stretches timers may sit under this wrapper.
      const stretched = window.__reproseedFaults?.lastTimer;
      const ms = stretched?.id === id ? stretched.ms : Number(args[1]) || 0;
      const at = repeats ? null : clock.now() + ms;
      const isNoted = !repeats && ms >= LEAST_MS && ms <= MOST_MS;
      timers.set(id, { ms, at, noted: isNoted ? note("timer", `the timer at ${caller()}`, at) : {} });
      return id;
    });
    wrap(clear, (real, self, args) => {
      const noted = timers.get(args[0])?.noted;
      if (noted) noted.ended = Math.min(noted.ended, clock.now());
      timers.delete(args[0]);
      return Reflect.apply(real, self, args);
    });
  }
  const noteDue = (ms) => ms > 0 && timers.set(Symbol(), { ms, at: clock.now() + Number(ms), noted: {} });
  const observe = (owner, name, see) => {
    if (owner?.[name]) owner[name] = new Proxy(owner[name], {
      apply: (real, self, args) => (see(...args), Reflect.apply(real, self, args)),
    });
  };
  observe(window.Scheduler?.prototype, "postTask", (_, options) => noteDue(options?.delay));
  observe(AbortSignal, "timeout", noteDue);
  const animated = new WeakSet();
  const noteAnimation = (animation) => {
    const target = animation.effect?.target;
    if (!target || animated.has(animation) || !isFinite(animation.effect.getComputedTiming().endTime)) return;
    animated.add(animation);
    const name = target.id ? `#${target.id}` : [target.localName, ...[...target.classList].slice(0, 2)].join(".");
    const noted = note("animation", `the animation of ${name}`, Infinity);
    for (const type of ["finish", "cancel"]) animation.addEventListener(type, () => (noted.ended = clock.now()));
  };
  for (const type of ["transitionrun", "animationstart"]) {
    addEventListener(type, (event) => event.target.getAnimations?.().forEach(noteAnimation), true);
  }
  Element.prototype.animate = new Proxy(Element.prototype.animate, {
    apply(real, self, args) {
      const animation = Reflect.apply(real, self, args);
      noteAnimation(animation);
      return animation;
    },
  });
  for (const name of ["requestAnimationFrame", "requestIdleCallback"]) {
    wrap(name, (real, self, args) => ((framed = clock.now()), Reflect.apply(real, self, args)));
  }
  // These can speak at any time, and nothing here would know beforehand.
  for (const name of [
    "WebSocket", "WebTransport", "EventSource", "RTCPeerConnection", "BroadcastChannel", "Worker", "SharedWorker",
    "Audio", "AudioContext",
  ]) {
    if (window[name]) window[name] = new Proxy(window[name], {
      construct: (real, args, target) => ((isLive = true), Reflect.construct(real, args, target)),
    });
  }
  for (const [owner, name] of [
    ["ServiceWorkerContainer", "register"], ["IDBFactory", "open"], ["LockManager", "request"],
    ["Geolocation", "getCurrentPosition"], ["Geolocation", "watchPosition"],
  ]) observe(window[owner]?.prototype, name, () => (isLive = true));
  // The document tells nothing of what changes or moves inside a shadow tree.
  const roots = new Set();
  const mutations = new MutationObserver(() => (changed = clock.now()));
  const watch = (root) => {
    roots.add(new WeakRef(root));
    mutations.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
    return root;
  };
  watch(document);
  Element.prototype.attachShadow = new Proxy(Element.prototype.attachShadow, {
    apply: (real, self, args) => watch(Reflect.apply(real, self, args)),
  });
  const inAllRoots = (find) => [...roots].flatMap((root) => (root.deref() ? [...find(root.deref())] : []));

  // Returns null if something is under way. Otherwise it returns for how long the page has not changed,
  // its longest interval, and whether it may change without warning.
  const rest = ([forMs, horizonMs, refreshes]) => {
    const now = clock.now();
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
    // The address may have been changed by a script since the document came.
    const header = refreshes?.[clock.getEntriesByType("navigation")[0]?.name.split("#")[0] ?? location.href.split("#")[0]];
    const running = inAllRoots((root) => root.getAnimations()).filter((animation) => animation.playState === "running");
    const moving = running.some((animation) => isFinite(animation.effect.getComputedTiming().endTime))
      || inAllRoots((root) => root.querySelectorAll("audio, video")).some((media) => !media.paused)
      || 1000 * parseFloat(header) < now + horizonMs
      || document.querySelector("meta[http-equiv=refresh i]");
    const rested = now - changed >= forMs;
    // This may be an animation on a canvas, or Playwright's own polling.
    const draws = now - framed <= Math.max(forMs, 40);
    // A spinner that shows says that news is expected. Many pages keep one turning out of sight.
    const spins = running.some(({ effect }) => effect.target?.checkVisibility?.({ opacityProperty: true, visibilityProperty: true }) ?? true);
    return !moving && rested && document.readyState === "complete" ? { stillMs: now - changed, intervalMs, isLive: isLive || draws || spins } : null;
  };
  const isStill = (times) => {
    const found = rest(times);
    return Boolean(found) && found.intervalMs === null && !found.isLive;
  };
  Object.defineProperty(window, "__reproseed", { value: { rest, isStill, log }, configurable: true });
})();
