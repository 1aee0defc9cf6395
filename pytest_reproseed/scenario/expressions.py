"""A replay evaluates these expressions and an emitted test spells them out, so the two cannot differ."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pytest_reproseed.errors import Secret
from pytest_reproseed.subject.python_source import arguments, literal

if TYPE_CHECKING:
    from playwright.sync_api import Page

    from pytest_reproseed.runtime.app import App
    from pytest_reproseed.runtime.network import Network
    from pytest_reproseed.runtime.user import User


@dataclass(frozen=True)
class Scope:
    """This holds what an emitted test has at hand, by the names that it has there."""

    page: "Page"
    reproseed_app: "App"
    reproseed_network: "Network"
    reproseed_user: "User"
    folder: Path


class Expression(ABC):
    """An expression's `repr` is its source, so `literal` writes it wherever it stands among plain values."""

    @abstractmethod
    def evaluate(self, scope: Scope) -> Any: ...

    def call(self, method: str, /, *args: object, **options: object) -> "Call":
        return Call(self, method, args, options)


def _evaluated(value: object, scope: Scope) -> Any:
    if isinstance(value, list):
        return [_evaluated(inner, scope) for inner in value]
    return value.evaluate(scope) if isinstance(value, Expression) else value


@dataclass(frozen=True, repr=False)
class Variable(Expression):
    name: str

    def evaluate(self, scope: Scope) -> Any:
        return getattr(scope, self.name)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Constant(Expression):
    value: object

    def evaluate(self, scope: Scope) -> Any:
        return self.value

    def __repr__(self) -> str:
        return literal(self.value)


@dataclass(frozen=True, repr=False)
class Attribute(Expression):
    of: Expression
    name: str

    def evaluate(self, scope: Scope) -> Any:
        return getattr(self.of.evaluate(scope), self.name)

    def __repr__(self) -> str:
        return f"{self.of}.{self.name}"


@dataclass(frozen=True, repr=False)
class Call(Expression):
    on: Expression
    method: str
    args: tuple[object, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    """An option whose value is None is left out."""

    def evaluate(self, scope: Scope) -> Any:
        method = getattr(self.on.evaluate(scope), self.method)
        options = {
            name: _evaluated(value, scope) for name, value in self.options.items() if value is not None
        }
        return method(*_evaluated(list(self.args), scope), **options)

    def in_brief(self) -> str:
        """Return the source for a narrow column, without what is the same in every step."""
        options = {name: value for name, value in self.options.items() if "wait" not in name}
        return str(replace(self, options=options)).partition(".")[2]

    def __repr__(self) -> str:
        return f"{self.on}.{self.method}({arguments(self.args, self.options)})"


@dataclass(frozen=True, repr=False)
class Environment(Expression):
    variable: str

    def evaluate(self, scope: Scope) -> str:
        return Secret(os.environ[self.variable])

    def __repr__(self) -> str:
        return f"reproseed_secret({literal(self.variable)})"


@dataclass(frozen=True, repr=False)
class Joined(Expression):
    """This is a text with secrets in it."""

    parts: tuple[str | Environment, ...]

    def evaluate(self, scope: Scope) -> str:
        return Secret("".join(_evaluated(list(self.parts), scope)))

    def __repr__(self) -> str:
        return " + ".join(map(literal, self.parts))


@dataclass(frozen=True, repr=False)
class Beside(Expression):
    """This is a path from the scenario's folder, which is also the emitted test's."""

    path: str

    def evaluate(self, scope: Scope) -> Path:
        return scope.folder / self.path

    def __repr__(self) -> str:
        return f"Path(__file__).parent / {literal(self.path)}"


@dataclass(frozen=True, repr=False)
class Decoded(Expression):
    url: Expression

    def evaluate(self, scope: Scope) -> str:
        return unquote(self.url.evaluate(scope))

    def __repr__(self) -> str:
        return f"unquote({self.url})"


PAGE = Variable("page")
APP = Variable("reproseed_app")
NETWORK = Variable("reproseed_network")
USER = Variable("reproseed_user")
