import pytest
from billing.models import Customer, Invoice
from playwright.sync_api import Page, expect

LINES = [("Design", 400), ("Hosting", 60), ("Rush fee", 90)]


def row(page: Page, text: str):
    return page.locator("#result_list tbody tr").filter(has_text=text)


@pytest.mark.reproseed
def test_month_end_billing(admin_page: Page):
    page = admin_page
    bakery = Customer.objects.create(name="Corner Bakery", city="Leeds")
    january = Invoice.objects.create(number="INV-001", customer=bakery)
    february = Invoice.objects.create(number="INV-002")
    for description, amount in LINES:
        february.lines.create(description=description, amount=amount)
    february.update_total()

    # January's invoice has been paid
    page.goto("/admin/billing/invoice/")
    expect(row(page, "INV-002").locator(".field-total")).to_have_text("550.00")
    row(page, "INV-001").get_by_role("checkbox").check()
    page.locator("select[name=action]").select_option(label="Mark as paid")
    page.locator("button[name=index]").click()
    expect(page.locator(".messagelist")).to_contain_text("1 marked as paid")
    january.refresh_from_db()
    assert january.paid

    # February's goes to a new customer, without the rush fee
    page.goto(f"/admin/billing/invoice/{february.pk}/change/")
    with page.expect_popup() as opened:
        page.locator("#add_id_customer").click()
    popup = opened.value
    popup.wait_for_load_state()
    popup.get_by_label("Name").fill("Harbour Books")
    popup.get_by_label("City").fill("Whitby")
    popup.get_by_role("button", name="Save").click()
    expect(page.locator("#id_customer option:checked")).to_have_text("Harbour Books")
    page.get_by_label("Notes").fill("Rush fee waived")
    page.locator("tr.has_original", has_text="Rush fee").get_by_role("checkbox").check()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".messagelist")).to_contain_text("was changed successfully")

    expect(row(page, "INV-002").locator(".field-total")).to_have_text("460.00")
