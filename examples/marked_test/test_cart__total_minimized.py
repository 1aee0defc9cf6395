# Written by pytest-reproseed from "test_cart.py::test_total". Checksum 6853252030eb.
"""Fails with AssertionError
  statement: expect(page.get_by_test_id("total")).to_have_text("$27")
  locator: internal:testid=[data-testid="total"s]
  expected: to have text '$27'
  actual: $23

No single unpinned step can be deleted without losing the failure; 5 of 5 fresh
replays failed the same way. A shorter reproduction may exist.

Control: none. This test was not seen to pass, so it may fail for a reason other than
the bug. To be sure, give --reproseed-control a command that runs it on a good build,
or pin the steps that make the assertion true (`# reproseed: keep` in a test, `keep:
true` in a scenario).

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
