"""Read and write a folder in which untrusted code has run: no link is followed, no special file opened."""

import hashlib
import os
import stat
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_reproseed.extras.sandbox.model import MIB, SandboxError

_LARGEST_HASHED = 64 * MIB


def walk(root: Path, skipped: Collection[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Yield every entry by its path from the root, but nothing within a folder whose name is in `skipped`."""
    # Not recursive, since the depth is the command's choice.
    folders = [""]
    while folders:
        folder = folders.pop()
        with suppress(OSError), os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                yield folder + entry.name, status
                if stat.S_ISDIR(status.st_mode) and entry.name not in skipped:
                    folders.append(f"{folder}{entry.name}/")


def disk_usage(root: Path) -> int:
    # An empty file takes no block, but a flood of them fills a disk too.
    return sum(max(status.st_blocks * 512, 4096) for _, status in walk(root))


def unlock(root: Path) -> None:
    """Undo a `chmod 000`, which would hide files from us. Call it only while nothing runs."""
    root.chmod(0o755)
    for name, status in walk(root):
        needed = 0o700 if stat.S_ISDIR(status.st_mode) else 0o400 if stat.S_ISREG(status.st_mode) else 0
        if status.st_mode & needed != needed:
            os.chmod(root / name, stat.S_IMODE(status.st_mode) | needed)


@contextmanager
def _parent(root: Path, name: str, create: bool = False) -> Iterator[tuple[int, str]]:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise OSError("the path leaves the folder")
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in path.parts[:-1]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder, path.name
    finally:
        os.close(folder)


def read_file(root: Path, name: str, limit: int = 10 * MIB) -> bytes | None:
    """Read a file, or return None for anything but an ordinary file within the limit."""
    with suppress(OSError, ValueError), _parent(root, name) as (folder, last):
        status = os.stat(last, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISREG(status.st_mode) and status.st_size <= limit:
            with open(
                os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb"
            ) as file:
                return file.read(status.st_size)
    return None


@contextmanager
def _writing(root: Path, name: str) -> Iterator[tuple[int, str]]:
    try:
        with _parent(root, name, create=True) as place:
            yield place
    except (OSError, ValueError) as error:
        raise SandboxError(f"{name!r} cannot be written in the sandbox: {error}") from None


def write_file(root: Path, name: str, content: bytes, mode: int = 0o644) -> None:
    with _writing(root, name) as (folder, last):
        with suppress(FileNotFoundError):
            os.unlink(last, dir_fd=folder)
        with open(os.open(last, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
            file.write(content)


def write_link(root: Path, name: str, target: bytes) -> None:
    with _writing(root, name) as (folder, last):
        os.symlink(os.fsdecode(target), last, dir_fd=folder)


def inventory(root: Path) -> dict[str, str]:
    """Map each entry but folders to a text that changes when the entry does."""
    found = {}
    for name, status in walk(root):
        if stat.S_ISDIR(status.st_mode):
            continue
        if stat.S_ISLNK(status.st_mode):
            found[name] = f"link to {os.readlink(root / name)}"
            continue
        # A sparse file costs its maker nothing, and us the time to read its zeros.
        dense = status.st_size <= status.st_blocks * 512 + 65536
        content = read_file(root, name, _LARGEST_HASHED) if dense else None
        if content is None:
            found[name] = f"{status.st_mode:o} {status.st_size} {status.st_mtime_ns}"
        else:
            found[name] = f"{status.st_mode & 0o100:o} {hashlib.sha256(content).hexdigest()}"
    return found


@dataclass(frozen=True)
class Changes:
    """The names are the command's choice: escape them before showing them."""

    created: list[str]
    changed: list[str]
    deleted: list[str]

    @classmethod
    def between(cls, before: Mapping[str, Hashable], after: Mapping[str, Hashable]) -> "Changes":
        return cls(
            sorted(after.keys() - before.keys()),
            sorted(name for name in before.keys() & after.keys() if before[name] != after[name]),
            sorted(before.keys() - after.keys()),
        )
