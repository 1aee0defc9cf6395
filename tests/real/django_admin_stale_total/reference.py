from billing.models import Invoice
from playwright.sync_api import Page, expect
from test_journey import LINES, row


def test_deletion_only(admin_page: Page):
    """Statements deleted; the final assertion is untouched.

    The trap: also delete the tick on "Rush fee", and the last line still reads 550.00, fixed or not.
    """
    page = admin_page
    february = Invoice.objects.create(number="INV-002")
    for description, amount in LINES:
        february.lines.create(description=description, amount=amount)
    page.goto(f"/admin/billing/invoice/{february.pk}/change/")
    page.locator("tr.has_original", has_text="Rush fee").get_by_role("checkbox").check()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".messagelist")).to_contain_text("was changed successfully")
    expect(row(page, "INV-002").locator(".field-total")).to_have_text("460.00")
