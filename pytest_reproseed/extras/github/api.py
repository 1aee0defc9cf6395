"""Read and write a repository's issues through GitHub's REST API, with its limits, redirects and pages."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from importlib.metadata import version
from itertools import islice
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import httpx
from pydantic import AliasPath, AwareDatetime, BaseModel, Field, ValidationError, field_validator

from pytest_reproseed.errors import ReproseedError, Secret
from pytest_reproseed.runtime.origins import is_loopback

ATTEMPTS = 3
_SECONDS = 30
_LONGEST_WAIT = 300
_MOST_REDIRECTS = 5
_GITEA_WORKFLOW_USER = -2
_WAYS_OUT = {
    401: "Check GITHUB_TOKEN.",
    403: "GITHUB_TOKEN needs the permission `issues: write` on that repository.",
    404: "Check the name, and that GITHUB_TOKEN may see that repository.",
}


class Refused(ReproseedError):
    """The server said no, so nothing has changed."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def holds_for_all(self) -> bool:
        """Tell whether every request would be refused. A locked issue must not hold up the others."""
        return self.status in (401, 429)


class Unanswered(ReproseedError):
    """There was no usable reply, and the server may have acted all the same."""


class Api:
    def __init__(self, url: str, token: str = "", wait: Callable[[float], object] = time.sleep) -> None:
        self.url = _checked(url)
        self.token = Secret(token)
        self.wait = wait
        headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": f"pytest-reproseed/{version('pytest-reproseed')}",
        }
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise ReproseedError("GITHUB_TOKEN has a character that no token has. Copy it again.")
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            # A proxy cannot reach this machine's loopback, and would be shown the token.
            self._http = httpx.Client(
                headers=headers, timeout=_SECONDS, trust_env=not is_loopback(self.url.host)
            )
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise ReproseedError(f"The proxy or certificate variables cannot be used: {error}") from None

    @classmethod
    def from_environment(cls, wait: Callable[[float], object] = time.sleep) -> "Api":
        url = os.environ.get("GITHUB_API_URL", "").strip() or "https://api.github.com"
        return cls(url, os.environ.get("GITHUB_TOKEN", "").strip(), wait)

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, data: Mapping[str, object] | None = None) -> Any:
        """Send a request. A POST is not repeated, as it would act twice, so its caller must check on it."""
        return self._data_of(self._repeated(method, self._url_of(path), data))

    def listed(self, path: str, **query: str) -> Iterator[Any]:
        # Gitea calls the size of a page `limit`.
        url: httpx.URL | None = self._url_of(path).copy_merge_params({**query, "per_page": 100, "limit": 100})
        visited = set()
        while url is not None:
            visited.add(url)
            reply = self._repeated("GET", url, None)
            if not isinstance(entries := self._data_of(reply), list):
                raise self.not_github(path)
            yield from entries
            link = reply.links.get("next", {}).get("url")
            url = self._followed(reply, link) if link else None
            if url in visited:
                raise ReproseedError(f"{self.url.host} lists the same page of {path} again and again.")

    def not_github(self, path: str) -> ReproseedError:
        return Unanswered(f"{self.url.host} did not answer {path} as GitHub does. Check GITHUB_API_URL.")

    def _url_of(self, path: str) -> httpx.URL:
        return self.url.copy_with(path=self.url.path.rstrip("/") + path)

    def _data_of(self, reply: httpx.Response) -> Any:
        try:
            return reply.json()
        except ValueError:
            raise self.not_github(reply.url.path) from None

    def _repeated(self, method: str, url: httpx.URL, data: Mapping[str, object] | None) -> httpx.Response:
        for attempt in range(1, 1 if method == "POST" else ATTEMPTS):
            with suppress(Unanswered):
                return self._answered(method, url, data)
            self.wait(attempt)
        return self._answered(method, url, data)

    def _answered(self, method: str, url: httpx.URL, data: Mapping[str, object] | None) -> httpx.Response:
        redirects = waits = 0
        while True:
            try:
                reply = self._http.request(method, url, json=data)
            except httpx.HTTPError as error:
                cause = self._one_line(str(error) or type(error).__name__)
                raise Unanswered(
                    f"{url.netloc.decode()} did not answer {method} {url.path} ({cause}). "
                    "Check the network and GITHUB_API_URL."
                ) from None
            if reply.is_success:
                return reply
            if reply.has_redirect_location and (redirects := redirects + 1) <= _MOST_REDIRECTS:
                url = self._followed(reply, reply.headers["location"])
            elif (seconds := _limited_for(reply)) is None:
                raise self._error_of(reply)
            elif seconds > _LONGEST_WAIT or (waits := waits + 1) > ATTEMPTS:
                way_out = "Try again then." if self.token else "Try again then, or set GITHUB_TOKEN."
                raise Refused(f"The rate limit of {url.host} lasts another {seconds:.0f} s. {way_out}", 429)
            else:
                self.wait(seconds)

    def _followed(self, reply: httpx.Response, location: str) -> httpx.URL:
        try:
            url = reply.url.join(location)
        except httpx.InvalidURL:
            raise self.not_github(reply.url.path) from None
        if (url.scheme, url.host, url.port) != (self.url.scheme, self.url.host, self.url.port):
            raise ReproseedError(
                f"{self.url.host} sent us on to {url.scheme}://{url.netloc.decode()}, which must not see "
                "the token. If the API is there, say so in GITHUB_API_URL."
            )
        return url

    def _error_of(self, reply: httpx.Response) -> ReproseedError:
        status, said = reply.status_code, reply.reason_phrase
        with suppress(ValueError, KeyError, TypeError):
            said = str(reply.json()["message"])
            said += f": {reply.json()['errors'][0]['message']}"
        text = f"{reply.url.host} answered {reply.request.method} {reply.url.path} with {status}"
        text += f" ({self._one_line(said)})."
        if status >= 500:
            return Unanswered(f"{text} Try again later.")
        way_out = _WAYS_OUT.get(status, "")
        if way_out and not self.token:
            way_out = "Check the name. A private repository needs GITHUB_TOKEN."
        return Refused(f"{text} {way_out}".strip(), status)

    def _one_line(self, text: str) -> str:
        text = text.replace(self.token, "<token>") if self.token else text
        return "".join(char if char.isprintable() else " " for char in text)[:200]


def _checked(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        plain = not (url.userinfo or url.query or url.fragment)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536 and plain:
            return url
    # It is not shown, since it may hold a password.
    raise ReproseedError(
        "GITHUB_API_URL must be an http or https address with no password or query, "
        "as in https://HOST/api/v3."
    )


def _limited_for(reply: httpx.Response) -> float | None:
    """Return the seconds to wait, or None if this is no limit: a missing permission is a 403 too."""
    headers = reply.headers
    spent = headers.get("x-ratelimit-remaining") == "0"
    limited = spent or "retry-after" in headers or "rate limit" in reply.text.lower()
    if not (reply.status_code == 429 or (reply.status_code == 403 and limited)):
        return None
    with suppress(KeyError, ValueError):
        return max(0, int(headers["retry-after"]))
    # Every reply tells when the hourly allowance is renewed, which matters only once that is spent.
    if spent:
        now = time.time()
        with suppress(KeyError, ValueError):
            now = parsedate_to_datetime(headers["date"]).timestamp()
        with suppress(KeyError, ValueError):
            return max(0, int(headers["x-ratelimit-reset"]) - now) + 1
    return 60


class Author(BaseModel):
    login: str = ""
    id: int | None = None
    type: str | None = None


class _Post(BaseModel):
    user: Author | None = None
    author_association: str | None = None
    """Gitea has none, and GitHub hides a private membership from a token that may not see it."""
    body: str = ""
    html_url: str = ""
    created_at: AwareDatetime | None = None

    @field_validator("body", mode="before")
    @classmethod
    def _never_null(cls, body: object) -> object:
        return body or ""


class Comment(_Post):
    id: int


class Issue(_Post):
    number: int
    title: str
    state: Literal["open", "closed"]
    state_reason: str | None = None
    """Gitea has none."""
    closed_at: AwareDatetime | None = None
    pull_request: Any = None
    url: str = ""


class _Commit(BaseModel):
    date: AwareDatetime = Field(validation_alias=AliasPath("commit", "committer", "date"))


class Gap(BaseModel):
    """This lies between a commit and the tip of a branch."""

    commits: list[_Commit] | None
    """The branch has these, and the commit lacks them."""
    total_commits: int
    behind_by: int | None = None
    """The branch lacks so many of the commit's history. Gitea tells it only when asked the other way round."""

    def may_begin_by(self, moment: datetime) -> bool:
        listed = self.commits or []
        return len(listed) < self.total_commits or any(commit.date <= moment for commit in listed)


_Model = TypeVar("_Model", bound=BaseModel)


def repository_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", text, re.ASCII):
        raise ReproseedError(f"{text!r} is not a repository. Write it as OWNER/REPO.")
    return text


def _login_in(user: object) -> str | None:
    return user.get("login") if isinstance(user, dict) else None


class RepositoryIssues:
    def __init__(self, api: Api, name: str) -> None:
        self.api = api
        self.name = repository_name(name)
        self._issues = f"/repos/{name}/issues"

    @cached_property
    def default_branch(self) -> str | None:
        """Return None if the server does not tell, as Gitea does not to a token that is only for issues."""
        data = self._if_told(lambda: self.api.call("GET", f"/repos/{self.name}"))
        return data.get("default_branch") if isinstance(data, dict) else None

    def gap_to_default_branch(self, commit: str) -> Gap | None:
        """Return None if the server does not know the commit, or the token may not read the code."""
        if not (self.default_branch and re.fullmatch("[0-9a-f]{40,64}", commit)):
            return None
        gap = self._compare(commit, branch := quote(self.default_branch))
        if gap and gap.behind_by is None:
            reverse = self._compare(branch, commit)
            return reverse and gap.model_copy(update={"behind_by": reverse.total_commits})
        return gap

    def _compare(self, base: str, head: str) -> Gap | None:
        path = f"/repos/{self.name}/compare/{base}...{head}"
        data = self._if_told(lambda: self.api.call("GET", path))
        return None if data is None else self._parsed(Gap, data)

    def is_ours(self, post: Issue | Comment) -> bool:
        """Tell whether its author is a bot, has rights in the repository, or is the token's own account."""
        if post.author_association in ("OWNER", "MEMBER", "COLLABORATOR"):
            return True
        if not (author := post.user):
            return post.author_association is None
        # A workflow's token may not ask for its own account, and writes as a bot.
        if author.type == "Bot" or author.id == _GITEA_WORKFLOW_USER:
            return True
        if author.login.lower() == self.name.partition("/")[0].lower():
            return True
        own = self._own_login
        if own is None and post.author_association is None:
            own = self._login_on_own_issues
            # On a server that tells nothing, doubting every author would file a new issue in each run.
            return own in (None, author.login) or author.login in self._assignable
        return own == author.login or author.login in self._assignable

    @cached_property
    def _own_login(self) -> str | None:
        return _login_in(self._if_told(lambda: self.api.call("GET", "/user")))

    @cached_property
    def _login_on_own_issues(self) -> str | None:
        """Gitea refuses /user to a token that is only for issues. The login is empty if it has filed none."""
        found = self.api.listed("/repos/issues/search", created="true", state="all", type="issues")
        own = self._if_told(lambda: list(islice(found, 1)))
        return None if own is None else (self._parsed(Issue, own[0]).user or Author()).login if own else ""

    @cached_property
    def _assignable(self) -> set[str | None]:
        """These logins have rights in the repository. Listing its collaborators would need more rights."""
        users = self._if_told(lambda: list(self.api.listed(f"/repos/{self.name}/assignees")))
        return set(map(_login_in, users or ()))

    def _if_told(self, ask: Callable[[], Any]) -> Any:
        """Return the answer, or None if this token may not have it."""
        try:
            return ask()
        except Refused as error:
            if error.holds_for_all:
                raise
            return None

    def issue(self, number: int) -> Issue:
        """Read an issue, following one that was moved. A public one needs no token."""
        return self._parsed(Issue, self.api.call("GET", f"{self._issues}/{number}"))

    def issues(self) -> Iterator[Issue]:
        """List open and closed issues, the newest first. Search would be shorter, but it lags behind."""
        for entry in self.api.listed(self._issues, state="all"):
            if (issue := self._parsed(Issue, entry)).pull_request is None:
                yield issue

    def create(self, title: str, body: str) -> Issue:
        return self._parsed(Issue, self.api.call("POST", self._issues, {"title": title, "body": body}))

    def change(self, number: int, **fields: str) -> Issue:
        return self._parsed(Issue, self.api.call("PATCH", f"{self._issues}/{number}", fields))

    def comments(self, number: int) -> list[Comment]:
        return [
            self._parsed(Comment, entry) for entry in self.api.listed(f"{self._issues}/{number}/comments")
        ]

    def comment(self, number: int, body: str) -> None:
        self.api.call("POST", f"{self._issues}/{number}/comments", {"body": body})

    def _parsed(self, model: type[_Model], data: object) -> _Model:
        try:
            return model.model_validate(data)
        except ValidationError:
            raise self.api.not_github(self._issues) from None
