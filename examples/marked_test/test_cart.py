import pytest
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_total(page: Page):
    page.goto("/")
    expect(page).to_have_title("Tea shop")

    for product in ["Kettle", "Teapot", "Mug"]:
        page.get_by_role("button", name=f"Add {product}").click()
    expect(page.get_by_role("listitem")).to_have_count(3)

    # It is a present
    page.get_by_label("Gift note").fill("Happy birthday!")
    page.get_by_role("button", name="Save note").click()
    expect(page.get_by_role("status")).to_have_text("Note saved")

    page.get_by_role("button", name="Remove Mug").click()
    expect(page.get_by_test_id("total")).to_have_text("$70")

    page.get_by_label("Coupon").fill("TEA10")
    page.get_by_label("Coupon").press("Enter")
    expect(page.get_by_role("status")).to_have_text("10% off")

    page.get_by_role("button", name="Remove Kettle").click()
    expect(page.get_by_test_id("total")).to_have_text("$27")
