"""The checks that define a scenario's failure: here those on requests, and the union of all."""

import json
import math
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from pytest_reproseed.engine.signature import Fact, Signature
from pytest_reproseed.evidence.volatile import normalize
from pytest_reproseed.runtime.records import ABSENT, MISSING, find_records, look_up
from pytest_reproseed.scenario.base_oracle import Oracle, Reading, equals, resembles
from pytest_reproseed.scenario.document import Unquoted
from pytest_reproseed.scenario.expressions import APP, Constant, Expression, Scope
from pytest_reproseed.scenario.fields import AppPath, Count, Name, Section, Text, as_text, as_value
from pytest_reproseed.scenario.inputs import OfRequests
from pytest_reproseed.scenario.page_oracles import DomCount, DomText, DomVisible, NoErrors, Url
from pytest_reproseed.scenario.secrets import conceal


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


class RecordCount(Reading):
    id: Literal["record-count"]
    request: ListRequest
    within: Name | None = Field(
        default=None, alias="list", description="Where the list is, if the reply has several."
    )
    match: RecordMatch
    expect: Count

    def reading(self) -> Expression:
        match = {"field": self.match.field, "value": Constant(self.match.value)}
        return APP.call("count_records", self.request.path, **match, within=self.within)

    def doubt(self, scope: Scope, actual: Any) -> str | None:
        if actual:
            return None
        records = find_records(
            scope.reproseed_app.get_json(self.request.path), self.within, self.request.path
        )
        if records and all(look_up(record, self.match.field) is ABSENT for record in records):
            return (
                f"None of the {len(records)} record(s) has the field {self.match.field!r}. Is it spelt right?"
            )
        return None

    def judge(self, actual: Any) -> Signature | None:
        if self.holds(actual):
            return None
        # The field's name must not hide one of the other two facts.
        name = f"match.{self.match.field}" if self.match.field in ("actual", "expect") else self.match.field
        facts = ((name, self.match.value), ("actual", actual), ("expect", self.expect))
        return Signature("DUPLICATE" if actual > self.expect else "COUNT_MISMATCH", facts)


def _json_pointer(text: str) -> str:
    if not re.fullmatch(r"(/([^~/]|~[01])*)*", text):
        raise ValueError(
            'must be a JSON pointer such as /items/0/price, with "~" as ~0 and "/" in a key as ~1'
        )
    return text


def _json_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_json_value(inner) for inner in value]
    if isinstance(value, dict):
        return {key: _json_value(inner) for key, inner in value.items()}
    if isinstance(value, Unquoted) and re.fullmatch(r"[-+]?\d+", value.text):
        return int(value.text)  # As a float, a long one would lose its last digits.
    if isinstance(value := as_value(value), float) and not math.isfinite(value):
        raise ValueError("must hold only finite numbers")
    return value


class Json(Reading):
    id: Literal["json"]
    request: ListRequest
    pointer: Annotated[Text, AfterValidator(_json_pointer)] = Field(description="As in RFC 6901.")
    expect: Annotated[Any, BeforeValidator(_json_value)]

    def reading(self) -> Expression:
        return APP.call("read_json", self.request.path, self.pointer)

    def doubt(self, scope: Scope, actual: Any) -> str | None:
        if actual == MISSING:
            return f"The reply has nothing at {self.pointer}. Is the pointer right?"
        if actual == json.dumps(self.expect) or self.expect == json.dumps(actual):
            return "The two values differ only in that one of them is text."
        return None

    @staticmethod
    def fact(actual: Any) -> Fact:
        if actual is None or isinstance(actual, bool | int | float):
            return actual
        return normalize(conceal(_as_text(actual)))

    def judge(self, actual: Any) -> Signature | None:
        expect = _as_text(self.expect) if isinstance(self.expect, list | dict) else self.expect
        facts = (("path", self.request.path), ("pointer", self.pointer), ("expect", expect))
        return (
            None
            if self.holds(actual)
            else Signature("JSON_MISMATCH", (*facts, ("actual", self.fact(actual))))
        )

    def defect(self, actual: Any) -> str:
        fact = self.fact(actual)
        if not isinstance(fact, str) or fact == _as_text(actual):
            return equals(actual)
        dumped = "json.dumps(actual, sort_keys=True, ensure_ascii=False)"
        return resembles("str(actual)" if isinstance(actual, str) else dumped, _as_text(actual), fact)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)


class RequestCount(OfRequests, Reading):
    id: Literal["request-count"]
    expect: Count

    def reading(self) -> Expression:
        return self.picking("count")

    def judge(self, actual: Any) -> Signature | None:
        request = " ".join(filter(None, [self.method, self.url, self.url_includes]))
        facts = (("request", request), ("expect", self.expect), ("actual", actual))
        code = "TOO_MANY_REQUESTS" if actual > self.expect else "TOO_FEW_REQUESTS"
        return None if self.holds(actual) else Signature(code, facts)


AnyOracle = RecordCount | DomText | DomCount | DomVisible | Url | Json | RequestCount | NoErrors
ORACLES: dict[str, type[Oracle]] = {
    get_args(kind.model_fields["id"].annotation)[0]: kind for kind in get_args(AnyOracle)
}
