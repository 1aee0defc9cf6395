"""What a coding agent changed in a worktree, whether or not it staged or committed it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_reproseed.git import git, listed

_TEST = re.compile(
    r"(?:^|/)(?:tests?|__tests__|spec|__snapshots__|testdata)/"
    r"|(?:^|/)(?:test_[^/]*|[^/]*[._](?:test|spec)\.\w+|(?:check|verify|tests?)\.(?:py|sh|[cm]?js)"
    r"|conftest\.py|\.?pytest\.(?:ini|toml)|(?:jest|vitest|playwright)\.config\.\w+)$"
)


@dataclass(frozen=True)
class Patch:
    text: bytes
    files: list[str]
    added: int
    removed: int

    @property
    def tests(self) -> list[str]:
        return [path for path in self.files if _TEST.search(path)]

    def apply(self, root: Path, *, without: Iterable[str] = ()) -> None:
        left_out = ["--exclude=" + re.sub(r"([\\*?\[])", r"\\\1", path) for path in without]
        git(root, "apply", "--binary", "--whitespace=nowarn", *left_out, "-", stdin=self.text)


class Watch:
    """Keeps a repository of its own in `folder`, since the worktree's is the agent's to change."""

    def __init__(self, worktree: Path, folder: Path) -> None:
        self._worktree = worktree
        self._place = (f"--git-dir={folder}", f"--work-tree={worktree}")
        git(folder, "init", "--quiet", "--bare", "--template=")
        (folder / "info").mkdir()
        (folder / "info/exclude").write_text("__pycache__/\n.pytest_cache/\n.aider*\n")
        # A file can be tracked although a pattern ignores it.
        tracked = [name for name in listed(worktree, "ls-files") if (worktree / name).is_file()]
        self._git(
            "update-index",
            "--add",
            "-z",
            "--stdin",
            stdin=b"".join(os.fsencode(one) + b"\0" for one in tracked),
        )
        self._start = self._tree()

    def patch(self) -> Patch:
        trees = (
            "diff-tree",
            "-r",
            "--no-renames",
            "--no-ext-diff",
            "--no-textconv",
            self._start,
            self._tree(),
        )
        rows = [
            os.fsdecode(row).split("\t", 2)
            for row in self._git(*trees, "--numstat", "-z").split(b"\0")
            if row
        ]
        added, removed = (sum(int(row[at]) for row in rows if row[at].isdigit()) for at in (0, 1))
        return Patch(self._git(*trees, "--patch", "--binary"), [row[2] for row in rows], added, removed)

    def _tree(self) -> str:
        self._git("add", "--all")
        return self._git("write-tree").decode().strip()

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git(self._worktree, *self._place, *arguments, stdin=stdin)
