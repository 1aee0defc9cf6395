"""With no good build, a scenario's emitted test still passes once the app is fixed."""

import pytest

from tests.project import EMAIL, NOTE, ONE_RECORD, OPEN, SAVE

SHOP = """<!doctype html>
<link rel="icon" href="data:,">
<input id="note"> <p id="total">0</p> <p id="aside"></p> <p id="result">None</p>
<button id="add">Add</button> <button id="coupon">Coupon</button> <button id="help">Help</button>
<button id="find">Find</button> <button id="late" hidden>Late</button>
<button id="send">Send</button>
<script>
  const fixed = __FIXED__;
  const field = (id) => document.getElementById(id);
  const show = (id, text) => field(id).textContent = text;
  let sent = false;
  field("add").onclick = () => show("total", "10");
  field("coupon").onclick = () => fixed && show("total", "8");
  field("help").onclick = () => show("aside", "Ask us");
  field("find").onclick = () => (show("result", "Busy"), setTimeout(() => fixed && show("result", "Found"), 1000));
  field("late").onclick = () => show("result", fixed ? "Right" : "Wrong");
  field("send").onclick = async () => {
    if (sent && !fixed) return;
    sent = true;
    show("result", (await fetch("/api/records", {method: "POST", body: "{}"})).ok ? "Saved" : "Refused");
  };
  if (location.search) setTimeout(() => field("late").hidden = false, 2000);
</script>
"""


def click(name, selector=None):
    return {"id": name, "kind": "click", "selector": f"#{selector or name}"}


def wait(ms):
    return {"id": "wait", "kind": "wait", "ms": ms}


OUTAGE = {"id": "outage", "kind": "fail", "urlIncludes": "/api/records", "nth": 1, "status": 503}
CASES = {
    "an ignored last click": (
        [click("help"), click("add"), click("coupon")],
        "#total",
        "8",
        "unconfirmed",
        "note help add coupon",
    ),
    "a wait that a correct app needs": (
        [click("find"), wait(1300)],
        "#result",
        "Found",
        "unconfirmed",
        "note find wait",
    ),
    "a retry after a failed request": (
        [OUTAGE, click("send"), wait(500), click("retry", "send")],
        "#result",
        "Saved",
        "verified-one-minimal",
        "outage send wait retry",
    ),
}


@pytest.mark.parametrize(
    ("steps", "selector", "expected", "status", "kept"),
    [pytest.param(*case, id=name) for name, case in CASES.items()],
)
def test_the_result_is_red_and_then_green(served, app, steps, selector, expected, status, kept):
    app.routes["GET /"] = SHOP
    served.scenario(
        steps=[OPEN, NOTE, *steps], oracle={"id": "dom-text", "selector": selector, "expect": expected}
    )
    served.minimize()
    assert served.result() == (status, ["open", *kept.split()])
    assert "note" not in served.report()["shortestStepIds"]
    assert served.pytest(*served.emitted()).outcomes == {"failed": 1}
    app.fixed = True
    assert served.pytest(*served.emitted()).outcomes == {"passed": 1}


@pytest.mark.slow
def test_a_wait_is_not_called_needed_because_the_search_was_in_a_hurry(served, app):
    app.routes["GET /"] = SHOP
    oracle = {"id": "dom-text", "selector": "#result", "expect": "Right"}
    served.scenario(steps=[OPEN | {"path": "/?late"}, wait(2200), click("late")], oracle=oracle)
    served.minimize("--reproseed-real-time")
    assert served.report()["shortestStepIds"] == ["open", "late"]


def test_a_field_that_no_record_has_is_pointed_out(served):
    served.scenario(
        steps=[OPEN, EMAIL, SAVE], oracle=ONE_RECORD | {"match": {"field": "emial", "value": "x"}}
    )
    assert served.pytest().says("None of the 2 record(s) has the field 'emial'")


def test_a_reset_fixture_that_would_run_only_once_is_refused(served):
    served.scenario()
    served.write(
        "conftest.py", 'import pytest\n\n@pytest.fixture(scope="session")\ndef reproseed_reset():\n    pass\n'
    )
    assert served.pytest().says("reproseed_reset would reset only once")
