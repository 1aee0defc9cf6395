"""Anchors that come from the test's Python: the statements by which it could pass on a correct app."""

import ast
import builtins
import re
from collections.abc import Iterator

from pytest_reproseed.marked.names import names_of
from pytest_reproseed.marked.outline import Statement
from pytest_reproseed.marked.replay import Run
from pytest_reproseed.marked.tracker import Place

_ONLY_LOOKS = re.compile(r"(self\.)?assert|print\(|(self\.)?(log|logger|logging)\.|(time\.)?sleep\(|expect\b")
_ALWAYS_FAILS = re.compile(r"raise\b|(pytest\.|self\.)?fail\(|assert (False|0)\b")
_CHANGING_METHODS = ("append", "add", "extend", "update", "put", "set")
_LISTENS = re.compile(r"\.(on|once|route|expose_function|expose_binding)\(")


def ways_to_pass(run: Run) -> Iterator[tuple[Place, str]]:
    assert run.place
    failing = run.place.statement
    earlier = _before(failing, run)
    read = _read_by(failing, earlier)
    ran = {place.statement for place in run.visited}
    for statement in earlier:
        if _could_skip(statement, failing) or (statement not in ran and _changes(statement) & read):
            yield from ((place, "a way to pass") for place in _with_its_loop(run, statement))
        elif _collects(statement, earlier, read):
            yield Place(statement, ()), "collects what is checked"
    if _ALWAYS_FAILS.match(failing.text) and failing.may_be_caught and failing.parent:
        tried = [one for one in earlier if one.parent is failing.parent]
        yield from ((Place(one, ()), "expected to raise") for one in tried[-1:])


def _before(failing: Statement, run: Run) -> list[Statement]:
    return [one for one in run.statements if one.line < failing.line and not one.cleans_up]


def _names(statement: Statement) -> tuple[set[str], set[str]]:
    return names_of(statement.own_parts())


def _read_by(failing: Statement, earlier: list[Statement]) -> set[str]:
    """The test's own variables that decide whether the statement fails."""
    local = {name for one in earlier for name in _names(one)[0]}
    conditions = [one for one in failing.lineage() if isinstance(one.node, ast.If | ast.While)]
    read = {name for one in [failing, *conditions] for name in _names(one)[1]}
    for statement in reversed(earlier):
        bound, used = _names(statement)
        read |= used if bound & read else set()
    return read & local


def _changes(statement: Statement) -> set[str]:
    """The names that it binds, or whose objects it may change."""
    changing = (
        part
        for part in statement.own_parts()
        if isinstance(part, ast.Attribute | ast.Subscript)
        and (not isinstance(part.ctx, ast.Load) or getattr(part, "attr", "") in _CHANGING_METHODS)
    )
    return _names(statement)[0].union(map(_root, changing))


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _could_skip(statement: Statement, failing: Statement) -> bool:
    """As the `break` does in `for ...: if ready: break` with `else: pytest.fail()`."""
    in_its_loop = _loop_around(statement) in list(failing.lineage())
    return _has(statement, ast.Return) or (in_its_loop and _has(statement, ast.Break, ast.Continue))


def _has(statement: Statement, *kinds: type[ast.stmt]) -> bool:
    defines = isinstance(statement.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    return not defines and any(isinstance(part, kinds) for part in statement.own_parts())


def _loops_around(statement: Statement) -> list[Statement]:
    inside = (one.parent for one in statement.lineage() if one.role == "body")
    return [one for one in inside if one and isinstance(one.node, ast.For | ast.While)]


def _loop_around(statement: Statement) -> Statement | None:
    return next(iter(_loops_around(statement)), None)


def _with_its_loop(run: Run, statement: Statement) -> Iterator[Place]:
    """A loop that searches or polls needs all of its rounds, and all that it does in them."""
    assert run.place
    yield from (Place(one, ()) for one in statement.descendants())
    if (loop := _loop_around(statement)) and loop not in _loops_around(run.place.statement):
        yield from _all_rounds(run, loop)


def _all_rounds(run: Run, loop: Statement) -> Iterator[Place]:
    rounds = tuple((loop, n) for n in range(run.loops[loop].length)) if loop in run.loops else ()
    return (Place(one, rounds) for child in loop.suites[0].statements for one in child.descendants())


def loop_exits(run: Run) -> Iterator[tuple[Place, str]]:
    """The failure ends the loops around it. On a correct app, something else has to."""
    assert run.place
    failing = run.place.statement
    for loop in _loops_around(failing):
        rounds = list(_all_rounds(run, loop))
        exits = [one for one in rounds if _has(one.statement, ast.Break, ast.Return)]
        if exits and failing.may_be_caught:
            yield from ((place, "a retry") for place in rounds)
        elif isinstance(loop.node, ast.While):
            yield from ((one, "ends its loop") for one in rounds if not _ONLY_LOOKS.match(one.statement.text))
        else:
            yield from ((Place(one.statement, ()), "ends its loop") for one in exits)


def _collects(statement: Statement, earlier: list[Statement], read: set[str]) -> bool:
    """Without its listener, a list of requests is as empty as when the app sends none."""
    if not _LISTENS.search(statement.text) or not isinstance(statement.node, ast.Expr):
        return False
    used = _names(statement)[1]
    handlers = [one for one in earlier if isinstance(one.node, ast.FunctionDef) and one.node.name in used]
    declared = [part for one in handlers for part in one.own_parts() if isinstance(part, ast.Nonlocal)]
    changed = {name for one in [statement, *handlers] for name in _changes(one)}
    return not read.isdisjoint(changed.union(*(part.names for part in declared)))


def last_calls(run: Run, last_trigger: Place | None) -> list[Statement]:
    """The last thing done outside the browser: a request, an ORM call, a method of the object under test."""
    assert run.place
    earlier = _before(run.place.statement, run)
    read = _read_by(run.place.statement, earlier)
    places = list(run.visited)
    in_browser = {call.place.statement for call in run.calls}
    own = _private_objects(earlier, read)
    acting = [
        statement
        for place in places[places.index(last_trigger) + 1 if last_trigger else 0 :]
        if (statement := place.statement) in earlier
        and statement not in in_browser
        and not (_ONLY_LOOKS.match(statement.text) or _LISTENS.search(statement.text))
        and _acts(statement, own)
        and read.isdisjoint(_names(statement)[0])
    ]
    if not run.calls:
        acting = [one for one in acting if _bears_on(one, run.place.statement, earlier)]
    # An assignment may only read, so the bare call before it stays too. In a browser test it is a locator.
    bare = [one for one in acting if not _names(one)[0]]
    return bare[-1:] if run.calls else [*bare[-1:], *acting[-1:]]


def _bears_on(statement: Statement, failing: Statement, earlier: list[Statement]) -> bool:
    """Whether it works on an object or module that the assertion looks at, and on no other part of it."""
    # A condition or a listener carries what it sees to the assertion too.
    readers = [
        failing,
        *(one for one in earlier if _has(one, ast.If, ast.While) or _LISTENS.search(one.text)),
    ]
    names = {name for one in readers for name in _names(one)[1]}
    for one in reversed(earlier):
        if _names(one)[0] & names:
            readers.append(one)
            names = names | _names(one)[1]
    parts = list(statement.own_parts())
    if stored := [
        one for one in parts if isinstance(one, ast.Subscript) and not isinstance(one.ctx, ast.Load)
    ]:
        read = [
            ast.unparse(part)
            for one in readers
            for part in one.own_parts()
            if isinstance(part, ast.Subscript)
        ]
        if any(text.startswith(ast.unparse(stored[0].value) + "[") for text in read):
            return ast.unparse(stored[0]) in read
    return not (names - set(vars(builtins))).isdisjoint(_names(statement)[1])


def _acts(statement: Statement, private: set[str]) -> bool:
    if statement.suites or isinstance(statement.node, ast.FunctionDef | ast.ClassDef):
        return False
    roots = {
        _root(part)
        for part in statement.own_parts()
        if isinstance(part, ast.Call)
        or (isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load))
    }
    return bool(roots - private - {"", *vars(builtins)})


def _private_objects(earlier: list[Statement], read: set[str]) -> set[str]:
    """Lists and the like that the test made for itself, and that the assertion does not read."""
    displays = ast.List | ast.Dict | ast.Set | ast.Constant
    made = [one for one in earlier if isinstance(getattr(one.node, "value", None), displays)]
    return {name for one in made for name in _names(one)[0]} - read
