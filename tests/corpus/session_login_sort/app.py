"""The saved 'newest first' sort preference is ignored by the orders page. Login in a session fixture (storage_state)."""

import os

from web import html, redirect

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {"sort": "Oldest first", "sig": ""}


NAV = '<nav><a href="/">Orders</a> <a href="/prefs">Preferences</a> <a href="/profile">Profile</a></nav>'


def handle(s, method, path, d, cookies):
    if path == "/login":
        if method == "POST":
            return redirect("/", Set_Cookie="sid=dummy-session")
        return html(
            "Sign in",
            "<form method=post><label>User <input name=u></label><label>Password <input type=password name=p></label><button>Sign in</button></form>",
        )
    if "sid" not in cookies:
        return redirect("/login")
    if method == "POST":
        s.update(d)
        return redirect(path + "?ok=1")
    ok = "<p role=status>Saved</p>" * ("ok" in d)
    if path == "/prefs":
        return html(
            "Preferences",
            f"{NAV}{ok}<form method=post><label>Order list <select name=sort><option>Oldest first<option>Newest first</select></label><button>Save preferences</button></form>",
        )
    if path == "/profile":
        return html(
            "Profile",
            f"{NAV}{ok}<form method=post><label>Signature <input name=sig></label><button>Save profile</button></form>",
        )
    orders = sorted([1001, 1002, 1003], reverse=FIXED and s["sort"] == "Newest first")
    return html(
        "Orders", NAV + "<main><h1>Orders</h1><ul>" + "".join(f"<li>#{o}" for o in orders) + "</ul></main>"
    )
