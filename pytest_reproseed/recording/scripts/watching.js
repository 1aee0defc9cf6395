// What the page does that decides how an action is written down: its listeners, timers and dialogs.

const now = Date.now.bind(Date);
const later = window.setTimeout.bind(window);
const ours = [];

function listen(type, handler, target = window) {
  ours.push(() => target.addEventListener(type, handler, { capture: true, passive: true }));
  ours.at(-1)();
}

function send(type, details = {}) {
  // The page must never see an error of ours: it would count as an anomaly.
  window[BINDING]?.(JSON.stringify({ type, at: now(), ...details }))?.catch(() => {});
}

function wrap(owner, name, after, before = () => {}) {
  owner[name] = new Proxy(owner[name], {
    apply(original, self, args) {
      before();
      const result = Reflect.apply(original, self, args);
      after(self, args, result);
      return result;
    },
  });
}

const listeners = new WeakMap();

function hears(node, ...types) {
  const key = Object.keys(node).find((name) => name.startsWith("__reactProps"));
  const props = Object.keys(node[key] || {}).map((name) => name.toLowerCase());
  return types.some((type) => node[`on${type}`] || listeners.get(node)?.has(type) || props.includes(`on${type}`));
}

const PASSWORD_HINT = /password|one-time-code|cc-(number|csc)/;
const passwordFields = new WeakSet();

// "Show password" turns the field into a plain one, and it is no less secret for that.
function isSecret(field) {
  const hints = ["autocomplete", "name", "id"].map((name) => field.getAttribute(name)).join(" ");
  const hinted = field.localName === "input" && PASSWORD_HINT.test(hints.toLowerCase());
  if (field.type === "password" || hinted) passwordFields.add(field);
  return passwordFields.has(field);
}

const TIMERS_PER_ACTION = 20;
let timersLeft = TIMERS_PER_ACTION;

function watchThePage() {
  wrap(EventTarget.prototype, "addEventListener", (self, [type]) => {
    const node = self ?? window;
    listeners.set(node, (listeners.get(node) || new Set()).add(type));
  });
  wrap(window, "setTimeout", (_, [, ms]) => {
    if (ms >= 50 && ms <= 10000 && timersLeft-- > 0) send("timer", { ms: Number(ms) });
  });
  wrap(window, "alert", () => send("dialog", { accept: true }));
  wrap(window, "confirm", (_, __, accept) => send("dialog", { accept }));
  wrap(window, "prompt", (_, [question], value) => {
    send("dialog", { accept: value !== null, value, question: String(question) });
  });
}

function watchTheDocument(isNew) {
  new MutationObserver((changes) => {
    for (const change of changes) if (change.oldValue === "password") passwordFields.add(change.target);
  }).observe(document, { subtree: true, attributeFilter: ["type"], attributeOldValue: true });
  // document.write, which editors use to fill their frames, removes every listener.
  const listenAgain = () => ours.forEach((add) => add());
  new MutationObserver(listenAgain).observe(document, { childList: true });
  listenAgain();
  if (!isNew) return;
  const timing = performance.getEntriesByType("navigation")[0]?.type;
  arrive({ reload: "reload", back_forward: "traverse" }[timing] || "push");
}

function arrive(how) {
  const steps = window.navigation?.currentEntry?.index - window.navigation?.activation?.from?.index;
  const ties = { led: Boolean(document.referrer), opened: Boolean(window.opener) };
  send("arrived", { how, url: location.href, steps, ...ties, width: innerWidth, height: innerHeight });
}

// Only the page can tell a navigation that it began from one that the address bar or a script did.
function watchNavigation() {
  const entries = window.navigation;
  listen("DOMContentLoaded", () => send("ready"));
  listen("pageshow", (event) => event.persisted && arrive("traverse"));
  // What is said once a cached page is on its way can be lost, so this is said before.
  const travels = () => send("leaving", { how: "traverse", stays: false, byBrowser: false });
  for (const name of ["back", "forward", "go"]) wrap(History.prototype, name, () => {}, travels);
  if (!entries) return;
  for (const name of ["back", "forward", "traverseTo"]) wrap(Navigation.prototype, name, () => {}, travels);
  const leaves = ({ navigationType: how, destination, userInitiated, sourceElement }) => {
    if (how === "traverse" && !destination.sameDocument) return;
    const byBrowser = userInitiated && (how === "traverse" || !(sourceElement || isActing()));
    const steps = destination.index - entries.currentEntry?.index;
    send("leaving", { how, url: destination.url, stays: destination.sameDocument, byBrowser, steps });
  };
  listen("navigate", leaves, entries);
}
