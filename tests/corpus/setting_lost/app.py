"""The time zone is not saved, so it is lost after navigating back to the settings."""

import os

from web import html, redirect

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {"name": "Ann", "tz": "UTC", "digest": False}


NAV = '<nav><a href="/">Home</a> <a href="/settings">Settings</a> <a href="/help">Help</a></nav>'


def handle(s, method, path, d, cookies):
    if path == "/":
        return html("Home", f"{NAV}<h1>Hello {s['name']}</h1>")
    if path == "/help":
        return html("Help", f"{NAV}<h1>Help</h1>")
    if path == "/settings" and method == "POST":
        s["name"], s["digest"] = d["name"], "digest" in d
        if FIXED:
            s["tz"] = d["tz"]
        return redirect("/settings?saved=1")
    if path == "/settings":
        zones = "".join(
            f"<option {'selected' * (z == s['tz'])}>{z}" for z in ["UTC", "Europe/Berlin", "Asia/Tokyo"]
        )
        return html(
            "Settings",
            f"""{NAV}<main><h1>Settings</h1>{"<p role=status>Saved</p>" * ("saved" in d)}<form method=post>
<div><label for=n>Display name</label><input id=n name=name value="{s["name"]}"></div>
<div><label for=z>Time zone</label><select id=z name=tz>{zones}</select></div>
<div><label><input type=checkbox name=digest {"checked" * s["digest"]}> Weekly digest</label></div><button>Save</button></form></main>""",
        )
