"""Nothing that a guarded context does reaches a second server, and all of it would without the guard."""

from collections.abc import Iterator
from contextlib import suppress

import pytest
from playwright.sync_api import Error

from tests.project import eventually
from tests.tiny_app import TinyApp

SCRIPTS = {
    "fetch": "fetch(url)",
    "no-cors post": "fetch(url, {method: 'POST', mode: 'no-cors', body: 'x'})",
    "another name": "fetch(url.replace('127.0.0.1', 'localhost'))",
    "image": "new Image().src = url",
    "frame": "document.body.append(Object.assign(document.createElement('iframe'), {src: url}))",
    "navigation": "location = url",
    "form": "document.body.appendChild(Object.assign(document.createElement('form'), "
    "{action: url, method: 'post'})).submit()",
    "redirected fetch": "fetch('/away')",
    "redirected post": "fetch('/away', {method: 'POST', body: 'x'})",
    "redirected navigation": "location = '/away'",
    "websocket": "new WebSocket(url.replace('http', 'ws'))",
    "event source": "new EventSource(url)",
    "worker": "window.kept = new Worker('/worker.js')",
    "shared worker": "window.kept = new SharedWorker('/worker.js')",
    "service worker": "navigator.serviceWorker.register('/worker.js')",
    "popup": "open(url)",
    "detached popup": "open(url, '_blank', 'noopener')",
    "beacon": "navigator.sendBeacon(url, 'x')",
    "beacon on leaving": "onpagehide = () => navigator.sendBeacon(url, 'x'); location = '/?next'",
}
WAYS = [*SCRIPTS, "context.request", "redirected context.request"]


@pytest.fixture(scope="module", autouse=True)
def app() -> Iterator[TinyApp]:
    with TinyApp() as running, pytest.MonkeyPatch.context() as patch:
        for name, value in running.env.items():
            patch.setenv(name, value)
        yield running


def reach_out(way, page, app, other):
    url = f"{other.origin}/reached"
    app.routes["/away"] = lambda handler: handler.answer(307, location=url)
    app.routes["/worker.js"] = lambda handler: handler.answer(
        200, f"fetch({url!r}).catch(() => {{}})", content_type="text/javascript"
    )
    page.goto(app.origin)
    if way in SCRIPTS:
        page.evaluate(f"url => void setTimeout(() => {{ {SCRIPTS[way]} }})", url)
    else:
        with suppress(Error):
            page.context.request.get(f"{app.origin}/away" if "redirected" in way else url)


@pytest.mark.parametrize("way", WAYS)
def test_without_the_guard_the_second_server_is_reached(way, page, app, other):
    reach_out(way, page, app, other)
    eventually(
        lambda: any(sent.target == "/reached" for sent in other.requests), lambda: page.wait_for_timeout(10)
    )


@pytest.mark.parametrize("way", WAYS)
def test_nothing_reaches_the_second_server(way, reproseed_page, reproseed_network, app, other):
    blocked = reproseed_network.gateway.traffic.blocked
    reach_out(way, reproseed_page, app, other)
    eventually(
        lambda: other.connections or any(origin.endswith(f":{other.server_port}") for origin in blocked),
        lambda: reproseed_page.wait_for_timeout(10),
    )
    reproseed_page.context.close()
    assert other.connections == 0


def test_a_blocked_navigation_fails_instead_of_showing_a_page_of_ours(reproseed_page, other):
    with pytest.raises(Error, match="net::ERR"):
        reproseed_page.goto(other.origin)


def test_every_further_context_of_the_test_is_guarded_too(reproseed_page, browser, playwright, app, other):
    page, api = browser.new_page(), playwright.request.new_context()
    for get in (page.goto, api.get):
        assert get(app.origin).ok
        with pytest.raises(Error):
            get(other.origin)
    page.close()
    api.dispose()
    assert other.connections == 0


@pytest.mark.parametrize("first", ["test_plain", "test_guarded"])
def test_an_api_context_is_guarded_under_tracing_whichever_test_starts_playwright(project, app, other, first):
    project.write(
        "test_api.py",
        f"""
        import pytest
        from playwright.sync_api import Error

        def test_plain(playwright):
            assert playwright.request.new_context().get("{app.origin}").ok

        def test_guarded(request, reproseed_network, reproseed_app):
            reproseed_network.app = reproseed_app.address
            api = request.getfixturevalue("playwright").request.new_context()
            assert api.get("/").ok
            with pytest.raises(Error):
                api.get("{other.origin}")
        """,
    )
    names = dict.fromkeys([first, "test_plain", "test_guarded"])
    ran = project.pytest("--tracing=retain-on-failure", *(f"test_api.py::{name}" for name in names))
    assert (ran.outcomes, other.connections) == ({"passed": 2}, 0)


@pytest.mark.parametrize("rule", [{}, {"bypass": "<-loopback>"}])
def test_a_context_with_a_proxy_of_its_own_is_guarded_all_the_same(reproseed_page, browser, other, rule):
    page = browser.new_page(proxy={"server": other.origin, **rule})
    with pytest.raises(Error):
        page.goto(other.origin)
    page.close()
    assert other.connections == 0


def test_the_browser_never_sends_the_credential(reproseed_page, app):
    reproseed_page.goto("/")
    reproseed_page.context.request.get("/api/records")
    carrying = {str(sent) for sent in app.requests if app.credential in str(sent.headers)}
    assert carrying == {"POST /__reproseed/reset"}
