"""A bundle that has been read into memory, so that what was checked is what is used."""

import hashlib
import json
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
    SOURCE,
    SOURCE_INDEX,
    VERSION,
    Integrity,
    Kind,
    Manifest,
    SourceFile,
    SourceIndex,
    is_bundle,
)
from pytest_reproseed.extras.bundle.snapshot import Snapshot
from pytest_reproseed.extras.bundle.stored import Refused, stored_files
from pytest_reproseed.extras.bundle.text import printable, some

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
        """Each file that differs from the index, with how."""
        try:
            listed = self.record(INTEGRITY, Integrity).files
        except Damaged:
            return [f"{INTEGRITY} is {'not valid' if INTEGRITY in self.files else 'missing'}"]
        found = {
            name: hashlib.sha256(content).hexdigest()
            for name, content in self.files.items()
            if name != INTEGRITY
        }
        return [
            f"{printable(name[:200])} {'is missing' if name not in found else 'was changed' if name in listed else 'was added'}"
            for name in sorted(listed.keys() | found.keys())
            if listed.get(name) != found.get(name) and (with_missing or name in found)
        ]


def read_bundle(path: Path) -> Bundle:
    """Refuses what is unsafe or too new, but does not look for damage."""
    # `from-issue` prints the path of its report, and people pass that.
    if path.suffix == ".json" and path.is_file() and is_bundle(path.parent):
        path = path.parent
    bundle = Bundle(path, stored_files(path))
    folders = {name[:place] for name in bundle.files for place, char in enumerate(name) if char == "/"}
    if both := folders.intersection(bundle.files):
        raise Refused(path, f"{min(both)[:200]!a} is both a file and a folder")
    try:
        head = json.loads(bundle.files.get(MANIFEST, b""))
    except (ValueError, RecursionError):
        return bundle
    if not isinstance(head, dict) or head.get("format") != FORMAT:
        if INTEGRITY not in bundle.files:
            raise Refused(path, f"its {MANIFEST} is another tool's", "Give a bundle that reproseed wrote.")
    elif isinstance(number := head.get("formatVersion"), int) and number > VERSION:
        raise Refused(path, f"its formatVersion is {number}, which is newer than {VERSION}", _UPGRADE)
    elif isinstance(kind := head.get("kind"), str) and kind not in list(Kind):
        raise Refused(path, f"its kind, {kind[:40]!a}, is unknown to this version", _UPGRADE)
    return bundle


def open_bundle(path: Path) -> Bundle:
    """An intact bundle, or an error."""
    bundle = read_bundle(path)
    if damage := bundle.damage():
        raise Damaged(f"{path} is damaged: {some(damage, 3)}. Ask its author for a new bundle.")
    return bundle
