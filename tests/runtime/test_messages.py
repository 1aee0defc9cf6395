"""WebSocket messages in the gateway."""

import warnings
from types import SimpleNamespace

import pytest

from pytest_reproseed.browser.skipped_time import SkippedTime
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.pipeline.reporting import _timeline
from pytest_reproseed.runtime import network as network_module
from pytest_reproseed.runtime.holds import Hold, Match
from pytest_reproseed.runtime.messages import Frames
from pytest_reproseed.runtime.traffic import Exchange
from tests.project import eventually
from tests.runtime.sockets import accept, echo, frame, open_socket

PING = b"\x89\x00"
HOUR_MS = 3_600_000


@pytest.fixture
def heard():
    return []


@pytest.fixture
def network(reproseed_network, page, app, heard):
    app.routes["/socket"] = echo(heard)
    page.goto(app.origin)
    return reproseed_network


def messages(network, method):
    return [sent for sent in network.gateway.traffic.exchanges if sent.method == method]


def send_apart(network, page, method, texts):
    for count, text in enumerate(texts, len(messages(network, method)) + 1):
        page.evaluate("text => socket.send(text)", text)
        eventually(lambda count=count: len(messages(network, method)) == count)


@pytest.mark.parametrize(
    ("chunks", "data"),
    [
        ([PING, b"\x8a\x81mask!", b"\x88\x02\x03\xe8"], [False, False, False]),
        ([PING + frame("a"), PING], [True, False]),
        ([b"\x82\x02", PING, PING], [True, True, False]),
        ([b"\x82\x7e\x01", b"\x00" + b"\x89" * 255, b"\x89", PING], [True, True, True, False]),
        ([b"\x82\xff" + (70_000).to_bytes(8, "big") + b"\x89" * 70_004, PING], [True, False]),
    ],
    ids=["control", "mixed", "split", "split-header", "long-and-masked"],
)
def test_only_a_chunk_with_data_is_a_message(chunks, data):
    assert list(map(Frames().has_data, chunks)) == data


@pytest.mark.parametrize(("direction", "method"), [("in", "WS-IN"), ("out", "WS-OUT")])
def test_messages_of_an_open_socket_come_in_order_after_one_delay(network, page, heard, direction, method):
    open_socket(page)
    network.delay_messages(direction, HOUR_MS)
    send_apart(network, page, method, "abc")
    assert (heard, page.evaluate("arrived")) == (list("abc") if direction == "in" else [], [])
    network.gateway.traffic.skipped += HOUR_MS / 1000
    page.wait_for_function("arrived.join('') == 'abc'")
    records = [(sent.target, sent.faulted, sent.is_write) for sent in messages(network, method)]
    assert records == [("/socket", True, False)] * 3


def test_settling_waits_for_a_held_message(network, page):
    network.delay_messages("in", 300)
    open_socket(page)
    send_apart(network, page, "WS-IN", "a")
    network.settle()
    assert [bool(sent.ended) for sent in messages(network, "WS-IN")] == [True]


@pytest.mark.filterwarnings("ignore:The fault on")
def test_other_faults_and_counting_leave_messages_alone(network, page):
    network.delay("/socket")
    network.delay_messages("in", HOUR_MS, url_includes="/other")
    open_socket(page)
    page.evaluate("socket.send('a')")
    page.wait_for_function("arrived.length")
    assert (network.count("/socket"), len(network.unmatched())) == (0, 2)


def test_closing_does_not_overtake_a_held_message(network, page, app):
    app.routes["/socket"] = lambda handler: (accept(handler), handler.wfile.write(frame("bye") + b"\x88\x00"))
    network.delay_messages("in", 100)
    open_socket(page)
    page.wait_for_function("arrived.includes('closed')")
    assert page.evaluate("arrived") == ["bye", "closed"]


def test_a_hold_with_a_rule_of_its_own_gets_the_messages(network, page):
    kept = []

    class Noting(Hold):
        def keep(self, exchange):
            kept.append((str(exchange), exchange.held, exchange.delivered))

    network.gateway.faults.append(Noting(Match("", "WS-OUT"), network.gateway.traffic))
    open_socket(page)
    page.evaluate("socket.send('a')")
    page.wait_for_function("arrived.length")
    assert kept == [("WS-OUT /socket", True, None)]


@pytest.mark.parametrize("held", [False, True])
def test_a_socket_that_never_falls_silent_lets_the_page_settle(network, page, app, monkeypatch, held):
    def tick(handler):
        accept(handler)
        while not app.stopped.wait(0.002):
            handler.wfile.write(frame("tick"))

    monkeypatch.setattr(network_module, "PATIENCE_SECONDS", 0.5)
    app.routes["/socket"] = tick
    clock = SkippedTime(page, network)
    if held:
        network.delay_messages("in", 1000)
    open_socket(page)
    eventually(lambda: messages(network, "WS-IN"))
    with warnings.catch_warnings():
        warnings.simplefilter("error", pytest.PytestWarning)
        network.settle()
    clock.drain()
    assert messages(network, "WS-IN")[0].ended


def test_the_timeline_shows_messages_and_keeps_room_for_requests():
    sent = [Exchange("GET", "/items", began=1)]
    sent += [Exchange("WS-IN", "/socket", began=2, answered=2, faulted=True) for _ in range(1000)]
    replay = SimpleNamespace(exchanges=sent, began=0, ended=3, spans=[], outcome=Outcome.passed())
    timeline = _timeline(SimpleNamespace(phase=Phase.CONTROL, steps=()), replay, [], {"WS-IN /socket"})
    assert {(shown.method, shown.fault) for shown in timeline.requests} == {("GET", None), ("WS-IN", "held")}
