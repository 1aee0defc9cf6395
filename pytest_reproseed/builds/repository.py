"""Questions to the user's git repository. Nothing here writes to it, runs a hook or fetches."""

import io
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.git import GitError, git

LINK, EXECUTABLE, REGULAR, SUBMODULE = "120000", "100755", "100644", "160000"
# A partial clone would otherwise fetch the files that it lacks.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")
_MOST_ANCESTORS = 4096
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\n(?P<extensions>(ext-.*\n)*)oid sha256:(?P<id>[0-9a-f]{64})\nsize \d+\n"
)


@dataclass(frozen=True)
class File:
    content: bytes
    mode: str = REGULAR
    is_pointer: bool = False
    """It is in Git LFS, and this clone has only the pointer to its content."""

    @classmethod
    def at(cls, path: Path) -> "File | None":
        if path.is_symlink():
            return cls(os.fsencode(os.readlink(path)), LINK)
        if not path.is_file():
            return None
        return cls(path.read_bytes(), EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR)


Changes = dict[str, File | None]
"""What turns the working tree into another version, by path from its top. None deletes a file."""


class Repository:
    def __init__(self, top: Path) -> None:
        self.top = top

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        real = folder.resolve()
        return next((cls(top) for top in (real, *real.parents) if (top / ".git").exists()), None)

    def commit(self, revision: str) -> str | None:
        """Return the full id of a revision, or None if this clone has no such commit."""
        return self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def require_commit(self, revision: str, option: str) -> str:
        if commit := self.commit(revision):
            return commit
        hint = " The clone is shallow: in CI, check out with `fetch-depth: 0`." if self.is_shallow() else ""
        raise ReproseedError(f"{option} names {revision!r}, which is not a commit in {self.top}.{hint}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self._ask("merge-base", "--is-ancestor", older, newer) is not None

    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def objects(self) -> Path:
        return self.top / os.fsdecode(self._git("rev-parse", "--git-path", "objects")).removesuffix("\n")

    def merge_base(self, commit: str) -> str | None:
        """Return where a commit left the default branch."""
        default = next(filter(None, map(self.commit, _DEFAULT_BRANCHES)), None)
        return self._ask("merge-base", commit, default) if default else None

    def first_parents(self, commit: str) -> list[str]:
        """Return a commit and its ancestors, the newest first."""
        return self._git("rev-list", "--first-parent", f"-n{_MOST_ANCESTORS}", commit).decode().split()

    def suspects(self, bad: str, good: list[str]) -> list[str]:
        """Return the commits that may be the first bad one, beginning with the one that tells most."""
        listing = self._git("rev-list", "--bisect-all", bad, *(f"^{commit}" for commit in good))
        return [line.split()[0].decode() for line in listing.splitlines()]

    def subject(self, commit: str) -> str:
        return (
            self._git("log", "-1", "--no-show-signature", "--format=%s", commit)
            .decode(errors="replace")
            .strip()
        )

    def files_of(self, commit: str) -> list[str]:
        """Return the files in which a commit differs from its first parent."""
        parent = self.commit(f"{commit}^")
        before, after = self._listing(parent), self._listing(commit)
        return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))

    def changes_to(self, commit: str | None) -> Changes:
        """Return the files in which a commit differs from the working tree, submodules included.

        Untracked files stay, as ignored ones do, except for Python modules: a framework would pick up a new
        migration or plugin that the commit knows nothing of.
        """
        theirs, head = self._listing(commit), self._listing(self.commit("HEAD"))
        edited, untracked = self._status()
        differing = {path for path in theirs.keys() | head.keys() if theirs.get(path) != head.get(path)}
        differing |= edited | {path for path in untracked if path.endswith(".py")}
        submodules = {path: id_ for path, (mode, id_) in theirs.items() if mode == SUBMODULE}
        changes: Changes = dict.fromkeys(
            path for path in differing - theirs.keys() if not (self.top / path / ".git").exists()
        )
        wanted = sorted(differing & (theirs.keys() - submodules.keys()))
        for path, content in zip(wanted, self._blobs([theirs[path][1] for path in wanted]), strict=True):
            changes[path] = self._file(content, theirs[path][0])
        for path, id_ in submodules.items():
            if (self.top / path / ".git").exists():
                inner = Repository(self.top / path)
                inner.require_commit(id_, f"The submodule {path}")
                changes |= {f"{path}/{name}": file for name, file in inner.changes_to(id_).items()}
        return changes

    def uncommitted(self) -> set[str]:
        """Return the paths that differ from HEAD, without the ignored ones."""
        return {*self.changes_to(self.commit("HEAD")), *self._status()[1]}

    def _status(self) -> tuple[set[str], set[str]]:
        """Return the tracked paths that were edited, and the untracked ones."""
        listing = self._git(
            "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all"
        )
        entries = [os.fsdecode(entry) for entry in listing.split(b"\0") if entry]
        untracked = {entry[3:] for entry in entries if entry.startswith("??")}
        return {entry[3:] for entry in entries} - untracked, {path for path in untracked if path[-1] != "/"}

    def _listing(self, commit: str | None) -> dict[str, tuple[str, str]]:
        """Return the mode and the object id of each path."""
        listing = {}
        for entry in self._git("ls-tree", "-r", "-z", commit).split(b"\0")[:-1] if commit else ():
            facts, _, path = entry.partition(b"\t")
            mode, _, id_ = facts.decode().split()
            listing[os.fsdecode(path)] = (mode, id_)
        return listing

    def _blobs(self, ids: list[str]) -> list[bytes]:
        replies = io.BytesIO(
            self._git("cat-file", "--batch", stdin="".join(f"{id_}\n" for id_ in ids).encode())
        )
        blobs = []
        for _ in ids:
            size = replies.readline().split()[-1]
            if not size.isdigit():
                raise ReproseedError("This partial clone lacks some of that revision's files.")
            blobs.append(replies.read(int(size) + 1)[:-1])
        return blobs

    def _file(self, blob: bytes, mode: str) -> File:
        """Take what Git LFS keeps from its local store. Its filter might fetch, and so is not run."""
        if not (pointer := _LFS_POINTER.fullmatch(blob)):
            return File(blob, mode)
        id_ = pointer["id"].decode()
        with suppress(OSError):
            content = (self._lfs_store / id_[:2] / id_[2:4] / id_).read_bytes()
            # What an extension has stored, only that extension can read.
            if sha256(content).hexdigest() == id_ and not pointer["extensions"]:
                return File(content, mode)
        return File(blob, mode, is_pointer=True)

    @cached_property
    def _lfs_store(self) -> Path:
        common = os.fsdecode(self._git("rev-parse", "--git-common-dir")).removesuffix("\n")
        return self.top / common / (self._ask("config", "lfs.storage") or "lfs") / "objects"

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        # A container's root, working in a checkout that another user owns, is refused without this.
        trusted = ("-c", f"safe.directory={self.top.as_posix()}")
        return git(self.top, *trusted, *arguments, stdin=stdin, env=_OFFLINE)

    def _ask(self, *arguments: str) -> str | None:
        try:
            return self._git(*arguments).decode().strip()
        except GitError:
            return None
