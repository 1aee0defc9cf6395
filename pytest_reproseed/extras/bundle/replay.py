"""Verify and replay a bundle of any kind, confirm that the host is untouched, and sum up the replay.

Each kind has a module with `replay(bundle, options)`. It may have `checks(bundle)`, which are quick, and
`trials(bundle)`, which try out in the sandbox what a replay would come upon anyway.
"""

import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.checks import Check, State, checks_as_data, content_checks, passed
from pytest_reproseed.extras.bundle.format import Kind, Manifest
from pytest_reproseed.extras.bundle.reading import Bundle, Damaged, read_bundle, stored_files
from pytest_reproseed.extras.bundle.sanitizing import last_lines, some, uncolored
from pytest_reproseed.extras.bundle.source import walk_project
from pytest_reproseed.extras.bundle.workspace import Replayed, ReplayOptions, Verdict
from pytest_reproseed.extras.sandbox.box import check as sandbox_support
from pytest_reproseed.extras.sandbox.contents import Changes
from pytest_reproseed.git import nearest_git_root
from pytest_reproseed.report.summary import printable
from pytest_reproseed.scrub.redaction import redact

_OWNERS = {
    Kind.COMMAND: "pytest_reproseed.extras.bundle.captured_command",
    Kind.RUN: "pytest_reproseed.extras.bundle.exported_run",
    Kind.CANDIDATE: "pytest_reproseed.extras.from_issue.bundled",
    Kind.AGENT_RUN: "pytest_reproseed.extras.agent.sharing",
}


def replay_bundle(path: Path, options: ReplayOptions) -> "ReplaySummary":
    bundle = read_bundle(path)
    checks = verify(bundle, with_trials=False)
    if failed := next((check for check in checks if check.state is State.FAIL), None):
        reason = f"The {failed.name} check failed, so nothing was run."
        return ReplaySummary(Replayed(Verdict.ERROR, reason), checks)
    project = WatchedProject(Path.cwd())
    try:
        replayed = _owner_of(bundle).replay(bundle, options)
    except ReproseedError as error:
        replayed = Replayed(Verdict.ERROR, str(error))
    changed = project.changed() if project.root else None
    return ReplaySummary(replayed, checks, bundle.manifest, changed, _is_untouched(bundle))


def _owner_of(bundle: Bundle) -> ModuleType:
    return import_module(_OWNERS[bundle.manifest.kind])


def verify(bundle: Bundle, *, with_trials: bool) -> list[Check]:
    checks = list(content_checks(bundle))
    if not passed(checks):
        return checks
    owner = _owner_of(bundle)
    try:
        checks += owner.checks(bundle) if hasattr(owner, "checks") else ()
        support = sandbox_support()
        state = State.FAIL if support.problem else State.PASS
        checks.append(Check("sandbox", state, support.problem or support.backend))
        if with_trials and passed(checks) and hasattr(owner, "trials"):
            checks += owner.trials(bundle)
    except ReproseedError as error:
        checks.append(Check("format" if isinstance(error, Damaged) else "replayable", State.FAIL, str(error)))
    return checks


_MARKS = ("pyproject.toml", "setup.py", "package.json", "pytest.ini", "requirements.txt")
_MOST_WATCHED = 100_000


class WatchedProject:
    """It watches the user's current project without git, since the folder may be a stranger's."""

    def __init__(self, folder: Path) -> None:
        is_project = any(os.path.exists(folder / mark) for mark in _MARKS)
        self.root = nearest_git_root(folder) or (folder if is_project else None)
        self._before = self._state()

    def changed(self) -> list[str]:
        changes = Changes.between(self._before, self._state())
        return sorted([*changes.created, *changes.changed, *changes.deleted])

    def _state(self) -> dict[str, tuple[int, ...]]:
        state: dict[str, tuple[int, ...]] = {}
        if not self.root:
            return state
        for name in islice(walk_project(self.root, ignoring=True), _MOST_WATCHED):
            with suppress(OSError):
                status = os.lstat(self.root / name)
                state[name] = (status.st_size, status.st_mtime_ns, status.st_mode, status.st_ino)
        return state


def _is_untouched(bundle: Bundle) -> bool:
    try:
        return stored_files(bundle.path) == bundle.files
    except ReproseedError:
        return False


_OUTPUT_LINES = 25
_LABEL = 11


@dataclass(frozen=True)
class ReplaySummary:
    replayed: Replayed
    checks: Sequence[Check] = ()
    manifest: Manifest | None = None
    checkout_changes: list[str] | None = None
    """It is None if there is no checkout here."""
    bundle_untouched: bool | None = None
    """It is None if nothing was run."""

    @property
    def verdict(self) -> Verdict:
        return Verdict.ERROR if self._touched() else self.replayed.verdict

    @property
    def reason(self) -> str:
        if not self._touched():
            return self.replayed.reason
        return (
            f"{self._touched()} changed during the replay. If that was you, replay again. "
            f"The run itself was {self.replayed.verdict.value}: {self.replayed.reason}"
        )

    @property
    def exit_code(self) -> int:
        return 0 if self.verdict is Verdict.REPRODUCED else 1

    def _touched(self) -> str:
        if self.checkout_changes:
            return f"The checkout ({some(self.checkout_changes)})"
        return "The bundle" if self.bundle_untouched is False else ""

    def as_data(self) -> dict[str, Any]:
        replayed, ran = self.replayed, self.replayed.execution
        data = {
            **replayed.details,
            "formatVersion": 1,
            "status": self.verdict.value,
            "reproduced": self.verdict is Verdict.REPRODUCED,
            "reason": self.reason,
            "kind": self.manifest and self.manifest.kind.value,
            "ending": ran and ran.ending.value,
            "exitCode": ran and ran.exit_code,
            "files": replayed.changes and asdict(replayed.changes),
            "checkoutUntouched": None if self.checkout_changes is None else not self.checkout_changes,
            "bundleUntouched": self.bundle_untouched,
            "sandbox": ran and ran.boundary.to_json(),
            "checks": checks_as_data(self.checks)["checks"],
            "notes": replayed.notes,
            "stdout": ran and uncolored(ran.stdout),
            "stderr": ran and uncolored(ran.stderr),
        }
        return dict(redact(data))

    def lines(self) -> Iterator[str]:
        replayed, ran = self.replayed, self.replayed.execution
        for name, text in (("stdout", ran.stdout), ("stderr", ran.stderr)) if ran else ():
            if shown := last_lines(redact(uncolored(text[-200_000:])), _OUTPUT_LINES):
                yield f"The end of its {name}:"
                # Behind a bar, no line of a stranger's can pass for one of ours.
                yield from (printable(f"  | {line}".rstrip()) for line in shown)
        yield from (redact(check.line()) for check in self.checks if check.state in (State.WARN, State.FAIL))
        rows = [("Subject", self.manifest.title)] if self.manifest else []
        if ran:
            rows += [("" if number else "Sandbox", line) for number, line in enumerate(ran.boundary.lines())]
        if replayed.changes:
            rows += [
                (name.capitalize(), some(_caches_folded(files)) or "nothing")
                for name, files in asdict(replayed.changes).items()
            ]
        rows += [("Note", note) for note in replayed.notes]
        if self.bundle_untouched and not self.checkout_changes:
            both = "The bundle is" if self.checkout_changes is None else "The checkout and the bundle are"
            rows.append(("Host", f"{both} untouched, and the copy is removed."))
        for label, text in [*rows, ("Status", self.verdict.value), ("Why", self.reason)]:
            flat = printable(" ".join(redact(text[:20_000]).split())[:2000])
            for number, line in enumerate(
                textwrap.wrap(flat, 100, break_long_words=False, break_on_hyphens=False)
            ):
                yield f"{label + ':' if label and not number else '':<{_LABEL}}{line}"


def _caches_folded(files: list[str]) -> list[str]:
    """Fold each cache into one name, or it would crowd out the files that matter."""
    folded = (
        re.sub(r"(\.pytest_cache/|__pycache__/|\.hypothesis/|\.cache/).*", r"\1", name) for name in files
    )
    return sorted(dict.fromkeys(folded), key=lambda name: name.endswith("/"))
