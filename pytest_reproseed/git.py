"""Run git in a folder, whatever repository the environment points at."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pytest_reproseed.errors import ReproseedError

# A hook exports these, and they would send every command to the hook's repository.
_LOCATING = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
}
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LFS_SKIP_SMUDGE": "1", "GIT_TERMINAL_PROMPT": "0"}


class GitError(ReproseedError):
    def __init__(self, folder: Path, said: str) -> None:
        super().__init__(f"git failed in {folder}: {' '.join(said.split())}")
        self.said = said


def unlocated(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _LOCATING}


def start_git(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, stderr: int = subprocess.PIPE
) -> "subprocess.Popen[bytes]":
    """Start git with pipes to its input and output. `env` has further variables."""
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.Popen(
            command,
            cwd=folder,
            env={**unlocated(os.environ), **_QUIET, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
    except OSError as error:
        raise ReproseedError(f"git cannot be run: {error.strerror}. Install it.") from None


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> bytes:
    with start_git(folder, *arguments, env=env) as process:
        try:
            stdout, stderr = process.communicate(stdin, seconds)
        except subprocess.TimeoutExpired:
            raise GitError(folder, f"it took over {seconds} s") from None
        finally:
            process.kill()
    if process.returncode:
        raise GitError(folder, stderr.decode(errors="replace").strip() or " ".join(arguments))
    return stdout


def ask(folder: Path, *arguments: str) -> str | None:
    """Return git's answer, or None where it says no by failing."""
    try:
        return os.fsdecode(git(folder, *arguments)).removesuffix("\n")
    except GitError:
        return None


def try_git(root: Path, *arguments: str) -> str | None:
    """Ask the user's own checkout what we can do without. The answer is None if git is missing, too."""
    try:
        # A container's root, working in a checkout that another user owns, is refused without this.
        return ask(root, "-c", f"safe.directory={root.as_posix()}", *arguments)
    except ReproseedError:
        return None


def listed(folder: Path, command: str, *arguments: str) -> list[str]:
    return [os.fsdecode(name) for name in git(folder, command, "-z", *arguments).split(b"\0") if name]


def top_of(folder: Path) -> Path | None:
    top = ask(folder, "rev-parse", "--show-toplevel")
    return Path(top).resolve() if top else None


def nearest_git_root(folder: Path) -> Path | None:
    """Find the nearest folder that has a .git, without running git."""
    return next((place for place in (folder, *folder.parents) if os.path.exists(place / ".git")), None)


def has_commit(folder: Path, commit: str) -> bool:
    return ask(folder, "cat-file", "-e", f"{commit}^{{commit}}") is not None
