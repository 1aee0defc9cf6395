"""The kinds of value that a scenario file holds."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from pytest_reproseed.scenario.document import Unquoted


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True, frozen=True)


def as_text(value: Any) -> Any:
    return value.text if isinstance(value, Unquoted) else value


def as_value(value: Any) -> Any:
    value = value.value if isinstance(value, Unquoted) else value
    # As in JSON Schema, 60.0 is a whole number.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _on_this_origin(path: str) -> str:
    # Browsers drop tabs and line breaks, and read a backslash as a slash.
    if not path.startswith("/") or path[1:2] in ("/", "\\") or re.search(r"[\x00-\x1f\x7f]", path):
        raise ValueError('must be a path on the app, starting with one "/"')
    return path


def _method(text: str) -> str:
    if not (text.isascii() and text.isalpha()):
        raise ValueError("must be an HTTP method such as GET or POST")
    return text.upper()


Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(as_text)]
AppPath = Annotated[str, AfterValidator(_on_this_origin)]
Method = Annotated[str, AfterValidator(_method)]
Flag = Annotated[bool, BeforeValidator(as_value)]
Count = Annotated[int, Field(ge=0), BeforeValidator(as_value)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(as_value)]
Milliseconds = Annotated[float, Field(ge=0, le=86_400_000, allow_inf_nan=False), BeforeValidator(as_value)]
Duration = Annotated[float, Field(gt=0, le=86_400_000, allow_inf_nan=False), BeforeValidator(as_value)]
