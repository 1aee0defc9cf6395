"""Each of the three sources gives a scenario that is red on the bug and green after the fix.

Only one of them is minimized, since that costs most and does not depend on where the steps came from.
"""

import json
import re
from pathlib import Path

from pytest_reproseed.cli import main
from pytest_reproseed.recording.recorder import Recorder
from tests.project import FEW_RUNS

PAGE = """<!doctype html><link rel="icon" href="data:,">
<label>Code <input id="code" type="password"></label>
<select id="size"><option value="s">Small<option value="l">Large</select> <p id="total">0</p>
<script>
  const prices = {s: {cents: 3}, l: __FIXED__ ? {cents: 5} : undefined};
  size.onchange = () => total.textContent = prices[size.value].cents;
</script>
"""
PASSWORD = "dummy-horse-7"


def change(name, value):
    selectors = [[f'xpath///*[@id="{name}"]'], [f"pierce/#{name}"]]
    return {"type": "change", "value": value, "target": "main", "selectors": selectors}


def test_from_a_recording_an_export_and_a_trace(served, app, tab, monkeypatch, capsys):
    app.routes["GET /"] = PAGE
    monkeypatch.chdir(served.path)
    monkeypatch.setenv("REPROSEED_ORIGIN", app.origin)

    with Recorder(tab) as recorder:
        tab.context.tracing.start(snapshots=True)
        tab.goto("/")
        tab.get_by_label("Code").fill(PASSWORD)
        tab.locator("#size").select_option("l")
        tab.context.tracing.stop(path="trace.zip")
    recorder.save("recorded.scenario.yaml")
    steps = [
        {"type": "navigate", "url": "https://shop.example/"},
        change("code", PASSWORD),
        change("size", "l"),
    ]
    served.write("export.json", json.dumps({"title": "Bug", "steps": steps}))
    assert [main(["import", source]) for source in ("export.json", "trace.zip")] == [0, 0]
    said = capsys.readouterr()
    assert said.err == ""
    assert "Next: reproseed minimize export.scenario.yaml" in said.out

    for scenario in Path().glob("*.scenario.yaml"):
        text = scenario.read_text()
        assert "horse" not in text
        assert "{env: REPROSEED_PASSWORD}" in text
        scenario.write_text(f"{text}budget: {json.dumps(FEW_RUNS)}\n")
    env = {"REPROSEED_PASSWORD": PASSWORD}
    on_the_bug = served.pytest("export.scenario.yaml", "trace.scenario.yaml", env=env)
    assert on_the_bug.outcomes == {"failed": 2}
    assert re.findall(r'PAGE_ERROR .*cents.* Seen at step "(.*?)"', on_the_bug.stdout)[:2] == ["select#3"] * 2
    served.minimize("recorded.scenario.yaml", env=env)
    status, kept = served.result()
    assert (status, [step.partition("#")[0] for step in kept]) == ("verified-one-minimal", ["goto", "select"])
    app.fixed = True
    assert served.pytest(env=env).outcomes == {"passed": 4}


def test_an_address_with_a_token_replays_from_a_variable_and_the_token_is_written_nowhere(
    served, app, monkeypatch, capsys
):
    token = "Zq7Xw2Vk9Jm4Hb6Gd8Fc"
    app.routes[f"GET /m/{token}"] = '<link rel="icon" href="data:,"><script>missing()</script>'
    monkeypatch.chdir(served.path)
    steps = [{"type": "navigate", "url": f"{app.origin}/m/{token}"}]
    served.write("link.json", json.dumps({"steps": steps}))
    assert main(["import", "link.json"]) == 0
    assert "Set REPROSEED_TOKEN to what follows /m/ in the address" in capsys.readouterr().out
    Path("link.json").unlink()
    scenario = Path("link.scenario.yaml")
    scenario.write_text(f"{scenario.read_text()}budget: {json.dumps(FEW_RUNS)}\n")
    assert served.pytest(scenario.name).says("reads the environment variable REPROSEED_TOKEN")
    ran = served.minimize(scenario.name, env={"REPROSEED_TOKEN": token})
    assert served.result()[0] == "verified-one-minimal"
    assert '"/m/" + reproseed_secret("REPROSEED_TOKEN")' in served.emitted()[0].read_text()
    assert token not in ran.output
    assert [
        file for file in Path().rglob("*") if file.is_file() and token.encode() in file.read_bytes()
    ] == []
