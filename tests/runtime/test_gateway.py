"""The gateway as a plain HTTP client sees it."""

import errno
import socket
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime import gateway
from pytest_reproseed.runtime.holds import Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.runtime.traffic import Exchange
from tests.project import PATIENCE, eventually, is_listening


@pytest.fixture
def network():
    network = Network()
    yield network
    network.gateway.stop()


@pytest.fixture
def client(network):
    with closing(HTTPConnection("127.0.0.1", network.gateway.port, timeout=PATIENCE)) as connection:
        yield connection


def ask(client, method, url, body=None):
    client.request(method, url, body)
    response = client.getresponse()
    return response.status, response.read()


@pytest.mark.parametrize(
    ("match", "request_line", "fits"),
    [
        (Match("q=alpha"), "GET /s?q=alpha", True),
        (Match("q=alpha"), "GET /s?q=alpha&page=2", True),
        (Match("q=alpha"), "GET /s?q=alphabet", False),
        (Match("/api/search"), "GET /api/search?q=x", True),
        (Match("/api/search"), "GET /api/search-history", False),
        (Match("/api/rec"), "POST /api/records", True),
        (Match("/api/records", "POST"), "GET /api/records", False),
        (Match("q=a b"), "GET /s?q=a%20b", True),
        (Match("q=a b"), "GET /s?q=a+b", True),
        (Match("q=é"), "GET /s?q=%C3%A9", True),
        (Match("a.c"), "POST /abc", False),
        (Match("/chat"), "WS-IN /chat", False),
        (Match("", "WS-IN"), "WS-IN /chat", True),
        (Match("", "WS-IN"), "WS-OUT /chat", False),
        (Match("", "WS-IN"), "GET /chat", False),
        (Match("/items", exact=True), "GET /items", True),
        (Match("/items", exact=True), "GET /items?page=2", False),
        (Match("/items", exact=True), "GET /old/items", False),
        (Match("/items/*", exact=True), "PUT /items/7", True),
        (Match("/items/*", exact=True), "PUT /items/7/tags", False),
        (Match("/s?t=*&q=a", exact=True), "GET /s?t=123&q=a", True),
    ],
    ids=str,
)
def test_which_requests_a_fault_fits(match, request_line, fits):
    assert match.fits(Exchange(*request_line.split())) is fits


def test_one_connection_to_the_gateway_is_one_connection_to_the_app(client, app):
    app.routes["/empty"] = lambda handler: handler.begin(204)
    app.routes["/same"] = lambda handler: handler.begin(304, content_length="99")
    app.routes["/page"] = "text"
    asked = [("GET", "/page"), ("HEAD", "/page"), ("GET", "/empty"), ("GET", "/same"), ("GET", "/page")]
    answers = [ask(client, method, app.origin + path) for method, path in asked]
    assert answers == [(200, b"text"), (200, b""), (204, b""), (304, b""), (200, b"text")]
    assert app.connections == 1


def test_a_connection_that_is_reused_for_another_origin_is_checked_again(network, client, app, other):
    network.app = Origin.parse(app.origin, "app")
    assert ask(client, "GET", app.origin)[0] == 200
    with pytest.raises(ConnectionError):
        ask(client, "GET", other.origin)
    assert (other.connections, network.gateway.traffic.blocked) == (0, [other.origin])


def test_an_allowed_origin_is_let_through_beside_the_app(app, other):
    network = Network([other.origin])
    network.app = Origin.parse(app.origin, "app")
    with closing(HTTPConnection("127.0.0.1", network.gateway.port)) as client:
        assert [ask(client, "GET", server.origin)[0] for server in (app, other)] == [200, 200]
    network.gateway.stop()


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("127.0.0.1", True), ("::1", True), ("shop.localhost", True), ("localhost.invalid", False)],
)
def test_with_no_app_named_only_this_machine_is_allowed(network, host, allowed):
    assert network.gateway.allows(host, 8000) is allowed


def test_a_chunked_body_arrives_whole_and_leaves_the_connection_usable(client, app):
    def chunked(handler):
        handler.begin(200, transfer_encoding="chunked")
        handler.wfile.write(b"3;note=x\r\nabc\r\n2\r\nde\r\n0\r\nTrailer: x\r\n\r\n")

    app.routes["/chunks"] = chunked
    assert [ask(client, "GET", f"{app.origin}/chunks") for _ in range(2)] == [(200, b"abcde")] * 2


def test_a_body_that_ends_with_its_connection_arrives_whole(client, app):
    def until_closed(handler):
        handler.begin(200, connection="close")
        handler.wfile.write(b"x" * 300_000)

    app.routes["/old"] = until_closed
    assert ask(client, "GET", f"{app.origin}/old") == (200, b"x" * 300_000)


def test_an_answer_that_comes_before_the_upload_has_ended_is_delivered(network):
    """As from a server that refuses a file for its size."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(("127.0.0.1", network.gateway.port), 30)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/upload"
        client.sendall(f"POST {url} HTTP/1.1\r\nContent-Length: 50000000\r\n\r\n".encode())
        with server.accept()[0] as accepted:
            accepted.recv(1000)
            accepted.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        with client:
            threading.Thread(target=send_until_refused, args=(client, b"x" * 50_000_000)).start()
            assert client.recv(12) == b"HTTP/1.1 413"


def send_until_refused(connection, data):
    with suppress(OSError):
        connection.sendall(data)


def test_a_failed_request_never_reaches_the_app(network, client, app):
    network.fail("/api/records", method="post", status=503)
    assert ask(client, "POST", f"{app.origin}/api/records", b"x" * 2_000_000) == (503, b"")
    assert not app.requests


def test_nth_picks_one_of_the_requests_made_after_the_fault(network, client, app):
    ask(client, "GET", app.origin)
    network.fail(url="/", nth=2, status=500)
    assert [ask(client, "GET", app.origin)[0] for _ in range(3)] == [200, 500, 200]


def test_a_fault_whose_nth_request_never_came_counts_as_unmatched(network, client, app):
    network.fail(url="/", nth=2)
    ask(client, "GET", app.origin)
    assert [str(match) for match in network.unmatched()] == ["/"]


def test_stopping_ends_held_responses_and_frees_the_port(network, client, app):
    network.delay(url="/")
    client.request("GET", app.origin)
    app.wait_for("GET /")
    network.gateway.stop()
    with pytest.raises(ConnectionError):
        client.getresponse()
    eventually(lambda: not is_listening(network.gateway.port))


@pytest.mark.parametrize("junk", [b"\r\n\x00\xff\r\n\r\n", b"GET\r\n\r\n", b"GET http://[ HTTP/1.1\r\n\r\n"])
def test_what_is_not_http_is_dropped_and_the_gateway_goes_on(network, client, app, junk):
    with socket.create_connection(("127.0.0.1", network.gateway.port), PATIENCE) as raw:
        raw.sendall(junk)
        assert raw.recv(10) == b""
    assert ask(client, "GET", app.origin)[0] == 200


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda network: network.delay(), "either a part of a URL, or url="),
        (lambda network: network.delay("/a", url="/a"), "either a part of a URL, or url="),
        (lambda network: network.fail(url="api/a"), "either a part of a URL, or url="),
        (lambda network: network.delay("/a", until="b"), "until"),
        (lambda network: network.delay("/a", ms="200"), "ms"),
        (lambda network: network.delay("/a", ms=-1), "ms"),
        (lambda network: network.delay("/a", nth=0), "nth"),
        (lambda network: network.fail("/a", status=42), "status"),
        (lambda network: network.delay_request(ms=1), "either a part of a URL, or url="),
        (lambda network: network.delay_messages("up"), "direction"),
        (lambda network: network.delay_messages("in", ms=-1), "ms"),
        (lambda network: network.stretch_timers("700"), "ms"),
        (lambda network: network.slow_animations(float("inf")), "ms"),
        (lambda network: network.throttle(0.5), "1 or more"),
    ],
)
def test_a_fault_that_could_never_work_is_refused_at_once(network, call, complaint):
    with pytest.raises(ReproseedError, match=complaint):
        call(network)
    assert not network.gateway.faults


def test_a_held_request_reaches_the_app_only_after_its_release(network, client, app):
    hold = network.delay_request("/api/records", method="POST")
    client.request("POST", f"{app.origin}/api/records", b'"late"')
    eventually(lambda: any(sent.held for sent in network.gateway.traffic.pending()))
    with closing(HTTPConnection("127.0.0.1", network.gateway.port, timeout=PATIENCE)) as reader:
        assert ask(reader, "GET", f"{app.origin}/api/records") == (200, b"[]")
    hold.release()
    assert (client.getresponse().status, app.records) == (201, ["late"])


def test_a_request_that_is_still_held_when_the_test_ends_never_reaches_the_app(network, client, app):
    network.delay_request(url="/")
    client.request("GET", app.origin)
    eventually(lambda: any(sent.held for sent in network.gateway.traffic.pending()))
    [held] = network.gateway.traffic.exchanges
    network.clear()
    eventually(lambda: held.ended)
    assert app.connections == 0


def test_a_lasting_error_in_accepting_is_waited_out(app, monkeypatch):
    events, accept = [], socket.socket.accept

    def short_of_descriptors(listener):
        if listener is not app.socket and events.count("error") < 3:
            events.append("error")
            raise OSError(errno.EMFILE, "Too many open files")
        return accept(listener)

    clock = SimpleNamespace(monotonic=gateway.time.monotonic, sleep=lambda _: events.append("pause"))
    monkeypatch.setattr(gateway, "time", clock)
    monkeypatch.setattr(socket.socket, "accept", short_of_descriptors)
    network = Network()
    with closing(HTTPConnection("127.0.0.1", network.gateway.port, timeout=PATIENCE)) as client:
        assert ask(client, "GET", app.origin)[0] == 200
    network.gateway.stop()
    assert events == ["error", "pause"] * 3


@pytest.fixture
def ends(network):
    """A raw connection to the gateway, a raw server, and the server's address."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(("127.0.0.1", network.gateway.port), 30) as client,
    ):
        yield client, server, f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "rest", [b"Transfer-Encoding: chunked\r\n\r\n1\r\n!\r\n", b"Content-Length: 9\r\n\r\n!", b"\r\n!"]
)
def test_the_app_learns_that_the_page_has_closed_a_silent_stream(ends, method, rest):
    client, server, address = ends
    client.sendall(f"{method} http://{address}/events HTTP/1.1\r\n\r\n".encode())
    with server.accept()[0] as accepted:
        accepted.settimeout(30)
        accepted.recv(1000)
        accepted.sendall(b"HTTP/1.1 200 OK\r\n" + rest)
        while b"!" not in client.recv(1000):
            pass
        client.close()
        assert accepted.recv(1) == b""


@pytest.mark.parametrize(
    "opening",
    [b"\x16\x03\x01", b"GET /chat HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"],
    ids=["tls", "websocket"],
)
def test_a_tunnel_carries_much_in_both_directions_at_once(network, ends, opening):
    client, server, address = ends
    client.sendall(f"CONNECT {address} HTTP/1.1\r\n\r\n".encode())
    assert client.recv(1000).startswith(b"HTTP/1.1 200")

    def echo():
        with server.accept()[0] as accepted, suppress(OSError):
            while data := accepted.recv(65536):
                accepted.sendall(data)

    sent = opening + bytes(range(256)) * 400_000
    threading.Thread(target=echo, daemon=True).start()
    threading.Thread(target=send_until_refused, args=(client, sent), daemon=True).start()
    with client.makefile("rb") as stream:
        came_back_whole = stream.read(len(sent)) == sent
    assert came_back_whole
    assert network.gateway.traffic.exchanges == []


def test_plain_http_in_a_tunnel_is_seen_and_goes_only_where_the_tunnel_does(network, client, app, other):
    network.fail(url="/", nth=2, status=500)
    client.set_tunnel("127.0.0.1", app.server_port)
    assert [ask(client, "GET", "/")[0] for _ in range(3)] == [200, 500, 200]
    assert (network.count(url="/"), len(app.requests)) == (3, 2)
    with suppress(ConnectionError):
        ask(client, "GET", other.origin)
    assert other.connections == 0


def test_only_chromium_gets_a_bypass_rule(network):
    """With any such rule, WebKit on macOS sends loopback requests round the proxy."""
    rules = {name: network.proxy(name).get("bypass") for name in ("chromium", "firefox", "webkit")}
    assert rules == {"chromium": "<-loopback>", "firefox": None, "webkit": None}
