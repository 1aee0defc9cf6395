"""A formatter does not edit an emitted test, and a person does."""

import pytest

from pytest_reproseed.subject.emitted import is_untouched, stamp
from pytest_reproseed.subject.python_source import formatted
from tests.project import ROOT

SOURCE = '''"""Fails with AssertionError
  actual: $23
"""

import re
from os import sep, getcwd
import json


def test_total(page):
    page.get_by_role("button", name=f"Add {sep!r:>3}").click(timeout=1.50)  # the first
    for name in ["Kettle", "Teapot"]:
        page.fill(name, "a  b")
    assert json.loads(page.url) == re.escape(getcwd())
'''
STAMPED = stamp(SOURCE, "test_cart.py::test_total")


@pytest.mark.parametrize(
    "command",
    [
        ["format"],
        ["format", "--line-length=30", "--config", "format.quote-style='single'"],
        ["format", "--config", "format.indent-style='tab'", "--config", "format.line-ending='cr-lf'"],
        ["check", "--select=I", "--fix"],
    ],
    ids=["default", "narrow", "tabs", "imports"],
)
def test_a_formatter_changes_the_file_and_leaves_it_untouched(project, command):
    path = project.write("test_total_minimized.py", STAMPED.encode())
    assert project.run("ruff", *command, "--isolated", "--no-cache", path).code == 0
    assert path.read_bytes() != STAMPED.encode()
    assert is_untouched(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("$23", "$24"),
        ('"a  b"', '"a b"'),
        ("1.50", "1"),
        ("!r", "!s"),
        ("# the first", "# the second"),
        ("  # the first", ""),
        ("import json", "import json as re"),
        ("    assert", "        assert"),
        ("    assert", "    # mine\n    assert"),
        ('["Kettle", "Teapot"]', '["Teapot", "Kettle"]'),
        ("def test_total(page):", "def test_total(page:"),
    ],
)
def test_any_other_change_is_an_edit(project, old, new):
    assert old in STAMPED
    assert not is_untouched(project.write("test_total_minimized.py", STAMPED.replace(old, new).encode()))


def test_the_checksum_is_the_same_in_every_version_of_python():
    assert STAMPED.partition("\n")[0].endswith("Checksum 98bc78687484.")


@pytest.mark.parametrize("name", ["test_save_minimized.py", "test_short_minimized.py"])
def test_a_file_from_an_earlier_release_is_untouched_until_it_is_edited(project, name):
    sample = ROOT / "tests/samples/v1" / name
    assert is_untouched(sample)
    assert not is_untouched(project.write(name, sample.read_bytes() + b"# mine\n"))


def test_what_ruff_cannot_format_is_kept_as_it_is():
    assert (formatted("x=( 1 )\n"), formatted("x=(\n")) == ("x = 1\n", "x=(\n")
