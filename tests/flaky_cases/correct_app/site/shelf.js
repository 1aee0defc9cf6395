// The controls are disabled while a request is out, so changes cannot overtake one another.
async function syncShelf(path, body) {
  $("#controls").disabled = true;
  const titles = await api(path, body);
  showTitles($("#shelf"), titles, "Remove", (title) => syncShelf("shelf/remove", { title }));
  $("#controls").disabled = false;
}

syncShelf("shelf");
api("profile").then(({ name }) => ($("h1").textContent = `Reading list of ${name}`));
