"""Whether a session tested the default branch. What happens anywhere else is neither a fix nor a regression."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pytest_reproseed.git import try_git

_USUAL_DEFAULTS = ("main", "master")


@dataclass(frozen=True)
class Checkout:
    branches: Collection[str] | None = None
    """The names under which its commit is known, or None if there is no version control."""
    flaw: str = ""
    """Why its files are not those of that branch on the server."""
    defaults: Collection[str] = _USUAL_DEFAULTS
    """What the default branch may be called, for a server that does not tell."""

    @classmethod
    def at(cls, folder: Path) -> "Checkout":
        root = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)
        if ref := os.environ.get("GITHUB_REF"):
            return cls([ref.removeprefix("refs/heads/")], _flaw_in_workflow(root), _defaults(root))
        if not root:
            return cls()
        if branch := try_git(root, "symbolic-ref", "--short", "HEAD"):
            return cls([branch], _local_flaw(root, branch), _defaults(root))
        # Other CI systems check out a commit, and keep the remote's branch that points at it.
        listed = try_git(
            root, "for-each-ref", "--points-at=HEAD", "--format=%(refname:lstrip=3)", "refs/remotes"
        )
        return cls((listed or "").split(), _local_flaw(root, None), _defaults(root))

    def objection(self, default: str | None) -> str | None:
        """Return why this is not the default branch, whose name is given if the server tells it."""
        defaults = [default] if default else self.defaults
        if self.branches is not None and not any(name in defaults for name in self.branches):
            here = min(self.branches, default="a detached commit")
            return f"this ran on {here}, and not on the default branch"
        return self.flaw or None


def _flaw_in_workflow(root: Path | None) -> str:
    """For some events GITHUB_REF is the default branch, whatever the job goes on to check out."""
    if os.environ.get("GITHUB_EVENT_NAME", "").startswith("pull_request"):
        return "this ran for a pull request"
    commit = os.environ.get("GITHUB_SHA")
    if root and commit and try_git(root, "rev-parse", "HEAD") not in (None, commit):
        return "the job checked out another commit than that of the default branch"
    return ""


def _local_flaw(root: Path, branch: str | None) -> str:
    if try_git(root, "status", "--porcelain", "--untracked-files=no"):
        return "the checkout has uncommitted changes"
    for name in (f"{branch}@{{upstream}}", f"refs/remotes/origin/{branch}") if branch else ():
        if pushed := try_git(root, "rev-parse", "--verify", name):
            is_level = pushed == try_git(root, "rev-parse", "HEAD")
            return "" if is_level else f"{branch} is ahead of the remote's, or behind it"
    return ""


def _defaults(root: Path | None) -> Collection[str]:
    head = root and try_git(root, "symbolic-ref", "refs/remotes/origin/HEAD")
    return [head.removeprefix("refs/remotes/origin/")] if head else _USUAL_DEFAULTS
