"""Exports of Chrome's Recorder."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pytest_reproseed.cli import main
from pytest_reproseed.cli.import_ import import_recording
from pytest_reproseed.recording.chrome_elements import Alternatives
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scrub import secret_values

SAMPLE = Path(__file__).with_name("chrome_export.json")
OPEN = {"type": "navigate", "url": "https://shop.example/"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(secret_values, "_remembered", set())


def imported(*steps):
    Path("in.json").write_text(json.dumps({"title": "t", "steps": steps}, indent=1))
    saved = import_recording(Path("in.json"), Path("out.yaml"))
    return yaml.safe_load(saved.path.read_text(encoding="utf-8")), saved


def test_a_whole_export():
    saved = import_recording(SAMPLE, Path("out.yaml"))
    assert yaml.safe_load(saved.path.read_text(encoding="utf-8")) == {
        "viewport": {"width": 900, "height": 700},
        "steps": [
            {"kind": "goto", "path": "/login?next=%2F#form"},
            {"kind": "fill", "selector": 'role=textbox[name="Name"]', "value": "Zoë 007"},
            {"kind": "press", "key": "Shift+Tab"},
            {"kind": "fill", "selector": "#f2", "value": {"env": "REPROSEED_PASSWORD"}},
            {"kind": "press", "key": "Enter"},
            {"kind": "waitFor", "url": "/orders/*"},
            {"kind": "select", "selector": "form > select", "value": "l"},
            {"kind": "dblclick", "selector": '[data-testid="row"]'},
            {
                "kind": "click",
                "selector": "x-card >> #pay",
                "modifiers": ["Control"],
                "frame": "iframe >> nth=1",
            },
            {"kind": "click", "selector": "xpath=//p[2]", "button": "right", "page": 2},
            {"kind": "waitFor", "selector": ".spinner >> nth=0", "state": "detached"},
            {"kind": "offline"},
        ],
        "oracle": {"id": "no-errors"},
    }
    assert saved.variables == ["REPROSEED_PASSWORD"]
    assert [warning.removeprefix(f"{SAMPLE}:") for warning in saved.warnings] == [
        "26: scroll was left out: a scenario has no such step.",
        "27: waitForExpression was left out: a scenario has no such step.",
        "28: the visit to https://other.example was left out: it is not on the app.",
        (
            "the export does not say what kind of field these are, so they are filled in as text: "
            'role=textbox[name="Name"]. For a <select> write `kind: select`.'
        ),
    ]
    assert "It was recorded on https://shop.example. Set REPROSEED_ORIGIN" in str(saved)
    assert "They need REPROSEED_APP_ID" in str(saved)


def test_every_kind_of_selector_finds_its_element(tab, app):
    app.routes["GET /"] = """<meta charset="utf-8"><h1>Pay</h1><button m="pay">Pay</button>
        <a href="/" m="odd">It's "1/2" >> (more)</a> <label>Name <input m="name"></label> <input m="find" placeholder="Find">
        <x-card><template shadowrootmode="open"><i id="in" m="in">In</i></template></x-card>"""
    tab.goto("/")
    for chain, is_field, mark in [
        (['aria/Pay[role="button"]'], False, "pay"),
        (['aria/PAY[role="button"]'], False, "pay"),
        (['aria/It\'s "1/2" >> (more)'], False, "odd"),
        (['text/s "1/2" >> (mo'], False, "odd"),
        (["aria/Name"], True, "name"),
        (["aria/Find"], False, "find"),
        (["xpath//html/body/button"], False, "pay"),
        (["pierce/#in"], False, "in"),
        (["x-card", "#in"], False, "in"),
    ]:
        assert tab.locator(Alternatives([chain]).best(is_field=is_field)).get_attribute("m") == mark, chain


def test_an_export_that_devtools_made(app):
    """Its buttons are in capitals by CSS, and its password has neither an id nor a telling name."""
    app.routes["GET /"] = '<label>Who <input></label> <label>Key <input type="password"></label>'
    app.routes["GET /rooms"] = '<label>Kind <select id="kind"><option>suite</select></label>'
    text = SAMPLE.with_name("devtools_export.json").read_text().replace("http://127.0.0.1:8000", app.origin)
    data, saved = imported(*json.loads(text)["steps"])
    assert [tuple(step.values()) for step in data["steps"] if step["kind"] != "waitFor"][4:] == [
        ("fill", "div:nth-of-type(2) input", {"env": "REPROSEED_PASSWORD"}),
        ("click", r"text=/Sign\s+in/"),
        ("click", "#bf"),
        ("click", "#card"),
        ("click", "#n"),
        ("fill", "#n", "hi\nthere"),
        ("click", "#book"),
        ("select", "#kind", "suite"),
        ("click", "#book"),
        ("click", r"text=/Cancel\s+suite/"),
    ]
    assert saved.warnings == []


def test_a_field_in_doubt_is_written_only_if_something_says_that_it_is_no_password():
    typed = {"input[name=f2]": "dummy-horse", "aria/Email": "a@example.com", "#n": "2", "#what": "Buy milk"}
    changes = [{"type": "change", "selectors": [field], "value": text} for field, text in typed.items()]
    data, saved = imported(OPEN, *changes, {"type": "click", "selectors": ["aria/Delete Buy milk"]})
    values = [step["value"] for step in data["steps"][1:-1]]
    assert values == [{"env": "REPROSEED_TYPED"}, "a@example.com", "2", "Buy milk"]
    assert "Set REPROSEED_TYPED to what was typed into input[name=f2]" in str(saved)


def test_a_key_after_leaving_a_password_is_no_part_of_it():
    keys = [{"type": "keyDown", "key": key} for key in ("x", "Tab", " ")]
    data, _ = imported(OPEN, {"type": "change", "selectors": ["#password"], "value": "dummy"}, *keys)
    assert [step["key"] for step in data["steps"][2:]] == ["Tab", "Space"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: b"\xfe\xff" + text.replace("\n  ", "\n\t").encode("utf-16-be"),
    ],
    ids=["bom", "powershell", "tabs"],
)
def test_an_export_as_people_save_it_gives_the_same_scenario(save):
    Path("EXPORT.TXT").write_bytes(save(SAMPLE.read_text(encoding="utf-8")))
    clean, saved = (
        import_recording(SAMPLE, Path("a.json")),
        import_recording(Path("EXPORT.TXT"), Path("b.JSON")),
    )
    assert saved.path.read_bytes() == clean.path.read_bytes()


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    value=st.text()
    | st.sampled_from(["no", "0123", "1e3", "~", "null", "12:30", "a: b #c", "<<", "\x85\u2028"])
)
def test_any_text_is_written_so_that_it_loads_as_it_was(tmp_path_factory, value):
    assume("fakepath" not in value)  # That is how a browser shows a chosen file.
    source = tmp_path_factory.mktemp("any") / "in.json"
    source.write_text(
        json.dumps({"steps": [OPEN, {"type": "change", "selectors": ["textarea"], "value": value}]})
    )
    for name in ("out.yaml", "out.json"):
        path = import_recording(source, source.with_name(name)).path
        assert load(path, name).scenario.steps[1].value == value


def test_the_running_app_tells_its_fields_and_its_reset(app, monkeypatch):
    app.routes["GET /"] = '<select id="a"></select> <input id="b" type="password"> <input id="c">'
    app.routes["GET /"] += '<select id="d"></select> <input id="d">'
    changes = [{"type": "change", "selectors": [f"#{name}"], "value": name * 2} for name in "abcd"]
    steps = [{"type": "navigate", "url": app.origin + path} for path in ("/logout", "/")] + changes
    data, saved = imported(*steps)
    assert [(step["kind"], step["value"]) for step in data["steps"][2:]] == [
        ("select", "aa"),
        ("fill", {"env": "REPROSEED_PASSWORD"}),
        ("fill", "cc"),
        ("fill", "dd"),
    ]
    (warning,) = saved.warnings
    assert "as text: #d. " in warning
    assert data["target"] == {"origin": app.origin, "appId": "tiny"}
    assert "reset" not in data

    monkeypatch.setenv("REPROSEED_ORIGIN", app.origin)
    del app.routes["GET /__reproseed/identity"]
    data, saved = imported(*steps)
    assert "target" not in data
    assert "reset" not in data
    assert "does not show whether the page writes" in saved.warnings[-1]
    assert {(sent.method, sent.target) for sent in app.requests} == {
        ("GET", "/"),
        ("GET", "/__reproseed/identity"),
    }


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "neither a Playwright trace.zip nor"),
        ("const puppeteer = require('puppeteer');", "export as JSON"),
        ('{"steps": [\n{"type": "click",}]}', "in.json:2: not valid JSON"),
        ('{"steps": [], "steps": []}', "given twice"),
        ('{"title": "t"}', 'no list of "steps"'),
        ('{"steps": [{"kind": "goto"}], "oracle": {}}', "a scenario already"),
        ('{"steps": [\n7]}', "in.json:2: a step must be an object"),
        ('{"steps": [{"type": "click",\n"selectors": 5}]}', 'in.json:2: "selectors" is wrong'),
        ('{"steps": [{"type": "scroll"}]}', "nothing in it can be written as a step"),
        ('{"steps": ' + "[" * 50_000, "nested too deeply"),
        ('{"steps": []}' + " " * 1_000_000, "1 MB at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_export_gets_one_line_and_writes_nothing(content, complaint, capsys):
    Path("in.json").write_text(content)
    assert main(["import", "in.json"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line
    assert [path.name for path in Path().iterdir()] == ["in.json"]


def test_a_file_is_replaced_only_when_asked(capsys):
    Path("out.json").write_text("mine")
    assert main(["import", str(SAMPLE), "-o", "out.json"]) == 1
    assert "--force" in capsys.readouterr().err
    assert Path("out.json").read_text() == "mine"
    assert main(["import", "out.json", "-o", "out.json", "--force"]) == 1
    assert main(["import", str(SAMPLE), "-o", "out.py"]) == 1
    assert main(["import", str(SAMPLE), "-o", "out.json", "--force", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"] == len(
        json.loads(Path("out.json").read_text())["steps"]
    )


def test_each_detail_of_a_click_that_is_left_out_is_named():
    _, saved = imported(
        OPEN,
        {"type": "click", "selectors": ["canvas"], "offsetX": 5},
        {"type": "click", "selectors": ["#a"], "duration": 2000, "deviceType": "touch"},
        {"type": "keyDown", "key": "Shift"},
        {"type": "doubleClick", "selectors": ["#b"]},
    )
    assert [warning.partition(": ")[2] for warning in saved.warnings] == [
        "the position of this click was left out.",
        "the duration and touch of this click was left out.",
        "the modifiers of this doubleClick was left out.",
    ]
