"""Customer search is case-sensitive; the customers are created by API calls in the test's body."""

import os

from web import html

FIXED = os.environ.get("FIXED") == "1"


def new_state():
    return {"customers": []}


def handle(s, method, path, d, cookies):
    if path == "/api/customers":
        s["customers"].append(d)
        return 201, {}, {"id": len(s["customers"])}
    q = d.get("q", "")
    rows = [c for c in s["customers"] if (q.lower() in c["name"].lower() if FIXED else q in c["name"])]
    return html(
        "CRM",
        f"""<header><button onclick="this.textContent='Compact'">Comfortable</button></header><main><h1>Customers</h1>
<form><label>Search <input name=q value="{q}"></label></form><table><tbody>{"".join(f"<tr><td>{c['name']}<td>{c['city']}" for c in rows)}</tbody></table></main>""",
    )
