"""Every kind of step and oracle in a real browser, replayed and as an emitted test."""

import re
from dataclasses import replace

import pytest

from pytest_reproseed.browser.liveness import Liveness
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.scenario.emitter import as_test
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scenario.replay import Plan, Player
from pytest_reproseed.subject.protocol import ReplayOptions, Style, Waiting
from tests.project import OPEN, SHORTEST

HEAD = """<!doctype html><link rel="icon" href="data:,">
<script>const log = (text) => localStorage.log = (localStorage.log ?? "") + `${text}; `</script>"""
CONTROLS = """
<input id="keys" onkeydown="log(event.key)"> <input id="tick" type="checkbox" onchange="log(this.checked)">
<select id="size" multiple onchange="log([...this.selectedOptions].map((option) => option.value))">
  <option value="s">Small</option><option value="m">Medium</option><option value="l">Large</option>
</select>
<b id="tip" onmouseenter="log('over')">?</b> <b id="twice" ondblclick="log('twice')">2</b>
<b id="menu" oncontextmenu="log(`menu ${event.shiftKey}`); return false">3</b>
<input id="file" type="file" hidden onchange="log(`${this.files[0].name} ${this.files[0].size}`)">
<button id="ask" onclick="log(confirm('Sure?')); log(prompt('Name?')); log(confirm('Really?'))">Ask</button>
<button id="soon" onclick="setTimeout(() => this.outerHTML = '<i>a</i><i>b</i>', 150)">Soon</button>
<iframe id="outer" src="/outer"></iframe> <a id="popup" href="/inner" target="_blank">Popup</a>
<a id="away" href="/inner?n=1">Away</a>
"""
INNER = """<input id="deep" oninput="log(this.value)">"""
EVERY_ACTION = [
    OPEN,
    {"kind": "type", "selector": "#keys", "value": "ab"},
    {"kind": "type", "value": "c"},
    {"kind": "press", "key": "Escape"},
    {"kind": "press", "selector": "#keys", "key": "Enter"},
    {"kind": "check", "selector": "#tick"},
    {"kind": "uncheck", "selector": "#tick"},
    {"kind": "select", "selector": "#size", "value": "Medium"},
    {"kind": "select", "selector": "#size", "value": ["s", "Large"]},
    {"kind": "hover", "selector": "#tip"},
    {"kind": "dblclick", "selector": "#twice"},
    {"kind": "click", "selector": "#menu", "button": "right", "modifiers": ["Shift"]},
    {"kind": "upload", "selector": "#file", "files": "files/注文.txt"},
    {"kind": "dialog", "accept": False},
    {"kind": "dialog", "value": {"env": "NICKNAME"}},
    {"kind": "click", "selector": "#ask"},
    {"kind": "click", "selector": "#soon"},
    {"kind": "waitFor", "selector": "#soon", "state": "detached"},
    {"kind": "waitFor", "selector": "i"},
    {"kind": "fill", "frame": ["#outer", "iframe"], "selector": "#deep", "value": "nested"},
    {"kind": "goto", "frame": "#outer", "path": "/inner"},
    {"kind": "fill", "frame": "#outer", "selector": "#deep", "value": "framed"},
    {"kind": "click", "selector": "#away"},
    {"kind": "waitFor", "url": "/inner?n=*"},
    {"kind": "back"},
    {"kind": "reload"},
    {"kind": "click", "selector": "#popup"},
    {"kind": "fill", "page": 2, "selector": "#deep", "value": "popup"},
    {"kind": "goto", "page": 3, "path": "/log"},
    {"kind": "waitFor", "page": 3, "selector": "text=popup;"},
]
LOG = (
    "a; b; c; Escape; Enter; true; false; m; s,l; over; twice; menu true; 注文.txt 5; false; Bo; false; "
    "nested; framed; popup;"
)


@pytest.fixture
def loaded(project):
    return lambda **changes: load(project.scenario(**changes), "s.json")


@pytest.fixture
def play(app, page, reproseed_network):
    def whole(file, **options):
        plan = replace(Plan.whole(file, Liveness()), options=ReplayOptions(**options))
        return Player(plan, client, tab, reproseed_network).play()

    client = App(Origin.of_app(app.origin, "origin"), app.app_id, "", {})
    reproseed_network.app = client.address
    with page.context.browser.new_context() as context:
        tab = context.new_page()
        yield whole


def test_every_action_does_the_same_in_a_replay_and_in_an_emitted_test(
    play, loaded, served, app, monkeypatch
):
    log = "<p></p><script>setInterval(() => document.querySelector('p').textContent = localStorage.log, 20)</script>"
    pages = {"/": CONTROLS, "/outer": '<iframe src="/inner"></iframe>', "/inner": INNER, "/log": log}
    app.routes |= {f"GET {path}": HEAD + body for path, body in pages.items()}
    served.write("files/注文.txt", "12345")
    monkeypatch.setenv("NICKNAME", "Bo")
    file = loaded(steps=EVERY_ACTION, oracle={"id": "dom-text", "page": 3, "selector": "p", "expect": LOG})
    replay = play(file)
    assert (replay.outcome.detail, replay.details.actual) == ("", LOG)
    served.write("test_all.py", as_test(file, file.scenario.steps, Style(standalone=True)).encode())
    assert served.pytest("test_all.py", "-p", "no:reproseed").outcomes == {"passed": 1}


SHOWN = """<li>a</li><li hidden>b</li><li>c</li> <p hidden>no</p> <iframe srcdoc="<li>d</li>"></iframe>
<script>document.cookie = "user=ann"; fetch("/api/cart"); fetch("/api/cart"); history.replaceState(0, "", "/注文/17?a=b#c")</script>"""
CART = {"items": [{"a/b": {"~": 1.5}}], "open": True, "note": None, "count": "1"}


def of_cart(pointer):
    return {"id": "json", "request": {"path": "/api/cart"}, "pointer": pointer}


READINGS = [
    ({"id": "dom-count", "selector": "li"}, 3, 2, "DOM_COUNT_MISMATCH (selector=li, expect=2, actual=3)"),
    ({"id": "dom-count", "selector": "li", "frame": "iframe"}, 1, 0, "actual=1"),
    ({"id": "dom-visible", "selector": "li"}, True, False, "VISIBILITY_MISMATCH"),
    ({"id": "dom-visible", "selector": "p"}, False, True, "actual=false"),
    ({"id": "dom-visible", "selector": "#absent"}, False, True, "actual=false"),
    ({"id": "url"}, "/注文/17?a=b#c", "/注文/17", "URL_MISMATCH (expect=/注文/17, actual=/注文/<ID>?a=b#c)"),
    ({"id": "url"}, "/注文/*?a=*#c", "/*", "URL_MISMATCH"),
    (of_cart("/items/0/a~1b/~0"), 1.5, 2, "expect=2, actual=1.5"),
    (of_cart("/items"), CART["items"], [], "JSON_MISMATCH"),
    (of_cart("/open"), True, False, "actual=true"),
    (of_cart("/note"), None, "", "actual=null"),
    (of_cart("/count"), "1", 1, "expect=1, actual=1"),
    (of_cart("/items/1"), "<missing>", None, "actual=<missing>"),
    ({"id": "request-count", "url": "/api/cart", "method": "get"}, 2, 1, "TOO_MANY_REQUESTS"),
    ({"id": "request-count", "urlIncludes": "cart", "method": "POST"}, 0, 1, "TOO_FEW_REQUESTS"),
]


def test_each_oracle_agrees_with_its_assertion_and_its_defect_form(play, loaded, app):
    app.routes["GET /"] = HEAD + SHOWN
    app.routes["GET /api/cart"] = lambda sent: sent.answer(
        200 if sent.headers["cookie"] == "user=ann" else 401, CART
    )
    steps = [OPEN]
    for oracle, right, wrong, said in READINGS:
        good_file = loaded(steps=steps, oracle=oracle | {"expect": right})
        steps = [{"kind": "wait", "ms": 0}]
        bad_file = loaded(steps=steps, oracle=oracle | {"expect": wrong})
        passing, failing = play(good_file), play(bad_file)
        assert passing.outcome.verdict is Verdict.PASSED, (oracle, passing.outcome)
        assert said in str(failing.outcome.signature)
        names = {"actual": failing.details.actual, "re": re}
        good, bad = good_file.scenario.oracle, bad_file.scenario.oracle
        assert eval(good.assertion(), names)
        assert not eval(bad.assertion(), names)
        assert eval(bad.defect(failing.details.actual), names)
        assert not eval(bad.defect(failing.details.actual), names | {"actual": wrong})


def test_a_click_on_a_covered_element_gives_up_once_the_page_is_at_rest(play, loaded, app):
    app.routes["GET /"] = HEAD + "<button>Go</button><b style='position: fixed; inset: 0'></b>"
    steps = [OPEN, {"kind": "click", "selector": "button"}]
    file = loaded(steps=steps, oracle={"id": "no-errors"}, budget={"stepTimeoutMs": 3_000_000})
    outcome = play(file, waiting=Waiting.UNTIL_IDLE).outcome
    assert (outcome.verdict, outcome.index, outcome.obstructed) == (Verdict.BROKEN, 1, True)


def test_a_frame_that_is_not_there_is_not_an_empty_one(play, loaded):
    oracle = {"id": "dom-count", "selector": "li", "frame": "#absent", "expect": 0}
    replay = play(loaded(steps=[{"kind": "wait", "ms": 0}], oracle=oracle, budget={"stepTimeoutMs": 50}))
    assert replay.outcome.verdict is Verdict.BROKEN


FORM = """<form method="post" action="/order" onsubmit="if (__FIXED__) this.lastChild.disabled = true"><input id="note" name="note"><button id="go">Go</button></form>"""
GO = {"kind": "click", "selector": "#go"}
HOLD = {"id": "hold", "kind": "delay", "method": "POST", "url": "/order", "ms": 1500}
GAP = {"id": "gap", "kind": "wait", "ms": 100}
ONE_ORDER = {"id": "request-count", "method": "POST", "url": "/order", "expect": 1}


@pytest.fixture
def classic(app):
    app.routes |= {"GET /": HEAD + FORM, "GET /done": HEAD + "Thanks"}
    app.routes["POST /order"] = lambda handler: handler.answer(303, location="/done")


@pytest.mark.parametrize(("between", "skips"), [([], False), ([GAP], True)], ids=["at once", "skipped time"])
def test_a_second_click_lands_while_the_next_page_is_held(play, loaded, app, classic, between, skips):
    file = loaded(steps=[OPEN, HOLD, GO, *between, GO | {"id": "again"}], oracle=ONE_ORDER)
    replay = play(file, skips_time=skips)
    assert (len(app.seen("POST /order")), replay.details.landed, replay.route) == (2, {"again"}, "/done")


def test_two_bare_clicks_on_next_are_one_on_each_page(play, loaded, app, classic):
    app.routes["POST /order"] = lambda handler: (
        app.stopped.wait(0.3),
        handler.answer(200, HEAD + FORM.replace("/order", "/last")),
    )
    app.routes["POST /last"] = HEAD
    play(loaded(steps=[OPEN, HOLD | {"url": "/other"}, GO, GO], oracle=ONE_ORDER))
    assert [str(sent) for sent in app.seen("POST")] == ["POST /order", "POST /last"]


@pytest.mark.filterwarnings("ignore:The page was still busy")
def test_the_steps_go_on_after_a_click_whose_page_never_comes(play, loaded, app, classic, monkeypatch):
    monkeypatch.setattr("pytest_reproseed.runtime.network.PATIENCE_SECONDS", 0.1)
    app.routes["POST /order"] = lambda handler: app.stopped.wait()
    steps = [OPEN, GO | {"id": "go"}, {"kind": "goto", "path": "/done"}]
    file = loaded(steps=steps, oracle=ONE_ORDER, budget={"stepTimeoutMs": 2000})
    replay = play(file)
    assert (replay.outcome.verdict, replay.details.unanswered, replay.route) == (
        Verdict.PASSED,
        {"go"},
        "/done",
    )
    source = as_test(file, file.scenario.steps, Style(), unanswered=replay.details.unanswered)
    assert 'page.locator("#go").click(no_wait_after=True)\n    reproseed_network.settle()' in source


def test_an_expected_text_that_yaml_may_have_cut_is_doubted(play, loaded, app):
    app.routes["GET /"] = HEAD + "<p>Tagged #urgent</p>"
    replay = play(loaded(steps=[OPEN], oracle={"id": "dom-text", "selector": "p", "expect": "Tagged"}))
    assert "need quotes" in replay.details.doubt


@pytest.mark.slow
def test_a_double_submit_of_a_classic_form_is_minimized(served, app, classic):
    note = {"id": "note", "kind": "fill", "selector": "#note", "value": "x"}
    steps = [OPEN, note, HOLD, GO | {"id": "go"}, GAP, GO | {"id": "again"}]
    served.scenario(steps=steps, oracle=ONE_ORDER, budget={"stepTimeoutMs": 2500})
    # Without the hold the form is gone before the second click, so this build offers no control.
    served.minimize(SHORTEST)
    report = served.report()
    assert (report["status"], report["keptStepIds"]) == ("unconfirmed", ["open", "hold", "go", "again"])
    app.fixed = True
    assert served.pytest(*served.emitted()).outcomes == {"passed": 1}


NOISY = """<button id="log" onclick="console.error('Bad', Date.now())">1</button>
<button id="late" onclick="setTimeout(() => null.x, 200)">2</button>
<button id="get" onclick="fetch('/api/orders/41?_=9')">3</button>"""


@pytest.mark.parametrize(
    ("button", "faults", "ignore", "said"),
    [
        ("#log", [], [], 'CONSOLE_ERROR (message="Bad <EPOCH>")'),
        ("#late", [], [], "PAGE_ERROR (message=\"TypeError: Cannot read properties of null (reading 'x')\")"),
        ("#get", [], ["other"], 'HTTP_ERROR (message="404 from GET /api/orders/<ID>")'),
        ("#get", [], ["/api/orders"], "None"),
        ("#get", [{"kind": "fail", "urlIncludes": "_=9", "status": 503}], [], "None"),
    ],
)
def test_no_errors_fails_on_an_anomaly_of_the_app(play, loaded, app, button, faults, ignore, said):
    app.routes["GET /"] = HEAD + NOISY
    steps = [OPEN, *faults, {"kind": "click", "selector": button}]
    replay = play(loaded(steps=steps, oracle={"id": "no-errors", "ignore": ignore}))
    assert (str(replay.outcome.signature), replay.outcome.detail) == (said, "")


def test_an_error_page_is_an_anomaly_and_ends_the_replay_at_its_step(play, loaded, app):
    steps = [OPEN, {"kind": "goto", "path": "/gone"}, OPEN | {"id": "x"}]
    replay = play(loaded(steps=steps, oracle={"id": "no-errors"}))
    assert (replay.outcome.signature.code, replay.outcome.at, replay.details.breakage) == (
        "HTTP_ERROR",
        1,
        None,
    )
    assert len(app.seen("GET /")) == 2
