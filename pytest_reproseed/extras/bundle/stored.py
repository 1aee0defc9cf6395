"""Get at the files of a stranger's folder or zip. Nothing is unpacked, and no link is followed."""

import os
import stat
import zipfile
from collections.abc import Collection
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.format import (
    INTEGRITY,
    MANIFEST,
    MB,
    MOST_BYTES,
    MOST_FILES,
    expands_hugely,
    objection_to,
)


class Refused(ReproseedError):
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


def _not_a_bundle(path: Path) -> Refused:
    return Refused(
        path, f"it has no {MANIFEST}", "Give the folder or zip that `reproseed capture` or `export` wrote."
    )


def _admit(path: Path, name: str, mode: int) -> None:
    if objection := objection_to(name):
        raise Refused(path, f"{name[:200]!a} {objection}")
    if stat.S_ISLNK(mode):
        raise Refused(path, f"{name[:200]!a} is a link")
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise Refused(path, f"{name[:200]!a} is not an ordinary file")


def _admit_amount(path: Path, count: int, size: int) -> None:
    if count > 2 * MOST_FILES:
        raise Refused(path, f"it has more than {MOST_FILES:,} files")
    if size > MOST_BYTES:
        raise Refused(path, f"it is too large, expanding to more than {MOST_BYTES // MB} MB")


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
    except (Refused, PermissionError):
        raise
    except Exception as error:  # Each kind of damage has an exception of its own.
        raise Refused(path, f"it is not a zip, or a damaged one ({str(error)[:200]!a})") from None


def _entries(path: Path, listed: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    _admit_amount(path, len(listed), sum(entry.file_size for entry in listed))
    if expands_hugely(listed):
        raise Refused(path, "it is too large for its size, expanding more than a hundredfold")
    entries: dict[str, zipfile.ZipInfo] = {}
    for entry in listed:
        name = entry.orig_filename.removeprefix("./")
        if name:
            _admit(path, name.removesuffix("/") or name, entry.external_attr >> 16)
        if name in entries:
            raise Refused(path, f"{name[:200]!a} is in it twice")
        # The other methods cannot be told to stop at a size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
            raise Refused(path, f"{name[:200]!a} is encrypted, or packed by another method than deflate")
        if not entry.is_dir():
            entries[name] = entry
    prefix = _wrapping(entries)
    if not {prefix + MANIFEST, prefix + INTEGRITY} & entries.keys():
        raise _not_a_bundle(path)
    return {name.removeprefix(prefix): entry for name, entry in entries.items() if name.startswith(prefix)}


def _wrapping(names: Collection[str]) -> str:
    """Someone who zips a bundle's folder gets that folder in the zip, and on macOS a second one."""
    tops = {name.partition("/")[0] for name in names} - {"__MACOSX"}
    return f"{tops.pop()}/" if len(tops) == 1 and MANIFEST not in names else ""
