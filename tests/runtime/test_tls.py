"""Faults on an HTTPS app, and on the requests that Playwright makes itself."""

import ssl
import sys

import pytest
import trustme

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.runtime.tls import TlsPolicy, own_certificate
from tests.project import eventually
from tests.runtime.sockets import echo, open_socket
from tests.tiny_app import TinyApp

LENIENT = {"ignore_https_errors": True}


@pytest.fixture
def secure():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("app.localhost").configure_cert(tls)
    app = TinyApp()
    app.socket = tls.wrap_socket(app.socket, server_side=True, do_handshake_on_connect=False)
    app.origin = app.origin.replace("http", "https")
    with app:
        yield app


@pytest.fixture
def network(reproseed_network):
    return reproseed_network


@pytest.fixture
def page(network, new_context):
    return new_context(**LENIENT).new_page()


@pytest.mark.parametrize("server", ["app", "secure"])
def test_requests_are_picked_whoever_makes_them(network, page, request, server):
    app = request.getfixturevalue(server)
    network.app = Origin.parse(app.origin, "app")
    page.goto(app.origin)
    page.route("**/routed", lambda route: route.fulfill(response=route.fetch()))
    network.fail(url="/api/*", status=503)
    fetched = [
        page.evaluate("url => fetch(url).then(r => r.status)", url) for url in ("/api/own", "/api/routed")
    ]
    assert [*fetched, page.request.get(f"{app.origin}/api/direct").status] == [503] * 3
    assert (network.count(url="/api/*"), app.seen("GET /api")) == (3, [])


def test_a_held_https_request_arrives_whole_and_so_does_its_answer(network, page, secure):
    secure.routes["/echo"] = lambda handler: handler.answer(200, handler.body.decode())
    page.goto(secure.origin)
    network.delay_request("/echo", ms=10)
    assert page.evaluate(
        """async (body) => body === await (await fetch("/echo", {method: "POST", body})).text()""",
        "0123456789" * 300_000,
    )
    assert network.unmatched() == []


def test_messages_of_a_secure_socket_are_held(network, page, secure):
    secure.routes["/socket"] = echo(heard := [])
    page.goto(secure.origin)
    open_socket(page)
    hold = network.delay_messages("out", ms=None)
    page.evaluate("socket.send('a')")
    eventually(lambda: any(sent.held for sent in network.gateway.traffic.pending()))
    assert heard == []
    hold.release()
    page.wait_for_function("arrived[0] == 'a'")


@pytest.mark.parametrize("kind", ["browser", "api"])
def test_tls_stays_closed_while_a_context_checks_certificates(
    network, page, secure, browser, playwright, kind
):
    strict = browser.new_context() if kind == "browser" else playwright.request.new_context()
    network.app = Origin.parse(secure.origin, "app")
    assert page.goto(secure.origin).ok
    assert network.gateway.traffic.exchanges == []
    with pytest.raises(ReproseedError, match="ignore_https_errors"):
        network.delay("/a")
    strict.close() if kind == "browser" else strict.dispose()
    page.request.get(secure.origin)
    assert network.count(url="/") == 1


def test_without_trustme_the_app_is_reached_and_a_fault_says_what_to_install(
    network, page, secure, monkeypatch, request
):
    monkeypatch.setitem(sys.modules, "trustme", None)
    own_certificate.cache_clear()
    request.addfinalizer(own_certificate.cache_clear)
    network.app = Origin.parse(secure.origin, "app")
    assert page.goto(secure.origin).ok
    with pytest.raises(ReproseedError, match="pip install trustme"):
        network.delay_messages("in")


@pytest.mark.parametrize(
    ("host", "options", "opens"),
    [
        ("shop.localhost", LENIENT, True),
        ("example.invalid", LENIENT, False),
        ("localhost", {**LENIENT, "client_certificates": [{"origin": "https://localhost"}]}, False),
    ],
)
def test_only_loopback_without_client_certificates_is_opened(host, options, opens):
    policy = TlsPolicy()
    policy.add("context", options)
    assert (policy.obstacle(host) is None) is opens
