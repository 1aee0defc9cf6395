"""Lay a starting state out in a folder of its own.

The folder gets its own repository, which borrows the user's objects. In a linked worktree, a replayed
`git branch`, `git stash` or `git config` would change the user's repository, and the recorded branch
could not be checked out a second time.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model import FileKind, StartFile
from pytest_reproseed.extras.agent.paths import HOME, ROOT
from pytest_reproseed.extras.agent.start import Tree
from pytest_reproseed.git import GitError, ask, git, has_commit

_AUTHOR = {"user.name": "Replay", "user.email": "replay@example.invalid"}


def lay_out(tree: Tree, checkout: Path, into: Path, *, alone: bool = False, anonymous: bool = False) -> None:
    """With `alone` it borrows nothing, for a sandbox that cannot see the checkout."""
    start = tree.start
    if start.commit and not has_commit(checkout, start.commit):
        raise ReproseedError(
            f"The run was recorded at commit {start.commit[:12]}, which {checkout} does not have. "
            "Fetch it (in CI, with the whole history), or replay on today's files with --current."
        )
    into.mkdir(parents=True, exist_ok=True)
    git(into, "init", "--quiet", "--template=", *["--object-format=sha256"] * (len(start.commit or "") == 64))
    git(into, "symbolic-ref", "HEAD", f"refs/heads/{start.branch or 'main'}")
    # A replay has no home with git's settings, and a replayed `git commit` needs an author.
    for key, stand_in in _AUTHOR.items():
        git(into, "config", key, (None if anonymous else ask(checkout, "config", key)) or stand_in)
    if start.commit:
        _borrow(checkout, into)
        git(into, "update-ref", *["--no-deref"] * (not start.branch), "HEAD", start.commit)
        git(into, "read-tree", "--reset", "-u", "HEAD")
        if alone:
            git(into, "repack", "-a", "-d", "--quiet")
            (into / ".git/objects/info/alternates").unlink()
    for file in sorted(start.files, key=lambda file: file.kind is not FileKind.DELETED):
        _put(file, tree.contents.get(file.sha256, b""), into)
    if staged := b"\0".join(os.fsencode(file.path) for file in start.files if file.staged):
        with suppress(GitError):
            git(into, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=staged + b"\0")


def commit_all_but(untracked: Iterable[str], tree: Tree, root: Path) -> None:
    """Stand in for a commit that is missing, so that git tracks the files that it tracked."""
    names = {file.path for file in tree.start.files} - set(untracked)
    git(
        root,
        "update-index",
        "--add",
        "-z",
        "--stdin",
        stdin=b"".join(os.fsencode(name) + b"\0" for name in names),
    )
    git(root, "commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message", "The recorded files")


def _borrow(checkout: Path, into: Path) -> None:
    common = (checkout / str(ask(checkout, "rev-parse", "--git-common-dir"))).resolve()
    (into / ".git/objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    (into / ".git/info").mkdir(exist_ok=True)
    for name in ("shallow", "info/exclude"):
        if (common / name).is_file():
            shutil.copyfile(common / name, into / ".git" / name)
    # The user's own patterns lie in their home, which a replay lacks.
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    with suppress(OSError), (into / ".git/info/exclude").open("ab") as patterns:
        patterns.write(
            b"\n" + Path(ask(checkout, "config", "--path", "core.excludesFile") or usual).read_bytes()
        )


def inner(root: Path, name: str) -> Path:
    """A path that can be written without following a link out of the worktree."""
    path = root / name
    if path.parent.resolve() != root.resolve() / Path(name).parent:
        raise ReproseedError(f"{name} lies behind a link, so it cannot be put into a worktree.")
    return path


def _put(file: StartFile, content: bytes, root: Path) -> None:
    path = inner(root, file.path)
    try:
        if file.kind is FileKind.WITHHELD and os.path.lexists(path):
            return
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink()
        if file.kind is FileKind.DELETED:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.kind is FileKind.LINK:
            way_up = os.path.relpath(root, path.parent)
            path.symlink_to(os.path.expanduser(os.fsdecode(content).replace(ROOT, way_up).replace(HOME, "~")))
        else:
            path.write_bytes(content)
            if file.kind is FileKind.EXECUTABLE:
                path.chmod(0o755)
    except (OSError, ValueError) as error:
        raise ReproseedError(f"{file.path} cannot be put into a worktree: {error}") from None


def copy_ignored(names: Iterable[str], project: Path, into: Path) -> None:
    """A copy, where a link would be quicker, because a replay may write there."""
    for name in names:
        source, target = project / name, inner(into, name)
        if not source.exists():
            raise ReproseedError(f"The setting `copy` names {source}, which does not exist. Create it first.")
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True)
            else:
                shutil.copy2(source, target)
