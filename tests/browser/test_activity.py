"""What a page had under way, and what changed in it."""

import pytest
from playwright.sync_api import expect

from pytest_reproseed.browser.activity import Change, activities_in, changes_in


def test_timers_are_named_by_their_line_and_animations_by_their_element(show, page, app, reproseed_network):
    app.routes["/app.js"] = (
        "\n\nsetTimeout(() => 0, 3000); setTimeout(() => 0, 1); setTimeout(() => 0, 60000)"
    )
    show("<p id=bar>Bar</p><script src=/app.js></script><script>bar.animate({opacity: 0}, 60000)</script>")
    timer, animation = activities_in(reproseed_network)
    assert (timer.name, round(timer.ended - timer.began)) == ("the timer at /app.js:3", 3)
    assert (animation.name, animation.ended) == ("the animation of #bar", float("inf"))


def test_watching_causes_no_error_in_a_page_with_playwrights_clock(show, page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.clock.install()
    show("<script>setTimeout(() => document.body.append('Late'), 20)</script><body>")
    page.get_by_text("Late").wait_for()
    assert errors == []


@pytest.mark.parametrize(
    ("script", "change"),
    [
        ("go.disabled = false", Change("#go", "to_be_enabled")),
        ("note.textContent = 'Saved'", Change("#note", "to_have_text", ("Saved",))),
        ("note.remove()", Change("#note", "to_be_hidden")),
        (
            "document.documentElement.dataset.ready = 1",
            Change("html", "to_have_attribute", ("data-ready", "1")),
        ),
        ("list.innerHTML = '<li>a<li>b'", Change("#list > *", "to_have_count", (2,))),
        ("field.focus()", Change("#field", "to_be_focused")),
    ],
)
def test_a_change_is_an_assertion_that_holds_afterwards(show, page, reproseed_network, script, change):
    show("<button id=go disabled>Go</button><p id=note>None</p><ul id=list></ul><input id=field>")
    with changes_in(page, reproseed_network) as changes:
        page.evaluate(script)
    assert change in changes
    for found in changes:
        getattr(expect(page.locator(found.selector)), found.method)(*found.values)
