let latestSearch = 0;

$("#search").oninput = async () => {
  const thisSearch = ++latestSearch;
  $("#results").ariaBusy = "true";
  const titles = await api(`search?q=${encodeURIComponent($("#search").value)}`);
  if (thisSearch !== latestSearch) return;
  showTitles($("#results"), titles, "Add", (title) => syncShelf("shelf/add", { title }));
  $("#results").ariaBusy = "false";
};
$("#search").disabled = false;
