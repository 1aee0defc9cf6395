"""What steps and oracles have in common: the page that they mean, and the values that they enter."""

from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field, Tag

from pytest_reproseed.scenario.fields import Name, Positive, Section, Text


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("must be the name of an environment variable, such as APP_PASSWORD")
    return name


class FromEnv(Section):
    """A secret, which is read from the environment and written nowhere."""

    env: Annotated[Name, AfterValidator(_variable_name)]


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


class OnPage(Section):
    page: Positive = Field(default=1, description="In order of opening: the first popup is 2.")
    frame: Texts | None = Field(default=None, description="An iframe's selector, or a list for nested ones.")
