"""Gathering evidence from awkward pages."""

import zipfile
from contextlib import closing
from io import BytesIO

import pytest

from pytest_reproseed.browser import artifacts
from pytest_reproseed.browser.artifacts import ArtifactRecorder
from pytest_reproseed.runtime.origins import Origin
from tests.project import eventually


@pytest.fixture
def recorder(reproseed_network, app):
    reproseed_network.app = Origin.parse(app.origin, "the test")
    with closing(ArtifactRecorder()) as recorder:
        recorder.attach(reproseed_network)
        yield recorder


def test_a_strict_page_with_odd_frames_and_a_second_context_gives_everything(
    recorder, new_context, app, other
):
    markup = f"""<iframe src="{other.origin}"></iframe><iframe sandbox srcdoc="hi"></iframe>
        <div hidden><iframe loading="lazy" src="/"></iframe></div>"""
    app.routes["/strict"] = lambda handler: handler.answer(
        200, markup, content_security_policy="script-src 'none'"
    )
    app.routes["/gone"] = lambda handler: handler.answer(410, "long gone")
    new_context().new_page().goto(app.origin)
    cookie = {"name": "sid", "value": "dummy", "url": app.origin}
    page = new_context(storage_state={"cookies": [cookie]}).new_page()
    page.goto(app.origin + "/gone")
    page.goto(app.origin + "/strict")
    recorder.ends(page)
    assert (recorder.troubles, recorder.screenshot[:4]) == ([], b"\x89PNG")
    traced = [zipfile.ZipFile(BytesIO(trace)).read("trace.trace") for trace in recorder.traces]
    assert [b"/strict" in text for text in traced] == [True, False]
    (gone,) = recorder.anomalies.found
    assert recorder.har.snippet(gone.response) == "long gone"
    entries = {entry["request"]["url"]: entry for entry in recorder.har.as_data("")["log"]["entries"]}
    assert entries[f"{other.origin}/"]["response"]["status"] == 0


def test_a_page_whose_navigation_is_held_costs_only_the_screenshot(
    recorder, reproseed_network, page, app, monkeypatch
):
    monkeypatch.setattr(artifacts, "_ANSWER_MS", 200)
    app.routes["/next"] = "next"
    page.goto(app.origin)
    reproseed_network.delay("/next")
    page.evaluate("void setTimeout(() => location = '/next', 50)")
    eventually(lambda: any(sent.held for sent in reproseed_network.gateway.traffic.pending()))
    recorder.ends(page)
    assert (recorder.screenshot, len(recorder.traces)) == (None, 1)
    assert [trouble.partition(":")[0] for trouble in recorder.troubles] == ["No screenshot could be made"]
