"""An archived project stays in the list. Session server, state NOT reset, fixed name."""

import os

from web import html, redirect

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {"projects": {}}


def handle(s, method, path, d, cookies):
    p = s["projects"]
    if path == "/new":
        p[d["name"]] = {"archived": False, "about": ""}
        return redirect("/project?name=" + d["name"])
    if path == "/project":
        x = p[d["name"]]
        if method == "POST":
            x.update({"archived": True} if "archive" in d else {"about": d.get("about", "")})
            return redirect("/project?name=" + d["name"])
        hidden = f"<input type=hidden name=name value={d['name']}>"
        return html(
            "Project",
            f"""<nav><a href=/>All projects</a></nav><main><h1>{d["name"]}</h1><p id=about>{x["about"]}</p>{"<p role=status>Archived</p>" * x["archived"]}
<form method=post action=/project>{hidden}<label>Description <input name=about></label><button>Save</button></form>
<form method=post action=/project>{hidden}<button name=archive value=1>Archive</button></form></main>""",
        )
    items = "".join(f"<li><a href='/project?name={n}'>{n}</a>" for n in p if not (FIXED and p[n]["archived"]))
    return html(
        "Projects",
        f"<main><h1>Projects</h1><ul>{items}</ul><form method=post action=/new><label>Project name <input name=name></label><button>Create</button></form></main>",
    )
