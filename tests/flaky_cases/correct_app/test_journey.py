import pytest
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_fill_the_shelf(page: Page):
    page.goto("/")
    search = page.get_by_label("Search")
    shelf = page.locator("#shelf span")
    results = page.locator("#results span")
    expect(page.get_by_role("heading")).to_have_text("Reading list of reader")
    expect(shelf).to_have_text(["Emma"])

    expect(search).to_be_enabled()
    search.press_sequentially("dun")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(results).to_have_text(["Dune"])
    page.get_by_role("button", name="Add Dune").click()
    expect(shelf).to_have_text(["Emma", "Dune"])

    search.fill("middle")
    page.get_by_role("button", name="Add Middlemarch").click()
    page.get_by_role("button", name="Remove Emma").click()
    expect(shelf).to_have_text(["Dune", "Middlemarch"])

    page.get_by_role("link", name="Yearly goal").click()
    page.get_by_role("button", name="Show progress").click()
    expect(page.locator("#progress")).to_have_text("2 of 12 books")
