"""How a test file ended when another pytest ran it."""

from dataclasses import dataclass, field
from enum import Enum


class End(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    FIXTURE_FAILED = "fixture-failed"
    NOT_RUN = "not-run"
    """pytest did not start, the file could not be imported, or the test was skipped."""
    HUNG = "hung"


@dataclass(frozen=True)
class FileRun:
    end: End
    error: str = ""
    """The type of the exception."""
    message: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    statement: str = ""
    """The statement of the test that raised it."""
    repeat: int = 0
    """How many earlier statements have the same text."""
    at_expected_statement: bool = False
    as_expected: bool = False
    """It failed at the expected statement, with the expected values."""
    page_ports: list[int] = field(default_factory=list)
    """The ports on loopback whose pages it opened."""
    client_ports: list[int] = field(default_factory=list)
    """Those to which Python sent requests."""
    leftovers: list[str] = field(default_factory=list)
    """The files that it read, and that an earlier run of this session had written."""
    foreign_ports: list[int] = field(default_factory=list)
    """Those of its ports that still listened after it had ended."""
    output: str = ""
    seconds: float = 0.0

    @property
    def used_a_running_app(self) -> bool:
        return bool(self.page_ports) and set(self.page_ports) <= set(self.foreign_ports)

    def __str__(self) -> str:
        cause = (
            f" ({': '.join(filter(None, [self.error, self.message]))})" if self.error or self.message else ""
        )
        return {
            End.PASSED: "the test passes",
            End.FAILED: "the test fails too" if self.at_expected_statement else f"it fails elsewhere{cause}",
            End.FIXTURE_FAILED: f"a fixture fails{cause}",
            End.NOT_RUN: f"the test cannot run{cause}",
            End.HUNG: "the test did not end",
        }[self.end]
