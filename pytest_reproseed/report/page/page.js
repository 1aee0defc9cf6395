"use strict";
// Text from the app reaches this script through attributes, and leaves it through textContent only.
const byId = (id) => document.getElementById(id);

for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", async () => {
    const source = byId(button.dataset.copies);
    let copied = true;
    try {
      await navigator.clipboard.writeText(source.textContent);
    } catch {
      // There is no clipboard API on plain HTTP, as on many a CI server.
      getSelection().selectAllChildren(source);
      copied = document.execCommand("copy");
    }
    for (const other of document.querySelectorAll("[data-copies]")) other.previousElementSibling.textContent = "";
    button.previousElementSibling.textContent = copied ? "Copied" : "It is selected. Copy it with the keyboard.";
  });
}

// The picture scrolls in its dialog. Made to fit a phone, it would be smaller than the cropped preview.
byId("enlarge")?.addEventListener("click", () => {
  const [dialog, preview] = [byId("enlarged"), byId("enlarge").firstChild];
  const image = dialog.querySelector("img") ?? dialog.appendChild(preview.cloneNode());
  const width = Math.max(preview.naturalWidth, 1.4 * preview.width);
  Object.assign(image.style, { width: `${width}px`, aspectRatio: preview.naturalWidth / preview.naturalHeight, marginLeft: 0 });
  dialog.onclick = () => dialog.close();
  dialog.showModal();
  dialog.scrollTo((-parseFloat(getComputedStyle(preview).marginLeft) * width) / preview.width, 0);
});

// Many a page fills only part of its window, and would be too small to read in the preview.
function cropBlankSides(image) {
  const [whole, samples] = [image.naturalWidth, 320];
  const canvas = Object.assign(document.createElement("canvas"), { width: samples, height: samples });
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0, samples, samples);
  const pixels = new Uint32Array(context.getImageData(0, 0, samples, samples).data.buffer);
  let [first, last] = [samples, 0];
  pixels.forEach((pixel, n) => {
    if (pixel !== pixels.at(-1)) [first, last] = [Math.min(first, n % samples), Math.max(last, n % samples)];
  });
  const width = Math.min(whole, Math.max(440, ((last - first + 12) * whole) / samples));
  const left = Math.max(0, Math.min(whole - width, (((first + last) / 2) * whole) / samples - width / 2));
  Object.assign(image.style, { width: `${(100 * whole) / width}%`, marginLeft: `${(-100 * left) / width}%` });
}

if (byId("enlarge")) addEventListener("load", () => cropBlankSides(byId("enlarge").firstChild));

function explore(grid) {
  const rows = [...grid.querySelectorAll("[role=option]")];
  const columns = [...byId("columns").children];
  const filters = [...document.querySelectorAll(".filters input[name]")];
  const cursor = document.createElement("span");
  cursor.className = "cursor";
  const within = (value, length) => Math.max(0, Math.min(length - 1, value));
  const shown = () => rows.filter((candidate) => !candidate.hidden);
  let row = null;
  let column = 0;

  function stepsOf(candidate) {
    const runs = candidate.dataset.runs.split(" ").filter(Boolean).map((run) => run.split("+").map(Number));
    return new Set(runs.flatMap(([first, length]) => Array.from({ length }, (_, n) => first + n)));
  }

  function describe() {
    const steps = stepsOf(row);
    const step = columns[column];
    byId("detail").className = `card detail ${[...row.classList].find((name) => name.startsWith("is-"))}`;
    byId("detail-title").textContent = row.dataset.title;
    byId("detail-outcome").textContent = `${row.dataset.phase}: ${row.dataset.outcome}`;
    byId("detail-text").textContent = row.dataset.detail;
    byId("detail-steps").textContent = row.dataset.difference;
    byId("detail-step").textContent = step ? `Step ${step.textContent} is ${steps.has(column) ? "in it" : "left out"}:` : "";
    byId("detail-source").textContent = step?.dataset.source ?? "";
  }

  function select(nextRow, nextColumn) {
    row?.setAttribute("aria-selected", "false");
    columns[column]?.classList.remove("current");
    row = nextRow;
    column = within(nextColumn, columns.length);
    byId("detail").hidden = !row;
    if (!row) return grid.removeAttribute("aria-activedescendant");
    row.setAttribute("aria-selected", "true");
    grid.setAttribute("aria-activedescendant", row.id);
    columns[column]?.classList.add("current");
    grid.style.setProperty("--column", column);
    row.append(cursor);
    describe();
  }

  // The names above and the labels to the left stay in place, and would cover the cursor.
  function reveal() {
    const [cell, frame] = [cursor, grid].map((element) => element.getBoundingClientRect());
    const top = grid.querySelector(".head").getBoundingClientRect().bottom;
    const left = row.querySelector(".about").getBoundingClientRect().right;
    grid.scrollTop += Math.min(0, cell.top - top) + Math.max(0, cell.bottom + 4 - frame.top - grid.clientHeight);
    grid.scrollLeft += Math.min(0, cell.left - left) + Math.max(0, cell.right + 4 - frame.left - grid.clientWidth);
  }

  // Where the card stands above the grid, it stays in place too.
  function revealInWindow() {
    const [cell, frame, card] = [cursor, grid, byId("detail")].map((element) => element.getBoundingClientRect());
    const top = 8 + (card.left < frame.right ? card.height : 0);
    scrollBy(0, Math.min(0, cell.top - top) + Math.max(0, cell.bottom + 8 - innerHeight));
  }

  grid.addEventListener("click", (event) => {
    const clicked = event.target.closest("[role=option]");
    if (!clicked) return;
    const cells = clicked.querySelector(".cells").getBoundingClientRect();
    const under = Math.floor(((event.clientX - cells.left) / cells.width) * columns.length);
    select(clicked, event.target.closest(".about") ? column : under);
  });

  grid.addEventListener("keydown", (event) => {
    const far = event.shiftKey ? 10 : 1;
    const move = {
      ArrowDown: [far, 0], ArrowUp: [-far, 0], ArrowRight: [0, far], ArrowLeft: [0, -far],
      PageDown: [15, 0], PageUp: [-15, 0], End: [Infinity, 0], Home: [-Infinity, 0],
    }[event.key];
    if (!move || !row || event.altKey || event.metaKey) return;
    event.preventDefault();
    const visible = shown();
    select(visible[within(visible.indexOf(row) + move[0], visible.length)], column + move[1]);
    reveal();
    revealInWindow();
  });

  function filter() {
    const off = filters.filter((box) => !box.checked);
    for (const candidate of rows) candidate.hidden = off.some((box) => candidate.dataset[box.name] === box.value);
    grid.classList.toggle("squeezed", Boolean(byId("squeeze")?.checked));
    if (!row || row.hidden) select(shown()[0] ?? null, column);
    byId("no-rows").hidden = Boolean(row);
    byId("candidates").hidden = !row;
    if (row) reveal();
  }

  for (const link of document.querySelectorAll("a[data-step]")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const replay = byId(link.hash.slice(1));
      for (const box of filters) box.checked ||= replay.dataset[box.name] === box.value;
      filter();
      select(replay, columns.findIndex((step) => step.textContent === link.dataset.step));
      byId("candidates").scrollIntoView();
      grid.focus({ preventScroll: true });
      reveal();
      revealInWindow();
    });
  }

  document.querySelector(".filters").addEventListener("change", filter);
  // A browser may restore the boxes as they were before a reload.
  addEventListener("pageshow", filter);
  filter();
}

if (byId("grid")) explore(byId("grid"));
