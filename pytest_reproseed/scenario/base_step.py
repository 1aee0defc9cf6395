"""What every step is: one call, which a replay makes and an emitted test spells out."""

from abc import abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from pydantic import Field

from pytest_reproseed.scenario.expressions import Call, Expression
from pytest_reproseed.scenario.fields import Flag, Name, Section
from pytest_reproseed.scenario.inputs import FromEnv


class Role(Enum):
    LOAD = auto()
    TRIGGER = auto()
    """A click or a key, which may send a form."""
    CHOICE = auto()
    """A tick or a selection, which may act at once or be part of a form."""
    ENTRY = auto()
    POINT = auto()
    ANSWER = auto()
    AWAIT = auto()
    PAUSE = auto()
    FAULT = auto()


@dataclass(frozen=True)
class Need:
    """An element that a call waits for."""

    locator: Expression
    visible: bool = True


class BaseStep(Section):
    role: ClassVar[Role]

    id: Name
    depends_on: list[Name] = Field(
        default=[], description="Ids of steps without which this one is never replayed."
    )
    keep: Flag = Field(default=False, description="Never delete this step.")

    @abstractmethod
    def call(self) -> Call: ...

    @property
    def is_fault(self) -> bool:
        return self.role is Role.FAULT

    @property
    def acts_on(self) -> str | None:
        """The selector of the element that gets its input."""
        return None

    def need(self) -> Need | None:
        return None

    def values(self) -> list[str | FromEnv]:
        """What it enters."""
        return []
