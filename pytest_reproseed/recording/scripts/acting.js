// Turn input events into actions. Each is sent at once, since the page may be gone a moment later,
// and is amended if a later event shows that it was something else.

const CLICKABLE =
  "a[href], button, input, select, textarea, label, summary, [role=button], [role=link], [role=tab], " +
  "[role=checkbox], [role=radio], [role=switch], [role=option], [role^=menuitem], [contenteditable]";
const NOT_TYPED = /^(button|submit|reset|image|checkbox|radio|file)$/;
const MODIFIERS = { Control: "ctrlKey", Alt: "altKey", Meta: "metaKey", Shift: "shiftKey" };
const NO_KEY = /^(Shift|Control|Alt|AltGraph|Meta|CapsLock|NumLock|Dead|Process|Unidentified|F5|F11|F12)$/;
const BROWSER_KEYS = /^((Control|Meta)\+(Shift\+)?([lnqrtw]|Tab)|Alt\+(ArrowLeft|ArrowRight|F4|Tab))$/i;
const EDITING = /^(Backspace|Delete|Home|End|ArrowLeft|ArrowRight)$/;
const LARGEST_FILE = 5_000_000;
const DRAG_PIXELS = 12;
const LONG_PRESS_MS = 800;

const documentId = Math.random().toString(36).slice(2);
const numbers = new WeakMap();
let count = 0;
let current = null;
let down = null;
let downBefore = null;
let key = null;
let emptyField = null;

const isActing = () => Boolean(current?.eventPhase);
const isToggle = (element) => element?.localName === "input" && /^(checkbox|radio)$/.test(element.type);
const isField = (element) =>
  element.isContentEditable ||
  element.localName === "textarea" ||
  (element.localName === "input" && !NOT_TYPED.test(element.type));
const valueOf = (field) => (field.isContentEditable ? field.innerText.replace(/\n$/, "") : field.value);
const targetOf = (event) => event.composedPath().find((node) => node.nodeType === 1) || document.documentElement;

function controlAt(event) {
  const target = targetOf(event);
  const around = lineage(target);
  if (target.isContentEditable) return around.findLast((ancestor) => ancestor.isContentEditable);
  return around.find((ancestor) => ancestor.matches(CLICKABLE)) || target.closest("svg") || target;
}

// A replay aims at the middle of an element.
function inTheMiddleOf(element) {
  const box = element.getClientRects()[0];
  const root = element.getRootNode();
  return box?.width && box.height ? root.elementFromPoint?.(box.x + box.width / 2, box.y + box.height / 2) : null;
}

const isReachable = (element) => lineage(inTheMiddleOf(element)).includes(element);

function act(element, step, more = {}) {
  const id = `${documentId}-${++count}`;
  if (element && !numbers.has(element)) numbers.set(element, id);
  const selector = element ? { selector: selectorFor(element) } : {};
  const where = { frame: framesAround(window), element: numbers.get(element) };
  send("action", { id, step: { ...step, ...selector }, ...where, ...more });
  if (!more.tentative) timersLeft = TIMERS_PER_ACTION;
  return id;
}

const amend = (id, changes) => send("amend", { id, changes });
const retract = (id, why) => send("retract", { id, why });

// Playwright makes up some events too, but from no script that has an address.
function isFromOutside(event) {
  if (event.isTrusted) return true;
  if (isActing()) return false;
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = Infinity;
  const outermost = String(new Error().stack).trim().split("\n").pop();
  Error.stackTraceLimit = limit;
  return !outermost.includes("://");
}

function on(type, handler) {
  listen(type, (event) => {
    if (!isFromOutside(event)) return;
    if (!isActing()) current = event;
    try {
      handler(event);
    } catch (error) {
      send("note", { text: `A ${type} event could not be recorded (${error}).` });
    }
  });
}

// Menus often act on the way down, and are gone before there is a click.
function pressed(event) {
  const element = controlAt(event);
  const target = targetOf(event);
  const scrolls = target.scrollHeight > target.clientHeight || target.scrollWidth > target.clientWidth;
  const [x, y] = target.matches("html") ? [event.clientX, event.clientY] : [event.offsetX, event.offsetY];
  const onScrollbar = scrolls && target.clientWidth && (x >= target.clientWidth || y >= target.clientHeight);
  const picker = [element, element.control].some((control) => control?.matches("input[type=file]"));
  [downBefore, down, key] = [down, null, null];
  if (onScrollbar) send("scroll");
  if (event.button > 2 || onScrollbar || picker) return;
  if (element.matches("select, :disabled, input[type=range], input[type=color]")) return;
  look();
  for (const revealer of hoversBefore(element)) act(revealer, { kind: "hover" });
  forgetHovers();
  const modifiers = Object.keys(MODIFIERS).filter((name) => event[MODIFIERS[name]]);
  const button = [null, "middle", "right"][event.button];
  const step = { kind: "click", ...(button && { button }), ...(modifiers.length && { modifiers }) };
  const plain = !button && !modifiers.length;
  const field = element.control || element;
  const focuses = plain && isField(field) && !hears(element, "click", "mousedown", "pointerdown");
  if (focuses && !numbers.has(field)) numbers.set(field, `${documentId}-${++count}`);
  const middle = inTheMiddleOf(element);
  const other = middle && !element.matches(CLICKABLE) && (!isReachable(element) || middle.closest(CLICKABLE));
  const astray = element.localName === "canvas" || Boolean(other);
  const id = act(element, step, { focuses: focuses ? numbers.get(field) : null, astray });
  down = { id, element, plain, wasChecked: field.checked, x: event.clientX, y: event.clientY, at: event.timeStamp };
}

function released(event) {
  if (!down || isField(down.element)) return;
  const far = Math.hypot(event.clientX - down.x, event.clientY - down.y) > DRAG_PIXELS;
  const stillAClick = down.element.matches(CLICKABLE) && controlAt(event) === down.element;
  if (event.type === "pointercancel" || (far && !stillAClick)) {
    retract(down.id, "a drag");
    down = null;
  } else if (event.timeStamp - down.at >= LONG_PRESS_MS) {
    send("note", { text: "a long press was written as a click." });
  }
}

function clicked(event) {
  const element = controlAt(event);
  if (!event.isTrusted) return void act(element, { kind: "click" });
  // A key that activates a control, or a label, brings a second click with it.
  if (!down?.plain || key || !isToggle(element)) return;
  if (down.element !== element && (down.element.control !== element || !isReachable(element))) return;
  const { id } = down;
  const wanted = element.checked;
  if (element.type === "radio" && down.wasChecked) return;
  amend(id, { kind: wanted ? "check" : "uncheck", selector: selectorFor(element) });
  down.plain = false;
  // Playwright's check insists on seeing the new state, which this page may not leave standing.
  later(() => (element.isConnected && element.checked === wanted) || amend(id, { kind: "click" }), 0);
}

function keyDown(event) {
  const element = controlAt(event);
  if (!event.key || event.isComposing || NO_KEY.test(event.key)) return;
  const held = Object.keys(MODIFIERS).filter((name) => event[MODIFIERS[name]]);
  const isCharacter = [...event.key].length === 1;
  const command = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const modifiers = isCharacter && !command ? held.filter((name) => name === "Alt") : held;
  const name = [...modifiers, event.key === " " ? "Space" : event.key].join("+");
  key = { event, element, name };
  if (BROWSER_KEYS.test(name) || (element.localName === "select" && !/^(Tab|Escape)$/.test(event.key))) return;
  const edits = isCharacter ? !command || /^[acvxyz]$/i.test(event.key) : EDITING.test(event.key);
  if (isField(element) && edits) {
    key.unsent = true;
    return;
  }
  const movesOn = event.key === "Tab" && !hears(element, "keydown");
  key.id = act(element.matches("html, body") ? null : element, { kind: "press", key: name }, { movesOn });
}

// A key that the page kept for itself, as a comma in a list of tags, changed no value.
function keyTaken() {
  if (!key?.unsent || !key.event.defaultPrevented) return;
  const { element, name } = key;
  key.unsent = false;
  if (isSecret(element)) act(element, { kind: "fill", value: valueOf(element) }, { secret: true, keyed: true });
  else act(element, { kind: "press", key: name });
}

function entered(event) {
  const element = controlAt(event);
  const pressedKey = key?.element === element && !key.over && event.isTrusted ? key : null;
  if (isToggle(element)) return;
  // The key only edited the value, as Enter does in a textarea.
  const submits = pressedKey?.name === "Tab" || (pressedKey?.name === "Enter" && element.localName === "input");
  if (pressedKey?.id && !submits) retract(pressedKey.id);
  if (pressedKey) pressedKey.id = pressedKey.unsent = null;
  if (element.localName === "select") {
    const values = [...element.selectedOptions].map((option) => {
      // A label outlasts a row id, and reads better.
      const label = tidy(option.label);
      const same = [...element.options].filter((other) => tidy(other.label) === label || other.value === label);
      const twins = [...element.options].filter((other) => other.value === option.value);
      return label && same.length === 1 && (/^\d+$/.test(option.value) || twins.length > 1) ? label : option.value;
    });
    act(element, { kind: "select", value: element.multiple ? values : values[0] ?? [] }, { keyed: Boolean(pressedKey) });
  } else if (element.type === "file") {
    uploaded(element);
  } else if (isField(element)) {
    const value = valueOf(element);
    const whole = !pressedKey && (!event.isTrusted || (event.data === value && !event.isComposing));
    const listening = (...types) => lineage(element).concat(document).some((node) => hears(node, ...types));
    const needsKeys = (hears(element, "keydown") || listening("keyup", "keypress")) && !listening("input");
    const more = { secret: isSecret(element), keyed: !whole, wasEmpty: emptyField === element };
    emptyField = null;
    act(element, { kind: "fill", value }, { ...more, needsKeys: needsKeys && Boolean(pressedKey) });
  }
}

function uploaded(input) {
  const files = [...input.files];
  const id = act(input, { kind: "upload", files: files.map((file) => file.name) });
  files.forEach((file, index) => {
    if (file.size > LARGEST_FILE) return;
    const reader = new FileReader();
    reader.onload = () => send("file", { id, index, base64: reader.result.split("base64,").pop() });
    reader.readAsDataURL(file);
  });
}

function watchInput() {
  on("pointerdown", pressed);
  on("pointerup", released);
  on("pointercancel", released);
  on("click", clicked);
  on("dblclick", (event) => {
    if (!event.isTrusted) act(controlAt(event), { kind: "dblclick" });
    else if (down?.plain && downBefore?.plain) send("double", { first: downBefore.id, second: down.id });
  });
  on("keydown", (event) => {
    keyTaken();
    keyDown(event);
  });
  on("keyup", () => {
    keyTaken();
    if (key) key.over = true;
  });
  on("beforeinput", (event) => {
    const element = controlAt(event);
    emptyField = isField(element) && !valueOf(element) ? element : null;
  });
  on("input", entered);
  on("wheel", () => send("scroll"));
  on("drop", (event) => event.dataTransfer?.files.length && send("note", { text: "Dropped files were not recorded." }));
}
