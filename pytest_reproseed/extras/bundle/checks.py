"""Check whether a bundle is whole, and how this machine differs from the one that made it."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pytest_reproseed.extras.bundle.format import CARD, SOURCE_INDEX, STDERR, STDOUT, VERSION, sha256
from pytest_reproseed.extras.bundle.reading import Bundle, Damaged
from pytest_reproseed.extras.bundle.sanitizing import some
from pytest_reproseed.extras.bundle.snapshot import Snapshot, this_platform, version_of
from pytest_reproseed.report.summary import printable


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
    listed = [{"name": check.name, "state": check.state.value, "detail": check.detail} for check in checks]
    return {"ok": passed(checks), "checks": listed}


def machine_checks(then: Snapshot, runtimes: Sequence[str]) -> Iterator[Check]:
    """Compare this machine with the bundle's. `runtimes`, such as "node", are never a bundle's choice."""
    there, here = (f"{system.os}-{system.arch}" for system in (then.platform, this_platform()))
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


def content_checks(bundle: Bundle) -> Iterator[Check]:
    """Check what every kind of bundle has. After a FAIL, nothing more in it can be relied on."""
    if damage := bundle.damage():
        yield Check("integrity", State.FAIL, some(damage))
        return
    yield Check("integrity", State.PASS, f"{len(bundle.files) - 1} files match their SHA-256")
    try:
        manifest, index, lockfiles = bundle.manifest, bundle.source_index, bundle.environment.lockfiles
        for name in (CARD, STDOUT, STDERR):
            bundle.read(name)
    except Damaged as error:
        yield Check("format", State.FAIL, str(error))
        return
    yield Check(
        "format", State.PASS, f"version {VERSION}, kind {manifest.kind.value}, by {manifest.created_by}"
    )
    stored = {name: sha256(file.content) for name, file in bundle.source.items()}
    if stored != {name: entry.sha256 for name, entry in index.files.items()}:
        yield Check("source", State.FAIL, f"The files under snapshot/ are not those in {SOURCE_INDEX}.")
        return
    gaps = [f"left out: {some(list(index.left_out))}"] if index.left_out else []
    gaps += [f"a secret is masked in: {some(index.redacted)}"] if index.redacted else []
    yield Check("source", State.WARN if gaps else State.PASS, "; ".join([f"{len(stored)} files", *gaps]))
    if altered := [name for name, digest in lockfiles.items() if stored.get(name) != digest]:
        yield Check("lockfiles", State.WARN, f"not stored as they were: {some(altered)}")
    elif lockfiles:
        yield Check("lockfiles", State.PASS, some(list(lockfiles)))
    yield from (Check("note", State.WARN, note) for note in manifest.notes[:20])
    if manifest.obstacle:
        yield Check("replayable", State.FAIL, manifest.obstacle)
