"""Select-all should clear every box once the unlocked ones are ticked. The ticks are made in a loop over zip()."""

import os

from web import html

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {}


def handle(state, method, path, data, cookies):
    return html(
        "Files",
        """<input type=checkbox id=all><table>
<tr><td><input type=checkbox id=a class=locked><tr><td><input type=checkbox id=b class=locked>
<tr><td><input type=checkbox id=c><tr><td><input type=checkbox id=d></table>""",
        """
$('#all').onclick = () => {
  const boxes = [...document.querySelectorAll('td input')], free = boxes.filter(box => !box.className);
  if (%s.every(box => box.checked)) boxes.forEach(box => box.checked = false);
  else free.forEach(box => box.checked = true);
}"""
        % ("free" if FIXED else "boxes"),
    )
