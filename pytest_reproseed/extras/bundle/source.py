"""Take a project's files as they are now, without its secrets and without what git would ignore."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from pathspec import GitIgnoreSpec

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.format import CARD, MB, SourceFile, is_bundle, objection_to
from pytest_reproseed.extras.bundle.snapshot import repository_of
from pytest_reproseed.git import try_git
from pytest_reproseed.scrub.redaction import redact_code
from pytest_reproseed.scrub.secret_names import is_secret_path
from pytest_reproseed.scrub.secret_values import learn_secret, notice_dotenv, notice_literals

LOOKS_SECRET = "looks secret"
BINARY_SECRET = "binary, and holds a secret"
_FILE_BYTES = 25 * MB
_MOST_BYTES = 250 * MB
_MOST_FILES = 50_000


@dataclass
class ProjectSource:
    files: dict[str, SourceFile] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """It gives the reason for each path."""
    redacted: list[str] = field(default_factory=list)
    asked_for: list[str] = field(default_factory=list)
    """They look secret or hold a secret, and are stored as they are because the user named them."""


def root_for(folder: Path, given: str | None) -> Path:
    """Choose the project's root: the folder that the user gave, else the checkout, else `folder` itself."""
    if given is None:
        return repository_of(folder) or folder
    root = Path(given).resolve()
    if not (root.is_dir() and folder.is_relative_to(root)):
        raise ReproseedError(
            f"--source {given} must be a folder that holds {folder}, where the command runs."
        )
    return root


def take_source(root: Path, *, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> ProjectSource:
    """Read the project's files. Patterns are as in .gitignore, and `include` adds files that git ignores.

    A file whose very path is in `include`, such as a test's made-up key, is stored as it is.
    """
    root = root.resolve()
    wanted, unwanted = _patterns(include), _patterns(exclude)
    names: dict[str, None] = {}
    for listed in (
        _project_files(root),
        filter(wanted.match_file, walk_project(root, ignoring=False)) if include else (),
    ):
        for name in listed:
            if not unwanted.match_file(name):
                names[name] = None
            if len(names) > _MOST_FILES:
                raise _too_much(root, f"{_MOST_FILES:,} files")
    source = ProjectSource()
    origins = _origins(root, sorted(names), source.left_out)
    named = dict.fromkeys(pattern.removeprefix("./").removeprefix("/") for pattern in include)
    for name in named:
        if source.left_out.get(name) == LOOKS_SECRET and os.path.isfile(root / name):
            del source.left_out[name]
            source.asked_for.append(name)
            origins[name] = name
    if sum(os.path.getsize(root / origin) for origin in origins.values()) > _MOST_BYTES:
        raise _too_much(root, f"{_MOST_BYTES // MB} MB")
    _notice_dotenv_files(root, names, source.asked_for)
    notice_secrets(
        {name: _read_bytes(root / origin) for name, origin in origins.items() if name not in named}
    )
    for name, origin in origins.items():
        add_file(source, name, root / origin)
        if name in named and (name in source.redacted or source.left_out.get(name) == BINARY_SECRET):
            source.redacted = [other for other in source.redacted if other != name]
            source.left_out.pop(name, None)
            source.asked_for.append(name)
            add_file(source, name, root / origin)
    return source


def add_file(source: ProjectSource, name: str, path: Path) -> None:
    try:
        content, mode = path.read_bytes(), path.stat().st_mode
    except OSError as error:
        source.left_out[name] = f"cannot be read ({error.strerror})"
        return
    redacted = content if name in source.asked_for else without_secrets(content, name)
    if redacted is None:
        source.left_out[name] = BINARY_SECRET
        return
    if redacted != content and name not in source.redacted:
        source.redacted.append(name)
    source.files[name] = SourceFile(redacted, bool(mode & 0o100))


def notice_secrets(files: Mapping[str, bytes]) -> None:
    """Call this before any file is masked, since one may repeat a password that only another one names."""
    texts = {
        path: content.decode(errors="replace") for path, content in files.items() if b"\0" not in content
    }
    for path in filter(is_secret_path, texts):
        if ".env" in Path(path).name:
            notice_dotenv(texts[path])
    for word in {word for path, text in texts.items() for word in notice_literals(text, path)}:
        # The password of a development database is often the name of the project or of a library.
        as_name = re.compile(rf"(?<![\w\"']){re.escape(word)}(?![\w\"'])")
        others = (
            redact_code(text, path) for path, text in texts.items() if word in text and path[-3:] != ".md"
        )
        if not any(map(as_name.search, chain(files, others))):
            learn_secret(word)


def without_secrets(content: bytes, path: str = "") -> bytes | None:
    """Mask the secrets in a file. Return None for a binary one that holds any, which a mask would corrupt."""
    text = content.decode(errors="surrogateescape")
    redacted: bytes = redact_code(text, path).encode(errors="surrogateescape")
    return None if redacted != content and b"\0" in content else redacted


def _read_bytes(path: Path) -> bytes:
    """Read a file if that is possible. One that cannot be read is reported when it is added."""
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _notice_dotenv_files(root: Path, names: Iterable[str], stored: Collection[str]) -> None:
    """Learn the values in .env files, which stay out, but which the project may load and print."""
    for folder in {Path(), *(folder for name in names for folder in Path(name).parents)}:
        for path in (root / folder).glob("*.env*"):
            name = path.relative_to(root).as_posix()
            if is_secret_path(name) and name not in stored and os.path.isfile(path):
                with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
                    notice_dotenv(file.read(MB))


def _patterns(patterns: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in patterns)
    except Exception as error:
        raise ReproseedError(f"{error}. Write patterns as in .gitignore.") from None


def _too_much(root: Path, amount: str) -> ReproseedError:
    return ReproseedError(
        f"{root} holds more than {amount}, which is too much for a bundle. "
        "Name a smaller folder with --source, or leave some out with --exclude."
    )


def _origins(root: Path, names: list[str], left_out: dict[str, str]) -> dict[str, str]:
    """Map each file to store to the one to read. A bundle has no links, so a link becomes a copy."""
    origins, links = {}, []
    for name in names:
        path = root / name
        if objection_to(name) or redact_code(name) != name:
            left_out[ascii(redact_code(name))[1:-1]] = "its name is not portable"
        elif is_secret_path(name):
            left_out[name] = LOOKS_SECRET
        elif os.path.realpath(path) != str(path):
            links.append(name)
        elif not os.path.isfile(path):
            left_out[name] = "not an ordinary file"
        elif name.endswith(".zip") and is_bundle(path):
            continue
        elif os.path.getsize(path) > _FILE_BYTES:
            left_out[name] = f"larger than {_FILE_BYTES // MB} MB"
        else:
            origins[name] = name
    stored = list(origins)
    for name in links:
        target = Path(os.path.relpath(os.path.realpath(root / name), root)).as_posix()
        copies = {name + file[len(target) :]: file for file in stored if f"{file}/".startswith(f"{target}/")}
        origins |= copies
        if not copies:
            left_out[name] = "a link to something that is not stored"
    return origins


# Made by tools, and made again where they are needed.
_GENERATED = frozenset({
    ".git", ".hg", ".svn", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache",
    ".hypothesis", ".tox", ".nox", ".venv", ".DS_Store",
})  # fmt: skip
_RUNS = ".reproseed/runs"


def _project_files(root: Path) -> Iterator[str]:
    """List the paths from the root. A link is listed and not followed."""
    repository = repository_of(root)
    return _from_git(repository, root) if repository else walk_project(root, ignoring=True)


def walk_project(root: Path, *, ignoring: bool) -> Iterator[str]:
    """List a project's files without running a program, which is safe in a stranger's folder."""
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
            if entry.name in _GENERATED or next(
                (ignored for ignored in verdicts if ignored is not None), False
            ):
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
    """Tell whether a folder is a Python environment, a bundle, or our own runs."""
    marks = ("pyvenv.cfg", "conda-meta")
    return (
        any(os.path.exists(folder / mark) for mark in marks)
        or (os.path.exists(folder / CARD) and is_bundle(folder))
        or folder.as_posix().endswith(f"/{_RUNS}")
    )


def _from_git(repository: Path, root: Path) -> Iterator[str]:
    listed = try_git(repository, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
    if listed is None:
        yield from walk_project(root, ignoring=True)
        return
    prefix = "" if root == repository else f"{root.relative_to(repository).as_posix()}/"
    foreign: dict[Path, bool] = {}
    is_tracked = {entry[2:]: entry[0] != "?" for entry in listed.split("\0") if entry}
    for full in (file for file in is_tracked if file.startswith(prefix)):
        name = Path(full.removeprefix(prefix))
        folders = list(name.parents)[:-1]
        foreign |= {folder: _is_foreign(root / folder) for folder in folders if folder not in foreign}
        if not is_tracked[full] and (_GENERATED.intersection(name.parts) or any(map(foreign.get, folders))):
            continue
        path = root / name
        if path.is_dir() and not path.is_symlink():
            # A submodule, which is empty until it is checked out.
            inner = _from_git(path, path) if (path / ".git").exists() else ()
            yield from (f"{name.as_posix()}/{file}" for file in inner)
        elif os.path.lexists(path):
            yield name.as_posix()
