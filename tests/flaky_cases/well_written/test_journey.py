import pytest
from playwright.sync_api import Page, expect

pytestmark = pytest.mark.reproseed


def test_timers(page: Page):
    page.goto("/draft.html")
    page.get_by_label("Draft").fill("See you soon")
    expect(page.get_by_role("status")).to_have_text("Saved")
    assert page.locator("#words").inner_text() == "3 words"
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("status")).to_have_text("Empty")


def test_animations(page: Page):
    page.goto("/drawer.html")
    page.get_by_role("button", name="Menu").click()
    expect(page.locator("#menu")).to_have_attribute("aria-expanded", "true")
    page.get_by_role("button", name="Inbox").click()
    expect(page.get_by_role("heading")).to_have_text("Inbox")


def test_websocket(page: Page):
    page.goto("/poll.html")
    page.get_by_role("button", name="Vote").click()
    page.get_by_role("button", name="Vote").click()
    expect(page.locator("#votes")).to_have_text("2 votes")
