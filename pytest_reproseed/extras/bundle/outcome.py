"""All that `reproseed replay` found, redacted, for a person or a script."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pytest_reproseed.extras.bundle.checks import Check, State, checks_as_data
from pytest_reproseed.extras.bundle.format import Manifest
from pytest_reproseed.extras.bundle.replayed import Replayed, Verdict
from pytest_reproseed.extras.bundle.text import last_lines, printable, some, uncolored
from pytest_reproseed.scrub.redaction import redact

_OUTPUT_LINES = 25
_LABEL = 11


@dataclass(frozen=True)
class Outcome:
    replayed: Replayed
    checks: Sequence[Check] = ()
    manifest: Manifest | None = None
    checkout_changes: list[str] | None = None
    """None if there is no checkout here."""
    bundle_untouched: bool | None = None
    """None if nothing was run."""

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
    """They would crowd out the files that matter."""
    folded = (
        re.sub(r"(\.pytest_cache/|__pycache__/|\.hypothesis/|\.cache/).*", r"\1", name) for name in files
    )
    return sorted(dict.fromkeys(folded), key=lambda name: name.endswith("/"))
