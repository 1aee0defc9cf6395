"""What one replay showed, and which failure is being pursued."""

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum


class Verdict(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    BROKEN = "broken"


@dataclass(frozen=True)
class Outcome:
    """Build one with `passed`, `failed` or `broken`."""

    verdict: Verdict
    signature: Hashable = None
    at: Hashable = None
    detail: str = field(default="", compare=False)
    obstructed: bool = field(default=False, compare=False, repr=False)
    """The step broke because something was in its way, not because something was missing."""
    hasty: bool = field(default=False, compare=False, repr=False)
    """A step was given less time than it may take, so this is good enough for the search only."""
    record: object = field(default=None, compare=False, repr=False)
    """The caller may attach all that it knows of the replay. The engine never looks at it."""

    @classmethod
    def passed(cls) -> "Outcome":
        """Every step ran and nothing was wrong."""
        return cls(Verdict.PASSED)

    @classmethod
    def failed(cls, signature: Hashable, at: Hashable = None) -> "Outcome":
        """Something was wrong. Equal signatures are the same failure; `at` is the step that showed it."""
        return cls(Verdict.FAILED, signature, at)

    @classmethod
    def broken(cls, at: Hashable = None, detail: str = "") -> "Outcome":
        """The step `at` could not run, so the replay says nothing about the failure."""
        return cls(Verdict.BROKEN, None, at, detail)

    @property
    def index(self) -> int | None:
        """Return `at` as the engine has it, where steps are indexes."""
        return self.at if isinstance(self.at, int) else None

    def in_words(self) -> str:
        if self.verdict is Verdict.BROKEN:
            return self.detail or "a step could not run"
        return "passed" if self.verdict is Verdict.PASSED else str(self.signature)


@dataclass(frozen=True)
class Bug:
    """The failure being pursued. `accepts` widens it for a subject whose signatures have volatile parts."""

    signature: Hashable
    accepts: Callable[[Hashable], bool] | None = None

    def shown_by(self, outcome: Outcome) -> bool:
        if outcome.verdict is not Verdict.FAILED:
            return False
        return self.accepts(outcome.signature) if self.accepts else outcome.signature == self.signature


Fact = str | int | float | bool | None


@dataclass(frozen=True)
class Signature:
    """Scenarios and marked tests describe their failures with this."""

    code: str
    facts: tuple[tuple[str, Fact], ...] = ()

    def __str__(self) -> str:
        return f"{self.code} ({self.message})" if self.facts else self.code

    @property
    def kind(self) -> Hashable:
        """This is equal for failures that differ only in their values."""
        return self.code

    def spread_out(self, width: int) -> str:
        """Return one line if that fits, and otherwise a line for each fact, where nothing needs quotes."""
        if len(line := str(self)) <= width:
            return line
        texts = ((name, " ".join(str(value).split())) for name, value in self.facts)
        return "\n".join(
            [self.code, *(f"  {name}: {text[:300]}{'...' * (len(text) > 300)}" for name, text in texts)]
        )

    @property
    def message(self) -> str:
        return ", ".join(f"{name}={_shown(value)}" for name, value in self.facts)


def _shown(value: Fact) -> str:
    if isinstance(value, str) and value and value.isprintable() and not set(value) & set(' ,"'):
        return value
    return json.dumps(value, ensure_ascii=False)


def kind_of(signature: Hashable) -> Hashable:
    return signature.kind if isinstance(signature, Signature) else signature
