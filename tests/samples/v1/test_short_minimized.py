# Written by pytest-reproseed from "short.scenario.json::test_short". Checksum 0311eb183921.
"""Fails with DUPLICATE (email=a@example.com, actual=2, expect=1).

No single unpinned step can be deleted without losing the failure; 2 of 2 fresh
replays failed the same way. A shorter reproduction may exist.

Control: none. This test was not seen to pass, so it may fail for a reason other than
the bug. To be sure, give --reproseed-control a command that runs it on a good build,
or pin the steps that make the assertion true (`# reproseed: keep` in a test, `keep:
true` in a scenario).
"""

# The fixtures check that this is the app, on loopback, and reset it before the test.
REPROSEED_TARGET = {
    "app_id": "tiny",
    "reset": {"verify": {"path": "/api/records"}},
}


def test_short(reproseed_app, reproseed_page, reproseed_network):
    page = reproseed_page
    page.goto("/", wait_until="domcontentloaded")
    page.locator("#email").fill("a@example.com")
    reproseed_network.delay("/api/records", method="POST", ms=20)
    page.locator("#save").click(no_wait_after=True)

    reproseed_network.settle()
    actual = reproseed_app.count_records("/api/records", field="email", value="a@example.com")
    assert actual == 1
