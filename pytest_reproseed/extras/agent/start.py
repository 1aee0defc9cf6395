"""The files that an agent starts from: a commit, and whatever is not committed."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model import FileKind, Start, StartFile
from pytest_reproseed.extras.agent.places import Places
from pytest_reproseed.extras.agent.recording import digest
from pytest_reproseed.extras.agent.scrubbing import learn_secret_file, without_secrets
from pytest_reproseed.extras.agent.store import OURS, SAVED
from pytest_reproseed.extras.bundle.source import notice_secrets
from pytest_reproseed.git import ask, listed, top_of
from pytest_reproseed.scrub.redaction import find_secrets
from pytest_reproseed.scrub.secret_names import is_secret_path

_MIB = 2**20
_LARGEST_FILE, _LARGEST_STATE = 5 * _MIB, 100 * _MIB
_IF_MADE_UP = "If it is made up, end its line with the comment `pragma: allowlist secret`."


@dataclass
class Tree:
    """All that is needed, beside the repository, to lay the files out again."""

    start: Start
    contents: dict[str, bytes] = field(default_factory=dict)
    """By SHA-256."""
    warnings: list[str] = field(default_factory=list)


def capture(root: Path, *, stored: bool = True) -> Tree:
    """A tree that will not be stored keeps what is large, and the secrets that git tracks."""
    whole = top_of(root) == root
    commit = ask(root, "rev-parse", "--verify", "--quiet", "HEAD") if whole else None
    tree = Tree(Start(commit=commit, branch=ask(root, "symbolic-ref", "--short", "--quiet", "HEAD")))
    tracked = set(listed(root, "ls-files"))
    differing = ("diff", "--name-only", "--no-renames", "--ignore-submodules")
    staged = set(listed(root, *differing, "--cached")) if commit else tracked
    changed = staged | set(listed(root, *differing, "HEAD", "--") if commit else ())
    untracked = set(listed(root, "ls-files", "--others", "--exclude-standard"))
    secret = learn_secret_files(root)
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
                f"The uncommitted files in {root} come to over {_LARGEST_STATE // _MIB} MiB by {name}. "
                "Commit them, or add them to .gitignore."
            )
    return tree


def learn_secret_files(root: Path) -> set[str]:
    """From now on their values are hidden wherever they stand. Returns their names."""
    others = ("ls-files", "--others", "--exclude-standard")
    names = listed(root, *others, "--cached") + listed(root, *others, "--ignored", "--directory")
    secret = set(filter(is_secret_path, names))
    for name in secret:
        _learn_from(root / name)
    return secret


def is_text(name: str) -> bool:
    """A file's name can be any bytes."""
    return name.encode(errors="replace").decode() == name


def _learn_from(path: Path) -> None:
    with suppress(OSError):
        for file in list(path.iterdir())[:100] if path.is_dir() else [path]:
            if file.is_file() and file.stat().st_size < _MIB:
                learn_secret_file(file.read_text(encoding="utf-8-sig", errors="replace"))


def _small_content(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size < _MIB:
            return path.read_bytes()
    return b""


def _file(root: Path, name: str, tree: Tree, *, stored: bool, withheld: bool) -> StartFile | None:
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
        kind, content = FileKind.LINK, os.fsencode(Places.here(root).hide(os.readlink(path)))
    elif readable and not (stored and facts.st_size > _LARGEST_FILE):
        kind, content = FileKind.EXECUTABLE if facts.st_mode & 0o100 else FileKind.FILE, path.read_bytes()
    else:
        tree.warnings.append(f"{name} is too large or cannot be read. A replay lacks its content.")
        return StartFile(path=name, kind=FileKind.WITHHELD)
    text = content.decode(errors="surrogateescape")
    if stored and (redacted := without_secrets(text, name)) != text:
        content = redacted.encode(errors="surrogateescape")
        tree.warnings.append(f"{name} holds a secret. A replay has it redacted. {_IF_MADE_UP}")
    if stored and b"\0" not in content and (doubts := find_secrets(content.decode(errors="replace"))):
        tree.warnings.append(f"{name}:{doubts[0].line} may hold a secret, and is stored as it is.")
    tree.contents[sha256 := digest(content)] = content
    return StartFile(path=name, kind=kind, sha256=sha256)
