"""The checks that define a scenario's failure."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.runtime.records import ABSENT, find_records, look_up
from pytest_reproseed.scenario.fields import AppPath, Count, Flag, Method, Name, Section, Text, as_text
from pytest_reproseed.scenario.inputs import OnPage
from pytest_reproseed.subject.literals import arguments, literal

if TYPE_CHECKING:
    from playwright.sync_api import Page

    from pytest_reproseed.runtime.app import App


class ListRequest(Section):
    method: Literal["GET"] = "GET"
    path: AppPath


class RecordMatch(Section):
    field: Name = Field(description="May be a dotted path, such as customer.email.")
    value: Annotated[Any, BeforeValidator(as_text)]

    @field_validator("value")
    @classmethod
    def _is_scalar(cls, value: Any) -> Any:
        if isinstance(value, list | dict) or (
            str(value) in ("nan", "inf", "-inf") and isinstance(value, float)
        ):
            raise ValueError("must be text, a number, true, false or null")
        return value


class RecordCount(Section):
    id: Literal["record-count"]
    request: ListRequest
    within: Name | None = Field(
        default=None, alias="list", description="Where the list is, if the reply has several."
    )
    match: RecordMatch
    expect: Count

    def _options(self) -> dict[str, Any]:
        return {"field": self.match.field, "value": self.match.value, "within": self.within}

    def read(self, app: "App", page: "Page") -> object:
        return app.count_records(self.request.path, **self._options())

    def doubt(self, app: "App") -> str | None:
        records = find_records(app.get_json(self.request.path), self.within, self.request.path)
        if records and all(look_up(record, self.match.field) is ABSENT for record in records):
            return (
                f"None of the {len(records)} record(s) has the field {self.match.field!r}. Is it spelt right?"
            )
        return None

    def source(self) -> str:
        null = ", value=None" if self.match.value is None else ""
        return f"reproseed_app.count_records({arguments([self.request.path], self._options())}{null})"

    def judge(self, actual: object) -> Signature | None:
        if actual == self.expect or not isinstance(actual, int):
            return None
        # The field's name must not hide one of the other two facts.
        name = f"match.{self.match.field}" if self.match.field in ("actual", "expect") else self.match.field
        facts = ((name, self.match.value), ("actual", actual), ("expect", self.expect))
        return Signature("DUPLICATE" if actual > self.expect else "COUNT_MISMATCH", facts)


class DomText(OnPage):
    id: Literal["dom-text"]
    selector: Name
    expect: Text

    @field_validator("expect")
    @classmethod
    def _collapsed(cls, text: str) -> str:
        """What is read is collapsed too, so any other spelling could never pass."""
        return " ".join(text.split())

    def read(self, app: "App", page: "Page") -> object:
        return app.scrub(" ".join((page.locator(self.selector).text_content() or "").split()))

    def source(self) -> str:
        return f'" ".join(page.locator({literal(self.selector)}).text_content().split())'

    def judge(self, actual: object) -> Signature | None:
        facts = (("selector", self.selector), ("expect", self.expect), ("actual", str(actual)))
        return None if actual == self.expect else Signature("DOM_MISMATCH", facts)


class DomCount(OnPage):
    id: Literal["dom-count"]
    selector: Name
    expect: Count


class DomVisible(OnPage):
    id: Literal["dom-visible"]
    selector: Name
    expect: Flag = True


class Url(OnPage):
    id: Literal["url"]
    expect: Name


class Json(Section):
    id: Literal["json"]
    request: ListRequest
    pointer: Text
    expect: Any


class RequestCount(Section):
    id: Literal["request-count"]
    url_includes: Name | None = None
    url: AppPath | None = None
    method: Method | None = None
    expect: Count


class NoErrors(Section):
    id: Literal["no-errors"]
    ignore: list[Name] = Field(default=[])


AnyOracle = RecordCount | DomText | DomCount | DomVisible | Url | Json | RequestCount | NoErrors
