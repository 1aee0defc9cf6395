"""The life of an issue."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pytest_reproseed.extras.github.api import Api, Refused, RepositoryIssues, Unanswered
from pytest_reproseed.extras.github.markdown import Marked
from pytest_reproseed.extras.github.tracker import IssueAction, IssueTracker
from tests.extras.github.fake import REPO, answering, reply_lost, request_lost
from tests.extras.github.rig import FINGERPRINT, sighting
from tests.project import ROOT

MARKER = f"<!-- reproseed-fingerprint: {FINGERPRINT} -->"


@pytest.fixture
def file(repository):
    """Each call is a new process's."""
    return lambda *day, **changes: IssueTracker(repository).file(sighting(*day, **changes))


def test_a_bug_seen_again_is_counted_on_its_issue(github, file):
    assert [file(day).action for day in (2, 9, 5)] == [
        IssueAction.CREATED,
        IssueAction.UPDATED,
        IssueAction.UPDATED,
    ]
    (issue,) = github.issues.values()
    assert issue["body"].startswith(MARKER + "\n")
    assert (
        "**Seen 3 times**, first on 2026-03-02 12:00:00 UTC, last on 2026-03-09 12:00:00 UTC."
        in issue["body"]
    )
    assert issue["body"].count("**Seen") == 1
    assert ["Seen again on 2026-03-09" in said for said in github.said(1)] == [True, False]
    assert file(fingerprint="0" * 64).issue.number == 2


def test_a_completed_issue_is_reopened_as_a_regression(github, file):
    file()
    github.issues[1].update(state="closed", state_reason="completed")
    assert (file().action, github.issues[1]["state"]) == (IssueAction.REOPENED, "open")
    assert "regression" in github.said(1)[0]


def test_only_a_run_from_after_the_closing_reopens_an_issue(github, file):
    file(1)
    github.issues[1].update(state="closed", state_reason="completed", closed_at="2026-03-05T00:00:00Z")
    assert [file(4).action, file(6, startedAt=None).action] == [IssueAction.LEFT_CLOSED] * 2
    assert github.writes == ["POST /"]
    assert file(6).action is IssueAction.REOPENED


def test_a_run_counts_once_however_often_it_is_filed(github, file):
    days = (1, 2, 3, 2, 1, 3)
    assert [file(day, elapsedMs=7).count for day in days] == [1, 2, 3, 3, 3, 3]
    assert len(github.said(1)) == 2
    github.comments[1].clear()
    github.issues[1].update(state="closed", state_reason="completed")
    assert (file(2, elapsedMs=7).action, github.issues[1]["state"]) == (IssueAction.NOTHING, "closed")


def test_a_run_whose_filing_broke_off_after_the_comment_counts_once(github, file):
    file(1)
    github.once("PATCH /1", answering(403))
    with pytest.raises(Refused):
        file(2, elapsedMs=7)
    assert (file(2, elapsedMs=7).action, file(3).count) == (IssueAction.NOTHING, 3)


def test_runs_that_were_filed_together_are_all_known_and_hide_no_new_one(github, repository):
    first, second, third, fourth = map(sighting, (1, 2, 3, 4))
    groups = [(first, second), (first,), (second,), (first, third, fourth), (third,), (fourth, second)]
    assert [IssueTracker(repository).file(*group).count for group in groups] == [1, 1, 1, 2, 2, 2]


def test_an_unconfirmed_run_is_filed_and_a_later_one_adds_what_it_found(github, file):
    assert file(1, status="unconfirmed").action is IssueAction.CREATED
    file(2, status="unconfirmed"), file(3, firstBadRevision="b" * 40)
    assert [("not seen to pass" in said, "b" * 40 in said) for said in github.said(1)] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize("reason", ["not_planned", "duplicate"])
def test_a_declined_issue_is_left_alone(github, file, reason):
    file()
    github.issues[1].update(state="closed", state_reason=reason)
    assert (file().action, github.writes) == (IssueAction.LEFT_CLOSED, ["POST /"])


@pytest.mark.parametrize("status", ["no-reproducible-failure", "unstable", "error", "budget-exhausted"])
def test_nothing_is_sent_for_a_run_that_verified_nothing(github, file, status):
    assert (file(status=status).action, github.calls) == (IssueAction.NOTHING, [])


def test_an_old_issue_is_found_behind_pages_of_others(github, file):
    file()
    for _ in range(230):
        github.add("Something else")
    github.add("A fix", sighting().body(), pull_request={"url": ""})
    assert (file().issue.number, len(github.issues)) == (1, 232)


def test_after_creating_only_the_newest_page_is_read_again(github, file):
    for _ in range(230):
        github.add("Something else")
    file()
    assert list(map(str, github.calls)) == ["GET /"] * 3 + ["POST /", "GET /"]


@pytest.mark.parametrize(
    "body",
    [
        f"See also\n{MARKER}\n",
        f"Like {MARKER}",
        "Pasted:\n````\n```\n" + sighting().body() + "````",
        "~~~\n" + sighting().body(),
        "".join(f"> {line}\n" for line in sighting().body().splitlines()),
        sighting(fingerprint="0" * 64).body() + "\n" + sighting().body(),
    ],
    ids=["further down", "in a sentence", "in code", "in open code", "quoted", "after another"],
)
def test_a_marker_counts_only_where_we_would_have_put_it(github, file, body):
    github.add("Not ours", body)
    assert (file().action, github.issues[1]["body"]) == (IssueAction.CREATED, body)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_maintainers_edits_stay(github, file, newline):
    file()
    body = github.issues[1]["body"].replace(" UTC.", " UTC. Only on staging!").replace("## Steps", "## How")
    edited = f"Blocked on the API.\n\n{body}\n- [ ] Tell support".replace("\n", newline)
    github.issues[1].update(title="Saves twice", body=edited)
    assert file(2).count == 2
    now = github.issues[1]["body"]
    assert now.partition("<!--")[0] == edited.partition("<!--")[0]
    assert now.partition(" UTC. Only")[2] == edited.partition(" UTC. Only")[2] != ""
    assert github.issues[1]["title"] == "Saves twice"


def test_an_edit_made_while_we_comment_stays(github, file):
    file()

    def edit(serve):
        github.issues[1]["body"] += "Just now."
        return serve()

    github.once("POST /1/comments", edit)
    file()
    assert github.issues[1]["body"].endswith("Just now.")


@pytest.mark.parametrize(
    "rest", ["", "\nAll mine.", '\n<!-- reproseed-tally: {"count": "many"} -->\nAll mine.']
)
def test_the_count_outlives_a_body_that_was_rewritten(github, file, rest):
    file(), file(2)
    github.issues[1]["body"] = MARKER + rest
    assert file().count == Marked(github.issues[1]["body"]).tally.count == 3
    assert github.issues[1]["body"].endswith(rest[-9:])


def test_the_count_outlives_deleted_comments(github, file):
    file(), file(), file()
    github.comments[1].clear()
    assert file().count == 4


@pytest.mark.parametrize("trouble", [reply_lost, request_lost, answering(502)])
def test_a_lost_reply_or_request_makes_nothing_twice(github, file, trouble):
    for call in ("POST /", "POST /1/comments", "PATCH /1"):
        github.once(call, trouble)
    assert [file().action, file().count] == [IssueAction.CREATED, 2]
    assert (len(github.issues), len(github.said(1))) == (1, 1)


def test_a_request_that_arrives_after_its_repeat_leaves_one_open_issue(github, file):
    late = []
    github.once("POST /", late.append)
    github.once("POST /", lambda serve: late[0]() and serve())
    assert file().action is IssueAction.CREATED
    assert [issue["state"] for issue in github.issues.values()] == ["open", "closed"]


def test_a_server_that_never_takes_the_issue_is_reported(github, file):
    for _ in range(9):
        github.once("POST /", request_lost)
    with pytest.raises(Unanswered):
        file()
    assert github.writes == ["POST /"] * 3


def test_a_new_issue_that_cannot_be_looked_for_again_is_still_reported_as_created(github, file):
    github.once("POST /", lambda serve: github.once("GET /", answering(429, retry_after=3000)) or serve())
    assert file().action is IssueAction.CREATED


def at_once(github, call, filers):
    """No such call is served until every filer has made its own."""
    gate = threading.Barrier(filers, timeout=60)
    for _ in range(filers):
        github.once(call, lambda serve: (gate.wait(), serve())[1])

    def file(day):
        with closing(Api.from_environment()) as api:
            return IssueTracker(RepositoryIssues(api, REPO)).file(sighting(day))

    with ThreadPoolExecutor(filers) as pool:
        return list(pool.map(file, range(1, filers + 1)))


def test_two_filers_at_once_leave_one_open_issue_that_counts_both(github, file):
    filed = at_once(github, "POST /", 2)
    assert sorted((result.action.value, result.issue.number) for result in filed) == [
        ("created", 1),
        ("updated", 1),
    ]
    assert (github.issues[2]["state"], github.issues[2]["state_reason"]) == ("closed", "not_planned")
    assert github.issues[2]["body"].startswith("Duplicate of #1")
    github.issues[1].update(state="closed", state_reason="completed")
    assert (file().action, Marked(github.issues[1]["body"]).tally.count) == (IssueAction.REOPENED, 3)


def test_updates_at_once_lose_no_count(github, file):
    file()
    at_once(github, "POST /1/comments", 3)
    assert Marked(github.issues[1]["body"]).tally.count == 4


def test_an_issue_that_is_deleted_after_the_listing_is_filed_anew(github, file):
    file()
    github.once("GET /1", lambda serve: github.issues.pop(1) and serve())
    assert file().issue.number == 2


def test_an_issue_is_closed_once_and_only_by_a_pass_in_its_browser(github, repository, file):
    file(environment={"browser": "firefox"})

    def close(*browsers):
        return IssueTracker(repository).close(FINGERPRINT, ["test_a.py"], set(browsers)).action

    assert [close("chromium"), close("firefox"), close("firefox")] == [
        IssueAction.LEFT_OPEN,
        IssueAction.CLOSED,
        IssueAction.NOTHING,
    ]
    assert (github.issues[1]["state"], github.issues[1]["state_reason"]) == ("closed", "completed")
    assert ["`test_a.py`" in said for said in github.said(1)] == [True]


def test_an_issue_of_format_version_1_is_still_found_and_counted(github, file):
    github.add("Frozen", (ROOT / "tests" / "samples" / "issue-v1.md").read_text())
    assert (file(2).action, file(3).count, file(1).action) == (IssueAction.NOTHING, 3, IssueAction.NOTHING)
    assert "first on 2026-03-01 12:00:00 UTC, last on 2026-03-03" in github.issues[1]["body"]


STRANGER = {"user": {"login": "stranger", "type": "User"}, "author_association": "NONE"}
BOT = {"user": {"login": "github-actions[bot]", "type": "Bot"}, "author_association": "NONE"}
PRIVATE_MEMBER = {"author_association": "CONTRIBUTOR"}
ON_GITEA = {"author_association": None}


@pytest.mark.parametrize(
    "author", [{}, BOT, PRIVATE_MEMBER, ON_GITEA], ids=["member", "bot", "private", "gitea"]
)
@pytest.mark.parametrize(
    ("reason", "action"), [("completed", IssueAction.REOPENED), ("not_planned", IssueAction.LEFT_CLOSED)]
)
def test_a_strangers_open_copy_does_not_outrank_our_closed_issue(github, file, author, reason, action):
    github.add("Ours", sighting().body(), state="closed", state_reason=reason, **author)
    github.add("A copy", sighting().body(), **STRANGER)
    filed = file(2)
    assert (filed.action, filed.issue.number, github.said(2)) == (action, 1, [])


@pytest.mark.parametrize("author", [{}, BOT], ids=["member", "bot"])
def test_a_marker_put_into_a_strangers_older_issue_does_not_outrank_ours(github, file, author):
    github.add("Edited later", MARKER, **STRANGER)
    github.add("Ours", sighting().body(), **author)
    assert file(2).issue.number == 2


@pytest.mark.parametrize("author", [PRIVATE_MEMBER, {"user": None}], ids=["private", "deleted"])
def test_a_members_issue_is_found_although_its_author_is_hidden(github, file, author):
    github.add("Ours", sighting().body(), **author)
    assert file(2).action is IssueAction.UPDATED


def test_a_colleagues_issue_is_found_by_a_workflow_that_cannot_see_the_membership(github, file):
    github.add("Ours", sighting().body(), **PRIVATE_MEMBER)
    github.author, github.told = BOT, {f"/repos/{REPO}/assignees": [{"login": "filer"}]}
    assert file(2).action is IssueAction.UPDATED


OWN_ISSUE = {"number": 9, "title": "", "state": "open", "user": {"login": "filer"}}


@pytest.mark.parametrize(
    ("author", "told"),
    [
        ({"user": {"login": "filer"}, "author_association": "NONE"}, {"/user": {"login": "filer"}}),
        (BOT, {}),
        ({"user": {"login": "filer"}}, {"/repos/issues/search": [OWN_ISSUE]}),
        ({"user": {"login": "gitea-actions", "id": -2}}, {"/repos/issues/search": []}),
    ],
    ids=["outsider", "workflow", "gitea", "gitea workflow"],
)
@pytest.mark.parametrize("state", ["open", "closed"])
def test_a_strangers_issue_is_passed_over_and_ours_is_filed_once(github, file, author, told, state):
    github.author, github.told = author, told
    github.add("A copy", sighting().body(), state=state, state_reason="not_planned", user={"login": "other"})
    assert [(filed.issue.number, filed.count) for filed in map(file, (2, 3, 4))] == [(2, 1), (2, 2), (2, 3)]


def test_a_server_that_tells_nothing_of_its_users_gets_no_new_issue_for_each_run(github, file):
    github.author, github.told = {"user": {"login": "filer"}}, {}
    assert [file(day).count for day in (1, 2)] == [1, 2]


def test_a_strangers_comment_counts_no_run(github, file):
    file()
    github.comments[1] += [{"id": n, "body": f"<!-- reproseed-sighting: {n} -->", **STRANGER} for n in (1, 2)]
    assert file(2).count == 2


@pytest.mark.parametrize(("author", "kept"), [(BOT, 1), (STRANGER, 2)], ids=["bot", "stranger"])
def test_of_two_filers_at_once_the_later_gives_way_but_not_to_a_stranger(github, file, author, kept):
    github.once("POST /", lambda serve: github.add("First", sighting().body("other"), **author) and serve())
    assert (file(2).issue.number, github.issues[2]["state"]) == (kept, "closed" if kept == 1 else "open")
