"""The project as it was when a test failed, kept so that the test can be minimized after the fix.

It is a commit, the text files that differed from it, and the failure. Secrets are left out, and come back from
the tree. So do binary files, in which a secret could not be masked.
"""

import os
import re
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from pytest_reproseed.builds.copy import is_environment
from pytest_reproseed.builds.repository import Changes, File, Repository
from pytest_reproseed.builds.suite import Suite
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.folder import FAILED_STATE
from pytest_reproseed.runner.messages import Expected, ExpectedException
from pytest_reproseed.scrub.redaction import MASK, redact, redact_for_replay, redact_random, redact_runnable
from pytest_reproseed.scrub.secret_names import is_secret_path

_MOST_MIB = 20


class _Stored(BaseModel):
    mode: str
    lines: list[str] | None = None
    """There are none if the file is binary."""

    @classmethod
    def of(cls, file: File) -> "_Stored":
        try:
            return cls(
                mode=file.mode, lines=redact_for_replay(file.content.decode()).splitlines(keepends=True)
            )
        except UnicodeDecodeError:
            return cls(mode=file.mode)

    def file(self, today: File | None) -> File | None:
        if self.lines is None:
            return today
        text = today.content.decode(errors="replace") if today else ""
        return File("".join(unmasked(self.lines, text)).encode(), self.mode)


class FailedState(BaseModel):
    format_version: Literal[1] = 1
    commit: str | None
    test_digest: str
    files: dict[str, _Stored | None]
    failure: dict[str, Any]
    scene: tuple[str, str]
    """This route and seam went into the fingerprint, under which an issue may have been filed."""

    @classmethod
    def save(
        cls, repository: Repository, suite: Suite, folder: Path, failure: Expected, scene: tuple[str, str]
    ) -> None:
        top = repository.top
        names = [
            name for name in sorted(repository.uncommitted()) if _is_kept(top, name, suite, folder.parent)
        ]
        if (
            sum((top / name).lstat().st_size for name in names if os.path.lexists(top / name))
            > _MOST_MIB * 2**20
        ):
            raise ReproseedError(f"the uncommitted files that git does not ignore are over {_MOST_MIB} MiB")
        files = {name: _Stored.of(file) if (file := File.at(top / name)) else None for name in names}
        state = cls(
            commit=repository.commit("HEAD"),
            test_digest=_digest(suite.test),
            files=files,
            failure=redact(asdict(failure)),
            scene=redact_runnable(scene),
        )
        write_atomically(
            folder / FAILED_STATE, state.model_dump_json(indent=1, exclude_defaults=False) + "\n"
        )

    @classmethod
    def load(cls, folder: Path) -> "FailedState":
        try:
            return cls.model_validate_json((folder / FAILED_STATE).read_bytes())
        except (OSError, ValidationError):
            raise ReproseedError(
                f"{folder / FAILED_STATE} cannot be read. Delete it to start afresh."
            ) from None

    def failed_like(self, failure: Expected) -> bool:
        """What comes from today's tree may break the old code in another way."""
        then, now = redact_random(self.failure), redact(asdict(failure))
        if not isinstance(failure, ExpectedException):
            return any(actual in then.get("actuals", ()) for actual in now["actuals"])
        return all(then.get(key) == now[key] for key in ("statement", "type")) and all(
            not set(patterns).isdisjoint(then["values"].get(fact, patterns))
            for fact, patterns in now["values"].items()
            if patterns
        )

    def changes(self, repository: Repository, suite: Suite) -> Changes:
        """Return what turns the working tree into that state again, with today's test in it."""
        commit = self.commit and repository.require_commit(self.commit, FAILED_STATE)
        changes = repository.changes_to(commit)
        for name, stored in self.files.items():
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise ReproseedError(f"{FAILED_STATE} names {name!r}, which is outside the project.")
            changes[name] = stored.file(File.at(repository.top / name)) if stored else None
        changes = {name: file for name, file in changes.items() if not is_secret_path(name)}
        # An edited test may need today's helpers. An unedited one does not, and the fix may be among them.
        if _digest(suite.test) != self.test_digest:
            return suite.app_changes(changes)
        return {name: file for name, file in changes.items() if repository.top / name != suite.test}


def _is_kept(top: Path, name: str, suite: Suite, runs: Path) -> bool:
    path = top / name
    return not (
        is_secret_path(name)
        or path == suite.test
        or path.is_relative_to(runs.resolve())
        or "__pycache__" in path.parts
        or any(is_environment(top / folder) for folder in Path(name).parents[:-1])
    )


def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def unmasked(lines: list[str], today: str) -> list[str]:
    """Take each masked line from today's file, where a fix has seldom changed it."""
    restored, start = [], 0
    for line in lines:
        if MASK in line:
            # Only a key's block spans lines.
            secret = r"(?:.*?|-----BEGIN[\s\S]*?-----END.*?|(?<=-----)[\s\S]*?(?=-----END))"
            pattern = re.compile("^" + secret.join(map(re.escape, line.split(MASK))), re.MULTILINE)
            if found := pattern.search(today, start) or pattern.search(today):
                restored.append(
                    found[0] if line.endswith("\n") else today[found.start() :].partition("\n")[0]
                )
                start = found.end()
                continue
        restored.append(line)
    return restored
