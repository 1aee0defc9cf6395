"""A click is forced only where Playwright's checks would have passed."""

import threading

import pytest
from playwright.sync_api import Error

from pytest_reproseed.browser.idle import is_obstruction
from pytest_reproseed.browser.skipped_time import may_be_forced

BUTTON = '<button id="go" {}><b>Go</b></button>'
PLAIN = BUTTON.format("")


def test_a_button_on_a_still_page_is_ready(show, page, reproseed_network):
    show(PLAIN)
    reproseed_network.settle()
    assert may_be_forced(page.locator("#go"), reproseed_network)


def test_whatever_needs_waiting_or_scrolling_is_left_to_playwright(show, page, reproseed_network):
    pages = {
        "missing": "",
        "twice": PLAIN * 2,
        "hidden": BUTTON.format("hidden"),
        "disabled": BUTTON.format("disabled"),
        "in a disabled group": f"<fieldset disabled>{PLAIN}</fieldset>",
        "out of view": BUTTON.format('style="margin-top: 5000px"'),
        "under another": PLAIN + '<div style="position: fixed; inset: 0"></div>',
        "moving": PLAIN + "<script>go.animate({marginLeft: '90px'}, 60000)</script>",
        "ticking": PLAIN + "<script>setInterval(() => 0, 20)</script>",
        "behind a dialog that will close": PLAIN
        + "<dialog id=d></dialog><script>d.showModal(); setInterval(() => 0, 3000)</script>",
    }
    for name, markup in pages.items():
        show(markup)
        reproseed_network.settle()
        assert not may_be_forced(page.locator("#go"), reproseed_network), name


def test_a_button_behind_a_dialog_is_reported_as_obstructed_at_once(show, page, reproseed_network):
    show(PLAIN + "<dialog id=d></dialog><script>d.showModal()</script>")
    reproseed_network.settle()
    with pytest.raises(Error) as caught:
        may_be_forced(page.locator("#go"), reproseed_network)
    assert is_obstruction(str(caught.value))


def test_no_quick_click_follows_one_whose_answer_may_move_the_page(show, page, app, reproseed_network):
    answer = threading.Event()
    app.routes["GET /more"] = lambda handler: (answer.wait(30), handler.answer())
    show(PLAIN + """<button id="more" onclick="fetch('/more')">More</button>""")
    reproseed_network.settle()
    page.locator("#more").click(force=True)
    assert not may_be_forced(page.locator("#go"), reproseed_network)
    answer.set()
