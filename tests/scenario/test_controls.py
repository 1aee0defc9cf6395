"""What a scenario needs in order to be verified: a good build, or a crash."""

import json

import pytest

from tests.project import EMAIL, NOTE, ONE_RECORD, OPEN

PAGE = """<!doctype html><link rel="icon" href="data:,">
<ul></ul> <input id="name"> <input id="email"> <input id="note">
<button id="put">1</button> <button id="save">2</button> <button id="erase">3</button>
<button id="send">4</button> <button id="slow">5</button> <button id="more">6</button>
<button id="inner" hidden>7</button>
<script>
  const fixed = __FIXED__, one = (selector) => document.querySelector(selector);
  const on = (id, act) => one(`#${id}`).onclick = act;
  const post = (path, data) => fetch(path, {method: "POST", body: JSON.stringify(data ?? {})});
  on("put", () => {
    if (!fixed) one("ul").innerHTML = "";
    one("ul").innerHTML += "<li>Thing</li>";
  });
  let saved;
  on("save", () => saved = post("/api/records", {email: one("#email").value}));
  on("erase", () => saved.then(() => post("/api/erase")));
  on("send", async () => {
    const reply = await (await post("/api/people", {name: one("#name").value})).json();
    if (reply.do === "throw") null.x;
    if (reply.do === "log") console.error("Odd reply");
  });
  on("slow", () => fixed || setTimeout(() => null.x, 1600));
  on("more", () => one("#inner").hidden = false);
</script>"""
OTHERS = {
    "email": EMAIL,
    "note": NOTE,
    "name": {"kind": "fill", "selector": "#name", "value": "Ann"},
    "wait": {"kind": "wait", "ms": 2500},
}
NO_ERRORS = {"id": "no-errors"}
VERIFIED = "verified-one-minimal"


def step(name):
    return {"id": name, **OTHERS.get(name, {"kind": "click", "selector": f"#{name.rstrip('2')}"})}


def serve_page(app):
    def erase(handler):
        if app.fixed:
            app.records.clear()
        handler.answer(204)

    app.routes |= {"GET /": PAGE, "POST /api/erase": erase}


@pytest.fixture
def minimize(served, app):
    def run(names, oracle, *flags):
        serve_page(app)
        steps = [OPEN, *map(step, names.split())]
        served.scenario(steps=steps, oracle=oracle, budget={"stepTimeoutMs": 5000})
        served.minimize(*flags)
        status, kept = served.result()
        return status, " ".join(kept[1:])

    return run


def assert_red_then_green(served, app):
    assert served.pytest(*served.emitted()).outcomes == {"failed": 1}
    app.fixed = True
    assert served.pytest(*served.emitted()).outcomes == {"passed": 1}


# In each, fewer steps give the same value with no bug involved.
TRAPS = [
    pytest.param("email save erase", ONE_RECORD | {"expect": 0}, id="a broken delete"),
    pytest.param("put put2", {"id": "dom-count", "selector": "li", "expect": 2}, id="one replaces another"),
]


@pytest.mark.parametrize(("names", "oracle"), TRAPS)
def test_with_no_good_build_every_action_stays(served, app, minimize, names, oracle):
    assert minimize(f"note {names}", oracle) == ("unconfirmed", f"note {names}")
    assert len(served.report()["shortestStepIds"]) == len(names.split())
    assert_red_then_green(served, app)


@pytest.mark.parametrize(("names", "oracle"), TRAPS)
def test_with_a_good_build_only_the_decoy_goes(served, app, other, minimize, names, oracle):
    serve_page(other)
    other.fixed = True
    there = " ".join(f"{name}={value}" for name, value in other.env.items())
    assert minimize(f"note {names}", oracle, f"--reproseed-control={there} pytest {{}}") == (VERIFIED, names)
    assert_red_then_green(served, app)


@pytest.mark.parametrize(
    ("answer", "is_crash"),
    [
        pytest.param((500, {}), True, id="5xx"),
        pytest.param((200, {"do": "throw"}), True, id="uncaught"),
        pytest.param((422, {}), False, id="4xx"),
        pytest.param((200, {"do": "log"}), False, id="console.error"),
    ],
)
def test_only_a_crash_needs_no_good_build(served, app, minimize, answer, is_crash):
    """The fixed app refuses a form with no name, so a test that has lost that step must allow a 4xx."""

    def people(handler):
        fixed = (201 if json.loads(handler.body)["name"] else 422, {})
        handler.answer(*(fixed if app.fixed else answer))

    app.routes["POST /api/people"] = people
    result = minimize("name send", NO_ERRORS)
    assert result == ((VERIFIED, "send") if is_crash else ("unconfirmed", "name send"))
    assert served.report()["control"] == ("crash" if is_crash else "none")
    assert_red_then_green(served, app)


def test_fewer_steps_may_not_reach_a_crash_with_another_reply(served, app, minimize):
    def people(handler):
        if not json.loads(handler.body)["name"]:
            handler.answer(500, {"error": "name is null"})
        else:
            handler.answer(*((201, {}) if app.fixed else (500, {"error": "table is locked"})))

    app.routes["POST /api/people"] = people
    assert minimize("note name send", NO_ERRORS) == (VERIFIED, "name send")
    assert_red_then_green(served, app)


@pytest.mark.slow
def test_a_step_that_breaks_does_not_stand_in_for_the_wait_before_a_late_crash(served, app, minimize):
    assert minimize("slow more inner wait", NO_ERRORS) == (VERIFIED, "slow wait")
    assert_red_then_green(served, app)
