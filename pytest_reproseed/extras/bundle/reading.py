"""Read a stranger's bundle into memory, so that what was checked is what is used.

Nothing is unpacked to disk, and no link is followed.
"""

import json
import os
import stat
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.format import (
    ENVIRONMENT,
    FORMAT,
    INTEGRITY,
    MANIFEST,
    MB,
    MOST_BYTES,
    MOST_FILES,
    SOURCE,
    SOURCE_INDEX,
    VERSION,
    Integrity,
    Kind,
    Manifest,
    SourceFile,
    SourceIndex,
    expands_hugely,
    is_bundle,
    objection_to,
    sha256,
)
from pytest_reproseed.extras.bundle.sanitizing import some
from pytest_reproseed.extras.bundle.snapshot import Snapshot
from pytest_reproseed.report.summary import printable

Model = TypeVar("Model", bound=BaseModel)
_UPGRADE = "Upgrade pytest-reproseed to open it."


class Damaged(ReproseedError):
    """A file of the bundle is not as it was written."""


@dataclass(frozen=True)
class Bundle:
    """All in it is a stranger's: run it only in the sandbox, and show it only through `text.printable`."""

    path: Path
    files: dict[str, bytes]

    @cached_property
    def manifest(self) -> Manifest:
        return self.record(MANIFEST, Manifest)

    @cached_property
    def environment(self) -> Snapshot:
        return self.record(ENVIRONMENT, Snapshot)

    @cached_property
    def source_index(self) -> SourceIndex:
        return self.record(SOURCE_INDEX, SourceIndex)

    @cached_property
    def source(self) -> dict[str, SourceFile]:
        """The modes are in the index, since neither a zip nor a CI artifact is sure to keep them."""
        executable = {name for name, entry in self.source_index.files.items() if entry.executable}
        names = [name.removeprefix(SOURCE) for name in self.files if name.startswith(SOURCE)]
        return {name: SourceFile(self.files[SOURCE + name], name in executable) for name in names}

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise Damaged(f"{self.path}: {printable(name)} is missing. Ask its author for a new bundle.")
        return self.files[name]

    def text(self, name: str) -> str:
        return self.read(name).decode(errors="replace")

    def record(self, name: str, model: type[Model]) -> Model:
        try:
            return model.model_validate_json(self.read(name))
        except ValidationError as error:
            first = error.errors()[0]
            fault = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
            raise Damaged(
                f"{self.path}: {name} is not valid ({printable(fault[:200])}). Ask its author for a new bundle."
            ) from None

    def damage(self, *, with_missing: bool = True) -> list[str]:
        """List each file that differs from the index, and how."""
        try:
            listed = self.record(INTEGRITY, Integrity).files
        except Damaged:
            return [f"{INTEGRITY} is {'not valid' if INTEGRITY in self.files else 'missing'}"]
        found = {name: sha256(content) for name, content in self.files.items() if name != INTEGRITY}
        return [
            f"{printable(name[:200])} {'is missing' if name not in found else 'was changed' if name in listed else 'was added'}"
            for name in sorted(listed.keys() | found.keys())
            if listed.get(name) != found.get(name) and (with_missing or name in found)
        ]


def read_bundle(path: Path) -> Bundle:
    """Read a bundle. This refuses what is unsafe or too new, but does not look for damage."""
    # `from-issue` prints the path of its report, and people pass that.
    if path.suffix == ".json" and path.is_file() and is_bundle(path.parent):
        path = path.parent
    bundle = Bundle(path, stored_files(path))
    folders = {name[:place] for name in bundle.files for place, char in enumerate(name) if char == "/"}
    if both := folders.intersection(bundle.files):
        raise RefusedBundle(path, f"{min(both)[:200]!a} is both a file and a folder")
    try:
        head = json.loads(bundle.files.get(MANIFEST, b""))
    except (ValueError, RecursionError):
        return bundle
    if not isinstance(head, dict) or head.get("format") != FORMAT:
        if INTEGRITY not in bundle.files:
            raise RefusedBundle(
                path, f"its {MANIFEST} is another tool's", "Give a bundle that reproseed wrote."
            )
    elif isinstance(number := head.get("formatVersion"), int) and number > VERSION:
        raise RefusedBundle(path, f"its formatVersion is {number}, which is newer than {VERSION}", _UPGRADE)
    elif isinstance(kind := head.get("kind"), str) and kind not in list(Kind):
        raise RefusedBundle(path, f"its kind, {kind[:40]!a}, is unknown to this version", _UPGRADE)
    return bundle


def open_bundle(path: Path) -> Bundle:
    """Read a bundle, and raise an error unless it is intact."""
    bundle = read_bundle(path)
    if damage := bundle.damage():
        raise Damaged(f"{path} is damaged: {some(damage, 3)}. Ask its author for a new bundle.")
    return bundle


class RefusedBundle(ReproseedError):
    """It is not a bundle, or not one that is safe to look into."""

    def __init__(self, path: Path, why: str, way_out: str = "Ask its author for a new one.") -> None:
        super().__init__(f"{path} is refused: {why}. {way_out}")


def stored_files(path: Path) -> dict[str, bytes]:
    try:
        if path.is_dir():
            return _in_folder(path)
        if path.is_file():
            return _in_zip(path)
    except OSError as error:
        raise ReproseedError(f"{path} cannot be read: {error}") from None
    raise ReproseedError(f"{path}: no such bundle.")


def _not_a_bundle(path: Path) -> RefusedBundle:
    return RefusedBundle(
        path, f"it has no {MANIFEST}", "Give the folder or zip that `reproseed capture` or `export` wrote."
    )


def _admit(path: Path, name: str, mode: int) -> None:
    if objection := objection_to(name):
        raise RefusedBundle(path, f"{name[:200]!a} {objection}")
    if stat.S_ISLNK(mode):
        raise RefusedBundle(path, f"{name[:200]!a} is a link")
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise RefusedBundle(path, f"{name[:200]!a} is not an ordinary file")


def _admit_amount(path: Path, count: int, size: int) -> None:
    if count > 2 * MOST_FILES:
        raise RefusedBundle(path, f"it has more than {MOST_FILES:,} files")
    if size > MOST_BYTES:
        raise RefusedBundle(path, f"it is too large, expanding to more than {MOST_BYTES // MB} MB")


def _in_folder(path: Path) -> dict[str, bytes]:
    if not any(os.path.lexists(path / mark) for mark in (MANIFEST, INTEGRITY)):
        raise _not_a_bundle(path)
    sizes: dict[str, int] = {}
    folders, count, size = [""], 0, 0
    while folders:
        folder = folders.pop()
        with os.scandir(path / folder) as entries:
            for entry in entries:
                name, status = folder + entry.name, entry.stat(follow_symlinks=False)
                _admit(path, name, status.st_mode)
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{name}/")
                else:
                    sizes[name] = status.st_size
                count, size = count + 1, size + sizes.get(name, 0)
                _admit_amount(path, count, size)
    return {name: (path / name).read_bytes() for name in sizes}


def _in_zip(path: Path) -> dict[str, bytes]:
    _admit_amount(path, 0, path.stat().st_size * 9 // 10)
    try:
        with zipfile.ZipFile(path) as archive:
            entries = _entries(path, archive.infolist())
            files = {}
            for name, entry in entries.items():
                with archive.open(entry) as file:
                    # With a size, since an entry may hold far more than it declares.
                    files[name] = file.read(entry.file_size + 1)
            return files
    except (RefusedBundle, PermissionError):
        raise
    except Exception as error:  # Each kind of damage has an exception of its own.
        raise RefusedBundle(path, f"it is not a zip, or a damaged one ({str(error)[:200]!a})") from None


def _entries(path: Path, listed: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    _admit_amount(path, len(listed), sum(entry.file_size for entry in listed))
    if expands_hugely(listed):
        raise RefusedBundle(path, "it is too large for its size, expanding more than a hundredfold")
    entries: dict[str, zipfile.ZipInfo] = {}
    for entry in listed:
        name = entry.orig_filename.removeprefix("./")
        if name:
            _admit(path, name.removesuffix("/") or name, entry.external_attr >> 16)
        if name in entries:
            raise RefusedBundle(path, f"{name[:200]!a} is in it twice")
        # The other methods cannot be told to stop at a size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
            raise RefusedBundle(
                path, f"{name[:200]!a} is encrypted, or packed by another method than deflate"
            )
        if not entry.is_dir():
            entries[name] = entry
    prefix = _wrapping(entries)
    if not {prefix + MANIFEST, prefix + INTEGRITY} & entries.keys():
        raise _not_a_bundle(path)
    return {name.removeprefix(prefix): entry for name, entry in entries.items() if name.startswith(prefix)}


def _wrapping(names: Collection[str]) -> str:
    """Return the folder that wraps a bundle which someone zipped. On macOS, the zip has a second one."""
    tops = {name.partition("/")[0] for name in names} - {"__MACOSX"}
    return f"{tops.pop()}/" if len(tops) == 1 and MANIFEST not in names else ""
