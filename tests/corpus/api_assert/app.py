"""A default score is not stored. The failing assert reads the API, not the page."""

import os

from web import html

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {}


def handle(state, method, path, data, cookies):
    if path == "/row":
        if method == "POST":
            state["score"] = 5 if FIXED else None
        return state
    return html(
        "Rows",
        "<input id=title><input id=colour><input id=note><button>Save</button><table><tbody></table>",
        """
$('button').onclick = async () => {
  const row = [...document.querySelectorAll('input')].map(field => field.value);
  await api('/row', {});
  $('tbody').innerHTML = '<tr>' + row.map(value => `<td>${value}.`).join('');
}""",
    )
