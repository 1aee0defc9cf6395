import io
import json
import zipfile

from pytest_reproseed.browser.trace_masking import masked_traces
from pytest_reproseed.scrub import secret_values


def test_the_film_strip_stays_if_no_secret_could_be_seen(monkeypatch):
    monkeypatch.setattr(secret_values, "_remembered", set())
    secret_values.learn_secret(secret := "dummy-horse-7")
    fields = [["INPUT", {"type": kind, "__playwright_value_": secret}] for kind in ("password", "hidden")]
    events = [
        {"type": "screencast-frame", "sha1": "a.jpeg"},
        {"type": "frame-snapshot", "snapshot": {"html": ["BODY", {}, "Sign in", [[1, 2]], *fields]}},
    ]
    with zipfile.ZipFile(trace := io.BytesIO(), "w") as archive:
        archive.writestr("trace.trace", "\n".join(map(json.dumps, events)))
        archive.writestr("resources/a.jpeg", "picture")
    (masked,) = masked_traces([trace.getvalue()])
    assert "resources/a.jpeg" in zipfile.ZipFile(io.BytesIO(masked)).namelist()
