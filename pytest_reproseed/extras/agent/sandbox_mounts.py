"""Find what the sandbox must read of this machine, so that the user's own run has the programs it had."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pytest_reproseed.extras.sandbox.host import is_shown
from pytest_reproseed.extras.sandbox.model import RESULTS, WORKSPACE

_THE_SANDBOXS_OWN = (WORKSPACE, RESULTS, "/sandbox", "/proc", "/dev", "/etc")
_MOST_LINKS = 10


def can_be_lent(path: Path) -> bool:
    """Return whether the sandbox has room for it at its own path."""
    return (
        path.is_absolute()
        and path != Path(path.root)
        and not any(map(path.is_relative_to, _THE_SANDBOXS_OWN))
    )


def programs_in(folders: Iterable[str], checkout: Path) -> list[Path]:
    """Return those folders of programs, and the installations that their programs belong to."""
    found: list[Path] = []
    for folder in (Path(os.path.normpath(name)) for name in dict.fromkeys(folders) if os.path.isabs(name)):
        found += installation_of(folder / "program", whole_folder=True)
        with suppress(OSError):
            for link in (
                () if is_shown(folder) and folder.parts[:3] != ("/", "usr", "local") else folder.iterdir()
            ):
                found += installation_of(link) if link.is_symlink() else ()
    private = (Path.home(), checkout, Path(tempfile.gettempdir()))
    return [path for path in found if not any(folder.is_relative_to(path) for folder in private)]


def installation_of(program: Path, *, whole_folder: bool = False) -> Iterator[Path]:
    """Yield what a program needs in order to start, for it and for each link on the way to it."""
    for _ in range(_MOST_LINKS):
        prefix = program.parent.parent
        if "node_modules" in program.parts:
            yield Path(*program.parts[: program.parts.index("node_modules") + 1])
        elif os.path.isfile(prefix / "pyvenv.cfg"):
            yield prefix
            with suppress(OSError):
                settings = (prefix / "pyvenv.cfg").read_text(encoding="utf-8", errors="replace")
                for folder in re.findall(r"(?m)^home *= *(/.*)", settings):
                    yield from _with_libraries(Path(folder))
        elif program.parent.name == "shims":
            yield prefix
        elif program.parent.name == "bin":
            yield from _with_libraries(program.parent)
        else:
            yield program.parent if whole_folder else program
        if not os.path.islink(program):
            return
        program = Path(os.path.normpath(program.parent / os.readlink(program)))


def _with_libraries(programs: Path) -> list[Path]:
    return [programs, *(programs.with_name(name) for name in ("lib", "lib64", "libexec"))]


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Return those that need a mount: they exist, the sandbox lacks them, and no other one holds them."""
    wanted = {
        path for path in set(paths) if can_be_lent(path) and not is_shown(path) and os.path.exists(path)
    }
    return sorted(path for path in wanted if wanted.isdisjoint(path.parents))


def link_into_home(paths: Iterable[Path], home: Path) -> None:
    """Make those that lie in the user's home appear at the same place in a replay's."""
    for path in sorted(paths):
        if Path.home() in path.parents:
            link = home / path.relative_to(Path.home())
            if not any(map(os.path.islink, [link, *link.parents[: len(link.parts) - len(home.parts)]])):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)


def mirror(worktree: Path, seen_as: Path, into: Path, kept_free: Iterable[Path]) -> None:
    """Fill a folder with links to the worktree's entries, to stand where the checkout is.

    Editable installs, linked packages and scripts name the checkout, and must find the worktree there.
    `kept_free` are relative paths on which something else is mounted.
    """
    below: dict[str, list[Path]] = {}
    for path in kept_free:
        below.setdefault(path.parts[0], []).append(Path(*path.parts[1:]))
    into.mkdir()
    into.chmod(0o755)
    for name in {*below, *(os.listdir(worktree) if worktree.is_dir() else ())}:
        if name not in below:
            (into / name).symlink_to(seen_as / name)
        elif Path() in below[name]:
            (into / name).mkdir()
        else:
            mirror(worktree / name, seen_as / name, into / name, below[name])
