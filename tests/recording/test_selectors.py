"""The recorder's own reading of a page is checked against Playwright's."""

import random
from importlib.resources import files

import pytest

SCRIPT = files("pytest_reproseed.recording").joinpath("scripts/selectors.js").read_text("utf-8")
DESCRIBE = f"""() => {{ {SCRIPT}
    window.described = everythingIn(document.body).filter((one) => isShown(one) && !one.matches("option"));
    return described.map(selectorFor);
}}"""
PIECES = [
    "<button>Save</button>",
    "<button>save</button>",
    "<button>Save <b>all</b></button>",
    "<button><div>Sa</div><div>ve</div></button>",
    "<button>Sa<span>ve</span></button>",
    '<button class="icon">Save</button>',
    '<button><img alt="Save"></button>',
    '<button><svg width="9" height="9"><title>Save</title></svg></button>',
    '<button><i aria-hidden="true">x</i> Save<span hidden>d</span></button>',
    '<button aria-label="Save">x</button>',
    '<button title="Save"></button>',
    "<button hidden>Save</button>",
    '<div aria-hidden="true"><button>Save</button></div>',
    '<div role="button">Save</div>',
    '<a href="/a" role="button">Save</a>',
    '<a href="/a">Save</a> <a>Save</a>',
    '<button role="tab">Save</button>',
    '<input type="submit" value="Save"> <input type="submit"> <button>Submit</button>',
    '<input type="image" alt="Save"> <input type="file" aria-label="Save">',
    '<button>Say "hi" \\ it\'s >> 日本語&nbsp;ok</button>',
    '<label>Email <input name="a[b]"></label>',
    '<label>Email <input type="password"></label>',
    '<label>Email <select><option>One</select></label> <input list="l" aria-label="Email">',
    '<label for="e">Email</label> <input id="e" placeholder="Other">',
    '<input placeholder="Email"> <textarea title="Email"></textarea>',
    '<span id="n">Email</span> <input aria-labelledby="n"> <input type="search" aria-label="Email">',
    '<label><input type="radio" name="r" value="1"> Yes</label> <input type="radio" name="r" value="2">',
    "<ul><li>Milk <button>x</button><li>Milk shake <button>x</button><li>Milk <button>x</button></ul>",
    '<table><tr><td>1<td>Ada<td><a href="#">Edit</a><tr><td>2<td>Bo<td><a href="#">Edit</a></table>',
    '<p id="1 odd:id" class="a:b w-1/2">Text</p> <p data-testid="t">A</p>',
    '<x-box><template shadowrootmode="open"><button>Save</button><p><slot></slot></p></template><i>In</i></x-box>',
    '<x-box><template shadowrootmode="open"><button><slot></slot></button></template>Save</x-box>',
    '<form><input name="id"> <input name="labels"> <input name="name"> <button>Save</button></form>',
    "<details><summary>More</summary><button>Save</button></details>",
]
STYLE = '<!doctype html><style>.icon::before {content: "+"}</style>'


def mistakes(page):
    """The selectors that Playwright does not resolve to their element alone."""
    check = "(found, index) => found.length === 1 && found[0] === described[index]"
    selectors = page.evaluate(DESCRIBE)
    assert selectors
    return [
        selector
        for index, selector in enumerate(selectors)
        if not page.locator(selector).evaluate_all(check, index)
    ]


def show(page, app, markup):
    app.routes["GET /"] = STYLE + markup
    page.goto("/")


def test_each_element_of_an_awkward_page_gets_a_selector_for_it_alone(tab, app):
    show(tab, app, "".join(f"<div>{piece}</div>" for piece in PIECES))
    assert mistakes(tab) == []


@pytest.mark.slow
def test_so_it_does_among_fewer_rivals(tab, app):
    for seed in range(120):
        pieces = random.Random(seed).choices(PIECES, k=1 + seed % 5)
        show(tab, app, "".join(pieces))
        assert mistakes(tab) == [], pieces


def test_the_sturdiest_selector_is_chosen(tab, app):
    show(
        tab,
        app,
        """<button m data-testid="pay" id="a">Pay</button> <button m id="b">Save</button>
        <label>PIN <input m type="password" id="c"></label> <input m id="d"> <input m id="mui-4821" name="e">
        <a m id="cart" href="/">Cart (3)</a>
        <table><tr><td>1<td>Ada<td><button>Edit</button><tr><td>2<td>Bo<td><button m>Edit</button></table>""",
    )
    assert tab.evaluate(
        f'() => {{ {SCRIPT}; return [...document.querySelectorAll("[m]")].map(selectorFor) }}'
    ) == [
        '[data-testid="pay"]',
        'role=button[name="Save"]',
        'internal:label="PIN"s',
        "#d",
        'input[name="e"]',
        "#cart",
        'tr:has-text("Bo") >> role=button[name="Edit"]',
    ]
