// A selector that matches one element, and only it, in the page as it is now.
//
// This must answer before the app's own handler changes the page, so Playwright cannot be asked.
// A role or name is therefore used only where it is plain how Playwright reads it, and any element
// that Playwright might also match counts as a rival.

const TEST_IDS = ["data-testid", "data-test-id", "data-test", "data-cy", "data-qa"];
const INPUT_ROLES = {
  button: "button", submit: "button", reset: "button", checkbox: "checkbox", radio: "radio",
  text: "textbox", email: "textbox", tel: "textbox", url: "textbox",
  search: "searchbox", number: "spinbutton", range: "slider",
};
const NAMED_BY_CONTENT = /^(button|link|checkbox|radio|switch|tab|option|menuitem(checkbox|radio)?|heading)$/;
const NAMED_BY_AUTHOR = /^(textbox|searchbox|combobox|listbox|spinbutton|slider)$/;
const ROWS = "li, tr, article, fieldset, form, dialog, [role=row], [role=listitem], [role=dialog]";
const GENERATED =
  /\d{3}|\d[a-f]+\d|[:«»]|^_r_|^(mui|ember|radix|headlessui|mat|cdk|rc|css|sc|jsx|svelte|ui-id)[-_\d]|^(select2|s2id|react-select)[-_].*\d/i;
const STATE = /^(is-|has-|ng-)|active|focus|hover|open|show|selected|checked|disabled|loading|valid|dirty/i;
const LONGEST_NAME = 80;

const tidy = (text) => (text || "").replace(/[\u200b\u00ad]/g, "").replace(/\s+/g, " ").trim();
const quote = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;
const parentOf = (node) => node.parentElement || node.getRootNode().host || null;
const lineage = (element) => (element ? [element, ...lineage(parentOf(element))] : []);
const styleOf = (element, pseudo) => element.ownerDocument.defaultView.getComputedStyle(element, pseudo);
const isShown = (element) => element.checkVisibility({ visibilityProperty: true });

// Playwright's selectors see into open shadow roots.
function everythingIn(root) {
  const found = [...root.querySelectorAll("*")];
  const hosts = [root, ...found].filter((element) => element.shadowRoot);
  return found.concat(...hosts.map((host) => everythingIn(host.shadowRoot)));
}

function textOf(node, without) {
  if (node.nodeType === 3) return node.data;
  if (node === without || node.nodeType === 8 || /^(script|style|noscript)$/.test(node.localName)) return "";
  if (node.localName === "input" && /^(submit|button)$/.test(node.type)) return node.value;
  const children = [...node.childNodes, ...(node.shadowRoot ? [node.shadowRoot] : [])];
  return children.map((child) => textOf(child, without)).join("");
}

function nativeRole(element) {
  const tag = element.localName;
  if (tag === "input") return element.hasAttribute("list") ? null : INPUT_ROLES[element.type];
  if (tag === "select") return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (tag === "a" || tag === "area") return element.hasAttribute("href") ? "link" : null;
  return /^h[1-6]$/.test(tag) ? "heading" : { button: "button", textarea: "textbox", option: "option" }[tag];
}

function mayHaveRole(element, role) {
  const given = (element.getAttribute("role") || "").split(" ");
  const unsure = element.localName === "input" && !nativeRole(element);
  return given.includes(role) || nativeRole(element) === role || unsure;
}

// The text that a name is made of, or null if icons, images or hidden parts have a say in it.
function plainText(element, control) {
  const drawn = (pseudo) => !/^(none|normal|"")$/.test(styleOf(element, pseudo).content);
  if (element.shadowRoot || drawn("::before") || drawn("::after")) return null;
  let text = "";
  for (const child of element.childNodes) {
    if (child.nodeType === 3) text += child.data;
    if (child.nodeType !== 1 || child === control || child.getAttribute("aria-hidden") === "true") continue;
    const special = "img, input, select, textarea, slot, title, br, [title], [role], [aria-label], [aria-labelledby]";
    const inner = child.matches(special) || !isShown(child) ? null : plainText(child, control);
    if (inner === null) return null;
    text += styleOf(child).display === "inline" ? inner : ` ${inner} `;
  }
  return text;
}

function labelsOf(element) {
  const ids = tidy(element.getAttribute("aria-labelledby")).split(" ");
  const named = ids.map((id) => element.getRootNode().getElementById(id)).filter(Boolean);
  return named.length || element.localName === "form" ? named : [...(element.labels || [])];
}

// The accessible name, or null where that is not plain.
function nameOf(element, role) {
  const attribute = (name) => tidy(element.getAttribute(name));
  const labels = labelsOf(element);
  if (element.hasAttribute("aria-owns") && NAMED_BY_CONTENT.test(role)) return null;
  if (attribute("aria-labelledby") && labels.some((label) => label.contains(element))) return null;
  if (attribute("aria-label") && !attribute("aria-labelledby")) return attribute("aria-label");
  if (element.localName === "input" && role === "button") return labels.length ? null : tidy(element.value) || null;
  if (labels.length) {
    const odd = (label) => !isShown(label) || label.matches("[aria-label], [aria-labelledby], [aria-hidden], input");
    const texts = labels.map((label) => (odd(label) ? null : plainText(label, element)));
    return texts.includes(null) ? null : tidy(texts.join(" ")) || null;
  }
  if (element.matches("input, textarea")) return attribute("title") || attribute("placeholder");
  const text = NAMED_BY_CONTENT.test(role) ? plainText(element) : "";
  return text === null ? null : tidy(text) || attribute("title");
}

function mayBeNamed(element, role, name) {
  const known = nameOf(element, role);
  if (known !== null) return known === name;
  const parts = [element, ...labelsOf(element)].flatMap((source) => [source, ...everythingIn(source)]);
  const attributes = ["aria-label", "alt", "title", "value", "placeholder"];
  const said = parts.flatMap((part) => [part.textContent, ...attributes.map((key) => part.getAttribute(key))]).join(" ");
  const unknowable = parts.some((part) => part.matches("slot, input:not([value])") && part !== element);
  return unknowable || name.split(" ").every((word) => `${said} Submit Reset`.includes(word));
}

// Ways to describe an element, the sturdiest first. Each has a test for what else it might match.
function descriptions(element, byName) {
  const tag = CSS.escape(element.localName);
  const css = (selector) => ({ selector, fits: (other) => other.matches(selector) });
  const having = (prefix, names) =>
    names
      .filter((name) => /^[^\n\r\f]{1,80}$/.test(element.getAttribute(name) || ""))
      .map((name) => css(`${prefix}[${name}=${quote(element.getAttribute(name))}]`));
  const named = [];
  const texts = [];
  const usable = (name) => byName && name && name.length <= LONGEST_NAME;

  const role = element.getAttribute("role") || nativeRole(element) || "";
  const exposed = (node) => !lineage(node).some((up) => up.matches("[aria-hidden=true]"));
  if ((NAMED_BY_CONTENT.test(role) || NAMED_BY_AUTHOR.test(role)) && isShown(element) && exposed(element)) {
    const name = nameOf(element, role);
    const seen = (other) => isShown(other) || other.localName === "option" || styleOf(other).display === "contents";
    const fits = (other) => mayHaveRole(other, role) && seen(other) && mayBeNamed(other, role, name);
    if (usable(name)) named.push({ selector: `role=${role}[name=${quote(name)}]`, fits, name });
  }
  if (!element.matches("form, [aria-label], [aria-labelledby]") && element.labels?.length) {
    const name = tidy(textOf(element.labels[0]));
    const fits = (other) =>
      tidy(other.getAttribute("aria-label")) === name || labelsOf(other).some((label) => tidy(textOf(label)) === name);
    if (usable(name)) named.push({ selector: `internal:label=${JSON.stringify(name)}s`, fits, name });
  }
  if (!element.matches("input, textarea, select, iframe, html, body") && !element.isContentEditable) {
    const name = tidy(textOf(element));
    const fits = (other) => other.localName === element.localName && holds(other, name);
    if (usable(name)) texts.push({ selector: `${tag}:has-text(${quote(name)})`, fits });
  }

  const choice = element.matches("[type=radio], [type=checkbox]") ? having("", ["value"])[0]?.selector : "";
  // A form's own `id` property is its field of that name.
  const id = element.getAttribute("id");
  const fixed = [
    ...(id && !GENERATED.test(id) ? [css(`#${CSS.escape(id)}`)] : []),
    ...having(tag, ["name"]),
    ...(choice ? having(tag, ["name"]).map((group) => css(group.selector + choice)) : []),
  ];
  const classes = [...element.classList].filter((name) => !GENERATED.test(name) && !STATE.test(name));
  // "Cart (3)" is another name once an earlier step has been deleted.
  const counts = (description) => /\d/.test(description.name);
  return [
    ...having("", TEST_IDS),
    ...named.filter((description) => !counts(description)),
    ...fixed,
    ...named.filter(counts),
    ...having(tag, byName ? ["aria-label", "placeholder", "title", "alt"] : []),
    ...texts,
    ...having(tag, ["href", "for", "type"]).filter((description) => !GENERATED.test(description.selector)),
    ...classes.slice(0, 3).map((name) => css(`${tag}.${CSS.escape(name)}`)),
  ];
}

const holds = (element, text) => tidy(textOf(element)).toLowerCase().includes(text.toLowerCase());
const onlyOne = (description, element, among) => among.every((other) => other === element || !description.fits(other));

// A row is known by what it says, since its position changes when earlier steps are deleted.
function scopesOf(ancestor, everything) {
  const scopes = descriptions(ancestor, false);
  const kind = ancestor.matches(ROWS) ? CSS.escape(ancestor.localName) : null;
  const like = [...ancestor.classList].find((name) => !GENERATED.test(name) && !STATE.test(name));
  const base = kind === "div" || !kind ? like && `${CSS.escape(ancestor.localName)}.${CSS.escape(like)}` : kind;
  const rows = base ? everything.filter((other) => other.matches(base)) : [];
  if (rows.length > 1 || ancestor.matches("li, tr, [role=row], [role=listitem]") && base) {
    const leaves = [ancestor, ...everythingIn(ancestor)].filter((part) => !part.closest("button, textarea, select"));
    const words = leaves
      .flatMap((leaf) => [...leaf.childNodes].filter((node) => node.nodeType === 3).map((node) => tidy(node.data)))
      .filter((text) => text && text.length <= LONGEST_NAME && holds(ancestor, text))
      .sort((a, b) => /\d/.test(a) - /\d/.test(b))
      .slice(0, 8);
    const saying = (text) => ({
      selector: `${base}:has-text(${quote(text)})`,
      fits: (other) => other.matches(base) && holds(other, text),
    });
    scopes.unshift(...words.map(saying));
  }
  return scopes.filter((scope) => onlyOne(scope, ancestor, everything));
}

// Used last. It counts within the nearest ancestor that has a description, so changes elsewhere leave it alone.
function byPosition(element, everything) {
  const tag = CSS.escape(element.localName);
  const place = (among) => among.filter((other) => other.localName === element.localName);
  for (const ancestor of [...lineage(element).slice(1), null]) {
    const scope = ancestor && scopesOf(ancestor, everything)[0];
    if (ancestor && !scope) continue;
    const kin = place(ancestor ? everythingIn(ancestor) : everything);
    const parts = [scope?.selector, tag, kin.length > 1 && `nth=${kin.indexOf(element)}`];
    return parts.filter(Boolean).join(" >> ");
  }
}

const namesSeen = new WeakMap();

function selectorFor(element) {
  if (element.matches("html, body")) return element.localName;
  // "Save" may read "Saving" by the second click, and will not when the reply is quick.
  const says = tidy(element.getAttribute("aria-label") || textOf(element));
  if (!namesSeen.has(element)) namesSeen.set(element, says);
  const everything = everythingIn(element.ownerDocument);
  const own = descriptions(element, true);
  const ways = namesSeen.get(element) === says ? own : [...descriptions(element, false), ...own];
  const unique = ways.find((way) => onlyOne(way, element, everything));
  if (unique) return unique.selector;
  const [asRow] = scopesOf(element, everything);
  if (asRow && !element.isContentEditable) return asRow.selector;
  for (const ancestor of lineage(element).slice(1, -1)) {
    const inside = everythingIn(ancestor);
    const way = ways.find((description) => onlyOne(description, element, inside));
    if (!way) break;
    const [scope] = scopesOf(ancestor, everything);
    if (scope) return `${scope.selector} >> ${way.selector}`;
  }
  return byPosition(element, everything);
}

// The iframes around this document, from the outside in.
function framesAround(inner) {
  if (inner === inner.parent) return [];
  let selector;
  try {
    selector = selectorFor(inner.frameElement);
  } catch {
    // Of a parent on another origin, only the order of its frames can be seen.
    const siblings = Array.from({ length: inner.parent.length }, (_, index) => inner.parent[index]);
    selector = `iframe >> nth=${Math.max(0, siblings.indexOf(inner))}`;
  }
  return [...framesAround(inner.parent), selector];
}
