import pytest
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_expense_report(page: Page):
    page.goto("/")
    expect(page.get_by_role("heading")).to_have_text("Untitled sheet")
    page.get_by_label("Sheet name").fill("Trade fair")
    page.get_by_role("button", name="Rename").click()
    expect(page.get_by_role("heading")).to_have_text("Trade fair")

    page.get_by_label("Dark theme").check()
    expect(page.locator("body")).to_have_class("dark")

    for item, amount in [("Train", "84"), ("Hotel", "120")]:
        page.get_by_label("Item").fill(item)
        page.get_by_label("Amount").fill(amount)
        page.get_by_role("button", name="Add").click()
    expect(page.get_by_role("listitem")).to_have_text(["Train: 84", "Hotel: 120"])

    page.get_by_label("Comment").fill("Receipts attached")
    expect(page.locator("#left")).to_have_text("23 left")

    page.get_by_role("button", name="Build report").click()
    expect(page.locator("#report")).to_have_text("Total: 204")
