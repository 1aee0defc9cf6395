import json
from pathlib import Path

import pytest
import yaml

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.scenario.loader import load, looks_like_scenario
from tests.project import scenario

GOOD = """\
steps:
  - {id: open, kind: goto, path: /}
  - id: email
    kind: fill
    selector: "#email"
    value: a@example.com
    dependsOn: [open]
  - {id: slow, kind: delay, urlIncludes: /api, ms: 200}
oracle:
  id: record-count
  request: {method: GET, path: /api/records}
  match: {field: email, value: a@example.com}
  expect: 1
"""


@pytest.fixture
def read(tmp_path):
    def written_and_loaded(content, name="s.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, name)

    return written_and_loaded


@pytest.fixture
def complaint(read):
    def about(*args):
        with pytest.raises(ReproseedError) as caught:
            read(*args)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return about


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("selector:", "selecter:", 5, 'step "email" has an unknown key "selecter". Did you mean "selector"?'),
        ("oracle:", "colour: red\noracle:", 9, 'the scenario has an unknown key "colour". It takes'),
        ("field: email", "feild: email", 12, 'Did you mean "field"?'),
        ("path: /}", "path: [{env: A}, /a]}", 2, "must be a path on the app"),
        ("path: /}", "path: [/, /elsewhere.example]}", 2, "must be a path on the app"),
        ("path: /}", "path: [/, {env: 1a}]}", 2, "the name of an environment variable"),
        ("kind: fill", "kind: fil", 4, 'unknown kind "fil". Did you mean "fill"?'),
        ("kind: fill", "kind: [fill]", 4, "unknown kind"),
        ("    kind: fill\n", "", 3, 'step "email" needs the key "kind"'),
        ("    value: a@example.com\n", "", 3, 'step "email" needs the key "value"'),
        ("id: record-count", "id: tally", 10, "It can be record-count, dom-text"),
        ('"#email"', "#email", 5, 'a value that starts with "#" needs quotes'),
        ('"#email"', '""', 5, "must not be empty"),
        ("id: slow", "id: open", 8, 'the id "open" is taken by line 2'),
        ("[open]", "[opne]", 7, 'depends on "opne", which is not a step. Did you mean "open"?'),
        ("[open]", "open", 7, "must be a list"),
        ("[open]", "[email]", 7, 'cycle: "email" -> "email"'),
        ("path: /}", "path: /, dependsOn: [email]}", 2, 'cycle: "open" -> "email" -> "open"'),
        ("path: /}", "path: //shop.invalid}", 2, "must be a path on the app"),
        ("path: /}", "path: 'http://shop.invalid/'}", 2, "must be a path on the app"),
        ("path: /}", 'path: "/\\t/shop.invalid"}', 2, "must be a path on the app"),
        ("path: /}", "path: /\\shop.invalid}", 2, "must be a path on the app"),
        ("ms: 200", "ms: soon", 8, '"ms" of step "slow" must be a number'),
        ("ms: 200", "ms: -1", 8, "greater than or equal to 0"),
        ("ms: 200", "ms: .nan", 8, '"ms" of step "slow"'),
        ("ms: 200", "ms: !!bool soon", 8, "must be a number"),
        ("ms: 200", "ms: !!int soon", 8, "must be a number"),
        ("ms: 200", "ms: 200, until: soon", 8, '"GET /'),
        ("urlIncludes: /api, ", "", 8, 'needs either "urlIncludes" or "url"'),
        ("expect: 1", "expect: 1.5", 13, "must be a whole number"),
        ("expect: 1", "expect: true", 13, "must be a whole number"),
        ("expect: 1", "expect: 1\n  expect: 2", 14, 'the key "expect" is given twice (first on line 13)'),
        ("a@example.com}", "[a]}", 12, "must be text, a number"),
        ("steps:", "target: {origin: 'http://shop.invalid'}\nsteps:", 1, "not a loopback origin"),
        ("steps:", "target: {appId: 店}\nsteps:", 1, "printable ASCII"),
        ("steps:", "target: {command: python app.py}\nsteps:", 1, "must be a list"),
        ("steps:", "reset: {verify: {kind: json-array-empty, pth: /a}}\nsteps:", 1, 'Did you mean "path"?'),
        ("steps:", "reset: {verify: no}\nsteps:", 1, "none"),
        ("steps:", "budget: {verifyRuns: 0}\nsteps:", 1, '"budget.verifyRuns"'),
        ("steps:", "formatVersion: 2\nsteps:", 1, "Upgrade pytest-reproseed"),
        ("  - {id: open, kind: goto, path: /}", "  - open", 2, "step 1 must be a mapping"),
        ("    kind: fill", "\tkind: fill", 4, "not valid YAML"),
        ("kind: fill", "kind: fi\x07ll", 4, "not valid YAML"),
        ("value: a@example.com\n", "value: !!python/name:os.getcwd\n", 6, "is not supported"),
        ("value: a@example.com\n", 'value: "\\ud800"\n', 6, "half of a"),
        ("    kind: fill", '    kind: fill\n    "a\\nb": 1\n    "a\\nb": 1', 6, "given twice"),
    ],
    ids=ascii,
)
def test_a_mistake_gets_one_line_with_its_place_and_its_cause(complaint, old, new, line, said):
    assert old in GOOD
    message = complaint(GOOD.replace(old, new, 1))
    assert message.startswith(f"s.yaml:{line}: ")
    assert said in message


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"selector": "#save"', '"selecter": "#save"', 'Did you mean "selector"?'),
        ('"id": "save"', '"id": "note"', 'the id "note" is taken'),
        ('"expect": 1', '"expect": "1"', "must be a whole number"),
        ('"expect": 1', '"expect": 1, "expect": 2', "given twice"),
        ('"kind": "click"', "'kind': 'click'", "not valid JSON"),
        ('"value": "hello"', '"value": 7', "must be text"),
        ('"value": "hello"', '"value": "\\udc00"', "half of a"),
    ],
)
def test_a_mistake_in_json_has_its_line_too(complaint, old, new, said):
    text = json.dumps(scenario(id='[{"tricky", \\'), indent=2)
    message = complaint(text.replace(old, new), "s.json")
    assert message.startswith(f"s.json:{text[: text.index(old)].count(chr(10)) + 1}: ")
    assert said in message


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        (b"", "s.yaml", "the file is empty"),
        (b" \n", "s.json", "the file is empty"),
        (b"[1]", "s.json", "must be a mapping"),
        (b"steps: []\noracle: {}", "s.yaml", "must not be empty"),
        (b"#\n# caf\xe9", "s.yaml", "s.yaml:2: this is not UTF-8"),
        (b" " * 1_000_001, "s.json", "1 MB at most"),
        (b"[" * 100_000, "s.json", "nested too deeply"),
        (b"steps: &a [*a]", "s.yaml", "refers to itself"),
        (b"a: 1\n---\nb: 2", "s.yaml", "not valid YAML"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_file_that_is_no_scenario_at_all_is_said_to_be_so(complaint, content, name, said):
    assert said in complaint(content, name)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(ReproseedError, match=r"^s\.yaml: cannot be read"):
        load(tmp_path, "s.yaml")


@pytest.mark.parametrize("written", ["dummy-secret/1", '"dummy-secret\\/1"'])
def test_a_file_that_holds_the_credential_is_refused_without_showing_it(complaint, monkeypatch, written):
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", "dummy-secret/1")
    message = complaint(GOOD.replace("value: a@example.com\n", f"value: {written}\n"))
    assert message.startswith("s.yaml:6: the value of REPROSEED_RESET_AUTHORIZATION is in this file")
    assert "dummy" not in message


@pytest.mark.parametrize("name", ["s.yaml", "s.json"])
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_the_way_a_file_was_saved_changes_neither_its_meaning_nor_its_lines(read, name, encoding, newline):
    text = GOOD if name == "s.yaml" else json.dumps(yaml.safe_load(GOOD), indent=2)
    plain, saved = read(text, name), read(text.replace("\n", newline).encode(encoding), name)
    assert (saved.scenario, saved.at_oracle) == (read(GOOD).scenario, plain.at_oracle)


@pytest.mark.parametrize("text", ["007", "no", "1.10", "12:30", "2024-01-02", "1e3", "$HOME", "0x1F"])
def test_an_unquoted_yaml_value_is_typed_in_as_it_is_written(read, text):
    loaded = read(GOOD.replace("a@example.com", text)).scenario
    assert loaded.steps[1].value == loaded.oracle.match.value == text


@pytest.mark.parametrize(("text", "ms"), [("0200", 200), ("1e3", 1000), ("2.5", 2.5), ("1_000", 1000)])
def test_a_yaml_number_means_what_it_looks_like(read, text, ms):
    assert read(GOOD.replace("ms: 200", f"ms: {text}")).scenario.steps[2].ms == ms


def test_a_whole_number_may_be_written_with_a_point(read):
    assert read(json.dumps(scenario(budget={"verifyRuns": 2.0})), "s.json").scenario.budget.verify_runs == 2


@pytest.mark.parametrize("name", ["s.json", "s.yaml"])
def test_an_escaped_emoji_is_one_character(read, name):
    assert read(json.dumps(scenario(id="🛒")), name).scenario.id == "🛒"


def test_yaml_anchors_and_merges_are_followed(read):
    text = GOOD.replace("- {id: slow,", "- &slow {id: slow,").replace(
        "oracle:", "  - {<<: *slow, id: b}\noracle:"
    )
    assert [(step.id, step.ms) for step in read(text).scenario.steps[2:]] == [("slow", 200), ("b", 200)]


def test_a_step_may_depend_on_a_later_one(read):
    assert read(GOOD.replace("[open]", "[slow]")).scenario.steps[1].depends_on == ["slow"]


@pytest.mark.parametrize(("name", "id_"), [("cart.scenario.yaml", "cart"), ("shop/scenario.yml", "shop")])
def test_ids_that_are_left_out_are_filled_in(read, name, id_):
    loaded = read(GOOD.replace("id: slow, ", ""), name).scenario
    assert (loaded.id, loaded.steps[2].id) == (id_, "delay#3")


def test_the_oracles_own_list_is_the_clean_check_unless_the_file_says_otherwise(read):
    assert read(GOOD).scenario.runtime_target() == {"reset": {"records": {"path": "/api/records"}}}
    assert read(GOOD + "reset: {verify: none}").scenario.runtime_target() == {}


@pytest.mark.parametrize(
    ("text", "ours"),
    [(GOOD, True), (GOOD + "  broken: [", True), ("steps:\n  - run: make", False), ("{{ template }}", False)],
)
def test_another_tools_file_is_told_from_a_faulty_one_of_ours(tmp_path: Path, text, ours):
    (path := tmp_path / "scenario.yaml").write_text(text)
    assert looks_like_scenario(path) is ours
