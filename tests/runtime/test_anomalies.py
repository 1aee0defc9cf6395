"""Anomalies, in a real browser."""

import pytest

from pytest_reproseed.runtime.anomalies import OUT_OF_ORDER_SECONDS, Anomalies, AnomalyKind
from pytest_reproseed.runtime.origins import Origin
from tests.project import eventually

SCRIPT = """\
function log() {
  console.error("logged", 7);
}
function crash() {
  null.total;
}
const reject = () => void Promise.reject(new RangeError("refused"));
"""


@pytest.fixture
def watch(page, app):
    app.routes["/app.js"] = lambda handler: handler.answer(200, SCRIPT, content_type="text/javascript")
    app.routes["/shop"] = '<script src="/app.js"></script>'
    app.routes["/broken"] = lambda handler: handler.answer(500, {"error": "no"})

    def watch(ignore=()):
        anomalies = Anomalies(ignore)
        anomalies.watch(page.context)
        page.goto(app.origin + "/shop")
        return anomalies

    return watch


def until_the_end(page, anomalies):
    """Events come in order, so whatever was going to be found is there once this one is."""
    page.evaluate("console.error('end')")
    eventually(
        lambda: any(anomaly.message == "end" for anomaly in anomalies.found), lambda: page.evaluate("0")
    )
    return [str(anomaly) for anomaly in anomalies.found if anomaly.message != "end"]


def test_each_kind_is_listed_once_with_its_place_and_no_gateway_is_needed(page, app, watch):
    anomalies = watch()
    for count, action in enumerate(
        ["log()", "void setTimeout(crash)", "reject()", "void fetch('/broken?a=1', {method: 'POST'})"], 1
    ):
        # A reply that comes sooner after an error is listed first, as its likely cause.
        page.wait_for_timeout(1000 * OUT_OF_ORDER_SECONDS * ("fetch" in action))
        page.evaluate(action)
        eventually(lambda: len(anomalies.found) >= count, lambda: page.evaluate("0"))  # noqa: B023
    assert until_the_end(page, anomalies) == [
        "console.error: logged 7",
        "pageerror: TypeError: Cannot read properties of null (reading 'total')",
        "pageerror: RangeError: refused",
        "http_error: 500 from POST /broken?a=1",
    ]
    logged, crashed, rejected, answered, _ = anomalies.found
    assert [anomaly.source.removeprefix(app.origin) for anomaly in (logged, crashed, rejected)] == [
        "/app.js:2:11",
        "/app.js:5:8",
        "/app.js:7:42",
    ]
    assert (answered.method, answered.url, answered.status) == ("POST", f"{app.origin}/broken?a=1", 500)
    assert {anomaly.page_url for anomaly in anomalies.found} == {f"{app.origin}/shop"}
    assert logged.at < crashed.at < answered.at


def test_frames_popups_and_workers_are_watched(page, app, watch):
    app.routes["/frame"] = "<script>\nthrow 'frame'</script>"
    app.routes["/popup"] = "<script>console.error('popup')</script>"
    app.routes["/worker.js"] = lambda handler: handler.answer(
        200, "console.error('worker')", content_type="text/javascript"
    )
    anomalies = watch()
    page.evaluate(
        """() => {
          document.body.innerHTML = '<iframe src="/frame"></iframe>';
          new Worker("/worker.js");
          open("/popup");
          open("/broken");
        }"""
    )
    eventually(lambda: len(anomalies.found) >= 4, lambda: page.evaluate("0"))
    found = {anomaly.message: anomaly for anomaly in anomalies.found}
    assert set(found) == {"popup", "worker", "frame", "500 from GET /broken"}
    thrown = found["frame"]
    assert thrown.kind is AnomalyKind.UNCAUGHT
    assert thrown.source.startswith(f"{app.origin}/frame:2:")


def test_our_faults_and_blocks_and_the_browsers_echoes_are_not_anomalies(
    reproseed_network, page, app, other, watch
):
    reproseed_network.app = Origin.parse(app.origin, "the test")
    reproseed_network.fail("/refused", status=503)
    reproseed_network.fail("/dropped")
    anomalies = watch()
    page.evaluate(
        """async (other) => {
          const socket = new WebSocket(other.replace("http", "ws"));
          await new Promise((done) => socket.onclose = done);
          await Promise.allSettled(["/refused", "/dropped", "/favicon.ico", other].map((url) => fetch(url)));
          console.warn("only a warning");
          console.error("Failed to load resource: the app says so itself");
        }""",
        other.origin,
    )
    assert until_the_end(page, anomalies) == [
        "console.error: Failed to load resource: the app says so itself"
    ]


def test_what_is_ignored_or_comes_after_the_stop_is_not_listed(page, watch):
    anomalies = watch(["/broken", "app.js:2"])
    page.evaluate("async () => { log(); await fetch('/broken'); await fetch('/missing') }")
    assert until_the_end(page, anomalies) == ["http_error: 404 from GET /missing"]
    anomalies.stop()
    later = Anomalies()
    later.watch(page.context)
    until_the_end(page, later)
    assert len(anomalies.found) == 2


def test_an_error_reply_comes_before_what_the_page_made_of_it_whichever_is_heard_first(monkeypatch):
    monkeypatch.setattr("pytest_reproseed.runtime.anomalies.OUT_OF_ORDER_SECONDS", float("inf"))
    anomalies = Anomalies()
    for kind in (AnomalyKind.CONSOLE, AnomalyKind.UNCAUGHT, AnomalyKind.RESPONSE):
        anomalies._add(kind, "", None)
    assert [anomaly.kind.value for anomaly in anomalies.found] == ["http_error", "console.error", "pageerror"]
