import pytest
from playwright.sync_api import Page


@pytest.mark.reproseed
def test_apricot(page: Page):
    page.goto("/")
    page.get_by_label("Gift wrap").check()
    page.get_by_label("Search").fill("apr")
    page.wait_for_timeout(300)
    assert page.get_by_role("listitem").all_inner_texts() == ["Apricot"]
