const $ = (selector) => document.querySelector(selector);
const nextTask = () => new Promise((resolve) => setTimeout(resolve));
const amounts = [];
let total = null;

$("#rename").onclick = () => ($("h1").textContent = $("#name").value);
$("#dark").onchange = () => (document.body.className = $("#dark").checked ? "dark" : "");
$("#comment").oninput = () => ($("#left").textContent = `${40 - $("#comment").value.length} left`);

$("#add").onclick = () => {
  const expense = document.createElement("li");
  expense.textContent = `${$("#item").value}: ${$("#amount").value}`;
  $("#expenses").append(expense);
  amounts.push(Number($("#amount").value));
};

// In slices, to keep the page responsive.
async function addUp() {
  total = null;
  for (let slice = 0; slice < 3; slice++) {
    crunch(20 * config.roundsPerMs);
    await nextTask();
  }
  total = amounts.reduce((sum, amount) => sum + amount, 0);
}

function showReport() {
  $("#report").textContent = `Total: ${total}`;
}

$("#build").onclick = () => {
  $("#report").textContent = "Building…";
  if (config.fixed) {
    addUp().then(showReport);
  } else {
    setTimeout(showReport, 190);
    addUp();
  }
};
