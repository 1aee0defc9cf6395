import uuid

import pytest
from pages import CustomersPage, OrdersPage, impatient_click
from playwright.sync_api import expect


@pytest.mark.reproseed
def test_clerk_takes_a_phone_order(admin_page):
    reference = f"PO-{uuid.uuid4().hex[:6]}"

    customers = CustomersPage(admin_page).open()
    grace_id = customers.create("Grace Hopper", "grace@example.test", city="Arlington")
    customers.create("Typo Tpyo", "typo@example.test")
    customers.delete("Typo Tpyo")
    customers.create("Alan Turing", "alan@example.test", city="Wilmslow")
    customers.search("Grace")
    expect(customers.rows).to_have_count(1)

    admin_page.goto(f"/admin/customer/edit/?id={grace_id}")
    admin_page.get_by_label("City").fill("New York")
    customers.save()
    expect(customers.row("Grace Hopper")).to_contain_text("New York")

    orders = OrdersPage(admin_page).open()
    orders.start_new()
    orders.fill_form("Grace Hopper", reference, quantity=3, gift=True, notes="Leave at reception")
    impatient_click(admin_page, orders.save_button)
    expect(admin_page.locator(".alert-success").first).to_be_visible()

    expect(orders.row(reference)).to_have_count(1, timeout=1000)
