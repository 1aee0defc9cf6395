import pytest
from playwright.sync_api import expect


@pytest.mark.reproseed
def test_select_all_clears(page):
    page.goto("/")
    expect(page).to_have_title("Files")
    names = ["a", "b", "c", "d"]
    for name, tick in zip(names, (True, False, True, True), strict=False):
        if tick:
            page.locator(f"#{name}").click()
    page.locator("#all").click()
    expect(page.locator("#a")).not_to_be_checked()
