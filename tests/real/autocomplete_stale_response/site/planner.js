const $ = (selector) => document.querySelector(selector);

$("#rename").onclick = () => ($("h1").textContent = $("#name").value);
$("#travellers").oninput = $("#rail").onchange = () => {
  const means = $("#rail").checked ? "rail" : "any means";
  $("#summary").textContent = `${$("#travellers").value} travelling by ${means}`;
};

let pending = 0;
async function findCities(query) {
  pending += 1;
  $("#searching").hidden = false;
  try {
    const response = await fetch(`/api/cities?q=${encodeURIComponent(query)}`);
    return await response.json();
  } finally {
    pending -= 1;
    $("#searching").hidden = pending === 0;
  }
}

new autoComplete({ selector: "#city", threshold: 2, data: { src: findCities } });

$("#city").addEventListener("selection", (event) => {
  const stop = document.createElement("li");
  stop.textContent = event.detail.selection.value;
  $("#stops").append(stop);
  $("#city").value = "";
});
