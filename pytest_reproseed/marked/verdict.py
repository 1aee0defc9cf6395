"""In the pytest that runs an emitted test: did it fail as the replays did?"""

import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.marked.failure import Comparisons, first_failure, portable
from pytest_reproseed.marked.masks import Pattern
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.source import Source


def statement_key(text: str) -> str:
    """A shortened loop is still the same statement."""
    return text.partition(" in ")[0] if text.startswith("for ") else text


def judge_emitted(
    expected: Mapping[str, Any], item: pytest.Item, error: BaseException, comparisons: Comparisons
) -> str | None:
    """None if the emitted test failed at the same statement, with the same exception and values."""
    error = first_failure(error)
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename) == item.path and frame.f_code.co_name == expected["path"][-1]
    ]
    # A soft assertion is raised after the test has returned, and its values must vouch for it alone.
    if lines:
        source = Source(item.path.read_text(encoding="utf-8"))
        statement = Outline(source, source.function(expected["path"])).at_line(lines[0])
        if not statement or statement_key(statement.text) != expected["statement"]:
            return f"it failed at another statement, on line {lines[0]}"
    if type(error).__name__ != expected["type"]:
        return f"it failed with {type(error).__name__}, not with {expected['type']}"
    facts = comparisons.facts_of(error)
    for name, variants in expected["values"].items():
        if not Pattern(tuple(variants)).accepts(portable(facts.get(name, "")), any_id=True):
            return f"the {name} value was {facts.get(name)!r}, not {variants[0]!r}"
    return None
