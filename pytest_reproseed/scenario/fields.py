"""These are the kinds of value that a scenario file holds, and the keys that steps and oracles share."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)
from pydantic.alias_generators import to_camel

from pytest_reproseed.scenario.document import Unquoted
from pytest_reproseed.scenario.expressions import NETWORK, PAGE, USER, Call, Environment, Expression

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, frozen=True, defer_build=True
    )


def as_text(value: Any) -> Any:
    return value.text if isinstance(value, Unquoted) else value


def as_value(value: Any) -> Any:
    value = value.value if isinstance(value, Unquoted) else value
    # As in JSON Schema, 60.0 is a whole number.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def listed(value: T | list[T] | None) -> list[T]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _on_this_origin(path: str) -> str:
    # Browsers drop tabs and line breaks, and read a backslash as a slash.
    if not path.startswith("/") or path[1:2] in ("/", "\\") or re.search(r"[\x00-\x1f\x7f]", path):
        raise ValueError('must be a path on the app, starting with one "/"')
    return path


def _method(text: str) -> str:
    if not (text.isascii() and text.isalpha()):
        raise ValueError("must be an HTTP method such as GET or POST")
    return text.upper()


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("must be the name of an environment variable, such as APP_PASSWORD")
    return name


def _path_or_url(text: str) -> str:
    if not text.startswith(("/", "http://", "https://", "**")):
        raise ValueError('must be a path on the app, starting with "/", or a whole URL')
    return text


Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(as_text)]
AppPath = Annotated[str, AfterValidator(_on_this_origin)]
Address = Annotated[Name, AfterValidator(_path_or_url)]
Method = Annotated[str, AfterValidator(_method)]
Flag = Annotated[bool, BeforeValidator(as_value)]
Count = Annotated[int, Field(ge=0), BeforeValidator(as_value)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(as_value)]
Milliseconds = Annotated[float, Field(ge=0, le=86_400_000, allow_inf_nan=False), BeforeValidator(as_value)]
Duration = Annotated[float, Field(gt=0, le=86_400_000, allow_inf_nan=False), BeforeValidator(as_value)]


class FromEnv(Section):
    """A secret is read from the environment and written nowhere."""

    env: Annotated[Name, AfterValidator(_variable_name)]


def as_argument(value: str | FromEnv) -> str | Environment:
    return Environment(value.env) if isinstance(value, FromEnv) else value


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


def _spell_a_path(parts: list[str | FromEnv]) -> list[str | FromEnv]:
    _on_this_origin("".join(part if isinstance(part, str) else "x" for part in parts))
    return parts


PathOrParts = Annotated[
    Annotated[AppPath, Tag("(one)")]
    | Annotated[list[Typed], AfterValidator(_spell_a_path), Tag("(several)")],
    Discriminator(_one_or_several),
]
Texts = Annotated[
    Annotated[Name, Tag("(one)")] | Annotated[list[Name], Tag("(several)")], Discriminator(_one_or_several)
]


class OnPage(Section):
    page: Positive = Field(default=1, description="In order of opening: the first popup is 2.")
    frame: Texts | None = Field(default=None, description="An iframe's selector, or a list for nested ones.")

    def tab(self) -> Expression:
        return PAGE if self.page == 1 else USER.call("page", self.page)

    def locate(self, selector: str) -> Call:
        return self._inside(listed(self.frame)).call("locator", selector)

    def document(self) -> Expression:
        """Return the page, or the frame as something that has a URL."""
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
        """Return a call of that method of the network, for these requests."""
        part = [self.url_includes] if self.url_includes else []
        return NETWORK.call(name, *part, url=self.url, method=self.method, **options)
