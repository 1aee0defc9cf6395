import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.matching import Matcher
from pytest_reproseed.extras.agent.model_calls import (
    ModelReply,
    Usage,
    join_pieces,
    parse_events,
    render,
    spoken,
    tool_calls,
    usage,
)
from pytest_reproseed.extras.agent.paths import ROOT, Folders, from_root, glob_pattern, named_paths
from pytest_reproseed.extras.agent.scrubbing import Scrubber
from pytest_reproseed.extras.agent.store import AgentSettings
from tests.extras.agent.model_api import SHAPES, Say, as_sse


def same(left, right, **keys):
    matcher = Matcher(AgentSettings(**keys))
    forms = [
        matcher.form("POST", "/v1/messages", {"messages": [{"role": "user", "content": it}]})
        for it in (left, right)
    ]
    return forms[0].fits(forms[1])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("1 passed in 0.12s", "1 passed in 11.40s"),
        ("at /tmp/tmpab12/x.py", "at /tmp/tmp_zz9/x.py"),
        ("/tmp/pytest-of-a/pytest-3/t0", "/tmp/pytest-of-b/pytest-14/t0"),
        ("<Thing at 0x7f00aa11bb22>", "<Thing at 0x7e99cc33dd44>"),
        ("{'a', 'b', 'c'}", "{'c', 'a', 'b'}"),
        (json.dumps({"output": "ran\n0.5s"}), json.dumps({"output": "ran\n0.75s"})),
        ("Go", [{"type": "text", "text": "Go", "cache_control": {"type": "ephemeral"}}]),
        (
            "Go",
            [
                {"type": "text", "text": "<system-reminder>Monday</system-reminder>"},
                {"type": "text", "text": "Go"},
            ],
        ),
        ("On branch a\nYour branch is up to date with 'origin/a'.\n\nnothing", "On branch a\nnothing"),
        ("upload <redacted> now", "upload lime-3307 now"),
        ([{"create_time": 1798555695.53}], [{"create_time": 1798555701.8}]),
        ('{"startedAt": 1798555695459, "duration_ms": 4}', '{"startedAt": 1798555700000, "duration_ms": 61}'),
        ("<current_date>2026-01-05</current_date>", "<current_date>2026-03-09</current_date>"),
        ("Chunk ID: 76a682\nOutput:\nok", "Chunk ID: 0b11f3\nOutput:\nok"),
    ],
)
def test_what_is_volatile_matches(left, right):
    assert same(left, right)
    assert same(right, left)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("1 passed in 0.12s", "1 failed in 0.12s"),
        ("total 12", "total 13"),
        ("version 1.5", "version 1.6"),
        ("a\nb", "b\na"),
        ("at /tmp/tmpab12/x.py", "at /tmp/tmpab12/y.py"),
        ("upload <redacted> now", "upload failed for good now"),
        ("key <redacted>", "key x\nerror"),
        ("a<redacted>a", "aa"),
        ('{"ok": true}', '{"ok": 1}'),
        ('{"error": null}', "{}"),
        ('{"total": 1798555695}', '{"total": 1798555696}'),
        ([{"exit_code": 0}], [{"exit_code": 1}]),
        ('{"updated": 3}', '{"updated": 4}'),
    ],
)
def test_what_matters_does_not(left, right):
    assert not same(left, right)
    assert not same(right, left)


def test_the_order_of_lines_can_be_ignored():
    assert same("a\nb", "b\na", ignore_line_order=True)
    assert not same("a\nb", "a\nc", ignore_line_order=True)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(sorted(SHAPES)),
    st.text(),
    st.lists(st.text(), max_size=3),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_stored_stream_says_what_the_plain_reply_does(path, text, commands, newline):
    whole, events = SHAPES[path](
        Say(text, [("bash", {"command": command}) for command in commands]), "m", (11, 7)
    )
    stored = join_pieces(parse_events(b"".join(map(as_sse, events)).decode().replace("\n", newline)))
    replayed = ModelReply(status=200, events=parse_events(b"".join(map(render, stored)).decode()))
    plain = ModelReply(status=200, body=whole)
    assert spoken(replayed) == spoken(plain) == text
    assert tool_calls(replayed) == tool_calls(plain)
    assert [tool.arguments["command"] for tool in tool_calls(plain)] == commands
    assert usage(replayed) == usage(plain) == Usage(11, 7)
    assert usage(ModelReply(status=200, events=stored[:-1])) is None


def test_a_secret_is_not_left_behind_in_log_probabilities_or_in_reasoning():
    parts = ["ghp_", "a1B2" * 4, "c3D4" * 5]
    choices = [
        {"delta": {"reasoning_content": piece}, "logprobs": {"content": [{"token": piece}]}}
        for piece in parts
    ]
    events = join_pieces(parse_events(b"".join(as_sse({"choices": [choice]}) for choice in choices).decode()))
    stored = str(Scrubber(Folders("/a", "/b")).reply(ModelReply(status=200, events=events)).as_data())
    assert [part for part in parts if part in stored] == []


def test_only_the_folder_itself_is_taken_for_the_root():
    hide = Folders("/srv/app", "/srv").hide
    assert hide('cd /srv/app && "x\\n/srv/app/a" >/srv/app/b.') == f'cd {ROOT} && "x\\n{ROOT}/a" >{ROOT}/b.'
    assert ROOT not in hide("/srv/apple /srv/app-2 /srv/app.py /old/srv/app")


@pytest.mark.parametrize(
    ("arguments", "touches"),
    [
        ({"file_path": f"{ROOT}/src/gen/a.ts"}, True),
        ({"edits": [{"path": "./src/lib/../gen/a b.ts"}]}, True),
        ({"command": "cd . && echo x >src/gen/a.ts"}, True),
        ({"command": ["bash", "-lc", "rm -r 'src/gen'"]}, True),
        ("*** Begin Patch\n*** Update File: src/gen/a.ts\n+x\n*** End Patch", True),
        ({"path": "a.md", "content": "src/gen/a.ts"}, False),
        ({"command": "cat > a.md <<'EOF'\nsee src/gen/a.ts\nEOF"}, False),
        ({"command": "grep -r x . --exclude-dir=src/gen"}, False),
        ({"path": "src/generic.ts"}, False),
        ({"path": "lib/src/gen/a.ts"}, False),
    ],
)
def test_which_tool_calls_name_a_forbidden_path(arguments, touches):
    paths = [from_root(path, ".") for path in named_paths(arguments)]
    assert any(map(glob_pattern("src/gen/**").fullmatch, paths)) is touches


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("*.lock", "a/b/uv.lock", "a/lock"),
        ("/Makefile", "Makefile", "sub/Makefile"),
        ("src/*.py", "src/a.py", "src/b/a.py"),
        ("./src/**/x.py", "src/x.py", "x.py"),
        ("**/*.{ts,js}", "a/b.js", "a/b.py"),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", "app/x/page.tsx"),
        ("~/.config/**", "~/.config/a", ".config/a"),
    ],
)
def test_patterns(glob, inside, outside):
    assert glob_pattern(glob).fullmatch(inside)
    assert not glob_pattern(glob).fullmatch(outside)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("normalise: []", "normalise: Extra inputs"),
        ("normalize: [{pattern: '('}]", "normalize.0: the pattern"),
        ("prices: {m: {input: -1, output: 1}}", "prices.m.input"),
        ("copy: [../up]", "not a path inside"),
        ("a: [", "cannot be read"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, said):
    (path := tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(ReproseedError, match=said):
        AgentSettings.read(path)


def test_a_rule_of_the_users_applies_to_numbers():
    rules = [{"pattern": r"^4\d{4}$", "replace": "PID"}]
    assert same([{"pid": 41234}], [{"pid": 45678}], normalize=rules)
    assert not same([{"pid": 41234}], [{"pid": 45678}])


def test_a_folder_is_hidden_after_a_tag_but_not_as_one_or_inside_another_path():
    places = Folders("/work", "/root")
    hidden = places.hide("<root>/work</root> <a>/root/work/x</a> >/work/out /opt/work")
    assert hidden == f"<root>{ROOT}</root> <a><reproseed:home>/work/x</a> >{ROOT}/out /opt/work"
    assert places.hide(hidden) == hidden
