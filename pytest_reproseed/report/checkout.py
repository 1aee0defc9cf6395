"""Ask git and the workflow's variables where a session runs. Off the default branch, nothing is a fix or a regression.

A detached HEAD is on the remote's branches whose tip it is.
"""

import os
from pathlib import Path

from pytest_reproseed.git import nearest_git_root, try_git
from pytest_reproseed.report.model import CheckoutRecord

_USUAL_DEFAULTS = ("main", "master")


def checkout_at(folder: Path) -> CheckoutRecord:
    """Call this before the tests, which may change files."""
    here, root = CheckoutRecord(), nearest_git_root(folder)
    if root:
        here.commit = try_git(root, "rev-parse", "--verify", "--quiet", "HEAD")
        here.clean = try_git(root, "status", "--porcelain", "--untracked-files=no") == ""
        if head := try_git(root, "symbolic-ref", "refs/remotes/origin/HEAD"):
            here.default_branch = head.removeprefix("refs/remotes/origin/")
    if ref := os.environ.get("GITHUB_REF"):
        if not here.commit:
            # A workflow without git unpacks an archive of its commit.
            here.commit, here.clean = os.environ.get("GITHUB_SHA") or None, None
        here.branches, here.doubt = [ref.removeprefix("refs/heads/")], _doubt_in_workflow(here.commit)
    elif root and (branch := try_git(root, "symbolic-ref", "--short", "HEAD")):
        here.branches, here.doubt = [branch], _doubt_beside_remote(root, branch, here.commit)
    elif root:
        # Other CI systems check out a commit, and keep the remote's branch that points at it.
        tips = try_git(
            root, "for-each-ref", "--points-at=HEAD", "--format=%(refname:lstrip=3)", "refs/remotes"
        )
        here.branches = (tips or "").split()
    return here


def objection_to(checkout: CheckoutRecord, default: str | None) -> str | None:
    """Return why this is not the default branch, whose name is given if the server tells it."""
    if checkout.branches is None:
        return "no git checkout tells on which branch this ran. Name it in GITHUB_REF when you run pytest"
    default = default or checkout.default_branch
    if set(checkout.branches).isdisjoint([default] if default else _USUAL_DEFAULTS):
        here = min(checkout.branches, default="a detached commit")
        return f"this ran on {here}, and not on the default branch"
    return "the checkout had uncommitted changes" if checkout.clean is False else checkout.doubt


def _doubt_in_workflow(commit: str | None) -> str | None:
    """Doubt GITHUB_REF, which for some events is the default branch, whatever the job checks out."""
    if os.environ.get("GITHUB_EVENT_NAME", "").startswith("pull_request"):
        return "this ran for a pull request"
    if (os.environ.get("GITHUB_SHA") or commit) != commit:
        return "the job checked out another commit than that of the default branch"
    return None


def _doubt_beside_remote(root: Path, branch: str, commit: str | None) -> str | None:
    for name in (f"{branch}@{{upstream}}", f"refs/remotes/origin/{branch}"):
        if pushed := try_git(root, "rev-parse", "--verify", name):
            return None if pushed == commit else f"{branch} is ahead of the remote's, or behind it"
    return None
