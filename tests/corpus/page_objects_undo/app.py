"""Undo after a delete does nothing; the test uses a page object."""

import os

from web import html

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {"notes": ["Welcome"], "trash": None}


def handle(s, method, path, d, cookies):
    if path == "/":
        return html(
            "Notes",
            """<header><label>Theme <select><option>Light<option>Dark</select></label><button onclick="$('#side').hidden=!$('#side').hidden">Sidebar</button></header><aside id=side>Tags</aside>
<main><label>New note <input id=t></label><button onclick="act('add',$('#t').value)">Add</button><ul id=l></ul></main><div id=toast hidden>Deleted <button onclick="act('undo')">Undo</button></div>""",
            """
async function load(){ $('#l').innerHTML = (await api('/api/notes')).map(t => `<li><span class=note>${t}</span><button aria-label="Delete ${t}" onclick="act('delete','${t}')">x</button></li>`).join('') }
async function act(a, t){ await api('/api/' + a, {t}); await load(); $('#toast').hidden = a != 'delete' }; load()""",
        )
    if path == "/api/add":
        s["notes"].append(d["t"])
    if path == "/api/delete":
        s["notes"].remove(d["t"])
        s["trash"] = d["t"]
    if path == "/api/undo" and FIXED:
        s["notes"].append(s["trash"])
    return s["notes"]
