"""For each oracle, a scenario in which fewer steps give the same value with no bug involved."""

import json

import pytest

from tests.project import OPEN

PAGE = """<!doctype html><link rel="icon" href="data:,">
<section><ul></ul></section> <p id="aside"></p> <div><p id="done" hidden>Done</p></div>
<input id="name"> <input id="quiet" type="checkbox">
<button id="add">1</button> <button id="tick">2</button> <button id="hide">3</button> <button id="help">4</button>
<button id="finish">5</button> <button id="buy">6</button> <button id="track">7</button>
<button id="send">8</button> <button id="slow">9</button> <button id="more">10</button> <button id="inner" hidden>11</button>
<button id="put-mug">12</button> <button id="put-pot">13</button>
<script>
  const fixed = __FIXED__, one = (selector) => document.querySelector(selector);
  const on = (id, act) => one(`#${id}`).onclick = act;
  const post = (path, data) => fetch(path, {method: "POST", body: JSON.stringify(data ?? {})});
  on("add", () => one("ul").insertAdjacentHTML("beforeend", "<li><input type=checkbox>Milk</li>"));
  const put = () => {
    if (!fixed) one("ul").innerHTML = "";
    if (one("#name").value) one("ul").innerHTML += "<li>Thing</li>";
    one("#name").value = "";
  };
  on("put-mug", put), on("put-pot", put);
  on("tick", () => one("li input").checked = true);
  on("hide", () => fixed && one("li:has(:checked)")?.remove());
  on("help", () => one("#aside").textContent += "?");
  on("finish", () => fixed && one("#name").value && (one("#done").hidden = false, location.hash = "done", post("/api/seen")));
  on("buy", () => post("/api/cart/items"));
  on("track", () => fixed && one("#quiet").checked || post("/api/seen"));
  on("send", () => post("/api/people", {name: one("#name").value}));
  on("slow", () => fixed || setTimeout(() => null.x, 1600));
  on("more", () => one("#inner").hidden = false);
</script>"""
OTHERS = {
    "name": {"kind": "fill", "selector": "#name", "value": "Zoë"},
    "name2": {"kind": "fill", "selector": "#name", "value": "Bo"},
    "quiet": {"kind": "check", "selector": "#quiet"},
    "wait": {"kind": "wait", "ms": 2500},
}
SEEN = {"id": "request-count", "url": "/api/seen"}
LIST = "help add tick hide help2 help3", "add tick hide"
FORM = "help name finish", "name finish"
CASES = {
    "dom-count": (*LIST, {"id": "dom-count", "selector": "li", "expect": 0}),
    "one replaces another": (
        "name put-mug help name2 put-pot",
        "name put-mug name2 put-pot",
        {"id": "dom-count", "selector": "li", "expect": 2},
    ),
    "dom-text": (*LIST, {"id": "dom-text", "selector": "ul", "expect": ""}),
    "dom-visible": (*FORM, {"id": "dom-visible", "selector": "#done"}),
    "url": (*FORM, {"id": "url", "expect": "/#done"}),
    "json": (
        "buy help buy2",
        "buy buy2",
        {"id": "json", "request": {"path": "/api/cart"}, "pointer": "/n", "expect": 2},
    ),
    "too few requests": ("name finish help", "name finish help", SEEN | {"expect": 1}),
    "too many requests": ("help quiet track", "quiet track", SEEN | {"expect": 0}),
    "a refusal": ("name help send", "name send", {"id": "no-errors"}),
    "a late error": ("slow more inner wait", "slow wait", {"id": "no-errors"}),
}
QUICK = ("one replaces another", "a refusal")


def step(name):
    return {"id": name, **OTHERS.get(name, {"kind": "click", "selector": f"#{name.rstrip('23')}"})}


@pytest.mark.parametrize(
    "case", [one if one in QUICK else pytest.param(one, marks=pytest.mark.slow) for one in CASES]
)
def test_the_result_passes_once_the_app_is_fixed(served, app, case):
    def people(handler):
        name = json.loads(handler.body)["name"]
        handler.answer(201 if name and (name.isascii() or app.fixed) else 422)

    app.routes |= {
        "GET /": PAGE,
        "POST /api/seen": {"ok": True},
        "POST /api/people": people,
        "POST /api/cart/items": app.save,
        "GET /api/cart": lambda one: one.answer(200, {"n": len(app.records[: 9 if app.fixed else 1])}),
    }
    names, kept, oracle = CASES[case]
    served.scenario(steps=[OPEN, *map(step, names.split())], oracle=oracle, budget={"stepTimeoutMs": 5000})
    served.minimize()
    assert served.report()["keptStepIds"] == ["open", *kept.split()]
    app.fixed = True
    assert served.pytest(*served.emitted(), "-p", "no:reproseed").outcomes == {"passed": 1}
