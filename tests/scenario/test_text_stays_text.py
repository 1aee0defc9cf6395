"""Whatever a scenario says, the emitted test has the same code, and differs only in its constants."""

import ast
from functools import cache
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.scenario.document import Document
from pytest_reproseed.scenario.emitter import as_test
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.model import Scenario
from pytest_reproseed.scenario.oracles import ORACLES
from pytest_reproseed.subject.emitted import describe, stamp, xfail_marker
from pytest_reproseed.subject.protocol import Style
from pytest_reproseed.subject.python_source import identifier

PIECES = ['"', "'", '"""', "'''", "\\", "\n", "\r", "\0", "#", "{x}", ")", " ", "coding: utf-7", "\u2028"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), min_size=1).map("".join)


def steps_with(text, path):
    aimed = {"selector": text, "frame": [text, text], "page": 2}
    steps = [
        {"kind": "goto", "path": path},
        *({"kind": kind, **aimed} for kind in ("dblclick", "hover", "check", "uncheck", "waitFor", "click")),
        {"kind": "wait", "ms": 1},
        {"kind": "click", **aimed},
        *({"kind": kind, **aimed, "value": text} for kind in ("fill", "type", "select")),
        {"kind": "select", **aimed, "value": [text, {"env": "NAME"}]},
        {"kind": "press", "key": text},
        {"kind": "upload", **aimed, "files": [text, text]},
        {"kind": "waitFor", "url": f"/{text}"},
        {"kind": "dialog", "value": text},
        {"kind": "delay", "urlIncludes": text, "until": f"/{text}", "ms": 1},
        {"kind": "fail", "url": path},
    ]
    return [{"id": f"{text}{number}", **step} for number, step in enumerate(steps)]


def oracle_with(name, text, path):
    """Its keys, and a wrong value."""
    request = {"request": {"path": path}}
    return {
        "record-count": (request | {"list": text, "match": {"field": text, "value": text}, "expect": 1}, 2),
        "dom-text": ({"selector": text, "expect": text}, f"{text}!"),
        "dom-count": ({"selector": text, "frame": text, "expect": 1}, 2),
        "dom-visible": ({"selector": text}, False),
        "url": ({"expect": f"/*/{text}"}, f"http://localhost/17 {text}"),
        "json": (
            request | {"pointer": "/" + text.replace("~", "~0"), "expect": {text: [text]}},
            f"/17 {text}",
        ),
        "request-count": ({"urlIncludes": text, "expect": 1}, 2),
        "no-errors": ({"ignore": [text]}, [f"pageerror: /17 {text}"]),
    }[name]


@cache
def emitted(name, text, *, defect=False, standalone=False):
    path = "/a" + "".join(filter(str.isprintable, text))
    keys, actual = oracle_with(name, text, path)
    steps = steps_with(text, path)
    setting = {"id": text, "target": {"command": [text], "cwd": text}, "storageState": text}
    scenario = Scenario.model_validate(
        {**setting, "setup": steps, "steps": steps, "oracle": {"id": name, **keys}}
    )
    file = ScenarioFile(Path("s.json"), scenario, Document(Path("s.json"), "s.json"))
    result = Result(Status.VERIFIED, text, (), scenario.oracle.judge(actual))
    style = Style(standalone, defect=defect)
    docstring, marker = describe(result, "", "", defect=defect), xfail_marker(result, "AssertionError")
    impatient = [step["id"] for step in steps]
    source = as_test(file, scenario.steps, style, docstring, marker, impatient=impatient, actual=actual)
    return stamp(source, text).encode()


def code_and_texts(source):
    tree, texts = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.append(node.value)
            node.value = ""
        elif isinstance(node, ast.FunctionDef):
            node.name = "test"
    return ast.dump(tree), texts


@given(st.sampled_from(sorted(ORACLES)), TEXTS, st.booleans())
@example("no-errors", '"""\nraise SystemExit\n"""', True)
@example("dom-text", "\\", True)
@settings(derandomize=True, database=None, deadline=None, max_examples=80)
def test_any_text_changes_only_the_constants(name, text, defect):
    code, texts = code_and_texts(emitted(name, text, defect=defect))
    plain_code, plain_texts = code_and_texts(emitted(name, "plain", defect=defect))
    assert code == plain_code
    changed = [
        ours for ours, plain in zip(texts, plain_texts, strict=True) if plain == "plain" and ours != text
    ]
    assert changed in ([], [" ".join(text.split())] * (name == "dom-text"))


def test_the_test_for_every_oracle_passes_ruff(project):
    for number, name in enumerate(ORACLES):
        for defect in (False, True):
            source = emitted(name, "注文 it's", defect=defect, standalone=defect)
            project.write(f"out/test_{number}_{defect:d}_minimized.py", source)
    ran = project.run("ruff", "check", "--isolated", "--no-cache", "--output-format=concise", "out")
    assert ran.code == 0
    assert project.run("ruff", "format", "--isolated", "--no-cache", "--diff", "out").code == 0


@pytest.mark.parametrize(
    ("text", "name"), [("Café au lait!", "café_au_lait"), ("購入", "購入"), ("ﬁn-²", "fin_2"), ("🛒", "")]
)
def test_a_name_keeps_the_letters_of_any_script(text, name):
    assert identifier(text) == name
