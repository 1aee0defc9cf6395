import pytest
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_plan_a_rail_trip(page: Page):
    page.goto("/")
    search = page.get_by_label("Add a stop")
    suggestions = page.get_by_role("option")
    stops = page.get_by_role("list", name="Stops").get_by_role("listitem")

    page.get_by_label("Trip name").fill("Summer by rail")
    page.get_by_role("button", name="Rename").click()
    expect(page.get_by_role("heading")).to_have_text("Summer by rail")

    page.get_by_label("Travellers").fill("2")
    page.get_by_label("Rail only").check()
    expect(page.locator("#summary")).to_have_text("2 travelling by rail")

    for city in ["Lisbon", "Madrid"]:
        search.fill(city)
        suggestions.filter(has_text=city).click()
    expect(stops).to_have_text(["Lisbon", "Madrid"])

    search.press_sequentially("bern", delay=40)
    expect(page.get_by_text("Searching…")).to_be_hidden()
    expect(suggestions).to_have_text(["Bern"])
