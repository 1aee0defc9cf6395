"""The files of one commit, in memory, with the ids that git gives them."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from pytest_reproseed.extras.sandbox.contents import write_file, write_link


class Mode(str, Enum):
    FILE = "100644"
    EXECUTABLE = "100755"
    LINK = "120000"
    SUBMODULE = "160000"


@dataclass(frozen=True)
class Entry:
    mode: Mode
    id: str
    content: bytes | None
    """None for a submodule, and for a file that a bundle left out."""


@dataclass(frozen=True)
class Tree:
    commit: str
    id: str
    entries: Mapping[str, Entry]


def object_id(kind: str, content: bytes, like: str) -> str:
    """A repository uses SHA-1 or SHA-256 throughout, and any of its ids tells which."""
    hashed = b"%s %d\0%s" % (kind.encode(), len(content), content)
    return hashlib.new("sha1" if len(like) == 40 else "sha256", hashed).hexdigest()


def tree_id(entries: Mapping[str, Entry], like: str) -> str:
    """The id of the tree that has exactly these entries."""
    folders: dict[str, dict[bytes, bytes]] = {"": {}}

    def enter(path: str, mode: str, identity: str, suffix: bytes = b"") -> None:
        parent, _, name = path.rpartition("/")
        line = b"%s %s\0%s" % (mode.encode(), os.fsencode(name), bytes.fromhex(identity))
        folders.setdefault(parent, {})[os.fsencode(name) + suffix] = line
        while parent := parent.rpartition("/")[0]:
            folders.setdefault(parent, {})

    def identify(folder: str) -> str:
        return object_id("tree", b"".join(line for _, line in sorted(folders[folder].items())), like)

    for path, entry in entries.items():
        enter(path, entry.mode.value, entry.id)
    # The deepest first. git sorts a folder as if its name ended in a slash.
    for folder in sorted(filter(None, folders), key=len, reverse=True):
        enter(folder, "40000", identify(folder), b"/")
    return identify("")


def lay_out(entries: Mapping[str, Entry], folder: Path) -> None:
    for path, entry in entries.items():
        if entry.content is None:
            continue
        if entry.mode is Mode.LINK:
            write_link(folder, path, entry.content)
        else:
            write_file(folder, path, entry.content, 0o755 if entry.mode is Mode.EXECUTABLE else 0o644)
