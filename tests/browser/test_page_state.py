"""What counts as the page around an assertion."""

import pytest

from pytest_reproseed.browser.page_state import page_state

PAGE = """
<style>li button { display: none } li:hover button { display: inline }</style>
<header>
  <input id="note"> <input id="search" oninput="void 0">
  <button id="theme" onclick="mode.append('dark')">Theme</button> <i id="mode"></i>
  <button id="add" onclick="list.innerHTML += '<li>new'">Add</button> <button id="dead">Dead</button>
</header>
<ul id="list"><li><input type="checkbox"> <b>ale</b> <button onclick="mode.append('gone')">x</button></li>
<li><a href="/items/1">tea</a></li></ul>
"""


@pytest.fixture
def state(show, page):
    show(PAGE)
    return lambda selector="li": page_state(page, page.locator(selector))


@pytest.mark.parametrize("selector", ["li", "#list li.missing", "#list >> text=missing"])
def test_a_change_near_the_matches_counts_even_when_nothing_matches(state, page, selector):
    before = state(selector).text
    page.click("#add")
    assert state(selector).text != before


def test_a_ticked_row_and_the_fragment_count_wherever_the_assertion_looks(state, page):
    texts = {state("#mode").text}
    page.check("li input")
    texts.add(state("#mode").text)
    page.evaluate("location.hash = '#/active'")
    assert len({*texts, state("#mode").text}) == 3


def test_other_parts_of_the_page_the_pointer_and_link_targets_do_not_count(state, page):
    before = state().text
    page.fill("#note", "decoy")
    page.click("#theme")
    page.evaluate("document.querySelector('a').href = '/items/2'")
    page.hover("li b")
    assert state().text == before


def test_an_element_that_is_missing_from_another_page_is_another_state(state, show):
    before = state("#missing").text
    show(PAGE, "/other")
    assert state("#missing").text != before


@pytest.mark.parametrize(
    ("target", "elsewhere"), [("#theme", True), ("#add", False), ("#dead", False), ("li button", False)]
)
def test_a_click_acted_elsewhere_only_if_it_and_its_effect_were_far_away(state, page, target, elsewhere):
    page.hover("li b")
    page.click(target)
    assert state().acted_elsewhere is elsewhere


@pytest.mark.parametrize(
    ("field", "script", "heard"),
    [
        ("#note", "0", False),
        ("#search", "0", True),
        ("#note", "note.addEventListener('keyup', () => 0)", True),
        ("#note", "document.addEventListener('input', () => 0)", True),
    ],
)
def test_typing_is_heard_only_by_a_listener_on_the_field_or_around_it(state, page, field, script, heard):
    page.evaluate(script)
    page.fill(field, "a")
    assert state().typing_heard is heard
