import pytest
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_order_a_poster(page: Page):
    page.goto("/")
    preview = page.locator("#preview")
    expect(preview).to_have_text("Blank on matte")

    page.get_by_label("Caption").fill("Grand opening")
    page.get_by_label("Paper").select_option("gloss")
    expect(preview).to_have_text("Grand opening on gloss")

    page.get_by_label("Coupon").fill("WELCOME")
    page.get_by_text("Returns").click()
    expect(page.locator("details")).to_have_attribute("open", "")

    page.get_by_label("Street").fill("1 Mill Lane")
    page.get_by_label("Town").fill("Leeds")
    page.get_by_label("Express delivery").check()
    page.get_by_label("Newsletter").check()
    expect(page.get_by_label("Newsletter")).to_be_checked()

    page.get_by_role("button", name="Place order").click()
    expect(page.locator("#receipt")).to_have_text("Charged 46.00")
