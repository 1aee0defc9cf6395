"""Which steps a test has, and what goes along when one is deleted."""

import ast

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.marked.names import names_of
from tests.marked.rig import Sample


def test_statements_in_every_kind_of_block_are_steps_known_by_their_line():
    sample = Sample('''
        def test(log):
            """No step."""
            global shared
            with memoryview(b""):
                log(5)
            for word in "ab":
                if word == "a":
                    log(8)
                else:
                    log(10)
            while log():
                log(12)
            try:
                log(14)
            except KeyError:
                log(16)
            finally:
                log(18)
    ''')
    assert " ".join(sample.ids) == "4 5 6 7 8 10 6[0] 6[1] 11 12 13 14 16 18"


def test_steps_are_shown_on_one_line_without_comments_and_iterations_with_their_item():
    sample = Sample("""
        def test(log):
            for name in ["a", "b"]:  # both
                log(  # why
                    name,
                )
    """)
    shown = [label.source for label in sample.table.labels({})]
    assert shown == ['for name in ["a", "b"]:', "log(name)", "name = 'a'", "name = 'b'"]


def test_statements_that_share_a_line_are_one_step():
    sample = Sample("""
        def test(log):
            log(1); log(2)
            global shared; log(3)
            if log(4): log(5)
            log(6); \\
            log(7)
    """)
    assert sample.ids == ["2", "3", "4", "5"]
    assert sample.replayed(sample.without(2, 5)) == sample.emitted(sample.without(2, 5)) == ([3, 4, 5], None)


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        (["a = 1", "b = a", "log(b)", "log()"], ["5"]),
        (["a = 1", "a = 2", "log(a)"], ["3", "4"]),
        (["a = 1", "a += 1", "log()"], ["4"]),
        (["a = 1", "log([a for a in 'x'])"], ["3"]),
        (["a = 'x'", "log([a for a in a])", "log()"], ["4"]),
        (["a = 1", "log(lambda a=a: a)", "log()"], ["4"]),
        (["import json", "log(json)", "log()"], ["4"]),
        (["log(a := 1)", "log(a)", "log()"], ["4"]),
        (["a = 1; log(a)", "log(a)", "log()"], ["4"]),
        (["a = 1", "def f(): nonlocal a; a = 2", "log()"], ["4"]),
        (["a = 1", "def f(): return a, [a for a in 'x']", "log()"], ["4"]),
        (["def f(n): return n and f(0)", "f(1)", "log()"], ["4"]),
        (["log = log", "log()"], ["3"]),
    ],
)
def test_deleting_the_first_statement_takes_those_that_need_its_name(lines, left):
    sample = Sample("def test(log):\n" + "".join(f"    {line}\n" for line in lines))
    assert sample.named(sample.without(2)) == left


def test_a_name_from_either_branch_will_do():
    sample = Sample("""
        def test(log):
            if log(1):
                a = 1
            else:
                a = 2
            log(a)
    """)
    assert "6" in sample.named(sample.without(5))
    assert sample.without(3, 5) == ()


def test_a_statement_goes_with_the_last_of_its_block_and_a_loop_with_its_last_iteration():
    sample = Sample("""
        def test(log):
            with memoryview(b""):
                for n in range(2):
                    log(n)
            log()
    """)
    assert sample.named(sample.without(4)) == sample.named(sample.without("3[0]", "3[1]")) == ["5"]


def test_clean_up_stays_for_as_long_as_its_try_does():
    sample = Sample("""
        def test(log):
            try:
                log(1)
                log(2)
            finally:
                log(3)
            log(4)
    """)
    assert sample.named(sample.problem.up_to(sample.problem.everything, 1)) == ["2", "3", "6"]
    assert sample.named(sample.without(6)) == ["7"]


def test_a_keep_comment_pins_its_statement_or_its_whole_block_and_a_string_pins_nothing():
    sample = Sample('''
        def test(log):
            log(2)  # reproseed: keep
            log("# reproseed: keep")
            # reproseed: keep
            for n in range(2):
                log(n)
            if log(7):
                # reproseed: keep
                log(9)
                log("""
                # reproseed: keep""")
            log(12)
    ''')
    assert sample.named(sample.problem.pinned) == ["2", "5", "6", "5[0]", "5[1]", "9"]


def test_a_name_in_a_list_is_needed_only_by_its_own_iteration():
    sample = Sample("def test(log):\n    a = 1\n    b = 2\n    for n in [a, b]:\n        log(n)")
    assert sample.named(sample.without(2)) == ["3", "4", "5", "4[1]"]


def test_a_loop_that_cleans_up_is_never_shortened():
    sample = Sample("def test(log):\n try:\n  log()\n finally:\n  for n in [1, 2]:\n   log(n)")
    assert sample.ids == ["2", "3", "5", "6"]


def test_blocks_nested_too_deeply_to_instrument_are_refused():
    blocks = "".join(f"{' ' * depth}for _ in 'a':\n" for depth in range(1, 19))
    try:
        sample = Sample(f"def test(log):\n{blocks}{' ' * 19}log()")
    except ReproseedError as error:
        assert "too many statically nested blocks" in str(error)
    else:  # Newer Pythons allow more.
        assert len(sample.ids) == 19


def test_a_very_long_loop_is_one_step():
    assert Sample("def test(log):\n    for n in range(5000):\n        log(n)").ids == ["2", "3"]


def test_an_error_is_placed_where_it_arose_although_clean_up_caught_another():
    sample = Sample("""
        def test(log):
            try:
                for n in (1, 0):
                    1 / n
            except KeyError:
                pass
            finally:
                try:
                    {}[0]
                except KeyError:
                    pass
    """)
    assert sample.named(sample.table.at(sample.errors[-1])) == ["4", "3[1]"]


@pytest.mark.parametrize(
    ("code", "bound", "used"),
    [
        ("class A:\n def login(self): login()", "A", "login"),
        ("class A(B):\n limit = limit", "A", "B limit"),
        ("@wrap\ndef f(page: Page = page, *, n=n) -> Out: page", "f", "wrap Page page n Out"),
        ("def f():\n item()\n return [item for item in rows]", "f", "item rows"),
        ("def f():\n x = 1\n def g(y=x): return x, y, z", "f", "z"),
        ("def f():\n global count\n count = 1", "f", "count"),
        ("[last := one for one in rows]", "last", "rows"),
    ],
)
def test_names_follow_the_scopes_of_python(code, bound, used):
    assert names_of(ast.walk(ast.parse(code))) == (set(bound.split()), set(used.split()))
