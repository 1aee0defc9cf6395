"""Which statements a statement needs for the names that it uses."""

import ast
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from pytest_reproseed.marked.outline import Statement
from pytest_reproseed.marked.source import Function

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def bound_by(part: ast.AST) -> Iterator[str]:
    """The names that this one node binds."""
    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
        yield part.id
    elif isinstance(part, ast.alias):
        yield (part.asname or part.name).partition(".")[0]
    elif isinstance(part, ast.arg):
        yield part.arg
    elif isinstance(name := getattr(part, "name", None), str):
        yield name


def names_of(parts: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
    """What these nodes bind in their own scope, and what they use from it or from further out.

    `parts` is flat, as from `ast.walk`.
    """
    nodes = list(parts)
    scopes = [node for node in nodes if isinstance(node, _SCOPES + _COMPREHENSIONS)]
    inner = {id(node) for scope in scopes for root in _inside(scope) for node in ast.walk(root)}
    inner -= {id(node) for scope in scopes if id(scope) not in inner for node in _outside(scope)}
    bound: set[str] = set()
    used: set[str] = set()
    for node in (node for node in nodes if id(node) not in inner):
        bound.update(bound_by(node))
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            used.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            used.add(node.target.id)
        elif isinstance(node, _SCOPES + _COMPREHENSIONS):
            used |= _free_in(node)
        if isinstance(node, _COMPREHENSIONS):
            bound.update(part.target.id for part in ast.walk(node) if isinstance(part, ast.NamedExpr))
    return bound, used


def _inside(scope: ast.AST) -> list[ast.AST]:
    if isinstance(scope, ast.ClassDef):
        return list(scope.body)
    if isinstance(scope, Function | ast.Lambda):
        return [scope.args, *(scope.body if isinstance(scope.body, list) else [scope.body])]
    return list(ast.iter_child_nodes(scope))


def _outside(scope: ast.AST) -> Iterator[ast.AST]:
    """What is written inside a scope and evaluated around it: `[page for page in page.frames]`."""
    roots: list[ast.expr | None] = []
    if isinstance(scope, _COMPREHENSIONS):
        roots = [scope.generators[0].iter]
    elif isinstance(scope, Function | ast.Lambda):
        roots = [
            *scope.args.defaults,
            *scope.args.kw_defaults,
            *(parameter.annotation for parameter in parameters(scope)),
        ]
    for root in filter(None, roots):
        nested = [inner for inner in ast.walk(root) if isinstance(inner, _SCOPES + _COMPREHENSIONS)]
        hidden = {id(node) for inner in nested for part in _inside(inner) for node in ast.walk(part)}
        yield from (node for node in ast.walk(root) if id(node) not in hidden)
        yield from (node for inner in nested if id(inner) not in hidden for node in _outside(inner))


def parameters(function: Function | ast.Lambda) -> list[ast.arg]:
    return [node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]


def _free_in(scope: ast.AST) -> set[str]:
    outside = {id(node) for node in _outside(scope)}
    nodes = [node for root in _inside(scope) for node in ast.walk(root) if id(node) not in outside]
    bound, used = names_of(nodes)
    declared = {name for node in nodes if isinstance(node, ast.Nonlocal | ast.Global) for name in node.names}
    # Methods do not see the names of their class, and `timeout = timeout` in a class reads the module's.
    return (used if isinstance(scope, ast.ClassDef) else used - bound) | declared


class Providers:
    def __init__(self, statements: list[Statement], given: set[str]) -> None:
        """`given` are the test's parameters."""
        self._given = given
        self._binders: defaultdict[str, list[Statement]] = defaultdict(list)
        for statement in statements:
            bound, used = names_of(statement.own_parts())
            # `total += 1` changes a value that is there without it, so nothing depends on it by name.
            for name in bound:
                if name not in used or _uses_its_own(statement, name):
                    self._binders[name].append(statement)

    def of(self, statement: Statement, parts: Iterable[ast.AST]) -> list[list[Statement]]:
        """For each local name that those parts of the statement use, the statements of which one must stay."""
        groups = (self._of_name(statement, name) for name in sorted(names_of(parts)[1]))
        return [group for group in groups if group]

    def _of_name(self, statement: Statement, name: str) -> list[Statement]:
        found = []
        binders = self._binders[name]
        for place in reversed(range(bisect_left(binders, statement.line, key=attrgetter("line")))):
            found.append(binder := binders[place])
            if _always_runs_before(binder, statement):
                return found
        if name in self._given or (not found and statement in self._binders[name]):
            return []
        return found or self._binders[name]


def _uses_its_own(statement: Statement, name: str) -> bool:
    """As do `a = 1; b = a`, `with f() as a, g(a):` and a function that calls itself."""
    if isinstance(statement.node, Function | ast.ClassDef):
        return True
    for piece in (
        statement.node.items if isinstance(statement.node, ast.With | ast.AsyncWith) else statement.nodes
    ):
        bound, used = names_of(ast.walk(piece))
        if name in bound | used:
            return name not in used
    return False


def _always_runs_before(binder: Statement, user: Statement) -> bool:
    shared = {(outer.parent, outer.role) for outer in user.lineage()}
    for outer in binder.lineage():
        if (outer.parent, outer.role) in shared:
            return True
        if not (outer.parent and isinstance(outer.parent.node, ast.With | ast.AsyncWith)):
            return False
    return False
