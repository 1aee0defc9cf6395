"""From each of the three sources to a test that is red on the bug and green after the fix."""

import json

import pytest

from pytest_reproseed.recording.recorder import Recorder
from tests.recording.shop import PAGE, assert_minimizes

NAME = "bug.scenario.yaml"


@pytest.fixture(autouse=True)
def _shop(app):
    app.routes["GET /"] = PAGE


def shop(page):
    page.goto("/")
    page.get_by_label("Code").fill("dummy-horse-7")
    page.locator("#size").select_option("l")
    page.get_by_role("button", name="Add").click()
    page.get_by_role("button", name="Pay").click()


def test_from_a_recording(served, app, tab):
    with Recorder(tab) as recorder:
        shop(tab)
    recorder.save(served.path / NAME)
    kept = assert_minimizes(served, app, NAME, {"REPROSEED_PASSWORD": "dummy-horse-7"})
    assert kept == ["goto", "select", "click", "click"]


def test_from_an_export_of_chromes_recorder(served, app):
    def on(name, *others):
        return {"target": "main", "selectors": [*others, [f'xpath///*[@id="{name}"]'], [f"pierce/#{name}"]]}

    offsets = {"offsetX": 5, "offsetY": 5}
    steps = [
        {"type": "navigate", "url": "https://shop.example/"},
        {"type": "change", "value": "hello", **on("note", ["aria/Note"])},
        {"type": "click", **on("size"), **offsets},
        {"type": "change", "value": "l", **on("size")},
        {"type": "click", **on("add", ["aria/Add"]), **offsets},
        {"type": "click", "selectors": [["aria/Pay"], ["text/Pay"]], **offsets},
    ]
    served.write("bug.json", json.dumps({"title": "Bug", "steps": steps}))
    ran = served.reproseed("import", "bug.json")
    assert (ran.code, ran.stderr) == (0, "") and ran.says(f"Next: reproseed minimize {NAME}")
    assert assert_minimizes(served, app, NAME) == ["goto", "select", "click", "click"]


def test_from_a_trace(served, app, tab):
    tab.context.tracing.start(snapshots=True)
    shop(tab)
    tab.context.tracing.stop(path=served.path / "trace.zip")
    assert served.reproseed("import", "trace.zip", "-o", NAME).code == 0
    assert "horse" not in (served.path / NAME).read_text()
    kept = assert_minimizes(served, app, NAME, {"REPROSEED_PASSWORD": "dummy-horse-7"})
    assert kept == ["goto", "select", "click", "click"]
