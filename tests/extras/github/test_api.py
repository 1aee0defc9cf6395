import time
from contextlib import closing

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.api import Api, RepositoryIssues, Unanswered
from tests.extras.github.fake import REPO, TOKEN, answering, reply_lost


def test_a_public_issue_is_read_without_a_token(github):
    github.add("Empty")
    with closing(Api(github.url + "/")) as api:
        issue = RepositoryIssues(api, REPO).issue(1)
        assert (issue.title, issue.body) == ("Empty", "")
        assert "authorization" not in github.calls[0].headers
        github.private = True
        with pytest.raises(ReproseedError, match=r"404.*private repository needs GITHUB_TOKEN"):
            RepositoryIssues(api, REPO).issue(1)


def test_every_page_is_read_with_closed_issues_and_without_pull_requests(github, repository):
    for number in range(250):
        github.add("x", state="closed", pull_request={} if number % 2 else None)
    assert [issue.number for issue in repository.issues()] == list(range(249, 0, -2))
    assert len(github.calls) == 3


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        (answering(429, retry_after=7), 7),
        (answering(403, retry_after=7, x_ratelimit_remaining=0, x_ratelimit_reset=1), 7),
        (answering(403, x_ratelimit_remaining=0, x_ratelimit_reset=1), 1),
        (answering(403, "A secondary rate limit", x_ratelimit_remaining=9, x_ratelimit_reset=2**40), 60),
        (answering(429, retry_after="soon"), 60),
    ],
)
def test_a_limit_is_waited_out_even_for_a_post(github, repository, waits, limit, seconds):
    github.once("POST /", limit)
    assert repository.create("title", "body").number == 1
    assert waits == [seconds]


def test_the_wait_lasts_until_the_allowance_is_renewed(github, repository, waits):
    github.once("GET /", answering(403, x_ratelimit_remaining=0, x_ratelimit_reset=int(time.time()) + 200))
    assert list(repository.issues()) == []
    assert 100 < waits[0] <= 201


@pytest.mark.parametrize(("seconds", "waited"), [(3000, []), (2, [2, 2, 2])])
def test_a_limit_that_lasts_is_reported(github, repository, waits, seconds, waited):
    for _ in range(9):
        github.once("GET /", answering(429, retry_after=seconds))
    with pytest.raises(ReproseedError, match=f"lasts another {seconds} s"):
        list(repository.issues())
    assert waits == waited


def test_a_missing_permission_is_not_taken_for_a_limit(github, repository, waits):
    github.once("POST /", answering(403, f"No\n{TOKEN}", x_ratelimit_remaining=9, x_ratelimit_reset=1))
    with pytest.raises(ReproseedError, match=r"403 \(No <token>\).*issues: write"):
        repository.create("title", "body")
    assert waits == []


@pytest.mark.parametrize("trouble", [reply_lost, answering(502)])
def test_a_read_is_repeated_and_a_post_is_not(github, repository, trouble):
    github.once("GET /", trouble)
    github.once("POST /", trouble)
    assert list(repository.issues()) == []
    with pytest.raises(Unanswered):
        repository.create("title", "body")
    assert list(map(str, github.calls)) == ["GET /", "GET /", "POST /"]


def test_a_moved_issue_and_a_renamed_repository_are_followed(github, repository):
    github.once("POST /", answering(307, location="/api/v3/repositories/1/issues"))
    github.once("GET /9", answering(301, location=f"{github.url}/repositories/1/issues/1"))
    repository.create("title", "body")
    assert repository.issue(9).body == "body"


@pytest.mark.parametrize("how", ["location", "link"])
def test_another_origin_is_never_asked(github, repository, other, how):
    status, value = (301, other.origin) if how == "location" else (200, f'<{other.origin}/2>; rel="next"')
    github.once("GET /", lambda serve: (status, [], {how: value}))
    with pytest.raises(ReproseedError, match="must not see the token"):
        list(repository.issues())
    assert other.connections == 0


def test_a_proxy_is_not_shown_a_request_to_loopback(github, other, monkeypatch):
    monkeypatch.setenv("http_proxy", other.origin)
    monkeypatch.setenv("no_proxy", "")
    with closing(Api.from_environment()) as api:
        assert list(RepositoryIssues(api, REPO).issues()) == []
    assert other.connections == 0


@pytest.mark.parametrize("body", [b"<html>", {}, [{"number": "x"}], [None]])
def test_a_server_that_is_not_github_is_named_as_such(github, repository, body):
    github.once("GET /", lambda serve: (200, body, {}))
    with pytest.raises(ReproseedError, match="Check GITHUB_API_URL"):
        list(repository.issues())


def test_circles_end(github, repository):
    for _ in range(9):
        github.once("GET /", lambda serve: (200, [], {"link": '<?page=2>; rel="next"'}))
        github.once("GET /1", answering(301, location="1"))
    with pytest.raises(ReproseedError, match="again and again"):
        list(repository.issues())
    with pytest.raises(ReproseedError, match="301"):
        repository.issue(1)


@pytest.mark.parametrize("name", ["shop", "a/b/c", "a/..", "../b", "a/b?x", "a/b\n", ""])
def test_a_bad_repository_name_is_refused(repository, name):
    with pytest.raises(ReproseedError, match="OWNER/REPO"):
        RepositoryIssues(repository.api, name)


@pytest.mark.parametrize(
    "url", ["127.0.0.1", "ftp://127.0.0.1", "http://a:b@127.0.0.1", "http://127.0.0.1:x"]
)
def test_a_bad_address_is_refused(url):
    with pytest.raises(ReproseedError, match="GITHUB_API_URL must be"):
        Api(url)


def test_a_token_that_cannot_be_a_header_is_refused_and_not_shown(github):
    with pytest.raises(ReproseedError, match=r"^GITHUB_TOKEN has a character[^\n]*$"):
        Api(github.url, "abc\ndef")
