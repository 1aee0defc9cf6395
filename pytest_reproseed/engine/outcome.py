"""What one replay showed."""

from collections.abc import Hashable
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
        """`at`, inside the engine, where steps are indexes."""
        return self.at if isinstance(self.at, int) else None
