# Written by pytest-reproseed from "test_search.py::test_apricot". Checksum ffe14e455af9.
"""Fails with AssertionError
  statement: assert page.get_by_role("listitem").all_inner_texts() == ["Apricot"]
  actual: []
  expected: ['Apricot']

When the answer to GET /api/search?q=apr is 1000 ms late, this fails 5 of 5. The test
reads too early, at line 11, while the request GET /api/search?q=apr is under way. It
gets through if it waits there. The failure was seen only under this fault.

No single unpinned step can be deleted without losing the failure or its control; 5
of 5 fresh replays failed the same way. A shorter reproduction may exist.

Control: passes-when-patient. The same steps pass under the same fault if the page
may come to rest between them.

Fingerprint: 6b85866ad7032b26090f745a11e2ca5cab6616bc361cd31fca50158ef68dcd1b
"""

from playwright.sync_api import Page


def test_apricot(page: Page, reproseed_network):
    reproseed_network.delay(method="GET", url="/api/search?q=apr", ms=1000)
    page.goto("/")
    page.get_by_label("Search").fill("apr")
    page.wait_for_timeout(300)
    assert page.get_by_role("listitem").all_inner_texts() == ["Apricot"]
