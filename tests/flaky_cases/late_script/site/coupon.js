const apply = document.querySelector("#apply");
apply.onclick = () => {
  const valid = document.querySelector("#coupon").value === "EARLYBIRD";
  document.querySelector("#total").textContent = valid ? "60.00" : "80.00";
};
apply.disabled = false;
