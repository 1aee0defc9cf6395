"""Tell whether a marked test asserts no more than that the app does not crash, and which crash it met."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.outline import Statement
from pytest_reproseed.runtime.blocking import blocking

_NONE_COLLECTED = re.compile(r"assert (?:not (\w+)|(\w+) == \[\]|len\((\w+)\) == 0)(?:,.*)?")
_COLLECTS = r"""\w+(\.context)?\.on\(["'](pageerror|weberror)["'], (lambda \w+: )?{}\.append\b.*"""
_NO_SERVER_ERROR = re.compile(r"assert [^,]*\.status(_code)? (< 500|!= 500)(,.*)?")


def asserts_no_crash(failure: Failure, statements: Collection[Statement]) -> bool:
    """Return whether the failing statement says only that there is no 5xx, or no uncaught exception in the page."""
    text = failure.fact("statement")
    if failure.code != "AssertionError":
        return False
    if (
        _NO_SERVER_ERROR.fullmatch(text)
        and failure.place
        and isinstance(node := failure.place.statement.node, ast.Assert)
    ):
        return isinstance(node.test, ast.Compare) and bool(re.fullmatch(r"5\d\d", failure.fact("actual")))
    if not (found := _NONE_COLLECTED.fullmatch(text)):
        return False
    name = found[1] or found[2] or found[3]
    uses = [
        other.text for other in statements if re.search(rf"\b{name}\b", other.text) and other.text != text
    ]
    listens = [use for use in uses if re.fullmatch(_COLLECTS.format(name), use)]
    return bool(listens) and all(
        use in listens or re.fullmatch(rf"{name}(: .*)? = \[\]", use) for use in uses
    )


def replies_judged_by(statement: Statement, variables: Mapping[str, object]) -> Iterator[str]:
    """Yield the body of the 5xx reply that an assertion has looked at. A test client's does not pass the gateway."""
    if not (_NO_SERVER_ERROR.fullmatch(statement.text) and isinstance(statement.node, ast.Assert)):
        return
    named = {node.id for node in ast.walk(statement.node.test) if isinstance(node, ast.Name)}
    # pytest keeps each part of the assertion in a variable of its own.
    for reply in [blocking(value) for name, value in variables.items() if name in named or "@" in name]:
        with suppress(Exception):
            if int(getattr(reply, "status_code", None) or reply.status) >= 500:
                body = reply.text if hasattr(reply, "text") else reply.content
                yield str(body() if callable(body) else body)
