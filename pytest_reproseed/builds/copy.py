"""A version of the project in another folder, and a disposable copy that can become any such version."""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pytest_reproseed.builds import redirect
from pytest_reproseed.builds.repository import EXECUTABLE, LINK, Changes, File, Repository
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import scratch_folder
from pytest_reproseed.git import git, unlocated
from pytest_reproseed.runner.at_start import MODULES_VARIABLE, SITE_VARIABLE, installing
from pytest_reproseed.runner.messages import Fence
from pytest_reproseed.runtime.processes import ProcessTree

_MOST_GIB = 4
_BUILD_SECONDS = 1800
_NOT_COPIED = {
    ".git",
    ".reproseed",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
}


@dataclass(frozen=True)
class Build:
    """`folder` stands in for `home`. Both are real paths."""

    home: Path
    folder: Path
    fence: Fence | None = None

    def place(self, path: Path) -> Path:
        real = path.resolve()
        return self.folder / real.relative_to(self.home) if real.is_relative_to(self.home) else path

    def moved(self, text: str) -> str:
        """Return a variable or an argument with its paths into `home` leading into `folder`."""
        # The other folder may lie inside this one, and a path that leads there already must stay.
        either = "|".join(re.escape(str(path)) for path in sorted([self.home, self.folder], reverse=True))
        return re.sub(rf"(?<![\w.-])(?:{either})(?![\w.-])", lambda _: str(self.folder), text)

    def environment(self, env: Mapping[str, str], scratch: Path) -> dict[str, str]:
        """Return the variables under which a process runs this build's code. It needs `scratch` meanwhile."""
        kept = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "HOME", MODULES_VARIABLE, SITE_VARIABLE)
        moved = {name: text if name in kept else self.moved(text) for name, text in unlocated(env).items()}
        redirected = installing(redirect, [str(self.home), str(self.folder)], moved, scratch)
        # `uv run` would point the user's editable install at this folder.
        return moved | redirected | {"UV_NO_SYNC": "1"}


class Copy:
    """A copy of the working tree, ignored files included, so that nothing is written through to the user's."""

    def __init__(self, build: Build, scratch: Path) -> None:
        self.build = build
        self._scratch = scratch
        self._undo: Changes = {}

    @classmethod
    @contextmanager
    def of(cls, home: Path, repository: Repository | None) -> Iterator["Copy"]:
        with scratch_folder() as scratch:
            copy = cls(Build(home, scratch / "tree" / (home.name or "project")), scratch)
            copy._fill()
            if repository:
                copy._borrow_history(repository)
            yield copy

    def show(self, changes: Changes) -> None:
        """Become the working tree with these changes, and without those that were shown before."""
        undo, self._undo = self._undo, {}
        self._apply(undo)
        self._undo = {path: File.at(self.build.folder / path) for path in changes}
        self._apply(changes)

    def run(self, command: str, folder: Path) -> None:
        """Run `reproseed_build` in the place of one of the project's folders."""
        tree = ProcessTree(
            command, self.build.place(folder), self.build.environment(os.environ, self._scratch)
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                tree.process.wait(_BUILD_SECONDS)
            if (code := tree.process.poll()) != 0:
                ending = f"was stopped after {_BUILD_SECONDS} s" if code is None else f"exited with {code}"
                raise ReproseedError(f"reproseed_build {ending}\n{tree.tail(10)}".rstrip())
        finally:
            tree.stop()

    def _fill(self) -> None:
        paths = []
        size = 0
        for path in walk(self.build.home):
            paths.append(path)
            with suppress(OSError):
                size += path.lstat().st_size
            if size > _MOST_GIB * 2**30:
                raise ReproseedError(
                    f"{self.build.home} holds over {_MOST_GIB} GiB, which is too much to copy."
                )
        self.build.folder.mkdir(parents=True)
        for path in paths:
            # What this user cannot read, or what has just gone, the tests cannot need either.
            with suppress(PermissionError, FileNotFoundError):
                self._copy(path, self.build.folder / path.relative_to(self.build.home))

    def _copy(self, path: Path, there: Path) -> None:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            there.symlink_to(self._link_target(path, os.readlink(path)))
        elif is_environment(path):
            there.symlink_to(path)
        elif stat.S_ISDIR(mode):
            there.mkdir()
        elif stat.S_ISREG(mode) and path.name.startswith(".env"):
            # It may name a database by its full path.
            there.write_bytes(os.fsencode(self.build.moved(os.fsdecode(path.read_bytes()))))
        elif stat.S_ISREG(mode):
            shutil.copy2(path, there)

    def _link_target(self, link: Path, target: str) -> str:
        """A link within the project stays within the copy, and any other leads where it did."""
        aim = Path(os.path.normpath(link.parent / target))
        if not aim.is_relative_to(self.build.home):
            return str(self.build.place(aim))
        return self.build.moved(target)

    def _borrow_history(self, repository: Repository) -> None:
        """Apps and build tools ask git for their version."""
        if head := repository.commit("HEAD"):
            hashes = ["--object-format=sha256"] if len(head) == 64 else []
            git(self.build.folder, "init", "--quiet", "--template=", *hashes)
            own = self.build.folder / ".git"
            (own / "objects/info/alternates").write_bytes(os.fsencode(repository.objects()) + b"\n")
            (own / "HEAD").write_text(f"{head}\n")

    def _apply(self, changes: Changes) -> None:
        # Deletions come first, since a file may take the place of a folder or a link.
        for name, file in sorted(changes.items(), key=lambda change: change[1] is not None):
            path = self.build.folder / name
            if not path.parent.resolve().is_relative_to(self.build.folder):
                continue
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            with suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()
            # Bytecode is checked by size and second only, and two versions can agree in both.
            shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
            if file is None:
                with suppress(OSError):
                    os.removedirs(path.parent)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.mode == LINK:
                path.symlink_to(self._link_target(self.build.home / name, os.fsdecode(file.content)))
            else:
                path.write_bytes(file.content)
                path.chmod(0o755 if file.mode == EXECUTABLE else 0o644)


def is_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def walk(home: Path, skipped: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Yield a project's files and folders, parents first, without caches or the inside of an environment."""
    for folder, folders, files in os.walk(home):
        folders[:] = [name for name in folders if name not in _NOT_COPIED and name not in skipped]
        yield from (Path(folder, name) for name in (*folders, *files) if name not in _NOT_COPIED)
        folders[:] = [name for name in folders if not is_environment(Path(folder, name))]
