"use strict";
// Text from the app reaches this script through attributes, and leaves it through textContent only.
const byId = (id) => document.getElementById(id);

byId("copy")?.addEventListener("click", async () => {
  let copied = true;
  try {
    await navigator.clipboard.writeText(byId("source").textContent);
  } catch {
    // There is no clipboard API on plain HTTP, as on many a CI server.
    getSelection().selectAllChildren(byId("source"));
    copied = document.execCommand("copy");
  }
  byId("copied").textContent = copied ? "Copied" : "Selected: copy it with the keyboard";
});

byId("enlarge")?.addEventListener("click", () => {
  const dialog = byId("enlarged");
  const { src, alt } = byId("enlarge").firstChild;
  if (!dialog.querySelector("img")) dialog.append(Object.assign(new Image(), { src, alt }));
  dialog.onclick = () => dialog.close();
  dialog.showModal();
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
  const shown = () => rows.filter((one) => !one.hidden);
  let row = null;
  let column = 0;

  function stepsOf(one) {
    const runs = one.dataset.runs.split(" ").filter(Boolean).map((run) => run.split("+").map(Number));
    return new Set(runs.flatMap(([first, length]) => Array.from({ length }, (_, n) => first + n)));
  }

  function describe() {
    const steps = stepsOf(row);
    const absent = columns.filter((_, n) => !steps.has(n)).map((one) => one.textContent);
    const more = absent.length > 8 ? ` and ${absent.length - 8} more` : "";
    const without = absent.length ? `, without ${absent.slice(0, 8).join(", ")}${more}` : "";
    const step = columns[column];
    byId("detail").className = `card detail ${[...row.classList].find((name) => name.startsWith("is-"))}`;
    byId("detail-title").textContent = row.dataset.title;
    byId("detail-showing").textContent = `${row.dataset.phase}: ${row.dataset.showing}`;
    byId("detail-text").textContent = row.dataset.detail;
    byId("detail-steps").textContent = `${steps.size} of ${columns.length} steps${without}.`;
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
    const [cell, frame] = [cursor, grid].map((one) => one.getBoundingClientRect());
    const top = grid.querySelector(".head").getBoundingClientRect().bottom;
    const left = row.querySelector(".about").getBoundingClientRect().right;
    grid.scrollTop += Math.min(0, cell.top - top) + Math.max(0, cell.bottom + 4 - frame.top - grid.clientHeight);
    grid.scrollLeft += Math.min(0, cell.left - left) + Math.max(0, cell.right + 4 - frame.left - grid.clientWidth);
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
  });

  function filter() {
    const off = filters.filter((one) => !one.checked);
    for (const one of rows) one.hidden = off.some((box) => one.dataset[box.name] === box.value);
    grid.classList.toggle("squeezed", Boolean(byId("squeeze")?.checked));
    if (!row || row.hidden) select(shown()[0] ?? null, column);
  }

  document.querySelector(".filters").addEventListener("change", filter);
  // A browser may restore the boxes as they were before a reload.
  addEventListener("pageshow", filter);
  filter();
}

if (byId("grid")) explore(byId("grid"));
