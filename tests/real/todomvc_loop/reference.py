from playwright.sync_api import Page, expect
from test_journey import CHORES, item


def test_deletion_only(page: Page):
    """Statements and loop iterations deleted; the final assertion is untouched."""
    page.goto("/")
    new_todo = page.get_by_placeholder("What needs to be done?")
    titles = page.locator("#todo-list li label")
    for chore in CHORES[1:5]:
        new_todo.fill(chore)
        new_todo.press("Enter")
    item(page, "call mum").locator("label").dblclick()
    page.locator("li.editing .edit").fill("call dad")
    page.keyboard.press("Enter")
    item(page, "walk the dog").get_by_role("checkbox").click()
    page.get_by_role("link", name="Active", exact=True).click()
    expect(titles).to_have_count(3)  # synchronizes with hashchange
    page.get_by_role("button", name="Clear completed").click()
    new_todo.fill("take out bins")
    new_todo.press("Enter")
    item(page, "pay rent").get_by_role("checkbox").click()
    page.get_by_role("link", name="Active").click()
    expect(titles).to_have_text(["call dad", "book dentist", "take out bins"])


def test_rewritten(page: Page):
    """Shorter than deletion can reach: the expected value changes."""
    page.goto("/")
    new_todo = page.get_by_placeholder("What needs to be done?")
    for chore in ["pay rent", "buy milk"]:
        new_todo.fill(chore)
        new_todo.press("Enter")
    item(page, "buy milk").get_by_role("checkbox").click()
    page.get_by_role("link", name="Active").click()
    expect(page.locator("#todo-list li")).to_have_count(1)
    page.get_by_role("button", name="Clear completed").click()
    item(page, "pay rent").get_by_role("checkbox").click()
    page.get_by_role("link", name="Active").click()
    expect(page.locator("#todo-list li")).to_have_count(0)
