"""What a minimization leaves for the end of the session."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Handover:
    """It is plain data, since it may have to cross xdist or come from a child pytest."""

    folder: str
    report: dict[str, Any] = field(default_factory=dict)
    test_folder: str = ""
    names: list[str] = field(default_factory=list)
    origin: str = ""
    source: str | None = None
    orders: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    rehearsed: bool = False
    """This very source has been run already, and failed as it must."""
    checked: bool = False
    """It has had all of its checks, in the version of the project where it fails."""
    survives_ctrl_c: bool = False
    """Ctrl-C came when only the artifacts were left to make, so the test is still written."""
