"""What `reproseed replay` asks of each kind of bundle, and what it gets back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from pytest_reproseed.extras.bundle.opened import Bundle
from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.contents import Changes, write_file
from pytest_reproseed.extras.sandbox.model import Execution, Limits


class Verdict(str, Enum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not-reproduced"
    ERROR = "error"
    """It could not be tried, which says nothing about the bug."""


@dataclass(frozen=True)
class ReplayOptions:
    limits: Limits = field(default_factory=Limits)
    install: bool = True
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that the user gave for the command."""
    say: Callable[[str], None] = lambda _: None
    """Tells the user what is taking time."""


@dataclass(frozen=True)
class Replayed:
    """Its texts may be a stranger's. The command redacts and escapes them."""

    verdict: Verdict
    reason: str
    execution: Execution | None = None
    """The last run, for its exit code, output and limits."""
    changes: Changes | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """Further keys for --json."""


def fill(sandbox: Sandbox, bundle: Bundle) -> None:
    """Make the workspace a fresh copy of the bundle's source."""
    sandbox.clear()
    for name, file in bundle.source.items():
        write_file(sandbox.workspace, name, file.content, 0o755 if file.executable else 0o644)
