import uuid

from pages import CustomersPage, OrdersPage, impatient_click
from playwright.sync_api import expect


def test_deletion_only(admin_page):
    reference = f"PO-{uuid.uuid4().hex[:6]}"
    customers = CustomersPage(admin_page).open()
    grace_id = customers.create("Grace Hopper", "grace@example.test", city="Arlington")  # noqa: F841
    orders = OrdersPage(admin_page).open()
    orders.start_new()
    orders.fill_form("Grace Hopper", reference, quantity=3, gift=True, notes="Leave at reception")
    impatient_click(admin_page, orders.save_button)
    expect(admin_page.locator(".alert-success").first).to_be_visible()
    expect(orders.row(reference)).to_have_count(1, timeout=1000)
