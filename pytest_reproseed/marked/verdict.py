"""In the pytest that runs an emitted test: did it fail as the replays did?"""

import ast
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.marked.failure import Comparisons, first_failure, portable
from pytest_reproseed.marked.likeness import Likeness
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.source import Source
from pytest_reproseed.scrub.patterns import Pattern
from pytest_reproseed.scrub.redaction import redact_learned
from pytest_reproseed.subject.python_source import span


def statement_key(text: str) -> str:
    """A shortened loop is still the same statement."""
    return text.partition(" in ")[0] if text.startswith("for ") else text


def expectation_of(likeness: Likeness) -> dict[str, Any]:
    """Return plain data from which another process can tell this failure."""
    failure, values = likeness.first, likeness.values
    return {
        "kind": "marked",
        "statement": statement_key(failure.fact("statement")),
        "type": failure.code,
        "values": {
            name: list(values[name].variants) for name in values if name not in ("statement", "locator")
        },
    }


def failing_statement(file: Path, line: int) -> tuple[str, int]:
    """Return the key of the test's statement on that line, and how many earlier ones have the same key."""
    source = Source(file.read_text(encoding="utf-8"))
    functions = (node for node in ast.walk(source.tree) if isinstance(node, ast.FunctionDef))
    outline = Outline(source, next(node for node in functions if line in span(node)))
    if not (statement := outline.at_line(line)):
        return "", 0
    key = statement_key(statement.text)
    return key, sum(statement_key(one.text) == key for one in outline.statements if one.line < statement.line)


def _plain_and_masked(text: str) -> tuple[str, str]:
    """A bundle has what is expected with its secrets masked."""
    return text, redact_learned(text)


def judge_emitted(
    expected: Mapping[str, Any], item: pytest.Item, error: BaseException, comparisons: Comparisons
) -> str | None:
    """None if the emitted test failed at the same statement, with the same exception and values."""
    error = first_failure(error)
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename) == item.path
        and frame.f_code.co_name == getattr(item, "originalname", "")
    ]
    # A soft assertion is raised after the test has returned, and its values must vouch for it alone.
    if lines and expected["statement"] not in _plain_and_masked(failing_statement(item.path, lines[0])[0]):
        return f"it failed at another statement, on line {lines[0]}"
    if type(error).__name__ != expected["type"]:
        return f"it failed with {type(error).__name__}, not with {expected['type']}"
    facts = comparisons.facts_of(error)
    for name, variants in expected["values"].items():
        texts = _plain_and_masked(portable(facts.get(name, "")))
        if not any(Pattern(tuple(variants)).accepts(text, any_id=True) for text in texts):
            return f"the {name} value was {facts.get(name)!r}, not {variants[0]!r}"
    return None
