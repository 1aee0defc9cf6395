"""Files as people save them give the same scenario as clean ones, or a message that names the cause."""

import json
from typing import get_args

import pytest
import yaml

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.scenario.errors import respelled, words_for
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scenario.oracles import AnyOracle, Oracle
from pytest_reproseed.scenario.steps import AnyStep, BaseStep

GOOD = """\
setup:
  - {kind: goto, path: /login}
  - {kind: fill, selector: "#password", value: {env: APP_PASSWORD}}
steps:
  - kind: fill
    selector: "#name"
    value: Ada
  - {kind: click, selector: "#save", button: right, frame: "#editor"}
  - {kind: waitFor, selector: "#done", state: hidden, page: 2}
  - {kind: delay, method: POST, urlIncludes: /api, ms: 200}
oracle:
  id: json
  request: {method: GET, path: /api/cart}
  pointer: /total
  expect: Paid
reset: none
"""
AS_JSON = json.dumps(yaml.safe_load(GOOD), indent="\t", ensure_ascii=False)


@pytest.fixture
def read(tmp_path):
    def written_and_loaded(content, name="s.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name, name).scenario

    return written_and_loaded


@pytest.fixture
def complaint(read):
    def about(*args):
        with pytest.raises(ReproseedError) as caught:
            read(*args)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return about


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    ("name", "text"), [("s.YML", GOOD), ("s.SCENARIO.JSON", AS_JSON)], ids=["yaml", "json"]
)
def test_any_script_survives_any_encoding(read, encoding, name, text):
    value, path = "Åda 山田 مريم 🛒", "/商品\u3000一覧/می\u200cرود"
    saved = text.replace("Ada", value).replace("/login", path).replace("\n", "\r\n").encode(encoding)
    loaded = read(saved, name)
    assert (loaded.id, loaded.steps[0].value, loaded.setup[0].path) == ("s", value, path)
    assert loaded.steps[1:] == read(GOOD).steps[1:]


def test_a_schema_key_changes_nothing(read):
    loaded = read(AS_JSON.replace("{", '{"$schema": "./scenario.schema.json",', 1), "s.json")
    assert (loaded.steps, loaded.runtime_target()) == (read(GOOD).steps, {"reset": "none"})


@pytest.mark.parametrize("change", [str.upper, str.lower, str.title])
def test_fixed_words_count_in_any_case(read, change):
    text = GOOD
    for word in ("goto", "fill", "click", "right", "waitFor", "hidden", "POST", "json", "GET", "none"):
        text = text.replace(f": {word}", f": {change(word)}")
    assert text != GOOD
    assert read(text) == read(GOOD)


@pytest.mark.parametrize(("union", "key"), [(AnyStep, "kind"), (AnyOracle, "id")], ids=["steps", "oracles"])
def test_every_kind_and_oracle_of_the_models_is_respelled(union, key):
    words = [word for model in get_args(union) for word in get_args(model.model_fields[key].annotation)]
    assert words_for([union], key) == words
    assert [respelled({key: word.upper()}, [union])[key] for word in words] == words


def descendants(base):
    return {found for child in base.__subclasses__() for found in (child, *descendants(child))}


@pytest.mark.parametrize(
    ("base", "union", "key"),
    [(BaseStep, AnyStep, "kind"), (Oracle, AnyOracle, "id")],
    ids=["steps", "oracles"],
)
def test_no_kind_is_missing_from_its_union(base, union, key):
    assert {model for model in descendants(base) if key in model.model_fields} == set(get_args(union))


def test_free_text_keeps_its_case(read):
    loaded = read(GOOD.replace("value: Ada", "value: NONE\n    id: CLICK").replace("Paid", "JSON"))
    assert (loaded.steps[0].id, loaded.steps[0].value, loaded.oracle.expect) == ("CLICK", "NONE", "JSON")


@pytest.mark.parametrize(
    "text", ["no", "0123", "12:30", "1.10", "2026-01-05", "+49", "1_000", ".inf", "=", "C#"]
)
@pytest.mark.parametrize("kind", ["fill", "type", "select"])
def test_an_unquoted_value_is_typed_as_it_is_written(read, kind, text):
    assert read(GOOD.replace("- kind: fill", f"- kind: {kind}").replace("Ada", text)).steps[0].value == text


@pytest.mark.parametrize(
    ("old", "new", "line", "meant"),
    [
        ('"#name"', "#name", 6, 'selector: "#name"'),
        ('"#name"', "#name  # the field", 6, 'selector: "#name"'),
        ('"#save"', "#save", 8, 'selector: "#save"'),
        ('"#editor"', "main #editor", 8, 'frame: "main #editor"'),
        ("value: Ada", "value: #fff", 7, 'value: "#fff"'),
        # Here a selector is optional, and the key would go to whatever has the focus.
        ("steps:\n", "steps:\n  - kind: press\n    selector: #q\n    key: Enter\n", 6, 'selector: "#q"'),
    ],
)
def test_a_value_that_yaml_takes_for_a_comment_is_explained(complaint, old, new, line, meant):
    message = complaint(GOOD.replace(old, new))
    assert message.startswith(f"s.yaml:{line}: ")
    assert ("starts a comment" in message, message.partition("Write ")[2]) == (True, meant)


@pytest.mark.parametrize(
    ("old", "new", "line", "meant"),
    [
        ('"#name"', "form #name", 6, 'selector: "form #name"'),
        ('"#name"', "form #name input", 6, 'selector: "form #name input"'),
        ('"#name"', "text=Order #12 paid", 6, 'selector: "text=Order #12 paid"'),
        ("Paid", "Order #12", 15, 'expect: "Order #12"'),
    ],
)
def test_a_value_that_a_comment_may_have_cut_short_opens_with_a_warning(read, old, new, line, meant):
    with pytest.warns(UserWarning, match="starts a comment") as warned:
        assert read(GOOD.replace(old, new)) == read(GOOD.replace(old, new.partition(" #")[0]))
    assert [
        (warning.filename, warning.lineno, str(warning.message).partition("Write ")[2]) for warning in warned
    ] == [("s.yaml", line, meant)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("old", "new", "comment"),
    [
        *(("Ada", "Ada", comment) for comment in ("# 1 of them", "#her name", "#2nd user", " #1")),
        *(('"#name"', "input", comment) for comment in ("#the name field", "#TODO: rename", "  #name")),
        ("Paid", "true", "#1"),
    ],
)
def test_a_real_comment_is_one(read, old, new, comment):
    assert read(GOOD.replace(old, f"{new} {comment}")) == read(GOOD.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("{env:", "{evn:", 3, 'unknown key "evn". Did you mean "env"?'),
        ("APP_PASSWORD", "$APP_PASSWORD", 3, '"value.env" of setup step "setup-fill#2" must be the name of'),
        ("kind: goto", "kind: GOTOO", 2, 'Did you mean "goto"?'),
        ("kind: waitFor", "kind: wait_for", 9, 'Did you mean "waitFor"?'),
        ("state: hidden", "state: hiden", 9, 'cannot be "hiden". Did you mean "hidden"?'),
        ("state: hidden", "STATE: hidden", 9, 'Did you mean "state"?'),
        ("button: right", "button: 2", 8, "It can be left, right, middle."),
        ("page: 2", "page: 0", 9, '"page" of step "waitFor#3"'),
        ('frame: "#editor"', "frame: {name: a}", 8, '"frame" of step "click#2" must be text'),
        ("kind: click, ", "kind: hover, ", 8, 'unknown key "button". It takes'),
        ("- kind: fill", "- kind: fill\n    id: setup-goto#1", 6, "is taken by line 2"),
        ("pointer:", "pointr:", 14, 'Did you mean "pointer"?'),
        ("value: Ada", "value: null", 7, '"null", "~" and text that starts with "#" need quotes'),
        ("{env: APP_PASSWORD}", "Hello, world", 3, "a value with a comma needs quotes"),
        ("    value: Ada", "\tvalue: Ada", 7, "found character '\\t'"),
        ("reset: none", "reset: no", 16, 'must be "none", or a mapping'),
        ("reset: none", "reset: {comand: [a]}", 16, 'Did you mean "command"?'),
        ("reset: none", "reset: {command: make clean}", 16, "must be a list of words"),
        ("reset: none", "reset: {command: []}", 16, "must not be empty"),
        ("reset: none", "reset: {command: [a], path: /b}", 16, "not both"),
        ("reset: none", "reset: {timeoutMs: 5}", 16, 'only with a "command"'),
        ("reset: none", "viewport: 400x800", 16, "must be a mapping. It takes width, height."),
        ("{method: GET, path: /api/cart}", "/api/cart", 13, "must be a mapping. It takes method, path."),
        ("{kind: goto, path: /login}", "reload", 2, "must be a mapping, such as {kind: goto, path: /}."),
        ("  id: json", "  kind: json", 11, 'needs the key "id", as in {id: no-errors}.'),
        ("reset: none", "viewport: {width: 400}", 16, '"viewport" needs the key "height"'),
        (
            "reset: none",
            "target:\n  allow:\n    - http://[::1]:1\n    - http://api.invalid",
            19,
            "reproseed_allow",
        ),
        ("reset: none", "target: {allow: ['localhost:9000']}", 16, "must be an origin such as"),
    ],
    ids=ascii,
)
def test_a_mistake_gets_its_line_its_cause_and_the_nearest_spelling(complaint, old, new, line, said):
    assert old in GOOD
    message = complaint(GOOD.replace(old, new, 1))
    assert message.startswith(f"s.yaml:{line}: ")
    assert said in message


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        (f"```json\n{AS_JSON}\n```", "s.json", "s.json:1: not valid JSON"),
        (f"```yaml\n{GOOD}```", "s.yaml", "found character '`'"),
        (AS_JSON.replace('"none"', '"none",'), "s.json", "no comma before"),
        (f"// Saved by hand\n{AS_JSON}", "s.json", "s.json:1: not valid JSON"),
        (GOOD.replace("id: json", "id:\xa0json"), "s.yaml", "no-break space"),
    ],
    ids=["json fence", "yaml fence", "comma", "comment", "no-break space"],
)
def test_a_slip_of_the_editor_is_refused(complaint, text, name, said):
    assert said in complaint(text, name)


def waits(count):
    return json.dumps({"steps": [{"kind": "wait", "ms": 1}] * count, "oracle": {"id": "no-errors"}})


def doubling(first, line):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n}: &a{n} {line.replace('@', f'*a{n - 1}')}\n" for n in range(1, 45)
    )


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        (waits(2001), "s.json", "2,000 steps at most, and this has 2,001"),
        (waits(30_000), "s.yaml", "30,000 values at most"),
        ("[" * 60 + "]" * 60, "s.json", "the limit is 50 levels"),
        ("[" * 900_000, "s.yaml", "the limit is 50 levels"),
        (doubling("[x]", "[@, @]"), "s.yaml", "30,000 values at most"),
        (doubling("x" * 50_000, "[@, @]"), "s.yaml", "2 MB at most"),
        (doubling("{x: 1}", "{<<: [@, @]}"), "s.yaml", "unknown key"),
        ("a: &a {<<: *a}", "s.yaml", "refers to itself"),
    ],
    ids=["steps", "values", "json depth", "yaml depth", "aliases", "long aliases", "merges", "own merge"],
)
def test_a_file_past_a_limit_is_refused_with_that_limit(complaint, text, name, said):
    assert said in complaint(text, name)


def test_a_file_at_the_limit_of_steps_is_read(read):
    assert len(read(waits(2000), "s.json").steps) == 2000
