// Takes stock of the page, and returns a function that says what has changed since, the latest change first.
() => {
  const MOST_ELEMENTS = 5000, LONGEST_TEXT = 60;
  const elements = () => [...document.querySelectorAll(":not(script, style, head, head *)")].slice(0, MOST_ELEMENTS);
  const text = (element) => element.textContent.replace(/\s+/g, " ").trim();
  const state = (element) => ({
    visible: element.checkVisibility({ visibilityProperty: true }) && element.getBoundingClientRect().height > 0,
    enabled: !element.matches(":disabled"),
    text: element.childElementCount ? null : text(element),
    value: element.matches("input:not([type=password]), textarea, select") ? element.value : null,
    children: element.childElementCount,
    attributes: Object.fromEntries([...element.attributes].map(({ name, value }) => [name, value])),
    opacity: getComputedStyle(element).opacity,
  });
  const looksMadeUp = (name) => /\d{3}|[:]|[0-9a-f]{8}/.test(name);
  const ownSelector = (element) => {
    if (element.matches("html, body")) return element.localName;
    if (element.dataset?.testid) return `[data-testid='${CSS.escape(element.dataset.testid)}']`;
    if (element.id && !looksMadeUp(element.id)) return `#${CSS.escape(element.id)}`;
    const attribute = ["name", "role", "aria-label"].find((name) => /^[\w -]+$/.test(element.getAttribute(name) ?? ""));
    if (attribute) return `${element.localName}[${attribute}='${element.getAttribute(attribute)}']`;
    const [first] = [...element.classList].filter((name) => !looksMadeUp(name));
    return element.localName + (first ? `.${CSS.escape(first)}` : "");
  };
  const selectorOf = (element) => {
    const own = ownSelector(element), around = element.parentElement?.closest("[id], [data-testid]");
    const choices = around ? [own, `${ownSelector(around)} ${own}`] : [own];
    return choices.find((selector) => document.querySelectorAll(selector).length === 1);
  };

  const before = new Map(elements().map((element) => [element, { ...state(element), selector: null }]));
  for (const [element, was] of before) if (element.id || element.className) was.selector = was.visible && selectorOf(element);
  const focused = document.activeElement, changedAt = new Map();
  const touch = (node) => changedAt.set(node instanceof Element ? node : node.parentElement, performance.now());
  new MutationObserver((records) => records.forEach((record) => [record.target, ...record.addedNodes, ...record.removedNodes].forEach(touch)))
    .observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  for (const type of ["focusin", "transitionend", "animationend"]) addEventListener(type, (event) => touch(event.target), true);

  // For one moment, these come in the order in which they say most about being ready.
  function* changesOf(element, was, now) {
    if (now.enabled && was?.enabled === false) yield ["to_be_enabled"];
    if (now.visible !== (was?.visible ?? false)) yield [now.visible ? "to_be_visible" : "to_be_hidden"];
    if (!was) return;
    if (now.text && now.text !== was.text && now.text.length <= LONGEST_TEXT) yield ["to_have_text", now.text];
    if (now.value && now.value !== was.value) yield ["to_have_value", now.value];
    for (const [name, value] of Object.entries(now.attributes)) {
      if (value !== was.attributes[name] && name !== "style" && value.length <= LONGEST_TEXT) {
        yield name === "class" ? ["to_have_class", value] : ["to_have_attribute", name, value];
      }
    }
    if (element === document.activeElement && element !== focused) yield ["to_be_focused"];
    if (was.text !== null && text(element) !== was.text) yield was.text ? ["not_to_have_text", was.text] : ["not_to_be_empty"];
    if (now.opacity !== was.opacity) yield ["to_have_css", "opacity", now.opacity];
  }

  return () => {
    const found = [];
    const add = (element, selector, [method, ...values]) => {
      if (selector) found.push({ selector, method, values, at: Math.round((changedAt.get(element) ?? 0) / 50) });
    };
    for (const element of elements()) {
      const was = before.get(element), now = state(element);
      for (const change of changesOf(element, was, now)) add(element, selectorOf(element), change);
      if (was && now.children !== was.children && selectorOf(element)) {
        add(element, `${selectorOf(element)} > *`, ["to_have_count", now.children]);
      }
    }
    for (const [element, was] of before) if (!element.isConnected) add(element, was.selector, ["to_be_hidden"]);
    return found.sort((a, b) => b.at - a.at).slice(0, 20);
  };
}
