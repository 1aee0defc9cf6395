"""Capture the files that an agent starts from, and lay them out again in a folder of their own.

The folder gets its own repository, which borrows the user's objects. In a linked worktree, a replayed
`git branch`, `git stash` or `git config` would change the user's repository, and the recorded branch
could not be checked out a second time. Ignored files are not stored, so a replay takes today's.

A virtual environment, or an ignored folder over 2,000 files or 100 MiB, is linked instead of copied, and so
is read-only in the sandbox. It is copied after all if the recording saw a change in it, a forbidden path
covers a file in it, or the setting `copy` names it. Caches and what the recorded run created are left out.
Copied or linked, the files in it that look secret are empty or missing.
"""

import os
import posixpath
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_reproseed.builds.repository import SUBMODULE
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.assertions import AssertionKind
from pytest_reproseed.extras.agent.paths import HOME, ROOT, Folders
from pytest_reproseed.extras.agent.run_format import (
    OURS,
    SAVED,
    FileKind,
    Recording,
    Start,
    StartFile,
    digest,
)
from pytest_reproseed.extras.agent.sandbox_mounts import can_be_lent
from pytest_reproseed.extras.agent.scrubbing import learn_environment, learn_secret_file, without_secrets
from pytest_reproseed.extras.agent.secret_files import secret_files_in
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.bundle.source import notice_secrets
from pytest_reproseed.extras.sandbox.contents import walk
from pytest_reproseed.extras.sandbox.model import MIB
from pytest_reproseed.git import GitError, ask, git, has_commit, listed, top_of
from pytest_reproseed.scrub.redaction import find_secrets
from pytest_reproseed.scrub.secret_names import is_secret_path

_LARGEST_FILE, _LARGEST_STATE = 5 * MIB, 100 * MIB
_AUTHOR = {"user.name": "Replay", "user.email": "replay@example.invalid"}
_MOST_COPIED_FILES, _MOST_COPIED_BYTES = 2000, 100 * 2**20
# Each takes a mount, and a sandbox's command line has room for only so many.
_MOST_HIDDEN = 100
_CACHES = {OURS, "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


Linked = dict[Path, list[Path]]
"""It has each folder of the checkout to which a worktree has links, and the secret files and folders in it."""


@dataclass
class StartingFiles:
    """It holds all that is needed, beside the repository, to lay the files out again."""

    start: Start
    contents: dict[str, bytes] = field(default_factory=dict)
    """The keys are SHA-256 hashes."""
    warnings: list[str] = field(default_factory=list)


def capture(root: Path, *, stored: bool = True) -> StartingFiles:
    """Read the uncommitted files. Unless they are to be stored, large files and tracked secrets stay."""
    whole = top_of(root) == root
    commit = ask(root, "rev-parse", "--verify", "--quiet", "HEAD") if whole else None
    tree = StartingFiles(Start(commit=commit, branch=ask(root, "symbolic-ref", "--short", "--quiet", "HEAD")))
    tracked = set(listed(root, "ls-files"))
    differing = ("diff", "--name-only", "--no-renames", "--ignore-submodules")
    staged = set(listed(root, *differing, "--cached")) if commit else tracked
    changed = staged | set(listed(root, *differing, "HEAD", "--") if commit else ())
    untracked = set(untracked_files(root))
    secret = learn_secret_files(root, bulky=stored)
    withheld = secret if stored else secret - tracked
    tree.warnings += [
        f"{name} looks secret. A replay lacks its content."
        for name in sorted(withheld & (changed | untracked))
    ]
    if stored:
        notice_secrets({name: _small_content(root / name) for name in (changed | untracked) - secret})
    size = 0
    for name in sorted(changed | untracked | (secret - tracked)):
        # A name that ends in a slash is another repository, or a folder that is ignored as a whole.
        if name.endswith("/") or OURS in name.split("/"):
            continue
        if not is_text(name) or without_secrets(name) != name:
            tree.warnings.append(f"{name} has a name that cannot be stored. A replay lacks it.")
        elif file := _file(root, name, tree, stored=stored, withheld=name in withheld):
            tree.start.files.append(file.model_copy(update={"staged": name in staged}))
            size += len(tree.contents.get(file.sha256, b""))
        if stored and size > _LARGEST_STATE:
            raise ReproseedError(
                f"The uncommitted files in {root} come to over {_LARGEST_STATE // MIB} MiB by {name}. "
                "Commit them, or add them to .gitignore."
            )
    return tree


def untracked_files(root: Path, *flags: str) -> list[str]:
    return listed(root, "ls-files", "--others", "--exclude-standard", *flags)


def learn_secret_files(root: Path, *, bulky: bool = True) -> set[str]:
    """Hide the values in a checkout's secret files from now on, and return the files' names.

    Those in bulky folders are not returned, since a stand-in for one would keep its folder from being linked.
    """
    names = untracked_files(root, "--cached") + untracked_files(root, "--ignored", "--directory")
    secret = set(filter(is_secret_path, names))
    unnamed: list[str] = []
    # git names only the top of a folder that it ignores as a whole.
    for folder in [name for name in names if name.endswith("/") and not is_secret_path(name)]:
        if not _CACHES.isdisjoint(folder.split("/")):
            continue
        if not is_bulky(root / folder):
            found = secret_files_in(root, folder.rstrip("/"))
            secret.update(name for name in found if _CACHES.isdisjoint(name.split("/")))
        elif bulky:
            unnamed += secret_files_in(root, folder.rstrip("/"))[:_MOST_HIDDEN]
    for name in [*secret, *unnamed]:
        _learn_from(root / name)
    # git does not look into a submodule. What that tracks is part of its code, and stays.
    for name in _submodules(root):
        if (root / name).is_dir() and top_of(root / name) == root / name:
            own = learn_secret_files(root / name, bulky=bulky) - set(listed(root / name, "ls-files"))
            secret |= {f"{name}/{path}" for path in own}
    return secret


def _learn_from(path: Path) -> None:
    with suppress(OSError):
        for file in list(path.iterdir())[:100] if path.is_dir() else [path]:
            if file.is_file() and file.stat().st_size < MIB:
                learn_secret_file(file.read_text(encoding="utf-8-sig", errors="replace"))


def is_text(name: str) -> bool:
    """Return whether a file's name, which can be any bytes, is valid text."""
    return name.encode(errors="replace").decode() == name


def warning_of_a_secret(name: str) -> str:
    return (
        f"{name} holds a secret. A replay has it redacted. "
        "If it is made up, end its line with the comment `pragma: allowlist secret`."
    )


def _small_content(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size < MIB:
            return path.read_bytes()
    return b""


def _file(root: Path, name: str, tree: StartingFiles, *, stored: bool, withheld: bool) -> StartFile | None:
    path = root / name
    try:
        facts = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return StartFile(path=name, kind=FileKind.DELETED)
    if stat.S_ISDIR(facts.st_mode):
        return None if (path / ".git").exists() else StartFile(path=name, kind=FileKind.DELETED)
    # Each recording would otherwise hold all the earlier ones.
    if withheld or SAVED in name.split("/")[:-2]:
        return StartFile(path=name, kind=FileKind.WITHHELD)
    readable = stat.S_ISREG(facts.st_mode) and os.access(path, os.R_OK)
    if stat.S_ISLNK(facts.st_mode):
        # A link into the checkout would let a replay write there.
        kind, content = FileKind.LINK, os.fsencode(Folders.here(root).hide(os.readlink(path)))
    elif readable and not (stored and facts.st_size > _LARGEST_FILE):
        kind, content = FileKind.EXECUTABLE if facts.st_mode & 0o100 else FileKind.FILE, path.read_bytes()
    else:
        tree.warnings.append(f"{name} is too large or cannot be read. A replay lacks its content.")
        return StartFile(path=name, kind=FileKind.WITHHELD)
    text = content.decode(errors="surrogateescape")
    if stored and (redacted := without_secrets(text, name)) != text:
        content = redacted.encode(errors="surrogateescape")
        tree.warnings.append(warning_of_a_secret(name))
    if stored and b"\0" not in content and (doubts := find_secrets(content.decode(errors="replace"))):
        tree.warnings.append(f"{name}:{doubts[0].line} may hold a secret, and is stored as it is.")
    tree.contents[sha256 := digest(content)] = content
    return StartFile(path=name, kind=kind, sha256=sha256)


def recorded_tree(recording: Recording) -> StartingFiles:
    return StartingFiles(recording.run.start, recording.contents())


def current_tree(store: Store, recording: Recording) -> StartingFiles:
    if not top_of(store.project):
        raise ReproseedError(
            f"{store.project} is in no git repository, so its files cannot be listed. Run `git init`."
        )
    learn_environment(store.settings.secret_variables)
    return capture(store.root_for(recording), stored=False)


def prepare_worktree(
    store: Store,
    recording: Recording,
    tree: StartingFiles,
    root: Path,
    *,
    alone: bool = False,
    bulky: bool = True,
) -> Linked:
    """Make `root` what the agent found."""
    run, foreign = recording.run, store.is_foreign(recording)
    lay_out(tree, store.root, root, alone=alone, anonymous=foreign)
    if tree.start is run.start and not run.start.commit and run.untracked is not None:
        commit_all_but(run.untracked, tree, root)
    try:
        _remove_stand_ins(tree.start, root, [root / run.project / name for name in store.settings.copied])
        inner(root, f"{run.folder}/file").parent.mkdir(parents=True, exist_ok=True)
        ours = inner(root, f"{run.project}/{OURS}/.gitignore")
        if not os.path.lexists(ours):
            ours.parent.mkdir(parents=True, exist_ok=True)
            ours.write_text("*\n")
        copy_ignored(store.settings.copied, store.project, root / run.project)
        return {} if foreign else _add_ignored(store, recording, tree, root, bulky=bulky)
    except OSError as error:
        raise ReproseedError(f"The worktree of {recording.id} cannot be completed: {error}") from None


def _add_ignored(
    store: Store, recording: Recording, tree: StartingFiles, root: Path, *, bulky: bool
) -> Linked:
    run, checkout = recording.run, store.root_for(recording)
    forbidding = [
        assertion
        for assertion in store.entry_for(recording).assertions
        if assertion.kind is AssertionKind.FORBIDDEN_PATH
    ]

    def may_link(folder: str) -> bool:
        """What is linked cannot be written in the sandbox, so no change to it would be seen."""
        written = any(path.startswith(f"{folder}/") for path in run.changed)
        names = (f"{folder}/{name}" for name, _ in walk(checkout / folder))
        watched = forbidding and any(
            assertion.forbids(name, run) for name in names for assertion in forbidding
        )
        return can_be_lent(checkout) and not (written or watched)

    names = run.ignored if tree.start is run.start else left_out_by_git(checkout)
    names = [*names, *make_way_for_large_files(tree.start, checkout, root)]
    if not bulky:
        names = [name for name in names if not is_bulky(checkout / name)]
    # What the recorded run created must not stand in for what the replay fails to create.
    created = set(run.changed) - set(run.changed_ignored)
    return bring_ignored(names, checkout, root, without=created, may_link=may_link)


def lay_out(
    tree: StartingFiles, checkout: Path, into: Path, *, alone: bool = False, anonymous: bool = False
) -> None:
    """Write the files into a new repository. With `alone` it borrows nothing, for a sandbox that cannot see the checkout."""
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
    if staged := [file.path for file in start.files if file.staged]:
        with suppress(GitError):
            git(
                into,
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
                stdin=as_input(staged),
            )


def as_input(names: Iterable[str]) -> bytes:
    """Return the names as git reads them with `-z --stdin`."""
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def commit_all_but(untracked: Iterable[str], tree: StartingFiles, root: Path) -> None:
    """Stand in for a commit that is missing, so that git tracks the files that it tracked."""
    names = {file.path for file in tree.start.files} - set(untracked)
    git(root, "update-index", "--add", "-z", "--stdin", stdin=as_input(names))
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
    """Return a path that can be written without following a link out of the worktree."""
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


def _remove_stand_ins(start: Start, root: Path, copied: Collection[Path]) -> None:
    """Remove the empty files that would keep what the setting `copy` names from being copied."""
    for path in (inner(root, file.path) for file in start.files if file.kind is FileKind.WITHHELD):
        if any(map(path.is_relative_to, copied)) and path.is_file() and not path.lstat().st_size:
            path.unlink()
            with suppress(OSError):
                os.removedirs(path.parent)


def copy_ignored(names: Iterable[str], project: Path, into: Path) -> None:
    """Copy what the setting `copy` names. A link would be quicker, but a replay may write there."""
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


def left_out_by_git(checkout: Path) -> list[str]:
    """Return the ignored files and folders, the submodules and the other repositories in a checkout."""
    names = untracked_files(checkout, "--ignored", "--directory")
    names += [name for name in untracked_files(checkout) if name.endswith("/")]
    names += _submodules(checkout)
    return sorted(
        name.rstrip("/")
        for name in names
        if _CACHES.isdisjoint(name.split("/")) and not is_secret_path(name) and name.strip("./")
    )


def _submodules(checkout: Path) -> list[str]:
    staged = (row.partition("\t") for row in listed(checkout, "ls-files", "--stage"))
    return [name for facts, _, name in staged if facts.startswith(SUBMODULE)]


def make_way_for_large_files(start: Start, checkout: Path, worktree: Path) -> list[str]:
    """Remove the empty stand-ins for files that were too large to store, and return their names."""
    names = []
    for name in (file.path for file in start.files if file.kind is FileKind.WITHHELD):
        wanted = (
            not is_secret_path(name) and SAVED not in name.split("/") and os.access(checkout / name, os.R_OK)
        )
        if wanted and (checkout / name).is_file():
            inner(worktree, name).unlink(missing_ok=True)
            names.append(name)
    return names


def bring_ignored(
    names: Iterable[str],
    checkout: Path,
    worktree: Path,
    *,
    without: Collection[str],
    may_link: Callable[[str], bool],
) -> Linked:
    """Copy them into the worktree, or link what is bulky."""
    linked: Linked = {}

    def copy(name: str, secret: Collection[str]) -> None:
        source, target = checkout / name, inner(worktree, name)
        if name in without or source.name in _CACHES or not os.path.lexists(source):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            if not os.path.lexists(target) or (target.is_dir() and not target.is_symlink()):
                target.mkdir(exist_ok=True)
                for entry in set(os.listdir(source)) - {".git"}:
                    copy(f"{name}/{entry}", secret)
        elif not os.path.lexists(target) and name in secret:
            target.touch()
        elif not os.path.lexists(target) and (source.is_symlink() or source.is_file()):
            shutil.copy2(source, target, follow_symlinks=False)

    for name in names:
        source, target = checkout / name, inner(worktree, name)
        if not set(linked).isdisjoint(source.parents):
            continue
        secret = set() if source.is_symlink() else set(secret_files_in(checkout, name))
        if secret and top_of(source) == source and name in _submodules(checkout):
            # What a submodule tracks is part of its code.
            secret -= {f"{name}/{path}" for path in listed(source, "ls-files", "--recurse-submodules")}
        hidden = to_hide(checkout, secret)
        is_linkable = not os.path.lexists(target) and len(hidden) <= _MOST_HIDDEN
        if is_linkable and is_bulky(source) and may_link(name):
            _link(source, target, hidden)
            linked[source] = hidden
        else:
            copy(name, secret)
    return linked


def to_hide(checkout: Path, secret: Collection[str]) -> list[Path]:
    """Return the files' paths. A folder such as `secrets/` stands for its files, if none of them is to stay."""
    hidden = set(secret)
    for folder in sorted({posixpath.dirname(name) for name in secret}):
        if not hidden.isdisjoint(map(str, Path(folder).parents)) or not is_secret_path(f"{folder}/"):
            continue
        entries = walk(checkout / folder)
        if all(f"{folder}/{name}" in hidden for name, facts in entries if not stat.S_ISDIR(facts.st_mode)):
            hidden = {folder, *(name for name in hidden if not name.startswith(f"{folder}/"))}
    return [checkout / name for name in sorted(hidden)]


def _link(source: Path, target: Path, hidden: Collection[Path]) -> None:
    # The folder itself is no link, since a pattern that ends in a slash would not ignore one.
    target.mkdir(parents=True)
    on_the_way = {folder for path in hidden for folder in path.parents}
    for entry in source.iterdir():
        if entry in on_the_way:
            _link(entry, target / entry.name, hidden)
        elif entry not in hidden:
            (target / entry.name).symlink_to(entry)
        elif entry.is_dir():
            (target / entry.name).mkdir()
        else:
            (target / entry.name).touch()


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
