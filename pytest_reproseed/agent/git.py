"""Run git, whatever repository the environment points at."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pytest_reproseed.runtime.errors import ReproseedError

# A hook exports these, and they would send every command to the user's own repository.
_LOCATING = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
}
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LFS_SKIP_SMUDGE": "1", "GIT_TERMINAL_PROMPT": "0"}


class GitError(ReproseedError):
    pass


def unlocated(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _LOCATING}


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=unlocated(os.environ) | _QUIET,
            input=stdin,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise ReproseedError(f"git cannot be run: {error.strerror}. Install it.") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise GitError(f"git failed in {folder}: {said or ' '.join(arguments)}")
    return done.stdout


def ask(folder: Path, *arguments: str) -> str | None:
    """For a question that git answers with no by failing."""
    try:
        return os.fsdecode(git(folder, *arguments)).removesuffix("\n")
    except GitError:
        return None


def listed(folder: Path, command: str, *arguments: str) -> list[str]:
    return [os.fsdecode(name) for name in git(folder, command, "-z", *arguments).split(b"\0") if name]


def top_of(folder: Path) -> Path | None:
    top = ask(folder, "rev-parse", "--show-toplevel")
    return Path(top).resolve() if top else None


def has_commit(folder: Path, commit: str) -> bool:
    return ask(folder, "cat-file", "-e", f"{commit}^{{commit}}") is not None
