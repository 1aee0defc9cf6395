"""Put a bundle together, and write it so that a reader sees all of it or none."""

import hashlib
import io
import json
import os
import shutil
import zipfile
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.card import card
from pytest_reproseed.extras.bundle.format import (
    CARD,
    ENVIRONMENT,
    GAP,
    INTEGRITY,
    MANIFEST,
    MB,
    MOST_BYTES,
    MOST_FILES,
    SOURCE,
    SOURCE_INDEX,
    STDERR,
    STDOUT,
    STREAM_BYTES,
    Integrity,
    Kind,
    Manifest,
    SourceEntry,
    SourceIndex,
    expands_hugely,
    is_bundle,
    objection_to,
)
from pytest_reproseed.extras.bundle.opened import Bundle
from pytest_reproseed.extras.bundle.snapshot import Snapshot
from pytest_reproseed.extras.bundle.source import Source
from pytest_reproseed.extras.bundle.stored import stored_files
from pytest_reproseed.extras.bundle.text import some
from pytest_reproseed.files import write_atomically
from pytest_reproseed.scrub.redaction import redact


class Draft:
    """`add` stores what it is given. The title, the output and the card are redacted here."""

    def __init__(self, kind: Kind, title: str, environment: Snapshot, source: Source | None = None) -> None:
        self.manifest = Manifest(
            kind=kind,
            title=title,
            created_at=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            created_by=f"pytest-reproseed {version('pytest-reproseed')}",
        )
        self.facts: dict[str, str] = {}
        """For the top of the card, by label."""
        self.sections: dict[str, str] = {}
        """For the card too: plain text, by heading."""
        self.source = source or Source()
        self.manifest.security_exceptions += [
            f"{name} was named with --include." for name in self.source.asked_for
        ]
        self._environment = environment
        self._added: dict[str, bytes] = {STDOUT: b"", STDERR: b""}

    def add(self, name: str, content: str | bytes) -> None:
        self._added[name] = content.encode(errors="replace") if isinstance(content, str) else content

    def added(self, name: str) -> bytes:
        return self._added[name]

    def add_json(self, name: str, data: Any) -> None:
        self.add(name, _json(data))

    def add_output(self, stdout: str, stderr: str) -> None:
        for name, text in ((STDOUT, stdout), (STDERR, stderr)):
            self.add(name, _capped(redact(text).encode(errors="replace")))

    def files(self) -> dict[str, bytes]:
        """The whole bundle, by path."""
        entries = {
            name: SourceEntry(
                size=len(file.content), sha256=_sha256(file.content), executable=file.executable
            )
            for name, file in sorted(self.source.files.items())
        }
        index = SourceIndex(files=entries, left_out=self.source.left_out, redacted=self.source.redacted)
        manifest = Manifest.model_validate(redact(self.manifest.as_data()))
        facts, sections = (
            {key: redact(text) for key, text in one.items()} for one in (self.facts, self.sections)
        )
        files = {
            MANIFEST: _json(manifest.as_data()),
            CARD: card(manifest, facts, sections, self._environment, index).encode(errors="replace"),
            ENVIRONMENT: _json(self._environment.as_data()),
            SOURCE_INDEX: _json(index.as_data()),
            **self._added,
            **{SOURCE + name: self.source.files[name].content for name in entries},
        }
        digests = {name: _sha256(content) for name, content in sorted(files.items())}
        return {**files, INTEGRITY: _json(Integrity(files=digests).as_data())}

    def write(self, path: Path, *, force: bool = False) -> None:
        """One zip if the name ends in .zip, and otherwise a folder."""
        check_destination(path, force=force)
        files = self.files()
        for name in files:
            if objection := objection_to(name):
                raise ReproseedError(f"{path} cannot be written: {name!a} {objection}.")
        if len(files) > MOST_FILES or sum(map(len, files.values())) > MOST_BYTES:
            raise ReproseedError(
                f"{path} would be over {MOST_BYTES // MB} MB or {MOST_FILES:,} files. Leave some out."
            )
        try:
            if path.suffix.lower() == ".zip":
                write_atomically(path, _zipped(files, zipfile.ZIP_DEFLATED))
            else:
                _write_folder(path.resolve(), files)
        except OSError as error:
            raise ReproseedError(
                f"{path} cannot be written ({error.strerror}). Choose another place."
            ) from None


def check_destination(path: Path, *, force: bool = False) -> None:
    """Call it before long work. Nothing but what a bundle was written with is ever replaced."""
    place = (
        next(one for one in Path(os.path.abspath(path)).parents if os.path.lexists(one))
        if path.name
        else path
    )
    if not (os.path.isdir(place) and os.access(place, os.W_OK)):
        raise ReproseedError(
            f"{path} cannot be written, since {place} is not a writable folder. Choose another place."
        )
    if not os.path.lexists(path):
        return
    if not path.name or Path.cwd().is_relative_to(path.resolve()):
        raise ReproseedError(f"{path} is the current folder, or holds it. Choose a new name.")
    if path.is_dir() and path.suffix.lower() != ".zip" and not any(path.iterdir()):
        return
    if not is_bundle(path) or path.is_dir() == (path.suffix.lower() == ".zip"):
        raise ReproseedError(f"{path} exists, and is not a bundle that can be replaced. Choose another name.")
    if work := _work_in(path):
        raise ReproseedError(
            f"{path} is a bundle that holds work which replacing it would lose: {some(work, 3)}. "
            "Choose another name, or remove it yourself."
        )
    if not force:
        raise ReproseedError(f"{path} is a bundle already. Choose another name, or replace it with --force.")


def _work_in(path: Path) -> list[str]:
    """Return what was added to a bundle, or changed in it, since it was written."""
    try:
        return Bundle(path, stored_files(path)).damage(with_missing=False)
    except ReproseedError:
        return ["a link, a git repository or something else that no bundle is written with"]


def _write_folder(path: Path, files: dict[str, bytes]) -> None:
    draft, old = (path.with_name(f".{path.name}.{os.getpid()}.{end}") for end in ("tmp", "old"))
    try:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        if path.exists():
            path.rename(old)
        draft.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _zipped(files: dict[str, bytes], method: int) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, datetime.now().timetuple()[:6])
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, method)
    # Very even content would pack so well that a reader refuses it.
    return _zipped(files, zipfile.ZIP_STORED) if expands_hugely(archive.infolist()) else buffer.getvalue()


def _capped(output: bytes) -> bytes:
    """The failure is usually at the end, and what led to it at the start."""
    if len(output) <= STREAM_BYTES:
        return output
    half = (STREAM_BYTES - len(GAP)) // 2
    return (output[:half] + GAP + output[-half:]).decode(errors="ignore").encode()


def _json(data: Any) -> bytes:
    return (json.dumps(data, indent=1) + "\n").encode()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
