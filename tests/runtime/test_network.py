"""`reproseed_network` with a real browser and a plain `page`."""

import base64
import hashlib
import os
import time
import warnings

import pytest
from playwright.sync_api import CDPSession, Error

from pytest_reproseed.runtime import holds
from pytest_reproseed.runtime import network as network_module
from tests.project import eventually


@pytest.fixture
def network(reproseed_network, page, app):
    app.routes.update({"/a": "a", "/b": "b"})
    page.goto(app.origin)
    page.evaluate("window.arrived = []")
    return reproseed_network


def send(page, path, method="GET"):
    """Without waiting for the answer."""
    page.evaluate(
        "([path, method]) => void fetch(path, {method}).then(r => r.text()).then(() => arrived.push(path))",
        [path, method],
    )


def status_of(page, path):
    return page.evaluate("path => fetch(path).then(reply => reply.status, () => 'failed')", path)


def wait_until_held(network):
    eventually(lambda: any(exchange.held for exchange in network.gateway.traffic.pending()))


def settle_without_giving_up(network):
    with warnings.catch_warnings():
        warnings.simplefilter("error", pytest.PytestWarning)
        network.settle()


def test_a_held_request_reaches_the_app_at_once_and_its_response_waits_for_release(network, page, app):
    hold = network.delay("/a", method="POST")
    send(page, "/a", "POST")
    app.wait_for("POST /a")
    assert status_of(page, "/b") == 200
    assert page.evaluate("arrived") == []
    hold.release()
    page.wait_for_function("arrived.length")
    assert page.evaluate("fetch('/a', {method: 'POST'}).then(reply => reply.status)") == 200


def test_settling_sits_out_a_timed_hold(network, page):
    network.delay("/a", ms=400)
    began = time.monotonic()
    send(page, "/a")
    wait_until_held(network)
    settle_without_giving_up(network)
    assert time.monotonic() - began >= 0.4
    assert page.evaluate("arrived") == ["/a"]


def test_settling_sits_out_a_hold_that_is_longer_than_its_patience(network, page, monkeypatch):
    monkeypatch.setattr(network_module, "PATIENCE_SECONDS", 0.3)
    network.delay("/a", ms=900)
    send(page, "/a")
    wait_until_held(network)
    with warnings.catch_warnings(record=True):
        network.settle()
    assert not any(exchange.held for exchange in network.gateway.traffic.exchanges)


def test_settling_does_not_wait_for_a_hold_that_only_the_test_can_release(network, page):
    network.delay("/a")
    send(page, "/a")
    wait_until_held(network)
    settle_without_giving_up(network)
    assert page.evaluate("arrived") == []


def test_settling_follows_a_chain_of_requests(network, page, app):
    app.routes["/slow"] = lambda handler: (time.sleep(0.2), handler.answer())
    page.evaluate("void fetch('/slow?1').then(r => r.text()).then(() => fetch('/slow?2'))")
    app.wait_for("GET /slow?1")
    settle_without_giving_up(network)
    assert [
        exchange.status for exchange in network.gateway.traffic.exchanges if "slow" in exchange.target
    ] == [200, 200]


def test_until_lets_another_response_overtake_the_held_one(network, page):
    network.delay("/a", until="GET /b")
    send(page, "/a")
    wait_until_held(network)
    assert status_of(page, "/") == 200
    assert page.evaluate("arrived") == []
    send(page, "/b")
    page.wait_for_function("arrived.length == 2")
    delivered = {exchange.target: exchange.delivered for exchange in network.gateway.traffic.exchanges}
    assert delivered["/b"] < delivered["/a"]


def test_settling_waits_for_a_response_that_has_been_overtaken(network, page, app, monkeypatch):
    monkeypatch.setattr(holds, "OVERTAKE_SECONDS", 0.4)
    network.delay("/a", until="/b")
    send(page, "/a")
    wait_until_held(network)
    settle_without_giving_up(network)
    send(page, "/b")
    app.wait_for("GET /b")
    settle_without_giving_up(network)
    assert sorted(page.evaluate("arrived")) == ["/a", "/b"]


def test_ms_is_the_limit_for_a_response_that_nothing_overtakes(network, page):
    network.delay("/a", until="/b", ms=50)
    assert status_of(page, "/a") == 200


def test_nth_holds_only_that_response(network, page):
    network.delay(url="/a", method="GET", nth=2)
    assert status_of(page, "/a") == 200
    send(page, "/a")
    wait_until_held(network)
    assert page.evaluate("fetch('/a', {cache: 'no-store'}).then(reply => reply.status)") == 200
    assert page.evaluate("arrived") == []


def test_a_cookie_is_stored_when_its_response_is_delivered_and_not_before(network, page, app):
    app.routes["/login"] = lambda handler: handler.answer(set_cookie="user=ada")
    hold = network.delay("/login")
    send(page, "/login")
    wait_until_held(network)
    assert page.context.cookies() == []
    hold.release()
    page.wait_for_function("arrived.length")
    assert page.evaluate("document.cookie") == "user=ada"


def test_a_file_from_disk_is_uploaded_intact_and_a_redirect_after_it_is_followed(
    network, page, app, tmp_path
):
    (file := tmp_path / "photo.bin").write_bytes(content := os.urandom(3_000_000))
    app.routes["/form"] = (
        '<form method="post" action="/upload" enctype="multipart/form-data">'
        '<input type="file" name="f"><button>Send</button></form>'
    )
    app.routes["/upload"] = lambda handler: handler.answer(303, location="/b")
    network.delay("/upload", ms=20)
    page.goto(f"{app.origin}/form")
    page.locator("input").set_input_files(file)
    page.locator("button").click()
    page.wait_for_url(f"{app.origin}/b")
    assert content in app.seen("POST /upload")[0].body


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        ("text/event-stream", "new EventSource('/stream').onmessage = () => arrived.push(1)"),
        (
            "application/x-ndjson",
            "fetch('/stream').then(r => r.body.getReader().read()).then(() => arrived.push(1))",
        ),
    ],
    ids=["events", "chunks"],
)
def test_an_open_stream_flows_and_does_not_stop_the_page_settling(network, page, app, kind, script):
    def stream(handler):
        handler.begin(200, content_type=kind, transfer_encoding="chunked")
        while not app.stopped.wait(0.01):
            handler.wfile.write(b"9\r\ndata: x\n\n\r\n")

    app.routes["/stream"] = stream
    page.evaluate(f"() => {{ {script} }}")
    page.wait_for_function("arrived.length")
    settle_without_giving_up(network)


def test_a_websocket_to_the_app_works_and_does_not_stop_the_page_settling(network, page, app):
    def greet(handler):
        key = handler.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        handler.begin(101, upgrade="websocket", connection="Upgrade", sec_websocket_accept=accept)
        handler.wfile.write(b"\x81\x02hi")
        app.stopped.wait()

    app.routes["/socket"] = greet
    page.evaluate(
        "() => { new WebSocket(`ws://${location.host}/socket`).onmessage = e => arrived.push(e.data) }"
    )
    page.wait_for_function("arrived[0] == 'hi'")
    settle_without_giving_up(network)


def test_settling_gives_up_on_a_long_poll_and_names_it(network, page, app, monkeypatch):
    monkeypatch.setattr(network_module, "PATIENCE_SECONDS", 0.2)
    app.routes["/poll"] = lambda _: app.stopped.wait()
    send(page, "/poll")
    app.wait_for("GET /poll")
    with pytest.warns(pytest.PytestWarning, match="still busy with GET /poll"):
        network.settle()


def test_the_browser_keeps_its_connection_to_the_app(network, page, app):
    for _ in range(10):
        page.evaluate("fetch('/a').then(reply => reply.text())")
    assert len({sent.connection for sent in app.seen("GET /a")}) < 10


def test_a_request_that_the_tests_own_route_continues_is_still_held(network, page):
    page.route("**/a", lambda route: route.continue_())
    network.delay("/a")
    send(page, "/a")
    eventually(
        lambda: any(exchange.held for exchange in network.gateway.traffic.pending()),
        lambda: page.evaluate("0"),
    )


def test_fail_answers_with_a_status_or_drops_the_request(network, page, app):
    network.fail("/a", status=503)
    network.fail("/b")
    assert [status_of(page, path) for path in ("/a", "/b", "/")] == [503, "failed", 200]
    assert {sent.target for sent in app.requests} == {"/"}


def test_a_dropped_nth_request_is_not_rescued_by_the_browsers_own_retry(network, page, app):
    """Chromium silently sends a request again if a connection that it has used before is dropped."""
    network.fail("/a", nth=1)
    assert status_of(page, "/a") == "failed"
    assert not app.seen("GET /a")
    assert status_of(page, "/a") == 200


def test_offline_cuts_off_present_and_later_contexts_until_it_is_lifted(network, page, new_context, app):
    network.offline()
    assert (status_of(page, "/a"), page.evaluate("navigator.onLine")) == ("failed", False)
    with pytest.raises(Error, match="ERR_INTERNET_DISCONNECTED"):
        new_context().new_page().goto(app.origin)
    network.offline(False)
    assert status_of(page, "/a") == 200


def test_throttle_tells_chromium_to_slow_present_and_later_pages(network, page, monkeypatch):
    rates, real = [], CDPSession.send

    def send_and_note(session, method, params=None):
        reply = real(session, method, params)
        rates.append((method, params["rate"]))
        return reply

    monkeypatch.setattr(CDPSession, "send", send_and_note)
    network.throttle(2)
    page.context.new_page()
    eventually(lambda: len(rates) == 2, lambda: page.wait_for_timeout(10))
    assert rates == [("Emulation.setCPUThrottlingRate", 2)] * 2


def is_behind_the_gateway(page, network, app):
    network.fail(url="/", status=418)
    return page.goto(app.origin).status == 418


def test_a_page_that_is_listed_first_is_behind_the_gateway(page, reproseed_network, app):
    assert is_behind_the_gateway(page, reproseed_network, app)


def test_a_page_that_is_listed_last_is_behind_the_gateway(reproseed_network, page, app):
    assert is_behind_the_gateway(page, reproseed_network, app)


def test_the_tests_of_a_class_share_no_fault_and_one_that_asks_for_none_is_left_alone(served):
    served.write(
        "test_class.py",
        """
        import os
        from pytest_reproseed.runtime.network import Routing

        ORIGIN = os.environ["REPROSEED_ORIGIN"]

        def is_proxied(page):
            return bool(Routing.current and Routing.current.network.gateway.traffic.exchanges)

        class TestShop:
            def test_page_first(self, page, reproseed_network):
                reproseed_network.fail(url="/", status=418)
                assert page.goto(ORIGIN).status == 418 and is_proxied(page)
                reproseed_network.offline()

            def test_plain(self, page):
                assert page.goto(ORIGIN).ok and not is_proxied(page)

            def test_page_last(self, reproseed_network, page):
                assert page.goto(ORIGIN).ok
                reproseed_network.fail(url="/", status=503)
                assert page.goto(ORIGIN).status == 503

        def test_after_the_class(page):
            assert page.goto(ORIGIN).ok and not is_proxied(page)

        def test_idle_fault(page, reproseed_network):
            reproseed_network.delay("/nowhere", method="POST", ms=10)
        """,
    )
    ran = served.pytest()
    assert ran.outcomes == {"passed": 5}
    assert ran.output.count("matched no request") == 1
    assert ran.says("The fault on POST /nowhere matched no request")


def test_a_request_that_a_route_handler_fetches_meets_the_faults(network, page):
    page.route("**/a", lambda route: route.fulfill(response=route.fetch()))
    assert status_of(page, "/a") == 200
    network.fail("/a", status=500)
    assert (status_of(page, "/a"), network.count("/a")) == (500, 2)


def test_a_request_of_the_test_itself_is_counted(network, page, app):
    assert page.request.post(f"{app.origin}/api/records", data={"email": "a"}).status == 201
    assert (network.count("/api/records", method="POST"), app.records) == (1, [{"email": "a"}])


def test_the_pages_of_a_playwright_that_was_stopped_are_forgotten(project):
    project.write(
        "test_own.py",
        """
        import shutil
        from playwright.sync_api import sync_playwright
        from pytest_reproseed.runtime.browsers import FULL_NAMES, HEADLESS_NAMES

        def test_own(reproseed_network):
            with sync_playwright() as playwright:
                path = next(filter(None, map(shutil.which, HEADLESS_NAMES + FULL_NAMES)), None)
                playwright.chromium.launch(executable_path=path).new_page()
                assert len(reproseed_network.pages) == 1
            assert reproseed_network.pages == []
        """,
    )
    assert project.pytest().outcomes == {"passed": 1}
