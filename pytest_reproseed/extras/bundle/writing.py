"""Put a bundle and its evidence card together, and write it so that a reader sees all of it or none."""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Mapping
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.format import (
    CARD,
    ENVIRONMENT,
    GAP,
    INTEGRITY,
    MANIFEST,
    MB,
    MOST_BYTES,
    MOST_FILES,
    ONLY_DAMAGE,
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
    sha256,
)
from pytest_reproseed.extras.bundle.reading import Bundle, stored_files
from pytest_reproseed.extras.bundle.sanitizing import some
from pytest_reproseed.extras.bundle.snapshot import Snapshot
from pytest_reproseed.extras.bundle.source import ProjectSource
from pytest_reproseed.extras.github.markdown import block, code
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.summary import printable
from pytest_reproseed.scrub.redaction import redact


class Draft:
    """`add` stores what it is given. The title, the output and the card are redacted here."""

    def __init__(
        self, kind: Kind, title: str, environment: Snapshot, source: ProjectSource | None = None
    ) -> None:
        self.manifest = Manifest(
            kind=kind,
            title=title,
            created_at=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            created_by=f"pytest-reproseed {version('pytest-reproseed')}",
        )
        self.facts: dict[str, str] = {}
        """These go at the top of the card, by label."""
        self.sections: dict[str, str] = {}
        """These plain texts go on the card too, by heading."""
        self.source = source or ProjectSource()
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
        """Return the whole bundle, by path."""
        entries = {
            name: SourceEntry(size=len(file.content), sha256=sha256(file.content), executable=file.executable)
            for name, file in sorted(self.source.files.items())
        }
        index = SourceIndex(files=entries, left_out=self.source.left_out, redacted=self.source.redacted)
        manifest = Manifest.model_validate(redact(self.manifest.as_data()))
        facts, sections = (
            {key: redact(text) for key, text in texts.items()} for texts in (self.facts, self.sections)
        )
        files = {
            MANIFEST: _json(manifest.as_data()),
            CARD: _card(manifest, facts, sections, self._environment, index).encode(errors="replace"),
            ENVIRONMENT: _json(self._environment.as_data()),
            SOURCE_INDEX: _json(index.as_data()),
            **self._added,
            **{SOURCE + name: self.source.files[name].content for name in entries},
        }
        digests = {name: sha256(content) for name, content in sorted(files.items())}
        return {**files, INTEGRITY: _json(Integrity(files=digests).as_data())}

    def write(self, path: Path, *, force: bool = False) -> None:
        """Write one zip if the name ends in .zip, and otherwise a folder."""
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
        next(parent for parent in Path(os.path.abspath(path)).parents if os.path.lexists(parent))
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
    """Drop the middle of a long output: the failure is usually at the end, and its cause at the start."""
    if len(output) <= STREAM_BYTES:
        return output
    half = (STREAM_BYTES - len(GAP)) // 2
    return (output[:half] + GAP + output[-half:]).decode(errors="ignore").encode()


def _json(data: Any) -> bytes:
    return (json.dumps(data, indent=1) + "\n").encode()


_KINDS = {
    Kind.COMMAND: "a captured command",
    Kind.RUN: "a failing browser test",
    Kind.CANDIDATE: "a failing test for an issue",
    Kind.AGENT_RUN: "a recorded agent run",
}
_MOST_NAMES = 50


def _card(
    manifest: Manifest,
    facts: Mapping[str, str],
    sections: Mapping[str, str],
    environment: Snapshot,
    source: SourceIndex,
) -> str:
    facts = {"Subject": manifest.title, **facts, "Made": f"{manifest.created_at} by {manifest.created_by}"}
    changes = [f"left out: {name} ({why})" for name, why in source.left_out.items()]
    changes += [f"redacted: {name}" for name in source.redacted]
    if len(changes) > _MOST_NAMES:
        changes[_MOST_NAMES:] = ["and more: see snapshot.json"]
    size = sum(entry.size for entry in source.files.values())
    blocks = {
        "Why it cannot be replayed": manifest.obstacle or "",
        **sections,
        "Notes": "\n".join(manifest.notes),
        "Environment": "\n".join(environment.lines()),
        "Source": "\n".join([f"{len(source.files)} files, {size:,} bytes, in snapshot/", *changes]),
        "Not redacted": "\n".join(manifest.security_exceptions),
    }
    parts = [
        f"# Evidence card: {_KINDS[manifest.kind]}",
        "\n".join(f"- **{label}:** {code(printable(text), 2000)}" for label, text in facts.items()),
        *(
            f"## {heading}\n\n{block(text.rstrip(), most=50_000)}"
            for heading, text in blocks.items()
            if text.strip()
        ),
        "## Check it",
        "With pytest-reproseed installed, and this bundle's path for BUNDLE:",
        block("reproseed verify BUNDLE\nreproseed replay BUNDLE"),
        "`replay` runs a copy in a sandbox. Do not run the files in `snapshot/` yourself unless you trust their author.",
        f"{ONLY_DAMAGE} This card is its author's account, and only a replay is evidence.",
    ]
    return "\n\n".join(parts) + "\n"
