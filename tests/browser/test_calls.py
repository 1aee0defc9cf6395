"""Watching Playwright's calls, cutting their timeouts, and ending a wait on a page that stands still."""

import socket
import threading

import pytest
from playwright.sync_api import Error, Page, expect

from pytest_reproseed.browser.calls import CallKind, Calls, Caps
from pytest_reproseed.browser.idle import Idleness
from pytest_reproseed.marked.failure import Comparisons

# Longer than the test may run, so a wait that is not ended early fails it.
FOR_EVER = 10_000_000
SHOW = "const show = () => (document.body.innerHTML = '<button>Late</button>');"


@pytest.fixture
def calls(show):
    calls = Calls()
    calls.place = lambda: "here"
    with calls.installed():
        yield calls


@pytest.fixture
def patient(calls, reproseed_network):
    calls.caps = Caps(FOR_EVER, FOR_EVER, Idleness(reproseed_network))


def test_calls_are_noted_with_their_kind_selector_and_text(calls, show, page):
    show("<input><button>Go</button>")
    page.fill("input", "a")
    page.locator("input").fill(value="b")
    page.locator("button").click()
    expect(page.locator("button")).to_be_visible()
    page.wait_for_load_state()
    page.locator("input").count()
    with calls.unwatched():
        page.hover("button")
    assert [(call.kind, call.selector, call.typed) for call in calls.made] == [
        (CallKind.NAVIGATION, "", ""),
        (CallKind.TYPING, "input", "a"),
        (CallKind.TYPING, "input", "b"),
        (CallKind.TRIGGER, "button", ""),
        (CallKind.CHECK, "button", ""),
        (CallKind.WAIT, "", ""),
        (CallKind.READ, "input", ""),
    ]


def test_playwright_is_as_it_was_afterwards():
    before = Page.click
    with Calls().installed():
        assert Page.click is not before
    assert Page.click is before


@pytest.mark.parametrize(
    ("own", "cap", "cut_short"), [(FOR_EVER, 60, True), (0, 60, True), (30, FOR_EVER, False)]
)
def test_a_cap_shortens_a_timeout_and_never_lengthens_one(calls, page, own, cap, cut_short):
    calls.caps = Caps(cap, cap)
    with pytest.raises(Error, match="Timeout"):
        page.click("button", timeout=own)
    assert calls.made[-1].cut_short == cut_short


def test_a_default_timeout_counts_only_for_its_own_page_or_context(calls, page, new_context):
    sibling, stranger = page.context.new_page(), new_context().new_page()
    page.context.set_default_timeout(20_000)
    page.set_default_timeout(10_000)
    for tab in (page, sibling, stranger):
        tab.locator("html").inner_html()
    assert [call.timeout_ms for call in calls.made] == [10_000, 20_000, 30_000]


def test_a_default_navigation_timeout_counts_only_for_navigations(calls, page, app):
    page.set_default_timeout(10_000)
    page.set_default_navigation_timeout(50_000)
    page.goto(app.origin)
    page.click("#note")
    assert [call.timeout_ms for call in calls.made] == [50_000, 10_000]


def click_and_await_a_response(page):
    with page.expect_response("**/never"):
        page.click("#plain")


IN_VAIN = {
    "assertion": lambda page: expect(page.locator("#none")).to_be_visible(timeout=FOR_EVER),
    "missing": lambda page: page.click("#none"),
    "key": lambda page: page.press("#none", "a"),
    "hidden": lambda page: page.fill("#hidden", "a"),
    "disabled": lambda page: page.click("#disabled"),
    "covered": lambda page: page.click("#covered"),
    "read": lambda page: page.inner_text("#none"),
    "state": lambda page: page.locator("#plain").wait_for(state="hidden"),
    "url": lambda page: page.wait_for_url("**/never"),
    "block": click_and_await_a_response,
}


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("wait", IN_VAIN.values(), ids=IN_VAIN)
def test_every_kind_of_wait_ends_on_a_page_at_rest_and_names_the_tests_own_timeout(show, page, wait):
    page.set_default_timeout(FOR_EVER)
    show(
        "<button id=plain>Go</button><input id=hidden hidden><button id=disabled disabled>No</button>"
        "<style>@keyframes turn { to { rotate: 1turn } }</style>"
        "<div style='opacity: 0'><p style='animation: turn 1s infinite'>This spinner is out of sight.</div>"
        "<p style='position: relative'><button id=covered>Under</button><b style='position: absolute; inset: 0'></b>"
        f"<script>clearTimeout(setTimeout(() => 0, 60000)); setTimeout(() => 0, {2 * FOR_EVER})</script>"
    )
    with pytest.raises((Error, AssertionError), match=f"Timeout {FOR_EVER}ms|expected to be visible"):
        wait(page)


@pytest.mark.usefixtures("patient")
def test_so_does_the_wait_for_an_element_after_a_form_that_gets_no_answer(show, page, app):
    """The click ends before the browser's error page comes, so the document goes while it is looked at."""
    page.set_default_timeout(FOR_EVER)
    app.routes["POST /drop"] = lambda handler: handler.connection.shutdown(socket.SHUT_RDWR)
    for _ in range(3):
        show("<form method=post action=/drop><button>Go</button></form>")
        page.click("button")
        with pytest.raises(Error, match=f"Timeout {FOR_EVER}ms"):
            page.click("#none")


BLOCKS = ["popup", "download", "file_chooser", "console_message", "websocket", "worker", "request_finished"]


def test_a_block_that_ends_early_fails_with_the_facts_of_one_that_times_out(
    calls, reproseed_network, show, page
):
    def facts(name, arguments, timeout):
        with pytest.raises(Error) as raised, getattr(page, f"expect_{name}")(*arguments, timeout=timeout):
            pass
        return Comparisons().facts_of(raised.value)["error"].replace(f" {timeout}ms", "")

    show("<p>At rest")
    blocks = {
        **dict.fromkeys([*BLOCKS, "navigation"], ()),
        "response": ["**/no"],
        "request": ["**/no"],
        "event": ["dialog"],
    }
    real = [facts(*block, 20) for block in blocks.items()]
    calls.caps = Caps(FOR_EVER, FOR_EVER, Idleness(reproseed_network))
    assert [facts(*block, FOR_EVER) for block in blocks.items()] == real


@pytest.mark.parametrize("script", ["setInterval(() => 0, 50)", "new Worker('data:,')", ""])
def test_a_page_that_may_get_news_is_at_rest_after_a_long_silence(
    calls, reproseed_network, show, page, script
):
    calls.caps = Caps(FOR_EVER, FOR_EVER, Idleness(reproseed_network, quiet_ms=300))
    show(f"<script>{script}</script>")
    with pytest.raises(Error, match="Timeout"):
        page.wait_for_function("false", timeout=FOR_EVER)


def test_a_skipped_sleep_lasts_until_the_pages_timers_are_done(calls, reproseed_network, show, page):
    calls.caps = Caps(FOR_EVER, FOR_EVER, Idleness(reproseed_network), skips_sleeps=True)
    show(f"<script>{SHOW}setTimeout(show, 400)</script>")
    page.wait_for_timeout(FOR_EVER)
    assert page.locator("button").count() == 1


LATE = {
    "timer": "setTimeout(show, 900)",
    "interval": "let n = 0; setInterval(() => ++n === 2 && show(), 450)",
    "request": "fetch('/slow').then(show)",
    "animation": "document.documentElement.animate({opacity: [1, 0.5]}, 900).finished.then(show)",
    "frames": "let n = 0; (function next() { ++n < 55 ? requestAnimationFrame(next) : show(); })()",
    "task": "scheduler.postTask(show, {delay: 600})",
    "signal": "AbortSignal.timeout(600).onabort = show",
    "shadow": "const root = document.documentElement.appendChild(document.createElement('p')).attachShadow({mode: 'closed'});"
    "root.appendChild(document.createElement('b')).animate({opacity: [1, 0.5]}, 600).finished.then(show)",
    "worker": "new Worker('data:,setTimeout(() => postMessage(1), 900)').onmessage = show",
}


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("script", LATE.values(), ids=LATE)
def test_an_assertion_waits_for_what_is_still_to_come(show, page, app, script):
    app.routes["/slow"] = lambda handler: (threading.Event().wait(0.9), handler.answer(204))
    show(f"<script>{SHOW}{script}</script>")
    expect(page.locator("button")).to_be_visible(timeout=60_000)


@pytest.mark.usefixtures("patient")
def test_an_action_waits_for_an_element_that_is_still_to_come(show, page):
    show(f"<script>{SHOW}{LATE['timer']}</script>")
    page.click("button")


@pytest.mark.usefixtures("patient")
def test_an_action_waits_for_a_page_that_refreshes_itself(show, page, app):
    app.routes["GET /next"] = "<button>Go</button>"
    show('<meta http-equiv="Refresh" content="1; url=/next">')
    page.click("button")


@pytest.mark.usefixtures("patient")
def test_so_it_does_if_a_header_asks_for_that(page, app):
    app.routes["GET /next"] = "<button>Go</button>"
    moved = "<script>history.replaceState(null, '', '/moved')</script>"
    app.routes["GET /"] = lambda handler: handler.answer(200, moved, refresh="1; url=/next")
    page.goto(f"{app.origin}/#top")
    page.click("button")


@pytest.mark.parametrize("script", ["indexedDB.open('shop')", "new BroadcastChannel('news')"])
def test_a_page_that_may_get_news_from_the_browser_is_not_at_rest_at_once(show, reproseed_network, script):
    show(f"<script>{script}</script>")
    reproseed_network.settle()
    assert not Idleness(reproseed_network).is_idle()
    assert Idleness(reproseed_network, quiet_ms=0).is_idle()


@pytest.mark.usefixtures("patient")
def test_a_request_that_the_tests_own_route_holds_is_waited_for(show, page):
    def hold(route):
        page.wait_for_timeout(900)
        route.fulfill(body="")

    page.route("**/slow", hold)
    show(f"<script>{SHOW}{LATE['request']}</script>")
    expect(page.locator("button")).to_be_visible(timeout=60_000)
