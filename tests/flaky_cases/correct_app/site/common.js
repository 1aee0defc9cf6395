const $ = (selector) => document.querySelector(selector);

async function api(path, body) {
  const response = await fetch(`/api/${path}`, body && { method: "POST", body: JSON.stringify(body) });
  return response.json();
}

function showTitles(list, titles, verb, onClick) {
  list.replaceChildren();
  for (const title of titles) {
    const item = list.appendChild(document.createElement("li"));
    item.appendChild(document.createElement("span")).textContent = title;
    const button = item.appendChild(document.createElement("button"));
    button.textContent = verb;
    button.ariaLabel = `${verb} ${title}`;
    button.onclick = () => onClick(title);
  }
}
