# Written by pytest-reproseed from "scenario.yaml::test_stale_search". Checksum cbe8968545ac.
"""Fails with DOM_MISMATCH (selector=#results, expect="Results for beta",
actual="Results for alpha (outdated)")

No single step can be deleted without losing the failure or its control; 5 of 5 fresh
replays failed the same way. A shorter reproduction may exist.

Control: passes-without-fault. The same steps pass without their faults.

Fingerprint: c4b91d3776d9222b61ea1bdfcf318ec677f1cb4f9ec0c16920064e8bf886628d
"""

# The fixtures check that this is the app, on loopback, and reset it before the test.
REPROSEED_TARGET = {
    "command": ["python", "app.py"],
    "name": "stale-search",
    "isolated": True,
    "reset": {"verify": {"path": "/api/search-history"}},
}


def test_stale_search(reproseed_app, reproseed_page, reproseed_network):
    page = reproseed_page
    page.goto("/", wait_until="domcontentloaded")
    page.locator("#query").fill("alpha")
    reproseed_network.delay("/api/search?q=alpha", method="GET", ms=1200)
    page.locator("#search").click()
    page.locator("#query").fill("beta")
    page.locator("#search").click(no_wait_after=True)

    reproseed_network.settle(timers=True)
    actual = " ".join(page.locator("#results").text_content().split())
    assert actual == "Results for beta"
