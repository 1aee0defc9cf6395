"""Which statements a statement needs for the names that it uses."""

import ast
from collections.abc import Iterable, Iterator

from pytest_reproseed.marked.outline import Statement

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
    """What these nodes bind in their own scope, and what they use from it or from further out."""
    nodes = list(parts)
    private: dict[int, set[str]] = {}
    for scope in nodes:
        if isinstance(scope, _SCOPES + _COMPREHENSIONS):
            inner = [node for node in ast.walk(scope) if node is not scope]
            outer = {
                name for node in inner if isinstance(node, ast.Nonlocal | ast.Global) for name in node.names
            }
            own = {name for node in inner for name in bound_by(node)} - outer
            # A first iterable and a default value are evaluated outside: [page for page in page.frames].
            outside = [
                *getattr(getattr(scope, "args", None), "defaults", ()),
                *(one.iter for one in getattr(scope, "generators", ())[:1]),
            ]
            exempt = {id(node) for expression in outside for node in ast.walk(expression)}
            for node in inner:
                private.setdefault(id(node), set()).update(() if id(node) in exempt else own)
    bound = {name for node in nodes if id(node) not in private for name in bound_by(node)}
    loads = [node for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)]
    loads += [
        node.target for node in nodes if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)
    ]
    return bound, {node.id for node in loads if node.id not in private.get(id(node), ())}


def providers(statements: list[Statement], parameters: set[str]) -> dict[Statement, list[list[Statement]]]:
    """For each statement and each local name that it uses, the statements of which one must stay."""
    names = {statement: names_of(statement.own_parts()) for statement in statements}
    needs: dict[Statement, list[list[Statement]]] = {}
    for place, statement in enumerate(statements):
        for name in sorted(names[statement][1]):
            # `total += 1` changes a value that is there without it, so nothing depends on it by name.
            binders = [one for one in statements if name in names[one][0] and name not in names[one][1]]
            found = []
            for binder in reversed([one for one in statements[:place] if one in binders]):
                found.append(binder)
                if _always_runs_before(binder, statement):
                    break
            else:
                found = (
                    [] if name in parameters else found or [one for one in binders if one is not statement]
                )
            if found:
                needs.setdefault(statement, []).append(found)
    return needs


def _always_runs_before(binder: Statement, user: Statement) -> bool:
    shared = {(one.parent, one.role) for one in user.lineage()}
    for one in binder.lineage():
        if (one.parent, one.role) in shared:
            return True
        if not (one.parent and isinstance(one.parent.node, ast.With)):
            return False
    return False
