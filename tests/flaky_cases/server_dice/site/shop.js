const $ = (selector) => document.querySelector(selector);

$("#caption").oninput = $("#paper").onchange = () => {
  $("#preview").textContent = `${$("#caption").value || "Blank"} on ${$("#paper").value}`;
};

$("#order").onclick = async () => {
  const order = { coupon: $("#coupon").value, express: $("#express").checked };
  const response = await fetch("/api/orders", { method: "POST", body: JSON.stringify(order) });
  const { total } = await response.json();
  $("#receipt").textContent = `Charged ${total.toFixed(2)}`;
};
