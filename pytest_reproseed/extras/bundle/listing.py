"""Which files make up a project: those that git would not ignore, whether or not there is a git."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from pytest_reproseed.extras.bundle.format import CARD, is_bundle
from pytest_reproseed.extras.bundle.snapshot import repository_of
from pytest_reproseed.git import try_git

# Made by tools, and made again where they are needed.
_GENERATED = frozenset({
    ".git", ".hg", ".svn", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache",
    ".hypothesis", ".tox", ".nox", ".venv", ".DS_Store",
})  # fmt: skip
_RUNS = ".reproseed/runs"


def project_files(root: Path) -> Iterator[str]:
    """Paths from the root. A link is listed and not followed."""
    repository = repository_of(root)
    return _from_git(repository, root) if repository else walk(root, ignoring=True)


def walk(root: Path, *, ignoring: bool) -> Iterator[str]:
    """Runs no program, so it is safe in a stranger's folder."""
    folders: list[tuple[str, list[tuple[str, GitIgnoreSpec]]]] = [("", [])]
    while folders:
        folder, rules = folders.pop()
        entries = []
        with suppress(OSError):
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        if ignoring and os.path.isfile(root / folder / ".gitignore"):
            rules = [(folder, _rules_in(root / folder / ".gitignore")), *rules]
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            name = folder + entry.name + "/" * is_folder
            verdicts = (spec.check_file(name[len(base) :]).include for base, spec in rules)
            if entry.name in _GENERATED or next((one for one in verdicts if one is not None), False):
                continue
            if not is_folder:
                yield name
            elif not _is_foreign(root / name):
                folders.append((name, rules))


def _rules_in(path: Path) -> GitIgnoreSpec:
    usable = []
    with suppress(OSError):
        for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            # git passes over a line that is no pattern.
            with suppress(Exception):
                GitIgnoreSpec.from_lines([line])
                usable.append(line)
    return GitIgnoreSpec.from_lines(usable)


def _is_foreign(folder: Path) -> bool:
    """A Python environment, a bundle, or our own runs."""
    marks = ("pyvenv.cfg", "conda-meta")
    return (
        any(os.path.exists(folder / mark) for mark in marks)
        or (os.path.exists(folder / CARD) and is_bundle(folder))
        or folder.as_posix().endswith(f"/{_RUNS}")
    )


def _from_git(repository: Path, root: Path) -> Iterator[str]:
    listed = try_git(repository, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
    if listed is None:
        yield from walk(root, ignoring=True)
        return
    prefix = "" if root == repository else f"{root.relative_to(repository).as_posix()}/"
    foreign: dict[Path, bool] = {}
    is_tracked = {entry[2:]: entry[0] != "?" for entry in listed.split("\0") if entry}
    for full in (one for one in is_tracked if one.startswith(prefix)):
        name = Path(full.removeprefix(prefix))
        folders = list(name.parents)[:-1]
        foreign |= {folder: _is_foreign(root / folder) for folder in folders if folder not in foreign}
        if not is_tracked[full] and (_GENERATED.intersection(name.parts) or any(map(foreign.get, folders))):
            continue
        path = root / name
        if path.is_dir() and not path.is_symlink():
            # A submodule, which is empty until it is checked out.
            inner = _from_git(path, path) if (path / ".git").exists() else ()
            yield from (f"{name.as_posix()}/{one}" for one in inner)
        elif os.path.lexists(path):
            yield name.as_posix()
