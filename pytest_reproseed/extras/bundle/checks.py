"""Whether a bundle is whole, and how this machine differs from the one that made it."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pytest_reproseed.extras.bundle.snapshot import Snapshot, this_platform, version_of
from pytest_reproseed.extras.bundle.text import printable


class State(str, Enum):
    PASS = "PASS"
    WARN = "WARN"
    FAIL = "FAIL"
    UNKNOWN = "UNKNOWN"


@dataclass(frozen=True)
class Check:
    name: str
    state: State
    detail: str

    def line(self) -> str:
        return printable(f"{self.state.value:<8} {self.name:<13} {self.detail[:1000]}")


def passed(checks: Sequence[Check]) -> bool:
    return all(check.state is not State.FAIL for check in checks)


def checks_as_data(checks: Sequence[Check]) -> dict[str, Any]:
    listed = [{"name": one.name, "state": one.state.value, "detail": one.detail} for one in checks]
    return {"ok": passed(checks), "checks": listed}


def machine_checks(then: Snapshot, runtimes: Sequence[str]) -> Iterator[Check]:
    """`runtimes` are those that matter, such as "python" and "node". They are never a bundle's choice."""
    there, here = (f"{one.os}-{one.arch}" for one in (then.platform, this_platform()))
    yield _compared("platform", there, here, there == here)
    for name in runtimes:
        now = platform.python_version() if name == "python" else version_of(name)
        if now is None:
            yield Check(name, State.FAIL, f"It is needed, and not installed. Install {name}.")
        elif before := then.runtimes.get(name):
            significant = 1 if name in ("node", "npm") else 2
            yield _compared(
                name, before, now, before.split(".")[:significant] == now.split(".")[:significant]
            )
        else:
            yield Check(name, State.UNKNOWN, f"{now} here; its version was not recorded")


def _compared(name: str, there: str, here: str, alike: bool) -> Check:
    detail = here if there == here else f"{here} here, {there} when it was made"
    return Check(name, State.PASS if alike else State.WARN, detail)
