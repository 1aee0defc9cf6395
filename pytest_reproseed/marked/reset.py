"""Tell whether a test's fixtures reset its app.

A server cannot be asked whether it is clean, and a fixture that signs in or seeds data talks to it just as a reset
does. So a fixture counts only if its code erases something, or its name says "reset". In doubt the result is `unconfirmed`.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pytest

from pytest_reproseed.runner.item import HOLD_NO_APP

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ERASING = frozenset(
    [
        "clean",
        "clear",
        "delete",
        "drop",
        "flushall",
        "flushdb",
        "purge",
        "reset",
        "restore",
        "truncate",
        "wipe",
    ]
)
# `clear` alone empties a field or a list. The others name what lives in the browser or in the test, or a form.
_NOT_THE_APP = re.compile(
    r"^clear$|cookie|storage|indexeddb|permission|cache|mock|drag|password|dropdown", re.IGNORECASE
)
_METHODS = (
    "setUp", "tearDown", "asyncSetUp", "asyncTearDown",
    "setup_method", "teardown_method", "setup_function", "teardown_function",
)  # fmt: skip


def is_reset_by(fixtures: Iterable[pytest.FixtureDef[Any]], item: pytest.Function) -> bool:
    """Return whether anything that runs anew for each replay erases data. `fixtures` are those that a replay used."""
    fresh = [fixture for fixture in fixtures if fixture.scope == "function"]
    # Django empties its test database, or rolls it back.
    if hasattr(item.cls, "_fixture_teardown") or any(
        fixture.argname == "_django_db_helper" for fixture in fresh
    ):
        return True
    own = [fixture for fixture in fresh if not _is_plumbing(fixture)]
    methods = [getattr(owner, name, None) for owner in (item.cls, item.module) for name in _METHODS]
    texts = _texts([*(fixture.func for fixture in own), *methods], item.config.rootpath)
    names = [fixture.argname for fixture in own if "reset" in fixture.argname.split("_")]
    return any(map(_says_it_erases, [*names, *texts]))


def _is_plumbing(fixture: pytest.FixtureDef[Any]) -> bool:
    """A plugin's private autouse fixtures are there in every project that has it installed."""
    module = fixture.func.__module__
    return module.startswith(HOLD_NO_APP) or (
        fixture.argname.startswith("_") and module.startswith("pytest_")
    )


def _says_it_erases(text: str) -> bool:
    words = {word.lower() for word in _WORD.findall(text)}
    return not _ERASING.isdisjoint(words) and not _NOT_THE_APP.search(text)


def _texts(functions: list[object], root: Path) -> Iterator[str]:
    """Yield the names and strings in those functions, and in the project's functions and constants that they use."""
    seen: set[FunctionType] = set()
    while functions:
        function = inspect.unwrap(getattr(found := functions.pop(), "__func__", found))  # type: ignore[arg-type]
        if not isinstance(function, FunctionType) or function in seen:
            continue
        seen.add(function)
        names = [name for code in _code_in(function.__code__) for name in code.co_names]
        used = [function.__globals__.get(name) for name in names]
        used += [
            vars(module).get(name) for module in used if isinstance(module, ModuleType) for name in names
        ]
        used += [value for code in _code_in(function.__code__) for value in code.co_consts]
        # A list or tuple of constants is compiled into one.
        used += [part for value in used if isinstance(value, tuple) for part in value]
        yield from names
        yield from (value for value in used if isinstance(value, str) and value != function.__doc__)
        functions += [value for value in used if isinstance(value, FunctionType) and _is_own(value, root)]


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)


def _is_own(function: FunctionType, root: Path) -> bool:
    path = Path(function.__code__.co_filename)
    return path.is_relative_to(root) and "site-packages" not in path.parts
