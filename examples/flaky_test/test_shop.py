import pytest
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_find_a_plum(page: Page):
    page.goto("/")
    page.get_by_label("Name").fill("Ada")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading")).to_have_text("Hello, Ada")

    page.get_by_label("Gift wrap").check()
    page.get_by_label("Search").fill("apr")
    expect(page.get_by_role("listitem")).to_have_text(["Apricot"])
    page.get_by_label("Search").clear()
    expect(page.get_by_role("listitem")).to_have_count(5)

    page.get_by_label("Search").press_sequentially("pl")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(page.get_by_role("listitem")).to_have_text(["Plum"])
