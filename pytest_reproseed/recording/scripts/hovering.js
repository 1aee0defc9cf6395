// The pointer crosses many elements, and few of those crossings matter: those that reveal what is
// clicked next, and those that the page listens for.

const HOVER_EVENTS = ["mouseenter", "mouseover", "pointerenter", "pointerover"];
const CONTROLS = "a, button, input, select, textarea, label, summary, [role], [onclick], [tabindex]";
const MOST_ELEMENTS = 3000;

let shown = null;
let lookedAt = 0;
let hovered = null;
let revealers = new WeakMap();
let pointer = "";

function look() {
  const all = everythingIn(document);
  const current = new Set((all.length > MOST_ELEMENTS ? all.filter((element) => element.matches(CONTROLS)) : all).filter(isShown));
  if (shown && hovered && now() <= hovered.until) {
    for (const element of current) if (!shown.has(element)) revealers.set(element, hovered.element);
  }
  shown = current;
  lookedAt = now();
}

// What must be hovered over, in order, before that element can be clicked.
function hoversBefore(element, depth = 0) {
  const revealer = lineage(element).map((ancestor) => revealers.get(ancestor)).find(Boolean);
  if (!revealer || depth > 4 || lineage(revealer).includes(element)) return [];
  if (revealer.matches("html, body") || !isReachable(revealer)) return [];
  return [...hoversBefore(revealer, depth + 1), revealer];
}

function forgetHovers() {
  revealers = new WeakMap();
  hovered = null;
}

function watchHovering() {
  const hasMoved = (event) => pointer !== (pointer = `${event.clientX},${event.clientY}`);
  listen("DOMContentLoaded", look);
  listen("pointermove", (event) => {
    hasMoved(event);
    if (now() - lookedAt > 100) look();
  });
  listen("pointerover", (event) => {
    // The browser also says this when something new is drawn under a resting pointer.
    if (!event.isTrusted || event.buttons || !hasMoved(event)) return;
    const element = controlAt(event);
    const from = event.relatedTarget ? lineage(event.relatedTarget) : [];
    const entered = lineage(element).filter((ancestor) => !from.includes(ancestor));
    // React listens for every kind of event on its root.
    const isRoot = (ancestor) => ancestor.matches("html, body") || hears(ancestor, "dragexit");
    const heard = entered.some((ancestor) => !isRoot(ancestor) && hears(ancestor, ...HOVER_EVENTS));
    hovered = { element, until: now() + (heard ? 600 : 50) };
    look();
    for (const ms of heard ? [0, 500] : [20]) later(() => hovered?.element === element && look(), ms);
    if (heard) act(element, { kind: "hover" }, { tentative: true });
  });
  if (document.readyState !== "loading") look();
}
