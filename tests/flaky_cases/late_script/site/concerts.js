document.querySelector("#filter").oninput = (event) => {
  for (const concert of document.querySelectorAll("li")) {
    concert.hidden = !concert.textContent.toLowerCase().includes(event.target.value);
  }
};

for (const button of document.querySelectorAll("li button")) {
  button.onclick = () => {
    button.ariaPressed = String(button.ariaPressed === "false");
    const count = document.querySelectorAll("[aria-pressed=true]").length;
    document.querySelector("#following").textContent = `Following ${count}`;
  };
}
