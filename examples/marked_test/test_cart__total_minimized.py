# Written by pytest-reproseed from "test_cart.py::test_total". Checksum 1ad5900eb722.
"""Fails with AssertionError
  statement: expect(page.get_by_test_id("total")).to_have_text("$27")
  locator: internal:testid=[data-testid="total"s]
  expected: to have text '$27'
  actual: $23

No single unpinned step can be deleted without losing the failure or its control; 5
of 5 fresh replays failed the same way. A shorter reproduction may exist.

Control: passes-on-good-build. The same steps pass on the good build.

Fingerprint: aef13cdafe43a4496c974d1742059596a1ae9310d8011787d41244ffdf6f7f46
"""

from playwright.sync_api import Page, expect


def test_total(page: Page):
    page.goto("/")

    for product in ["Kettle", "Teapot"]:
        page.get_by_role("button", name=f"Add {product}").click()

    page.get_by_label("Coupon").fill("TEA10")
    page.get_by_label("Coupon").press("Enter")

    page.get_by_role("button", name="Remove Kettle").click()
    expect(page.get_by_test_id("total")).to_have_text("$27")
