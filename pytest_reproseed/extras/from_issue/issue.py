"""The issue that a URL names, and where its repository can be fetched."""

import os
import re
from contextlib import closing
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.api import Api
from pytest_reproseed.extras.github.repository import Repository, repository_name

_URL = re.compile(
    r"(https?://([\w.-]+)(?::\d+)?)/([\w.-]+/[\w.-]+)/issues/([1-9]\d{0,9})/?(?:[?#].*)?", re.ASCII
)


@dataclass(frozen=True)
class Issue:
    server: str
    repository: str
    number: int
    title: str | None = None
    body: str | None = None

    @classmethod
    def at(cls, url: str) -> "Issue":
        if not (found := _URL.fullmatch(url.strip())):
            # It is not shown, since it may hold a password.
            raise ReproseedError(
                "The URL must be an issue's, as in https://github.com/OWNER/REPO/issues/123."
            )
        server, host = found[1], found[2].lower()
        if host in ("github.com", "www.github.com"):
            server = "https://github.com"
        elif (urlsplit(os.environ.get("GITHUB_API_URL", "")).hostname or "") not in (host, f"api.{host}"):
            raise ReproseedError(
                f"{host} is not github.com. For a server of your own, set GITHUB_API_URL to its API."
            )
        return cls(server, repository_name(found[3]), int(found[4]))

    @property
    def url(self) -> str:
        return f"{self.server}/{self.repository}/issues/{self.number}"

    @property
    def remote(self) -> str:
        server = os.environ.get("GITHUB_SERVER_URL", "").strip().rstrip("/") or self.server
        return f"{server}/{self.repository}.git"

    def read(self) -> "Issue":
        with closing(Api.from_environment()) as api:
            found = Repository(api, self.repository).issue(self.number)
        if found.pull_request is not None:
            raise ReproseedError(f"{self.url} is a pull request. Give the issue that it fixes.")
        return replace(self, title=found.title, body=found.body)
