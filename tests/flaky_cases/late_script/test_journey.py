import pytest
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_season_pass_with_a_coupon(page: Page):
    page.goto("/")
    concerts = page.get_by_role("listitem")
    expect(concerts).to_have_count(3)

    page.get_by_label("Filter").fill("jazz")
    expect(concerts).to_have_count(2)
    for title in ["Jazz night", "Jazz brunch"]:
        concerts.filter(has_text=title).get_by_role("button", name="Follow").click()
    expect(page.locator("#following")).to_have_text("Following 2")
    page.get_by_label("Filter").clear()
    expect(concerts).to_have_count(3)

    page.get_by_role("link", name="Buy a season pass").click()
    page.get_by_label("Email").fill("buyer@example.test")
    page.get_by_label("Send me reminders").check()
    page.get_by_label("Coupon").fill("EARLYBIRD")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#total")).to_have_text("60.00")
