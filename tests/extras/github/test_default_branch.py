"""From where an issue may be closed or reopened, in real git checkouts."""

import pytest

from pytest_reproseed.cli import main
from pytest_reproseed.extras.github.tracker import IssueAction, IssueTracker
from pytest_reproseed.report.checkout import checkout_at
from tests.extras.bundle.rig import git
from tests.extras.github.fake import REPO
from tests.extras.github.rig import FINGERPRINT, ON_MAIN, sighting

COMMIT = "commit -q --allow-empty -m More"
PUSH = {"GITHUB_REF": "refs/heads/main", "GITHUB_EVENT_NAME": "push"}


@pytest.fixture
def clone(tmp_path, github, monkeypatch):
    monkeypatch.delenv("GITHUB_REF")
    monkeypatch.delenv("GITHUB_SHA")
    git(tmp_path, "init", "-qb", "main", "origin")
    (tmp_path / "origin/app.py").write_text("")
    git(tmp_path / "origin", "add", "-A")
    for _ in range(2):
        git(tmp_path / "origin", *COMMIT.split())
    git(tmp_path, "clone", "-q", "origin", "clone")
    github.tips.add(git(tmp_path / "origin", "rev-parse", "HEAD"))
    return tmp_path / "clone"


def close(repository, clone):
    IssueTracker(repository).file(sighting())
    return IssueTracker(repository, checkout_at(clone)).close(FINGERPRINT, ["test_a.py"], set())


@pytest.mark.parametrize(
    ("commands", "env", "why"),
    [
        ([], {}, ""),
        (["checkout -q --detach"], {}, ""),
        (["checkout -q --detach"], PUSH, ""),
        (["checkout -qb fix"], {}, "ran on fix"),
        (["checkout -q --detach", COMMIT], {}, "a detached commit"),
        ([COMMIT], {}, "ahead of the remote's"),
        ([COMMIT, "remote remove origin"], {}, "Push that commit"),
        (["reset -q HEAD~"], {}, "or behind it"),
        (["rm -q app.py"], {}, "uncommitted changes"),
        ([], {"GITHUB_REF": "refs/pull/7/merge"}, "ran on refs/pull/7/merge"),
        (["rm -q app.py"], PUSH, "uncommitted changes"),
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


@pytest.mark.parametrize(("named", "why"), [("develop", "ran on main"), (None, "`contents: read`")])
def test_only_the_server_can_name_the_default_branch(named, why, clone, github, repository):
    github.default_branch = named
    assert why in close(repository, clone).why
    assert github.issues[1]["state"] == "open"


@pytest.mark.parametrize(
    ("commit", "off_the_branch", "why"),
    [
        ("d1" * 20, 0, ""),
        ("d1" * 20, 1, "not on the default"),
        ("e2" * 20, 0, "Push"),
        (None, 0, "GITHUB_SHA"),
    ],
    ids=["on the branch", "on another", "unknown", "unnamed"],
)
def test_only_a_commit_that_the_server_vouches_for_reopens_an_issue(
    commit, off_the_branch, why, github, repository
):
    """The replies are Gitea's, which have no `behind_by`."""
    github.told[f"/repos/{REPO}/compare/{'d1' * 20}...main"] = {"commits": [], "total_commits": 0}
    github.told[f"/repos/{REPO}/compare/main...{'d1' * 20}"] = {
        "commits": [],
        "total_commits": off_the_branch,
    }
    IssueTracker(repository).file(sighting())
    github.issues[1].update(state="closed", state_reason="completed", closed_at="2026-03-03T00:00:00Z")
    assert why in IssueTracker(repository).file(sighting(6, checkout=ON_MAIN | {"commit": commit})).why
    assert github.issues[1]["state"] == ("closed" if why else "open")


@pytest.mark.parametrize(
    ("commands", "env", "why"),
    [
        ([], {}, ""),
        ([], PUSH, ""),
        (["checkout -qb old HEAD~"], {}, "ran on old"),
        (["checkout -q HEAD~"], {}, "a detached commit"),
        (["rm -q app.py"], {}, "uncommitted changes"),
        (["rm -q app.py"], PUSH, "uncommitted changes"),
        ([], {"GITHUB_REF": "refs/pull/7/merge"}, "ran on refs/pull/7/merge"),
    ],
)
def test_a_run_is_judged_by_where_it_was_made_and_not_by_where_it_is_filed(
    commands, env, why, clone, github, repository, monkeypatch, capsys
):
    close(repository, clone)
    git(clone.parent, "clone", "-q", "origin", "elsewhere")
    for command in commands:
        git(clone.with_name("elsewhere"), *command.split())
    with monkeypatch.context() as there:
        for name, value in env.items():
            there.setenv(name, value)
        run = sighting(2, checkout=checkout_at(clone.with_name("elsewhere")))
    run.report.write(clone / "downloaded")
    monkeypatch.chdir(clone)
    monkeypatch.setenv("GITHUB_REF", "refs/heads/main" if why else "refs/heads/other")
    assert main(["report", "downloaded", "--github", REPO]) == 0
    assert why in capsys.readouterr().out
    assert github.issues[1]["state"] == ("closed" if why else "open")


@pytest.mark.parametrize(
    ("days", "gap", "action"),
    [
        ([], {}, IssueAction.REOPENED),
        ([5], {}, IssueAction.REOPENED),
        ([2, 5], {}, IssueAction.LEFT_CLOSED),
        ([5], {"total_commits": 300}, IssueAction.LEFT_CLOSED),
        ([], {"behind_by": 1}, IssueAction.LEFT_CLOSED),
    ],
    ids=["the tip", "overtaken since", "before the fix", "far behind", "a fork's"],
)
def test_a_commit_that_may_lack_the_fix_reopens_nothing(days, gap, action, github, repository):
    IssueTracker(repository).file(sighting())
    github.issues[1].update(state="closed", state_reason="completed", closed_at="2026-03-03T00:00:00Z")
    lacking = [{"commit": {"committer": {"date": f"2026-03-0{day}T00:00:00Z"}}} for day in days]
    path = f"/repos/{REPO}/compare/{ON_MAIN['commit']}...main"
    github.told[path] = {"commits": lacking, "total_commits": len(days), "behind_by": 0, **gap}
    assert IssueTracker(repository).file(sighting(6)).action is action


@pytest.mark.parametrize(("month", "state"), [(2, "open"), (4, "closed")])
def test_a_pass_at_a_commit_that_may_lack_the_bug_closes_nothing(month, state, clone, github, repository):
    lacking = {"commit": {"committer": {"date": f"2026-0{month}-01T00:00:00Z"}}}
    path = f"/repos/{REPO}/compare/{git(clone, 'rev-parse', 'HEAD')}...main"
    github.told[path] = {"commits": [lacking], "total_commits": 1, "behind_by": 0}
    close(repository, clone)
    assert github.issues[1]["state"] == state


def test_a_report_names_the_checkout_as_it_was_before_the_tests(project):
    test = """
        import pytest


        @pytest.mark.reproseed
        def test_it(request):
            request.path.with_name("log.txt").write_text("ran")
    """
    project.write("test_it.py", test)
    project.write("log.txt", "")
    for command in ["init -qb main", "add -A", COMMIT]:
        git(project.path, *command.split())
    project.minimize(env={"GITHUB_REF": ""})
    checkout = project.report()["checkout"]
    assert checkout["commit"] == git(project.path, "rev-parse", "HEAD")
    assert (checkout["clean"], checkout["branches"], checkout["doubt"]) == (True, ["main"], None)


@pytest.mark.parametrize("unset", ["", "GITHUB_REF", "GITHUB_SHA"])
def test_a_copy_without_git_closes_only_if_its_branch_and_commit_are_named(
    unset, tmp_path, github, repository, monkeypatch
):
    monkeypatch.delenv(unset, raising=False)
    assert unset in close(repository, tmp_path).why
    assert github.issues[1]["state"] == ("open" if unset else "closed")
