"""The issues of one repository."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ValidationError, field_validator

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.api import Api, Refused


class _Post(BaseModel):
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


_Model = TypeVar("_Model", bound=_Post)


def repository_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", text, re.ASCII):
        raise ReproseedError(f"{text!r} is not a repository. Write it as OWNER/REPO.")
    return text


class Repository:
    def __init__(self, api: Api, name: str) -> None:
        self.api = api
        self.name = repository_name(name)
        self._issues = f"/repos/{name}/issues"

    @cached_property
    def default_branch(self) -> str | None:
        """None if the server does not tell, as Gitea does not to a token that is only for issues."""
        try:
            data = self.api.call("GET", f"/repos/{self.name}")
        except Refused as error:
            if error.holds_for_all:
                raise
            return None
        return data.get("default_branch") if isinstance(data, dict) else None

    def issue(self, number: int) -> Issue:
        """One that was moved is followed. A public one needs no token."""
        return self._parsed(Issue, self.api.call("GET", f"{self._issues}/{number}"))

    def issues(self) -> Iterator[Issue]:
        """Open and closed, the newest first. Search would be shorter, but it lags behind."""
        for entry in self.api.listed(self._issues, state="all"):
            if (issue := self._parsed(Issue, entry)).pull_request is None:
                yield issue

    def create(self, title: str, body: str) -> Issue:
        return self._parsed(Issue, self.api.call("POST", self._issues, {"title": title, "body": body}))

    def change(self, number: int, **fields: str) -> Issue:
        return self._parsed(Issue, self.api.call("PATCH", f"{self._issues}/{number}", fields))

    def comments(self, number: int) -> list[Comment]:
        return [self._parsed(Comment, one) for one in self.api.listed(f"{self._issues}/{number}/comments")]

    def comment(self, number: int, body: str) -> None:
        self.api.call("POST", f"{self._issues}/{number}/comments", {"body": body})

    def _parsed(self, model: type[_Model], data: object) -> _Model:
        try:
            return model.model_validate(data)
        except ValidationError:
            raise self.api.not_github(self._issues) from None
