"""Watching Playwright's calls, cutting their timeouts, and ending a wait on a page that stands still."""

import threading

import pytest
from playwright.sync_api import Error, Page, expect

from pytest_reproseed.browser.calls import CallKind, Calls, Caps
from pytest_reproseed.browser.idle import Idleness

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


@pytest.mark.parametrize(("own", "used"), [(None, 60), (0, 60), (30, 30)])
def test_a_cap_shortens_a_timeout_and_never_lengthens_one(calls, page, own, used):
    calls.caps = Caps(60, 60)
    with pytest.raises(Error, match=f"Timeout {used}ms"):
        page.click("button", timeout=own)
    assert calls.made[-1].error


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


@pytest.mark.usefixtures("patient")
def test_waits_end_early_on_a_page_with_nothing_left_to_do(show, page):
    show(f"<script>clearTimeout(setTimeout(() => 0, 60000)); setTimeout(() => 0, {2 * FOR_EVER})</script>")
    with pytest.raises(AssertionError):
        expect(page.locator("button")).to_be_visible(timeout=FOR_EVER)
    with pytest.raises(Error, match="Timeout"):
        page.click("button", timeout=FOR_EVER)


LATE = {
    "timer": "setTimeout(show, 900)",
    "interval": "let n = 0; setInterval(() => ++n === 2 && show(), 450)",
    "request": "fetch('/slow').then(show)",
    "animation": "document.documentElement.animate({opacity: [1, 0.5]}, 900).finished.then(show)",
    "frames": "let n = 0; (function next() { ++n < 55 ? requestAnimationFrame(next) : show(); })()",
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
def test_a_request_that_the_tests_own_route_holds_is_waited_for(show, page):
    def hold(route):
        page.wait_for_timeout(900)
        route.fulfill(body="")

    page.route("**/slow", hold)
    show(f"<script>{SHOW}{LATE['request']}</script>")
    expect(page.locator("button")).to_be_visible(timeout=60_000)
