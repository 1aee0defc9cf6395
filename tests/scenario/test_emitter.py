"""The text of emitted tests and of minimized scenarios."""

import ast
import json
import re
import runpy
import sys
from contextlib import suppress
from itertools import product
from unittest.mock import MagicMock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_reproseed.engine.outcome import Signature
from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.scenario.emitter import as_scenario, as_test
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.subject.emitted import describe, stamp, xfail_marker
from pytest_reproseed.subject.protocol import Style
from pytest_reproseed.subject.python_source import docstring, literal
from pytest_reproseed.subject.standalone import MARK
from tests.project import LAUNCHED, ONE_RECORD, OPEN

HOSTILE = [
    '"); raise SystemExit #',
    '\'\'\'""""\nraise SystemExit\n"""',
    "back\\slash\\",
    "\\N{BULLET} {page} %s \\x",
    "nul\0 \r \x0c \x1b \u2028 \u202e \u200b",
    "注文 🛒 it's",
]
EVERY_KIND = [
    OPEN,
    {"kind": "wait", "ms": 0.5},
    {"kind": "delay", "url": "/a/*", "method": "get", "nth": 2, "until": "GET /b", "ms": 300},
    {"kind": "fail", "urlIncludes": "/c", "status": 503},
    {"kind": "offline"},
    {"kind": "offline", "on": False},
    {"kind": "throttle", "cpu": 4},
    {"kind": "delayRequest", "method": "POST", "url": "/d", "nth": 2, "ms": 300},
    {"kind": "delayMessages", "direction": "in"},
    {"kind": "delayMessages", "direction": "out", "ms": 50, "urlIncludes": "/chat"},
    {"kind": "stretchTimers"},
    {"kind": "slowAnimations", "ms": 200},
]


def emit(path, *, standalone=True, xfail=False, actual="x"):
    file = load(path, path.name)
    signature = Signature("DOM_MISMATCH", (("actual", actual),))
    result = Result(Status.VERIFIED, "The claim.", (), signature)
    marker = xfail_marker(result, "AssertionError") if xfail else ""
    source = as_test(file, file.scenario.steps, Style(standalone), describe(result, "", ""), marker)
    return stamp(source, path.name)


def hostile_scenario(project, text):
    steps = [{"id": text, "kind": "fill", "selector": text, "value": text}]
    oracle = {"id": "dom-text", "selector": text, "expect": text}
    return project.scenario(id=text, steps=steps, oracle=oracle, target={"command": [text]})


@given(st.text(st.sampled_from("\"'\\\n a") | st.characters()))
@example('""""')
@settings(derandomize=True, database=None, deadline=None)
def test_any_text_is_read_back_from_its_literal_and_stays_inside_a_docstring(text):
    assert ast.literal_eval(literal(text)) == text
    (only,) = ast.parse(docstring([text, text])).body
    assert isinstance(only.value, ast.Constant)


@pytest.mark.parametrize("text", HOSTILE, ids=ascii)
def test_hostile_text_reaches_playwright_as_text(project, text):
    source = emit(hostile_scenario(project, text), standalone=False, xfail=True, actual=text)
    names = runpy.run_path(str(project.write("emitted.py", source.encode())))
    (test,) = (value for name, value in names.items() if name.startswith("test_"))
    page = MagicMock()
    page.locator.return_value.text_content.return_value = text
    test(MagicMock(), page, MagicMock())
    assert [call.args for call in page.locator.call_args_list] == [(text,), (text,)]
    page.locator.return_value.fill.assert_called_once_with(text)
    assert names["REPROSEED_TARGET"]["command"] == [text]


def test_each_step_is_one_readable_line(project):
    assert emit(project.scenario(steps=EVERY_KIND), standalone=False).endswith(
        """
def test_save(reproseed_app, reproseed_page, reproseed_network):
    page = reproseed_page
    page.goto("/", wait_until="domcontentloaded")
    page.wait_for_timeout(0.5)
    reproseed_network.delay(url="/a/*", method="GET", nth=2, until="GET /b", ms=300)
    reproseed_network.fail("/c", status=503)
    reproseed_network.offline()
    reproseed_network.offline(False)
    reproseed_network.throttle(cpu=4)
    reproseed_network.delay_request(url="/d", method="POST", nth=2, ms=300)
    reproseed_network.delay_messages("in", ms=1000)
    reproseed_network.delay_messages("out", ms=50, url_includes="/chat")
    reproseed_network.stretch_timers(ms=700)
    reproseed_network.slow_animations(ms=200)

    reproseed_network.settle(timers=True)
    actual = reproseed_app.count_records(
        "/api/records", field="email", value="a@example.com"
    )
    assert actual == 1
"""
    )


def test_a_standalone_test_imports_only_the_standard_library_pytest_and_playwright(project):
    source = emit(project.scenario())
    nodes = list(ast.walk(ast.parse(source)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    # Playwright itself needs greenlet.
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {
        "greenlet",
        "pytest",
        "playwright",
    }
    assert source.index("assert actual") < source.index(MARK)


def test_no_two_modules_of_the_runtime_define_one_name_in_the_copy(project):
    support = ast.parse(emit(project.scenario())).body[-2].body
    names = [node.name for node in support if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [node.targets[0].id for node in support if isinstance(node, ast.Assign)]
    assert len(names) == len(set(names)) > 20


def test_every_form_of_emitted_test_passes_ruff(project):
    makers = [
        lambda: project.scenario(steps=EVERY_KIND, target=LAUNCHED),
        lambda: project.scenario(steps=[{"kind": "fail", "urlIncludes": "/page.html"}]),
        *(lambda text=text: hostile_scenario(project, text) for text in HOSTILE),
    ]
    for number, make in enumerate(makers):
        # The runtime's copy is the same whatever the text, so the hostile scenarios do without it.
        for standalone, xfail in product([False, True] if number < 2 else [False], [False, True]):
            source = emit(make(), standalone=standalone, xfail=xfail, actual=HOSTILE[number % len(HOSTILE)])
            project.write(f"out/test_{number}_{standalone:d}{xfail:d}_minimized.py", source.encode())
    assert (
        project.run("ruff", "check", "--isolated", "--no-cache", "--output-format=concise", "out").code == 0
    )
    assert project.run("ruff", "format", "--isolated", "--no-cache", "--diff", "out").code == 0


@pytest.mark.parametrize("value", [None, 3, True, "注文"])
def test_the_minimized_scenario_means_what_the_original_did_from_its_new_folder(project, value):
    oracle = ONE_RECORD | {"list": "rows", "match": {"field": "n", "value": value}}
    file = load(project.scenario("shop/scenario.json", steps=EVERY_KIND, oracle=oracle, target=LAUNCHED), "s")
    text = as_scenario(file, file.scenario.steps[:3], project.path / "runs" / "one")
    again = load(project.write("runs/one/minimized.scenario.json", text), "m").scenario
    assert (again.id, again.steps, again.oracle) == ("shop", file.scenario.steps[:3], file.scenario.oracle)
    assert json.loads(text)["target"]["cwd"] == "../../shop"


def test_an_upload_in_the_minimized_scenario_is_still_the_same_file(project):
    upload = {"kind": "upload", "selector": "input", "files": "a.txt"}
    file = load(project.scenario("shop/scenario.json", setup=[upload], steps=[upload]), "s")
    data = json.loads(as_scenario(file, file.scenario.steps, project.path / "runs"))
    assert data["setup"][0]["files"] == data["steps"][0]["files"] == ["../shop/a.txt"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"steps": [{"kind": "waitFor"}]}, 'needs either "selector" or "url"'),
        ({"steps": [{"kind": "waitFor", "url": "done"}]}, 'must be a path on the app, starting with "/"'),
        ({"steps": [{"kind": "reload", "frame": "#a"}]}, 'takes no "frame"'),
        ({"steps": [{"kind": "dialog", "accept": False, "value": "a"}]}, "only if it accepts"),
        ({"steps": [{"kind": "type", "value": {"env": "$A"}}]}, "the name of an environment variable"),
        ({"steps": [{"kind": "type", "value": {"evn": "A"}}]}, 'Did you mean "env"?'),
        ({"steps": [{"kind": "select", "selector": "a", "value": [1]}]}, "must be text"),
        ({"oracle": {"id": "request-count", "expect": 1}}, 'needs either "urlIncludes" or "url"'),
        (
            {"oracle": {"id": "json", "request": {"path": "/"}, "pointer": "a.b", "expect": 1}},
            "a JSON pointer",
        ),
        ({"oracle": {"id": "json", "request": {"path": "/"}, "pointer": ""}}, 'needs the key "expect"'),
    ],
)
def test_what_could_not_be_written_as_a_call_is_refused(project, changes, said):
    with pytest.raises(ReproseedError, match=re.escape(said)):
        load(project.scenario(**changes), "s")


@pytest.mark.parametrize(
    ("expect", "right", "wrong"),
    [
        (1, 1.0, True),
        (0, 0, False),
        (True, True, 1),
        ({"a": [0, True], "b": 2}, {"b": 2.0, "a": [0.0, True]}, {"a": [False, True], "b": 2}),
        ({"a": [0, True]}, {"a": [0, True]}, {"a": [0, 1]}),
        ([1, True] * 600, [1, True] * 600, [1, True] * 599 + [1, 1]),
        ([0] * 9, [0.0] * 9, [0] * 8 + [False]),
    ],
    ids=range(7),
)
def test_a_replay_and_an_emitted_test_both_tell_a_json_boolean_from_a_number(project, expect, right, wrong):
    oracle = {"id": "json", "request": {"path": "/"}, "pointer": "", "expect": expect}
    file = load(project.scenario(steps=[OPEN], oracle=oracle), "s")

    def passes(reply, *, defect):
        source = as_test(file, [], Style(standalone=False, defect=defect), actual=wrong)
        names = runpy.run_path(str(project.write("emitted.py", source.encode())))
        with suppress(AssertionError):
            names["test_save"](MagicMock(read_json=lambda *_: reply), MagicMock(), MagicMock())
            return True
        return False

    for reply, is_right in ((right, True), (wrong, False)):
        assert (file.scenario.oracle.judge(reply) is None) is is_right
        assert (passes(reply, defect=False), passes(reply, defect=True)) == (is_right, not is_right)
