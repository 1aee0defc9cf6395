$("#show").onclick = async () => {
  const [titles, { goal }] = await Promise.all([api("shelf"), api("profile")]);
  $("#progress").textContent = `${titles.length} of ${goal} books`;
};
$("#show").disabled = false;
