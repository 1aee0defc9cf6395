"""The emitted module, from an item that was collected but never run."""

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.marked.emit_body import Body
from pytest_reproseed.marked.emit_module import Emitter, Extras
from pytest_reproseed.marked.instrument import Selection
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.source import locate
from pytest_reproseed.subject.protocol import Style
from pytest_reproseed.subject.python_source import formatted
from tests.marked.rig import dedent, lint

DOCSTRING = '"""Ours."""\n'


class Desk:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path / "test_out.py"

    def item(self, text, name="test_it"):
        data = text if isinstance(text, bytes) else dedent(text).encode()
        (self.pytester.path / "test_in.py").write_bytes(data)
        items, _ = self.pytester.inline_genitems("test_in.py", "-W", "ignore")
        return next(item for item in items if item.nodeid.endswith(name))

    def emit(self, text, name="test_it", **extras):
        """Statements that mention `decoy` are deleted."""
        item = self.item(text, name)
        located = locate(item)
        outline = Outline(located.source, located.node)
        staying = frozenset(statement for statement in outline.statements if "decoy" not in statement.text)
        body = Body(outline, Selection(staying, {}), {}).module()
        emitted, self.unnarrowed = Emitter(item, located).module(body, Style(), Extras(DOCSTRING, **extras))
        self.path.write_text(emitted, encoding="utf-8")
        print(emitted)
        return emitted

    def passing(self):
        passed, skipped, failed = self.pytester.inline_run(self.path, "-W", "ignore").listoutcomes()
        assert not skipped + failed
        return [report.nodeid.partition("::")[2] for report in passed]


@pytest.fixture
def desk(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return Desk(pytester)


def test_only_what_the_test_needs_stays_and_as_it_was_written(desk):
    emitted = desk.emit('''
        #!/usr/bin/env python
        # Licence
        """About all of the tests."""

        import json
        import os
        from pathlib import Path, PurePath

        import pytest

        LIMIT  =  3  # spaced
        OTHER = os.sep


        # Its comment
        def helper():
            return Path("a")


        # Not needed
        def spare():
            return json.dumps(OTHER), PurePath()


        @pytest.fixture(name="base")
        def base_fixture():
            return LIMIT


        @pytest.fixture
        def unused():
            return spare()


        def test_other(unused):
            pass


        @pytest.mark.reproseed
        @pytest.mark.flaky(
            reruns=2,
        )
        def test_it(base):
            spare("decoy")
            assert helper() and base


        if __name__ == "__main__":
            pytest.main()
    ''')
    assert emitted == dedent('''
        # Licence
        """Ours."""

        from pathlib import Path

        import pytest

        LIMIT  =  3  # spaced


        # Its comment
        def helper():
            return Path("a")


        @pytest.fixture(name="base")
        def base_fixture():
            return LIMIT


        def test_it(base):
            assert helper() and base
    ''')
    assert not lint(desk.path)


NEEDED = {
    "a function named like a method": "def login(): return 1\nclass A:\n def login(self): return login()\nrun = A().login",
    "a name that a comprehension reuses": "def item(): return 1\ndef run(): return item() and [item for item in 'a']",
    "semicolons": "def one(): return 1\nunused = one(); run = one; also = 2\ndef two(): pass\nx = two(); y = 1",
    "a string that ends like a comment": "run = lambda: '''\n# text'''\ndef unused(): pass",
    "a decorator that registers": "found = []\n@found.append\ndef handler(): pass\ndef run(): return found",
    "a statement for its effect": "found = {}\nfound['a'] = 1\ndef run(): return found",
    "an optional import": "try:\n from os import getcwd as run\nexcept ImportError:\n run = None",
}


@pytest.mark.parametrize("head", NEEDED.values(), ids=NEEDED)
def test_what_is_needed_indirectly_stays(desk, head):
    desk.emit(f"{head}\ndef test_it():\n    assert run()\n")
    assert desk.passing() == ["test_it"]


def test_fixtures_stay_however_they_are_asked_for(desk):
    desk.pytester.makepyfile(shelf="import pytest\n@pytest.fixture(name='book')\ndef make_book(): pass")
    desk.emit("""
        import pytest
        from shelf import make_book
        READY = True
        seen = []
        @pytest.fixture(autouse=True)
        def always(): seen.append(1)
        @pytest.fixture
        def marked(): seen.append(2)
        @pytest.fixture
        def inner(): seen.append(3)
        @pytest.fixture
        def late(inner): pass
        def setup_function(): seen.append(0)

        @pytest.mark.skipif("not READY", reason="")
        @pytest.mark.usefixtures("marked")
        def test_it(request, book):
            request.getfixturevalue("late")
            assert sorted(seen) == [0, 1, 2, 3]
    """)
    assert desk.passing() == ["test_it"]


def test_no_unused_import_is_left_in_a_block(desk):
    emitted = desk.emit("""
        from __future__ import annotations

        import this  # noqa: F401
        from typing import TYPE_CHECKING

        if TYPE_CHECKING:
            from decimal import Decimal
            from pathlib import Path, PurePath

        try:
            import tomllib
        except ImportError:
            tomllib = None


        def test_other(a: Decimal, b: PurePath):
            assert tomllib


        def test_it(tmp_path: Path):
            assert tmp_path
    """)
    assert "import this" in emitted
    assert not lint(desk.path)
    assert desk.passing() == ["test_it"]


def test_a_name_whose_readers_were_deleted_does_not_fail_the_linter(desk):
    emitted = desk.emit('''
        def test_it(tmp_path):
            size = len("a")  # why
            low, high = divmod(1, 2)
            text = """
            """
            with tmp_path.joinpath("a").open("w") as file:
                assert low == 0
            print(size, high, text, file, "decoy")
    ''')
    assert 'size = len("a")  # why  # noqa: F841' in emitted
    assert not lint(desk.path)
    assert desk.passing() == ["test_it"]


MARKED = {
    "module": "pytestmark = pytest.mark.reproseed\n",
    "list": "pytestmark = [pytest.mark.reproseed, pytest.mark.flaky(reruns=1)]\n",
    "annotated": "pytestmark: list = [pytest.mark.reproseed]\n",
    "alias": "again = pytest.mark.flaky(reruns=1)\n@again\n",
    "renamed": "from pytest import mark as m\n@m.reproseed\n",
    "imported": "from marks import again\n@again\n",
    "attribute": "import marks\n@marks.again\n",
    "row": "@pytest.mark.parametrize('', [pytest.param(marks=pytest.mark.flaky)])\n",
}


@pytest.mark.parametrize("head", MARKED.values(), ids=MARKED)
def test_no_marker_that_minimizes_or_retries_is_left(desk, head):
    desk.pytester.makepyfile(marks="import pytest\nagain = pytest.mark.flaky(reruns=1)")
    item = desk.item(source := f"import pytest\n{head}def test_it():\n    pass\n", "")
    desk.emit(source, item.name)
    ((emitted,), _) = desk.pytester.inline_genitems(desk.path)
    assert {mark.name for mark in emitted.iter_markers()} <= {"parametrize"}


def test_our_xfail_replaces_the_users_and_brings_its_import(desk):
    source = "import os\n\nfrom pytest import mark\n\n\n@mark.xfail\ndef test_it():\n    assert os, mark\n"
    emitted = desk.emit(source, decorators=["@pytest.mark.xfail(strict=True)"], drop_xfail=True)
    assert emitted.count("xfail") == 1
    assert not lint(desk.path)


PARAMETRIZED = {
    "list": ("@mark('n', [1, 2, 3])", "2"),
    "equal values": ("@mark('n', [1, 1.0, True])", "True"),
    "ids": ("@mark('n', [1, 2], ids=['one', 'two'])", "two"),
    "id function": ("@mark('n', [1, 2], ids=lambda n: f'n{n}')", "n2"),
    "param": ("@mark('n', [1, pytest.param(2, id='two')])", "two"),
    "keywords": ("@mark(argnames=['n'], argvalues=[(1,), (2,)])", "2"),
    "constants": ("NAME = 'n'\nROWS = [1, 2]\nIDS = ['a', 'b']\n@mark(NAME, ROWS, ids=IDS)", "b"),
    "range": ("@mark('n', range(5))", "3"),
    "iterator": ("@mark('n', iter([1, 2]))", "2"),
    "set": ("@mark('n', {'a', 'b', 'c'})", "b"),
    "module": ("pytestmark = mark('n', [1, 2])", "2"),
    "fixture": ("@pytest.fixture(params=[1, 2])\ndef n(request): return request.param", "2"),
    "indirect": ("@pytest.fixture\ndef n(request): pass\n@mark('n', [1, 2], indirect=True)", "2"),
    "another class": ("@mark('n', [1])\nclass TestB:\n def test_b(self, n): pass\n@mark('n', [1, 2])", "2"),
}


@pytest.mark.parametrize(("head", "case"), PARAMETRIZED.values(), ids=PARAMETRIZED)
def test_one_parameter_set_stays(desk, head, case):
    head = head.replace("mark(", "pytest.mark.parametrize(")
    desk.emit(f"import pytest\n{head}\ndef test_it(n):\n    pass\n", f"test_it[{case}]")
    assert desk.passing() == [f"test_it[{case}]"]
    assert not desk.unnarrowed


def test_parameters_from_a_hook_are_reported_as_not_narrowed(desk):
    hook = "def pytest_generate_tests(metafunc):\n    metafunc.parametrize('n', [1, 2])\n"
    desk.emit(f"{hook}def test_it(n):\n    pass\n", "test_it[2]")
    assert desk.unnarrowed == ["n"]


def test_a_class_keeps_its_set_up_and_helpers_and_one_set_of_each_parameter(desk):
    emitted = desk.emit(
        """
        import pytest


        @pytest.mark.parametrize("a", [1, 2])
        class TestOuter:
            def test_outer(self, a):
                pass

            class TestInner:
                def setup_method(self):
                    self.ready = True

                def test_first(self, a):
                    pass

                def check(self):
                    assert self.ready

                @pytest.mark.parametrize("b, c", [(1, 2), (3, 4)])
                def test_it(self, a, b, c):
                    self.check()
        """,
        "test_it[3-4-2]",
    )
    assert desk.passing() == ["TestOuter::TestInner::test_it[3-4-2]"]
    assert "test_first" not in emitted
    assert not lint(desk.path)


RELATED = {
    "a test as a helper": ("def test_login(): pass\ndef test_it():\n test_login()", "test_it"),
    "a method as a helper": (
        "class TestA:\n def test_login(self): pass\n def test_it(self):\n  self.test_login()",
        "TestA::test_it",
    ),
    "inherited": ("class TestA:\n def test_it(self):\n  pass\nclass TestB(TestA): pass", "TestB::test_it"),
    "an imported base": (
        "from base import TestBase\nclass TestA(TestBase):\n def test_it(self):\n  pass",
        "TestA::test_it",
    ),
    "an imported case": (
        "from base import Case\nclass Ours(Case):\n def test_it(self):\n  pass",
        "Ours::test_it",
    ),
    "a star import": ("from base import *\ndef test_it():\n pass", "test_it"),
    "a conditional test": ("if True:\n def test_other(): pass\ndef test_it():\n pass", "test_it"),
}


@pytest.mark.parametrize(("source", "name"), RELATED.values(), ids=RELATED)
def test_no_other_test_is_collected(desk, source, name):
    method = "    def test_base(self): pass\n"
    desk.pytester.makepyfile(
        base=f"import unittest\nclass TestBase:\n{method}class Case(unittest.TestCase):\n{method}"
    )
    desk.emit(source, name)
    assert desk.passing() == [name]


ODD = (
    "def test_it():\n\tword = 'é'; other = 1\n\tif word: print('decoy')\n\tassert word == '\\xe9' and other\n"
)


@pytest.mark.parametrize(
    "data",
    [
        ODD.encode(),
        ODD.rstrip().encode(),
        ODD.replace("\n", "\r\n").encode(),
        ODD.encode("utf-8-sig"),
        f"\f\n{ODD}".encode(),
        f"# -*- coding: latin-1 -*-\n{ODD}".encode("latin-1"),
        f'"""Theirs."""; import os\n{ODD}\tassert os\n'.encode(),
    ],
    ids=["tabs", "no last newline", "CRLF", "BOM", "form feed", "latin-1", "docstring and import"],
)
def test_odd_source_is_emitted_as_utf_8_that_means_the_same(desk, data):
    assert "decoy" not in desk.emit(data)
    assert desk.passing() == ["test_it"]


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("def test_it(): pass", "nothing to delete"),
        ("def make():\n def test_it():\n  pass\n return test_it\ntest_it = make()", "defined directly"),
        ("from base import test_it", "not in test_in.py"),
        ("def test_it(subtests):\n pass", "subtests"),
    ],
)
def test_what_cannot_be_minimized_is_refused_in_one_sentence(desk, source, sentence):
    desk.pytester.makepyfile(base="def test_it():\n pass")
    with pytest.raises(ReproseedError, match=sentence) as raised:
        locate(desk.item(source))
    assert ". " not in str(raised.value)


FORMATTED = """
    import pytest

    from helping import (
        a_name_that_only_the_decoy_needs,
        another_name_that_only_the_decoy_needs,
        value,
    )


    class TestIt:
        def test_other(self):
            pass

        @pytest.mark.parametrize("size", [1, 2])
        def test_it(self, size):
            decoy = [a_name_that_only_the_decoy_needs, another_name_that_only_the_decoy_needs]

            a_name_so_long_that_its_line_only_just_fits_into_the_width = str(value + size)
            print(decoy, a_name_so_long_that_its_line_only_just_fits_into_the_width)

            assert value
"""


@pytest.mark.parametrize("is_formatted", [True, False])
def test_the_module_is_in_ruffs_default_style_if_its_original_was(desk, is_formatted):
    original = formatted(dedent(FORMATTED))
    desk.pytester.syspathinsert()
    desk.pytester.makepyfile(
        helping="value = a_name_that_only_the_decoy_needs = another_name_that_only_the_decoy_needs = 1"
    )
    if not is_formatted:
        original = original.replace("assert value", "assert value != 'own style'")
    marker = f'@pytest.mark.filterwarnings("ignore:{"long " * 16}", "default")'
    emitted = desk.emit(original.encode(), "test_it[2]", decorators=[marker])
    assert (formatted(emitted) == emitted, marker in emitted) == (is_formatted, not is_formatted)
    assert ("'own style'" in emitted) is not is_formatted
    assert not lint(desk.path)
    assert desk.passing() == ["TestIt::test_it[2]"]
