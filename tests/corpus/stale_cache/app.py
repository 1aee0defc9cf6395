"""The shop page is cached and not invalidated when a price is edited."""

import os

from web import html, redirect

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {"prices": {"Kettle": "40", "Mug": "8"}, "notes": {}, "cache": None}


NAV = '<nav><a href="/">Shop</a> <a href="/admin">Admin</a> <a href="/about">About</a></nav>'


def handle(s, method, path, d, cookies):
    if path == "/":
        s["cache"] = s["cache"] or "".join(
            f"<tr><td>{n}<td data-testid=price-{n}>${p}" for n, p in s["prices"].items()
        )
        return html("Shop", f"{NAV}<main><h1>Shop</h1><table>{s['cache']}</table></main>")
    if path == "/about":
        return html("About", f"{NAV}<h1>About us</h1>")
    if path == "/admin":
        return html(
            "Admin",
            NAV
            + "<h1>Admin</h1><ul>"
            + "".join(f"<li>{n} ${p} <a href='/edit?n={n}'>Edit {n}</a>" for n, p in s["prices"].items())
            + "</ul>",
        )
    if path == "/edit" and method == "POST":
        s["prices"][d["n"]], s["notes"][d["n"]] = d["price"], d.get("note")
        if FIXED:
            s["cache"] = None
        return redirect("/admin")
    if path == "/edit":
        return html(
            "Edit",
            f"{NAV}<form method=post action=/edit><input type=hidden name=n value={d['n']}><label>Price <input name=price value={s['prices'][d['n']]}></label><label>Internal note <input name=note></label><button>Save</button></form>",
        )
