# Written by pytest-reproseed from "scenario.yaml::test_duplicate_submit". Checksum 5b792a42bf16.
"""Fails with DUPLICATE (email=a@example.com, actual=2, expect=1)

No single step can be deleted without losing the failure or its control; 5 of 5 fresh
replays failed the same way. A shorter reproduction may exist.

Control: passes-without-fault. The same steps pass without their faults.

Fingerprint: d6ec4fae505e334a54f92e8ca7dae3807c12f69fa83ea7b4ae32e95a03a8b0a6
"""

# The fixtures check that this is the app, on loopback, and reset it before the test.
REPROSEED_TARGET = {
    "command": ["python", "app.py"],
    "name": "duplicate-submit",
    "isolated": True,
    "reset": {"records": {"path": "/api/records"}},
}


def test_duplicate_submit(reproseed_app, reproseed_page, reproseed_network):
    page = reproseed_page
    page.goto("/", wait_until="domcontentloaded")
    page.locator("#email").fill("a@example.com")
    reproseed_network.delay("/api/records", method="POST", ms=2000)
    page.locator("#submit").click(no_wait_after=True)
    page.wait_for_timeout(800)
    page.locator("#submit").click(no_wait_after=True)

    reproseed_network.settle(timers=True)
    actual = reproseed_app.count_records(
        "/api/records", field="email", value="a@example.com"
    )
    assert actual == 1
