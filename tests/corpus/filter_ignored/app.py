"""The status filter is ignored."""

import os

from web import html

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {
        "issues": [
            {"t": t, "open": True, "star": False} for t in ["Login broken", "Typo in footer", "Slow export"]
        ]
    }


def handle(s, method, path, d, cookies):
    if path == "/":
        return html(
            "Tracker",
            """<header><h1>Issues</h1><button onclick="document.body.classList.toggle('dark')">Dark mode</button></header>
<main><form id=f><label>Title <input id=t></label><button>Create</button></form>
<label>Status <select id=st onchange=load()><option>All<option>Open</select></label><ul id=l></ul><p role=status id=m></p></main>""",
            """
async function load(){ const r = await api('/api/issues?status=' + $('#st').value);
 $('#l').innerHTML = r.map(i => `<li><span class=title>${i.t}</span> <button aria-label="Star ${i.t}" aria-pressed=${i.star} onclick="act('star','${i.t}')">*</button> <button aria-label="Close ${i.t}" onclick="act('close','${i.t}')">x</button></li>`).join('') }
async function act(a, t){ await api('/api/' + a, {t}); await load(); $('#m').textContent = a + ': ' + t }
$('#f').onsubmit = e => { e.preventDefault(); act('create', $('#t').value); $('#t').value = '' }; load()""",
        )
    if path == "/api/issues":
        return [i for i in s["issues"] if i["open"] or not (FIXED and d.get("status") == "Open")]
    if path == "/api/create":
        s["issues"].append({"t": d["t"], "open": True, "star": False})
    for i in s["issues"]:
        if i["t"] == d.get("t"):
            if path == "/api/close":
                i["open"] = False
            if path == "/api/star":
                i["star"] = True
    return {}
