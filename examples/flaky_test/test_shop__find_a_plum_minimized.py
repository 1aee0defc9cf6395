# Written by pytest-reproseed from "test_shop.py::test_find_a_plum". Checksum 6a2a5f72947d.
"""Fails with AssertionError
  statement: expect(page.get_by_role("listitem")).to_have_text(["Plum"])
  locator: internal:role=listitem
  expected: to have text '['Plum']'
  actual: ['Peach', 'Pear', 'Plum']

When the answer to GET /api/search?q=p arrives after the one to GET /api/search?q=pl,
this fails 5 of 5. This is a race in the app: with the same delay, the test passes if
the answers keep their order.

No single unpinned step can be deleted without losing the failure or its control; 5
of 5 fresh replays failed the same way. A shorter reproduction may exist.

Control: passes-sometimes. The same steps, with no fault added, passed at least once.

Fingerprint: 6b6229a10f0b80b24b3298239bb11a252842b58118cc339598bc5204eedecdb3
"""

from playwright.sync_api import Page, expect


def test_find_a_plum(page: Page, reproseed_network):
    reproseed_network.delay(
        method="GET", url="/api/search?q=p", until="GET /api/search?q=pl", ms=1000
    )
    page.goto("/")

    page.get_by_label("Search").press_sequentially("pl")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(page.get_by_role("listitem")).to_have_text(["Plum"])
