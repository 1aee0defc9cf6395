"""Describe the environment in which something happened, with no absolute path and no variable's value."""

import json
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Literal

from pydantic import Field

from pytest_reproseed.extras.bundle.format import Record, sha256
from pytest_reproseed.git import nearest_git_root, try_git
from pytest_reproseed.scrub.redaction import redact_code
from pytest_reproseed.scrub.secret_names import is_secret_path

LOCKFILES = {
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
    "yarn.lock": "yarn",
    "pnpm-lock.yaml": "pnpm",
    "bun.lock": "bun",
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "Pipfile.lock": "pipenv",
    "pdm.lock": "pdm",
    "pylock.toml": "pip",
    "requirements*.txt": "pip",
    "Cargo.lock": "cargo",
    "go.sum": "go",
}
_RUNTIMES = ("node", "npm", "go", "rustc")
# Asked for their version, these would otherwise download the one that the project names.
_NO_DOWNLOADS = {"GOTOOLCHAIN": "local", "COREPACK_ENABLE_NETWORK": "0", "RUSTUP_AUTO_INSTALL": "0"}
_MOST_NAMES = 500


class GitState(Record):
    root: str = Field(description="The name of the repository's folder.")
    commit: str | None
    branch: str | None
    dirty: bool
    changed: list[str] = Field(default=[])
    untracked: list[str] = Field(default=[], description="Without those that look secret.")
    diff_stat: str = ""


class Platform(Record):
    os: str
    arch: str
    release: str


class Tool(Record):
    name: str
    version: str | None = None
    model: str | None = None


class Snapshot(Record):
    format_version: Literal[1] = 1
    git: GitState | None = None
    platform: Platform
    runtimes: dict[str, str] = Field(default={})
    package_manager: Tool | None = None
    lockfiles: dict[str, str] = Field(default={}, description="SHA-256 by path from the root.")
    packages: dict[str, str] = Field(default={}, description="Of the Python under `runtimes`.")
    agent: Tool | None = None
    workdir: str = "."
    variables: list[str] = Field(default=[], description="Names only.")

    def lines(self) -> Iterator[str]:
        sections: dict[str, dict[str, str | None]] = {"Repository": {"git": "none"}}
        if state := self.git:
            sections["Repository"] = {
                "commit": state.commit or "none yet",
                "branch": state.branch or "detached",
                "dirty": f"yes: {len(state.changed)} changed, {len(state.untracked)} untracked"
                if state.dirty
                else "no",
            }
        sections["Repository"]["workdir"] = self.workdir
        manager = self.package_manager
        sections["Environment"] = {
            "platform": f"{self.platform.os}-{self.platform.arch} ({self.platform.release})",
            **self.runtimes,
            "package manager": f"{manager.name} {manager.version or '(not installed)'}" if manager else None,
            **{name: f"sha256:{digest}" for name, digest in self.lockfiles.items()},
            "variables": f"{len(self.variables)} names, and no values",
        }
        if self.agent:
            sections["Agent"] = {self.agent.name: self.agent.version or "unknown", "model": self.agent.model}
        for title, rows in sections.items():
            yield title
            yield from (f"  {name + ':':<18} {value}" for name, value in rows.items() if value)


def take_snapshot(folder: Path, root: Path | None = None) -> Snapshot:
    """Describe the environment of a folder. `root` is the project's, by default the repository's."""
    folder = folder.resolve()
    repository = repository_of(folder)
    root = root or repository or folder
    lockfiles = dict(_lockfiles(root, folder))
    manager = next(
        (tool for name in lockfiles for pattern, tool in LOCKFILES.items() if Path(name).match(pattern)), None
    )
    programs = list(dict.fromkeys([*_RUNTIMES, *filter(None, [manager])]))
    with ThreadPoolExecutor() as pool:
        versions = dict(zip(programs, pool.map(version_of, programs), strict=True))
    snapshot = Snapshot(
        git=_git_state(repository) if repository else None,
        platform=this_platform(),
        runtimes={"python": platform.python_version()}
        | {name: found for name in _RUNTIMES if (found := versions[name])},
        package_manager=Tool(name=manager, version=versions[manager]) if manager else None,
        lockfiles=lockfiles,
        packages=dict(
            sorted(
                (package.name, package.version)
                for package in metadata.distributions()
                if package.name and package.version
            )
        ),
        workdir=Path(os.path.relpath(folder, root)).as_posix(),
        variables=sorted(os.environ),
    )
    # Names that are not Unicode could not be written.
    text = json.dumps(snapshot.model_dump(), ensure_ascii=False).encode(errors="replace")
    return Snapshot.model_validate(redact_code(json.loads(text)))


def this_platform() -> Platform:
    return Platform(os=platform.system().lower(), arch=platform.machine(), release=platform.release())


def version_of(program: str) -> str | None:
    if not (path := shutil.which(program)):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(
            [path, "version" if program == "go" else "--version"],
            # Away from the project, whose settings can name a program of their own to run instead.
            cwd=Path.cwd().anchor,
            env=os.environ | _NO_DOWNLOADS,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
            check=True,
        ).stdout
        if found := re.search(rb"\d+(?:\.\d+)+", said):
            return found[0].decode()
    return None


def repository_of(folder: Path) -> Path | None:
    """Find the checkout that this folder is a part of. A folder that it ignores is not."""
    root = nearest_git_root(folder)
    if (
        root
        and root != folder
        and try_git(root, "check-ignore", "--", f"./{folder.relative_to(root).as_posix()}")
    ):
        return None
    return root


def _git_state(root: Path) -> GitState | None:
    status = try_git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if status is None:
        return None
    entries = [(entry[:2], entry[3:]) for entry in status.split("\0") if entry]
    return GitState(
        root=root.name,
        commit=try_git(root, "rev-parse", "--verify", "HEAD"),
        branch=try_git(root, "symbolic-ref", "--short", "HEAD"),
        dirty=bool(entries),
        changed=[name for mark, name in entries if mark != "??"][:_MOST_NAMES],
        untracked=[name for mark, name in entries if mark == "??" and not is_secret_path(name)][:_MOST_NAMES],
        diff_stat=(try_git(root, "diff", "--shortstat", "HEAD") or "").strip(),
    )


def _lockfiles(root: Path, folder: Path) -> Iterator[tuple[str, str]]:
    """Yield the path and hash of each lockfile, the nearest first."""
    for place in (folder, *folder.parents):
        for pattern in LOCKFILES if place.is_relative_to(root) else ():
            for path in sorted(place.glob(pattern)):
                with suppress(OSError):
                    yield path.relative_to(root).as_posix(), sha256(path.read_bytes())
