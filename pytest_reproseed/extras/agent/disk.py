"""Which files changed. git is not asked: it overlooks ignored files, and obeys what an agent leaves in .git."""

import hashlib
import os
import stat
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from pathlib import Path

from pytest_reproseed.extras.agent.store import OURS
from pytest_reproseed.extras.sandbox.contents import walk

_BULKY = {".git", OURS, "node_modules", ".venv", "__pycache__"}


def stamps(root: Path) -> dict[str, Hashable]:
    """Quick enough for a whole checkout. A file that is written again counts as changed."""
    return {name: (facts.st_size, facts.st_mtime_ns, facts.st_mode) for name, facts in _files(root, _BULKY)}


def contents(root: Path, wanted: Callable[[str], bool]) -> dict[str, Hashable]:
    files = _files(root, {"__pycache__"})
    return {name: _content(root / name, facts.st_mode) for name, facts in files if wanted(name)}


def written_at(root: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: (root / name).lstat().st_mtime_ns for name in names if os.path.lexists(root / name)}


def changes(before: Mapping[str, Hashable], after: Mapping[str, Hashable]) -> dict[str, str]:
    return {
        name: "created" if name not in before else "deleted" if name not in after else "changed"
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    }


def _files(root: Path, skipped: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
    return ((name, facts) for name, facts in walk(root, skipped) if not stat.S_ISDIR(facts.st_mode))


def _content(path: Path, mode: int) -> Hashable:
    if not stat.S_ISREG(mode):
        return os.readlink(path) if stat.S_ISLNK(mode) else stat.S_IFMT(mode)
    hashed = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while piece := file.read(2**20):
                hashed.update(piece)
    except OSError:
        return "unreadable"
    return hashed.digest(), bool(mode & 0o100)
