"""From where an issue may be closed or reopened, in real git checkouts."""

import json
from datetime import datetime, timedelta, timezone

import pytest

from pytest_reproseed.cli import main
from pytest_reproseed.extras.github.tracker import Checkout, IssueAction, IssueTracker
from tests.extras.bundle.rig import git
from tests.extras.github.fake import REPO
from tests.extras.github.rig import DATA, FINGERPRINT, sighting

COMMIT = "commit -q --allow-empty -m More"
PUSH = {"GITHUB_REF": "refs/heads/main", "GITHUB_EVENT_NAME": "push"}


@pytest.fixture
def clone(tmp_path, github, monkeypatch):
    monkeypatch.delenv("GITHUB_REF")
    git(tmp_path, "init", "-qb", "main", "origin")
    (tmp_path / "origin/app.py").write_text("")
    git(tmp_path / "origin", "add", "-A")
    for _ in range(2):
        git(tmp_path / "origin", *COMMIT.split())
    git(tmp_path, "clone", "-q", "origin", "clone")
    return tmp_path / "clone"


def close(repository, clone):
    IssueTracker(repository).file(sighting())
    return IssueTracker(repository, Checkout.at(clone)).close(FINGERPRINT, ["test_a.py"], set())


@pytest.mark.parametrize(
    ("commands", "env", "why"),
    [
        ([], {}, ""),
        (["checkout -q --detach"], {}, ""),
        (["checkout -q --detach"], PUSH, ""),
        (["checkout -qb fix"], {}, "ran on fix"),
        (["checkout -q --detach", COMMIT], {}, "a detached commit"),
        ([COMMIT], {}, "ahead of the remote's"),
        (["reset -q HEAD~"], {}, "or behind it"),
        (["rm -q app.py"], {}, "uncommitted changes"),
        ([], {"GITHUB_REF": "refs/pull/7/merge"}, "ran on refs/pull/7/merge"),
        ([], {"GITHUB_REF": "refs/tags/main"}, "ran on refs/tags/main"),
        ([], PUSH | {"GITHUB_EVENT_NAME": "pull_request_target"}, "a pull request"),
        ([COMMIT], PUSH | {"GITHUB_EVENT_NAME": "workflow_run"}, "another commit"),
    ],
)
def test_a_pass_closes_only_from_the_default_branch(
    commands, env, why, clone, github, repository, monkeypatch
):
    for name, value in {"GITHUB_SHA": git(clone, "rev-parse", "HEAD"), **env}.items():
        monkeypatch.setenv(name, value)
    for command in commands:
        git(clone, *command.split())
    assert why in close(repository, clone).why
    assert github.issues[1]["state"] == ("open" if why else "closed")


@pytest.mark.parametrize(
    ("named", "action"), [("develop", IssueAction.LEFT_OPEN), (None, IssueAction.CLOSED)]
)
def test_the_server_names_the_default_branch_or_else_the_clone(named, action, clone, github, repository):
    github.default_branch = named
    assert close(repository, clone).action is action


def test_a_failure_on_a_branch_that_lacks_the_fix_reopens_nothing(clone, repository):
    close(repository, clone)
    git(clone, "checkout", "-qb", "old", "HEAD~")
    assert IssueTracker(repository, Checkout.at(clone)).file(sighting(2)).action is IssueAction.LEFT_CLOSED
    git(clone, "checkout", "-q", "main")
    assert IssueTracker(repository, Checkout.at(clone)).file(sighting(3)).action is IssueAction.REOPENED


@pytest.mark.parametrize(
    ("branch", "folder", "hours", "state"),
    [
        ("main", "clone", 1, "open"),
        ("old", "clone", 1, "closed"),
        ("main", "clone", -1, "closed"),
        ("main", "downloaded", 1, "closed"),
    ],
    ids=["default branch", "other branch", "before the checkout", "no checkout"],
)
def test_a_run_that_is_filed_later_reopens_only_from_the_default_branch(
    branch, folder, hours, state, clone, github, repository
):
    close(repository, clone)
    git(clone, "checkout", "-qB", branch)
    began = datetime.now(timezone.utc) + timedelta(hours=hours)
    (path := clone.with_name(folder) / "run/report.json").parent.mkdir(parents=True)
    path.write_text(json.dumps(DATA | {"startedAt": began.isoformat()}))
    assert (main(["report", str(path), "--github", REPO]), github.issues[1]["state"]) == (0, state)


@pytest.mark.parametrize(("ref", "state"), [("", "open"), ("refs/heads/main", "closed")])
def test_a_copy_without_git_closes_only_if_its_branch_is_named(
    ref, state, tmp_path, github, repository, monkeypatch
):
    monkeypatch.setenv("GITHUB_REF", ref)
    close(repository, tmp_path)
    assert github.issues[1]["state"] == state
