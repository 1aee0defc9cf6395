"""The files that git leaves out and a run may need. They are not stored, so a replay takes today's."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from pytest_reproseed.extras.agent.model import FileKind, Start
from pytest_reproseed.extras.agent.store import OURS, SAVED
from pytest_reproseed.extras.agent.worktree import inner
from pytest_reproseed.extras.sandbox.contents import walk
from pytest_reproseed.git import listed
from pytest_reproseed.scrub.secret_names import is_secret_path

_MOST_COPIED_FILES, _MOST_COPIED_BYTES = 2000, 100 * 2**20
_CACHES = {OURS, "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


def left_out_by_git(checkout: Path) -> list[str]:
    """Return the ignored files and folders, the submodules and the other repositories in a checkout."""
    others = ("ls-files", "--others", "--exclude-standard")
    names = listed(checkout, *others, "--ignored", "--directory")
    names += [name for name in listed(checkout, *others) if name.endswith("/")]
    staged = (row.partition("\t") for row in listed(checkout, "ls-files", "--stage"))
    names += [name for facts, _, name in staged if facts.startswith("160000")]
    return sorted(
        name.rstrip("/")
        for name in names
        if _CACHES.isdisjoint(name.split("/")) and not is_secret_path(name) and name.strip("./")
    )


def make_way_for_large_files(start: Start, checkout: Path, worktree: Path) -> list[str]:
    """Remove the empty stand-ins for files that were too large to store, and return their names."""
    names = []
    for name in (file.path for file in start.files if file.kind is FileKind.WITHHELD):
        wanted = (
            not is_secret_path(name) and SAVED not in name.split("/") and os.access(checkout / name, os.R_OK)
        )
        if wanted and (checkout / name).is_file():
            inner(worktree, name).unlink()
            names.append(name)
    return names


def bring(
    names: Iterable[str],
    checkout: Path,
    worktree: Path,
    *,
    without: Collection[str],
    may_link: Callable[[str], bool],
) -> list[Path]:
    """Copy them into the worktree, or link what is bulky. Return the folders that were linked."""
    linked: list[Path] = []

    def copy(name: str) -> None:
        source, target = checkout / name, inner(worktree, name)
        if name in without or source.name in _CACHES or not os.path.lexists(source):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            if not os.path.lexists(target) or (target.is_dir() and not target.is_symlink()):
                target.mkdir(exist_ok=True)
                for entry in set(os.listdir(source)) - {".git"}:
                    copy(f"{name}/{entry}")
        elif not os.path.lexists(target) and (source.is_symlink() or source.is_file()):
            shutil.copy2(source, target, follow_symlinks=False)

    for name in names:
        source, target = checkout / name, inner(worktree, name)
        if not set(linked).isdisjoint(source.parents):
            continue
        if not os.path.lexists(target) and is_bulky(source) and may_link(name):
            # The folder itself is no link, since a pattern that ends in a slash would not ignore one.
            target.mkdir(parents=True)
            for entry in source.iterdir():
                (target / entry.name).symlink_to(entry)
            linked.append(source)
        else:
            copy(name)
    return linked


def is_bulky(folder: Path) -> bool:
    if folder.is_symlink():
        return False
    # A virtual environment works only where it was made.
    if os.path.isfile(folder / "pyvenv.cfg"):
        return True
    size = 0
    for count, (_, facts) in enumerate(walk(folder)):
        size += facts.st_size * stat.S_ISREG(facts.st_mode)
        if count > _MOST_COPIED_FILES or size > _MOST_COPIED_BYTES:
            return True
    return False
