"""Read a commit from git's objects, checking each against its id.

Nothing is checked out, so no hook or filter runs, and no attribute changes a byte.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.text import printable
from pytest_reproseed.extras.from_issue.tree import Entry, Mode, Tree, object_id, tree_id
from pytest_reproseed.git import GitError, git, start_git
from pytest_reproseed.scrub.redaction import redact

_MOST_BYTES = 250_000_000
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

    def tree(self, revision: str) -> Tree:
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
        return Tree(commit, root, entries)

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
        if self._bytes > _MOST_BYTES:
            raise ReproseedError(
                f"{self._place} is over {_MOST_BYTES // 10**6} MB, which is too much for a bundle."
            )
        content = self._answer.read(int(head[2]) + 1)[:-1]
        if object_id(kind, content, identity) != identity:
            raise ReproseedError(
                f"{self._place}: the object {identity} does not match its id. Clone it again."
            )
        return content

    def below(self, root: str) -> Iterator[tuple[str, Entry]]:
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
                    yield path, Entry(kind, inner, None)
                else:
                    yield path, Entry(kind, inner, self.read("blob", inner))
