"""Describe what a command in the sandbox is allowed, and what became of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.processes import Ending

MIB = 1024 * 1024

WORKSPACE = "/workspace"
RESULTS = "/results"
"""It is writable like the workspace, for reports that should not count as changes to it."""
VENV = "/sandbox/venv"


class SandboxError(ReproseedError):
    """The sandbox failed, which says nothing about the command."""


@dataclass(frozen=True)
class Limits:
    seconds: float = 300
    memory_bytes: int = 2048 * MIB
    processes: int = 512
    """Threads count too, and a browser has over a hundred."""
    output_bytes: int = 10_000_000
    disk_bytes: int = 4096 * MIB
    tmp_bytes: int = 512 * MIB


@dataclass(frozen=True)
class Enforced:
    name: str
    value: float
    covers: str


@dataclass(frozen=True)
class Boundary:
    """It records what held during one run, for its report."""

    backend: str
    isolation: tuple[str, ...]
    limits: tuple[Enforced, ...]

    def to_json(self) -> dict[str, Any]:
        limits = [asdict(limit) for limit in self.limits]
        return {"backend": self.backend, "isolation": list(self.isolation), "limits": limits}

    def lines(self) -> list[str]:
        def amount(limit: Enforced) -> str:
            if not limit.name.endswith("Bytes"):
                return f"{limit.value:g}"
            return f"{limit.value / 10**6:g} MB" if limit.value % MIB else f"{limit.value / MIB:.0f} MiB"

        return [
            f"{self.backend}: {', '.join(self.isolation)}",
            *(f"{limit.name.removesuffix('Bytes')} {amount(limit)}: {limit.covers}" for limit in self.limits),
        ]


@dataclass(frozen=True)
class Execution:
    ending: Ending
    exit_code: int | None
    """It is None unless the command exited by itself. Death by a signal is 128 plus its number."""
    stdout: str
    stderr: str
    truncated: bool
    seconds: float
    boundary: Boundary


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class SandboxJob:
    """A back end gets each command in this form."""

    command: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    mounts: Sequence[Mount]
    limits: Limits
    installs: bool = False
    """It is an installer, which is shown the proxy's socket unless it has the network."""
    network: bool = False
    stdin: bytes = b""
    stop: Callable[[], bool] = bool

    @property
    def isolation(self) -> tuple[str, ...]:
        return (
            "network" if self.network else "filtered network" if self.installs else "no network",
            "read-only root",
            "non-root user",
            "no capabilities",
            "no host environment or home",
            "throw-away workspace",
        )


@dataclass(frozen=True)
class Support:
    """It tells whether this machine can sandbox."""

    backend: str
    problem: str | None = None
    """It says why not, and gives the way out."""


def last_words(stderr: str) -> str:
    return " ".join(stderr.split())[-300:]
