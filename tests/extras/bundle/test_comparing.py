import json
from pathlib import Path

import pytest

from pytest_reproseed.extras.bundle.captured_command import portable_words, takes_the_probe
from pytest_reproseed.extras.bundle.failures import OutputSignature, difference, session_from
from pytest_reproseed.extras.bundle.sanitizing import Portable


def session(*changes, passed=0):
    usual = {"test": "t.py::a", "phase": "call", "message": "assert 1 == 2", "place": "/workspace/t.py:3"}
    data = {"failures": [usual | change for change in changes], "passed": passed}
    return session_from(json.dumps(data).encode(), Portable({}))


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("assert <A at 0x7f01042620d0> is None", "assert <A at 0x7fe1a42a2aa0> is None"),
        ("AssertionError: assert 1 == 2\n + where 1 = f('a')", "assert 1 == 2"),
        ("assert {'a:1', 'b:2'} == 1", "assert {'b:2', 'a:1'} == 1"),
        ("assert <Mock id='1401'> is None", "assert <Mock id='1399'> is None"),
        ("assert not datetime(2020, 1, 2, 3, 4, 5, 678)", "assert not datetime(2021, 1, 2, 3, 4, 9, 12)"),
        ("assert {'a', 'b'} == 1", "assert {'b', 'a'} == 1"),
        ("assert [1] == [2]\n  Use -v to get more diff", "assert [1] == [2]\n  Full diff:\n  - 2"),
        ("OSError: '/tmp/pytest-of-me/pytest-7/a0/x'", "OSError: '/tmp/pytest-of-user/pytest-0/a0/x'"),
        (
            "Error: http://127.0.0.1:4000/a\nCall log:\n 3 x",
            "Error: http://127.0.0.1:5000/a\nCall log:\n 9 x",
        ),
    ],
)
def test_what_varies_between_runs_is_the_same_failure(then, now):
    assert difference(session({"message": then}), session({"message": now})) is None


@pytest.mark.parametrize(
    ("now", "says"),
    [
        ([{"message": "assert 1 == 3"}], "failed in another way: assert 1 == 3"),
        ([{"message": "ModuleNotFoundError: No module named 'x'"}], "ModuleNotFoundError"),
        ([{"place": "/workspace/t.py:4"}], "at t.py:4"),
        ([{"phase": "setup"}], "in setup"),
        ([{}, {"test": "t.py::b"}], "Failed only this time: t.py::b"),
        ([], "Did not fail this time: t.py::a"),
    ],
)
def test_another_failure_is_named(now, says):
    assert says in difference(session({}), session(*now))


def test_values_that_the_message_shortens_are_compared_in_full():
    def comparing(*sides):
        return session({"message": "assert [0, ...] == []", "compared": sides})

    then = comparing("[0, <A at 0x7f01042620d0>]", "[]")
    assert difference(then, comparing("[0, <A at 0x7fe1a42a2aa0>]", "[]")) is None
    assert "compared other values" in difference(then, comparing("[0, 1]", "[]"))
    # As under pytest-xdist, whose workers have no probe.
    assert difference(comparing(), then) is None


def test_only_the_projects_own_frames_are_compared():
    def through(*frames):
        return session({"frames": frames})

    then = through("/lib/pytest.py:1", "/workspace/t.py:7", "/workspace/.venv/site-packages/a.py:2")
    assert difference(then, through("/other/pytest.py:9", "/workspace/t.py:7")) is None
    assert "another line: t.py:8. When captured: t.py:7" in difference(then, through("/workspace/t.py:8"))


def test_tests_that_were_skipped_have_not_passed_again():
    assert difference(session(passed=2), session(passed=0)) == "0 passed, but 2 when captured."


TAP = "not ok 1 - adds\n  duration_ms: 1.5\n  error: |-\n    Not equal\n  name: 'AssertionError'\n  actual: 3"
SPEC = "✖ adds (2.1ms)\n  AssertionError [ERR_ASSERTION]: Not equal\n    actual: 3,\n✖ failing tests:"
JEST = "  ● cart › adds\n    Expected: 4\n    Received: 3\nTime: 0.4 s"  # noqa: RUF001


@pytest.mark.parametrize(
    ("then", "now", "says"),
    [
        (TAP, TAP.replace("1.5", "9"), None),
        (JEST, JEST.replace("0.4", "9"), None),
        ("bash: line 1: jq: command not found", "sh: 1: jq: not found", None),
        (TAP, TAP.replace("adds", "other"), "failing tests differ"),
        (TAP, TAP.replace("Not equal", "Other"), "errors differ"),
        (TAP, "# Error: Cannot find module 'ms'\nnot ok 1 - a.js", "Cannot find module"),
        (JEST, JEST.replace("3", "5"), "values differ"),
        ("ValueError: x", "KeyError: 'x'", "errors differ"),
        ("ValueError: x", "", "errors differ"),
        ("the total is wrong", "sh: 1: jq: not found", "jq: not found"),
        ("sh: 1: yq: not found", "sh: 1: jq: not found", "jq: not found"),
        ("FAILED t.py::a - x\nE   assert 1 == 2", "FAILED t.py::a - x\nE   assert 1 == 3", "values differ"),
        ("FAILED t.py::a\nE   Failed: one", "FAILED t.py::a\nE   Failed: two", "values differ"),
        ("FAILED t.py::a\nE   assert 0\nt.py:3: A", "FAILED t.py::a\nE   assert 0\nt.py:5: A", "t.py:5"),
        ("--- FAIL: TestA\n a_test.go:3: got 1", "--- FAIL: TestA\n a_test.go:3: got 2", "got 2"),
        ("not ok 1 - adds\n# got 3", "not ok 1 - adds\n# no database", "no database"),
        ("error: cold cache\ntotal is 23\nFailed", "error: cold cache\nSet REGION\nFailed", "Set REGION"),
        ("the total is wrong", "", "outputs differ"),
        ("the limit is 30s", "the limit is 60s", "outputs differ"),
        ("10:00:01 a\nb\n5%\r100%\nFailed in 0.31s", "b\n11:12:13 a\n100%\nFailed in 2s", None),
    ],
)
def test_any_commands_output_is_compared_by_the_failure_it_names(then, now, says):
    found = OutputSignature.of(then).difference_in(OutputSignature.of(now), same_style=True)
    assert says in found if says else found is None


def test_a_report_for_a_terminal_is_compared_with_one_for_a_pipe():
    assert OutputSignature.of(SPEC).difference_in(OutputSignature.of(TAP), same_style=False) is None
    assert OutputSignature.of(SPEC).difference_in(
        OutputSignature.of(TAP.replace("actual: 3", "actual: 4")), same_style=False
    )


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("/opt/env/bin/python3.12 /a/shop/x.py /a/shop2", "python /workspace/x.py /a/shop2"),
        (
            ".venv/bin/pytest -c/a/shop/p.ini --rootdir=/a/shop",
            "pytest -c/workspace/p.ini --rootdir=/workspace",
        ),
        ("/a/shop/bin/check", "./bin/check"),
        ("node_modules/.bin/jest", "node_modules/.bin/jest"),
        ("uv run --frozen pytest -x", "pytest -x"),
        ("uv run --with x pytest", "uv run --with x pytest"),
    ],
)
def test_a_command_is_stored_without_this_machines_paths(given, stored):
    assert portable_words(given.split(), Path("/a/shop"), Path("/a/shop"), ["bin/check"]) == stored.split()


def test_the_probe_goes_only_where_it_is_sure_to_load(elsewhere):
    (isolated := elsewhere / "pytest").write_text("#!/usr/bin/python3 -E\n")
    isolated.chmod(0o755)
    sure = ["pytest -x", "python -u -m pytest", "uv run pytest", "env A=1 pytest"]
    unsure = ["python -I -m pytest", "env PYTHONPATH=src pytest", "make pytest", "pytest-watch", "./pytest"]
    assert [line for line in sure + unsure if takes_the_probe(line.split())] == sure
