"""What steps and oracles have in common: the page or the requests that they mean, and their values."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from pytest_reproseed.scenario.expressions import NETWORK, PAGE, USER, Call, Environment, Expression
from pytest_reproseed.scenario.fields import AppPath, Method, Name, Positive, Section, Text

T = TypeVar("T")


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("must be the name of an environment variable, such as APP_PASSWORD")
    return name


class FromEnv(Section):
    """A secret, which is read from the environment and written nowhere."""

    env: Annotated[Name, AfterValidator(_variable_name)]


def as_argument(value: str | FromEnv) -> str | Environment:
    return Environment(value.env) if isinstance(value, FromEnv) else value


def listed(value: T | list[T] | None) -> list[T]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _path_or_url(text: str) -> str:
    if not text.startswith(("/", "http://", "https://", "**")):
        raise ValueError('must be a path on the app, starting with "/", or a whole URL')
    return text


def _reference_or_text(value: Any) -> str:
    return "(reference)" if isinstance(value, dict | FromEnv) else "(text)"


def _one_or_several(value: Any) -> str:
    return "(several)" if isinstance(value, list) else "(one)"


# Choosing by shape gives one complaint, where a plain union would give one for each member.
Typed = Annotated[
    Annotated[Text, Tag("(text)")] | Annotated[FromEnv, Tag("(reference)")], Discriminator(_reference_or_text)
]
TypedOrSeveral = Annotated[
    Annotated[Typed, Tag("(one)")] | Annotated[list[Typed], Tag("(several)")], Discriminator(_one_or_several)
]
Texts = Annotated[
    Annotated[Name, Tag("(one)")] | Annotated[list[Name], Tag("(several)")], Discriminator(_one_or_several)
]
Address = Annotated[Name, AfterValidator(_path_or_url)]


class OnPage(Section):
    page: Positive = Field(default=1, description="In order of opening: the first popup is 2.")
    frame: Texts | None = Field(default=None, description="An iframe's selector, or a list for nested ones.")

    def tab(self) -> Expression:
        return PAGE if self.page == 1 else USER.call("page", self.page)

    def locate(self, selector: str) -> Call:
        return self._inside(listed(self.frame)).call("locator", selector)

    def document(self) -> Expression:
        """The page, or the frame as something that has a URL."""
        if not (frames := listed(self.frame)):
            return self.tab()
        return (
            self._inside(frames[:-1]).call("locator", frames[-1]).call("element_handle").call("content_frame")
        )

    def _inside(self, frames: list[str]) -> Expression:
        place = self.tab()
        for selector in frames:
            place = place.call("frame_locator", selector)
        return place


class OfRequests(Section):
    url_includes: Name | None = Field(default=None, description="A part of the path and query.")
    url: AppPath | None = Field(
        default=None, description="The whole path and query; * stands for one part of it."
    )
    method: Method | None = None

    @model_validator(mode="after")
    def _picks_one_way(self) -> "OfRequests":
        if (self.url is None) == (self.url_includes is None):
            raise ValueError('needs either "urlIncludes" or "url"')
        return self

    def picking(self, name: str, **options: object) -> Call:
        """That method of the network, for these requests."""
        part = [self.url_includes] if self.url_includes else []
        return NETWORK.call(name, *part, url=self.url, method=self.method, **options)
