"""The files that an agent starts from: a commit, and whatever is not committed."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_reproseed.agent.git import ask, listed, top_of
from pytest_reproseed.agent.model import FileKind, Start, StartFile
from pytest_reproseed.agent.recording import digest
from pytest_reproseed.agent.scrubbing import Places, learn_secret_file, without_secrets
from pytest_reproseed.agent.store import OURS, SAVED
from pytest_reproseed.evidence.secret_files import is_secret_path
from pytest_reproseed.runtime.errors import ReproseedError

_MIB = 2**20
_LARGEST_FILE, _LARGEST_STATE = 5 * _MIB, 100 * _MIB


@dataclass
class Tree:
    """All that is needed, beside the repository, to lay the files out again."""

    start: Start
    contents: dict[str, bytes] = field(default_factory=dict)
    """By SHA-256."""
    warnings: list[str] = field(default_factory=list)


def capture(root: Path, *, stored: bool = True) -> Tree:
    """A tree that will not be stored need not be small."""
    whole = top_of(root) == root
    commit = ask(root, "rev-parse", "--verify", "--quiet", "HEAD") if whole else None
    tree = Tree(Start(commit=commit, branch=ask(root, "symbolic-ref", "--short", "--quiet", "HEAD")))
    differing = ("diff", "--name-only", "--no-renames", "--ignore-submodules")
    staged = set(listed(root, *differing, "--cached") if commit else listed(root, "ls-files"))
    changed = set(listed(root, *differing, "HEAD", "--")) if commit else set()
    untracked = listed(root, "ls-files", "--others", "--exclude-standard")
    ignored = listed(root, "ls-files", "--others", "--exclude-standard", "--ignored", "--directory")
    secret = [name for name in {*listed(root, "ls-files"), *untracked, *ignored} if is_secret_path(name)]
    for name in secret:
        _learn_from(root / name)
    for name in sorted({*staged, *changed, *untracked, *set(secret).intersection(ignored)}):
        # A name that ends in a slash is another repository, or a folder that is ignored as a whole.
        if (
            not name.endswith("/")
            and OURS not in name.split("/")
            and (file := _file(root, name, tree, stored))
        ):
            tree.start.files.append(file.model_copy(update={"staged": name in staged}))
        if stored and sum(map(len, tree.contents.values())) > _LARGEST_STATE:
            raise ReproseedError(
                f"The uncommitted files in {root} come to over {_LARGEST_STATE // _MIB} MiB by {name}. "
                "Commit them, or add them to .gitignore."
            )
    return tree


def _learn_from(path: Path) -> None:
    for file in list(path.iterdir())[:100] if path.is_dir() else [path]:
        with suppress(OSError):
            if file.is_file() and file.stat().st_size < _MIB:
                learn_secret_file(file.read_text(encoding="utf-8-sig", errors="replace"))


def _file(root: Path, name: str, tree: Tree, stored: bool) -> StartFile | None:
    path = root / name
    try:
        facts = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return StartFile(path=name, kind=FileKind.DELETED)
    if stat.S_ISDIR(facts.st_mode):
        return None if (path / ".git").exists() else StartFile(path=name, kind=FileKind.DELETED)
    withheld = StartFile(path=name, kind=FileKind.WITHHELD)
    if is_secret_path(name) or SAVED in name.split("/")[:-2]:
        return withheld
    if stat.S_ISLNK(facts.st_mode):
        # A link into the checkout would let a replay write there.
        kind, given = FileKind.LINK, os.fsencode(Places.here(root).hide(os.readlink(path)))
    elif (
        not stat.S_ISREG(facts.st_mode)
        or not os.access(path, os.R_OK)
        or (stored and facts.st_size > _LARGEST_FILE)
    ):
        tree.warnings.append(f"{name} is too large or cannot be read. A replay has it empty.")
        return withheld
    else:
        kind, given = FileKind.EXECUTABLE if facts.st_mode & 0o100 else FileKind.FILE, path.read_bytes()
    content = without_secrets(given.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if content != given:
        tree.warnings.append(f"{name} holds a secret. A replay has it redacted.")
    tree.contents[sha256 := digest(content)] = content
    return StartFile(path=name, kind=kind, sha256=sha256)
