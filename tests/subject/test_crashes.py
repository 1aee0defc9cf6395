"""Telling one crash from another by what the app says about it."""

import os
import sys

import pytest

from pytest_reproseed.runtime.processes import ProcessTree
from pytest_reproseed.subject.crashes import signs_in_output

STACKS = {
    "python": 'Traceback (most recent call last):\n  File "/app/views.py", line {line}, in save\nKeyError: {id}',
    "node": "TypeError: no {id}\n    at save (/app/views.js:{line}:7)\n    at next (/app/router.js:9:1)",
    "jvm": "java.lang.IllegalStateException: {id}\n\tat shop.Views.save(Views.java:{line})",
    "ruby": "NoMethodError {id}\n\t/app/views.rb:{line}:in `save'",
    "go": "panic: {id}\nmain.save()\n\t/app/views.go:{line} +0x1d",
}


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_a_stack_is_known_by_its_lines_and_not_by_its_values(stack):
    def signs(line, id_):
        return signs_in_output(f"INFO saved at 12:30:{id_}\n" + stack.format(line=line, id=id_))

    assert signs(12, 41) == signs(12, 42)
    assert not signs(12, 41) <= signs(13, 41)


@pytest.mark.parametrize("name", ["python", "node", "jvm"])
def test_two_exceptions_at_one_line_are_told_apart(name):
    one, another = (signs_in_output(STACKS[name].format(line=12, id=word)) for word in ("cart", "coupon"))
    assert not one <= another


def test_what_a_launched_app_prints_is_told_once(tmp_path):
    tree = ProcessTree([sys.executable, "-c", "print('crashed')"], tmp_path, os.environ)
    try:
        tree.process.wait()
        assert (tree.news().strip(), tree.news()) == ("crashed", "")
    finally:
        tree.stop()
