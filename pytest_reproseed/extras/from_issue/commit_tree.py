"""Read a commit's files from git's objects, and find the project's code and tests among them.

Each object is checked against its id. Nothing is checked out, so no hook or filter runs, and no attribute
changes a byte.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from itertools import count
from pathlib import Path, PurePosixPath

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.sandbox.contents import write_file, write_link
from pytest_reproseed.git import GitError, git, start_git
from pytest_reproseed.report.summary import printable
from pytest_reproseed.scrub.redaction import redact


class Mode(str, Enum):
    FILE = "100644"
    EXECUTABLE = "100755"
    LINK = "120000"
    SUBMODULE = "160000"


@dataclass(frozen=True)
class TreeEntry:
    mode: Mode
    id: str
    content: bytes | None
    """It is None for a submodule, and for a file that a bundle left out."""


@dataclass(frozen=True)
class CommitTree:
    commit: str
    id: str
    entries: Mapping[str, TreeEntry]


def object_id(kind: str, content: bytes, like: str) -> str:
    """Hash an object as git does. `like` is any id of the repository, which tells SHA-1 from SHA-256."""
    hashed = b"%s %d\0%s" % (kind.encode(), len(content), content)
    return hashlib.new("sha1" if len(like) == 40 else "sha256", hashed).hexdigest()


def tree_id(entries: Mapping[str, TreeEntry], like: str) -> str:
    """Compute the id of the tree that has exactly these entries."""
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


def lay_out(entries: Mapping[str, TreeEntry], folder: Path) -> None:
    for path, entry in entries.items():
        if entry.content is None:
            continue
        if entry.mode is Mode.LINK:
            write_link(folder, path, entry.content)
        else:
            write_file(folder, path, entry.content, 0o755 if entry.mode is Mode.EXECUTABLE else 0o644)


_COMMIT_BYTES = 250_000_000
_MOST_ENTRIES = 50_000
_FETCH_SECONDS = 900
# A partial clone fetches what it lacks, with programs that its own settings name.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


class Clone:
    def __init__(self, folder: Path, remote: str | None = None) -> None:
        """With a remote, the folder is empty, and commits are fetched into it when they are asked for."""
        self._folder = folder
        self._remote = remote
        self._name = str(redact(remote or str(folder)))
        self._env = {"GIT_NO_REPLACE_OBJECTS": "1", **({} if remote else _OFFLINE)}
        if remote:
            self._git("init", "--bare", "--quiet", "--template=")
            return
        if not folder.is_dir():
            raise ReproseedError(f"--repo {folder} is not a folder. Give the path of a git clone.")
        try:
            prefix = self._git("rev-parse", "--show-prefix")
        except GitError as error:
            raise ReproseedError(
                f"--repo {folder} is not a git clone that can be read: {_said(error)}"
            ) from None
        if prefix:
            raise ReproseedError(f"--repo {folder} lies inside a git clone. Give the clone's top folder.")

    def tree(self, revision: str) -> CommitTree:
        commit = self._pin(revision)
        with start_git(
            self._folder, "cat-file", "--batch", env=self._env, stderr=subprocess.DEVNULL
        ) as batch:
            try:
                objects = _Objects(batch, f"{self._name} at {commit[:12]}")
                root = objects.read("commit", commit)[5 : 5 + len(commit)].decode()
                entries = dict(objects.below(root))
            finally:
                batch.kill()
        if tree_id(entries, root) != root:
            raise ReproseedError(
                f"{self._name}: the files of {commit} do not make up its tree. Run `git fsck`."
            )
        return CommitTree(commit, root, entries)

    def _pin(self, revision: str) -> str:
        if not revision or revision.startswith(("-", "+")) or re.search(r"[\s:*]", revision):
            raise ReproseedError(f"{revision!r} is not a revision. Give a commit, a tag or a branch.")
        name = self._fetch(revision) if self._remote else revision
        try:
            return self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        except GitError:
            raise ReproseedError(
                f"{self._name} has no commit {revision!r}. Give a commit, a tag or a branch of it."
            ) from None

    def _fetch(self, revision: str) -> str:
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
        with suppress(GitError):
            self._git(*fetch, "--depth=1", "--", str(self._remote), revision)
            return "FETCH_HEAD"
        # A short id, or one like v2^, can only be found in the history.
        deepen = ["--unshallow"] if (self._folder / "shallow").exists() else []
        wanted = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/default")
        try:
            self._git(*fetch, *deepen, "--", str(self._remote), *wanted)
            self._git("update-ref", "--no-deref", "HEAD", "refs/default")
        except GitError as error:
            raise ReproseedError(
                f"{self._name} cannot be fetched: {_said(error)}\nClone it, and pass --repo PATH."
            ) from None
        return revision

    def _git(self, *words: str) -> str:
        return os.fsdecode(git(self._folder, *words, env=self._env, seconds=_FETCH_SECONDS)).strip()


def _said(error: GitError) -> str:
    return printable(redact(error.said.partition("\n")[0])[:300])


class _Objects:
    def __init__(self, batch: "subprocess.Popen[bytes]", place: str) -> None:
        assert batch.stdin and batch.stdout
        self._ask, self._answer = batch.stdin, batch.stdout
        self._place = place
        self._bytes = self._entries = 0

    def read(self, kind: str, identity: str) -> bytes:
        with suppress(OSError):
            os.write(self._ask.fileno(), f"{identity}\n".encode())
        head = self._answer.readline().split()
        if len(head) != 3:
            raise ReproseedError(
                f"{self._place} lacks the object {identity}. Use a full clone, not a partial one."
            )
        self._bytes += int(head[2])
        if self._bytes > _COMMIT_BYTES:
            raise ReproseedError(
                f"{self._place} is over {_COMMIT_BYTES // 10**6} MB, which is too much for a bundle."
            )
        content = self._answer.read(int(head[2]) + 1)[:-1]
        if object_id(kind, content, identity) != identity:
            raise ReproseedError(
                f"{self._place}: the object {identity} does not match its id. Clone it again."
            )
        return content

    def below(self, root: str) -> Iterator[tuple[str, TreeEntry]]:
        line = re.compile(rb"(\d+) ([^\0]*)\0(.{%d})" % (len(root) // 2), re.DOTALL)
        folders = [("", root)]
        for prefix, identity in folders:
            for mode, name, raw in line.findall(self.read("tree", identity)):
                path, inner = prefix + os.fsdecode(name), raw.hex()
                self._entries += 1
                if self._entries > _MOST_ENTRIES:
                    raise ReproseedError(
                        f"{self._place} has over {_MOST_ENTRIES:,} files, too many for a bundle."
                    )
                known = mode == b"40000" or mode.decode() in list(Mode)
                if (
                    not known
                    or b"/" in name
                    or name.lower() in (b"", b".", b"..", b".git")
                    or len(path) > 1024
                ):
                    raise ReproseedError(f"{self._place} has an entry that git would refuse: {path[:200]!a}.")
                if mode == b"40000":
                    folders.append((f"{path}/", inner))
                elif (kind := Mode(mode.decode())) is Mode.SUBMODULE:
                    yield path, TreeEntry(kind, inner, None)
                else:
                    yield path, TreeEntry(kind, inner, self.read("blob", inner))


TEST_PATH = r"^(tests|test|testing)/reproseed/test_\w+\.py$"
_TEST_FOLDERS = ("tests", "test", "testing")


def place_for_test(number: int | None, trees: Sequence[CommitTree]) -> str:
    """Choose a path below the project's own tests, so that their fixtures apply, which no tree has."""
    paths = trees[0].entries
    folder = next(
        (name for name in _TEST_FOLDERS if any(path.startswith(f"{name}/") for path in paths)), None
    )
    folder = folder or next((name for name in _TEST_FOLDERS if name not in paths), "tests")
    # Two test modules of one name abort pytest's collection.
    taken = {PurePosixPath(path).name for tree in trees for path in tree.entries}
    stem = f"test_issue_{number}" if number else "test_reproduction"
    names = (f"{stem}.py" if attempt == 1 else f"{stem}_{attempt}.py" for attempt in count(1))
    return f"{folder}/reproseed/{next(name for name in names if name not in taken)}"


def is_test_file(path: str) -> bool:
    """Tell tests from code. A package may have a `testing` module, so that name counts only at the top."""
    parts = path.split("/")
    named = re.fullmatch(r"conftest\.py|test_.*\.py|.*_test\.py|tests\.py", parts[-1])
    return bool(named) or parts[0] in _TEST_FOLDERS or "tests" in parts[:-1]


def import_roots(paths: Collection[str]) -> list[str]:
    """Return the folders for PYTHONPATH, which comes before anything installed."""
    holding = {path.split("/")[0] for path in paths if path.endswith(".py")}
    return [name for name in ("src", "lib") if name in holding and f"{name}/__init__.py" not in paths] + ["."]


def importable_names(paths: Collection[str]) -> set[str]:
    """Return the top-level names under which this project's code could be imported, wherever it lies."""
    roots = import_roots(paths)
    names = set()
    for path in map(PurePosixPath, paths):
        if path.suffix != ".py" or is_test_file(str(path)):
            continue
        if path.name == "__init__.py" and not any(f"{up}/__init__.py" in paths for up in path.parents[1:]):
            names.add(path.parent.name)
        root = next(root for root in roots if path.is_relative_to(root))
        names.add(path.relative_to(root).parts[0].removesuffix(".py"))
        if path.parent.name == "src":
            names.add(path.stem)
    return names
