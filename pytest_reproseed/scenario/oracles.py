"""An oracle defines a scenario's failure. It reads a value, judges it, and writes both as lines of a test.

To add one, write its class here and name it in `AnyOracle`. The schema, the loader and `init` follow.
"""

import json
import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Annotated, Any, Literal, get_args
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from pytest_reproseed.engine.outcome import Fact, Signature
from pytest_reproseed.runtime.anomalies import Anomalies, AnomalyKind
from pytest_reproseed.runtime.app import ABSENT, MISSING, find_records, look_up
from pytest_reproseed.scenario.document import Unquoted
from pytest_reproseed.scenario.expressions import (
    APP,
    PAGE,
    Attribute,
    Call,
    Constant,
    Decoded,
    Expression,
    Scope,
)
from pytest_reproseed.scenario.fields import (
    Address,
    AppPath,
    Count,
    Flag,
    Name,
    OfRequests,
    OnPage,
    Section,
    Text,
    as_text,
    as_value,
)
from pytest_reproseed.scenario.secrets import conceal
from pytest_reproseed.scenario.steps import Need
from pytest_reproseed.scrub.redaction import redact_fact
from pytest_reproseed.scrub.volatile import normalize
from pytest_reproseed.subject.python_source import arguments, literal

_TOKEN = re.compile(r"<\w+>|\w+|\W")
_MOST_CLAUSES = 3
_CODES = {
    AnomalyKind.CONSOLE: "CONSOLE_ERROR",
    AnomalyKind.UNCAUGHT: "PAGE_ERROR",
    AnomalyKind.RESPONSE: "HTTP_ERROR",
}


def is_singleton(value: object) -> bool:
    return value is None or isinstance(value, bool)


def equals(value: object) -> str:
    return f"actual {'is' if is_singleton(value) else '=='} {literal(value)}"


def resembles(subject: str, text: str, masked: str) -> str:
    """Return source that tests `subject` for that text, with anything where `masked` differs from it."""
    if text == masked:
        return f"{subject} == {literal(text)}"
    tokens = _TOKEN.findall(text)
    parts = SequenceMatcher(None, tokens, _TOKEN.findall(masked), autojunk=False).get_opcodes()
    pattern = "".join(
        escaped("".join(tokens[start:end])) if kind == "equal" else ".*" for kind, start, end, *_ in parts
    )
    return f"re.fullmatch({literal(pattern)}, {subject}, re.DOTALL)"


def escaped(text: str) -> str:
    """Escape less than `re.escape`, whose spaces and hyphens make a sentence hard to read."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


class Oracle(Section):
    @abstractmethod
    def judge(self, actual: Any) -> Signature | None: ...

    @abstractmethod
    def around(self, steps: Sequence[str], *, timers: bool) -> list[str]:
        """Return the lines of a test that runs those steps and leaves the value in `actual`."""

    @abstractmethod
    def assertion(self) -> str: ...

    @abstractmethod
    def read(self, scope: Scope, anomalies: Anomalies | None) -> Any: ...

    @staticmethod
    def fact(actual: Any) -> Fact:
        """Return the value as the signature has it: without secrets, or what differs from run to run."""
        fact: Fact = actual
        return fact

    def defect(self, actual: Any) -> str:
        """Return an assertion that holds for as long as the bug is there."""
        return equals(actual)

    def watcher(self) -> Anomalies | None:
        """Return what watches the page, if this oracle can fail while the steps still run."""
        return None

    def tab(self) -> Expression:
        """Return the page that the oracle looks at."""
        return PAGE

    def need(self) -> Need | None:
        return None

    def doubt(self, scope: Scope, actual: Any) -> str | None:
        """Describe any sign that the oracle, and not the app, is wrong."""
        return None


class Reading(Oracle):
    """Such an oracle reads one value once the page has settled."""

    expect: Any

    @abstractmethod
    def reading(self) -> Expression: ...

    def read(self, scope: Scope, anomalies: Anomalies | None) -> Any:
        return self.reading().evaluate(scope)

    def around(self, steps: Sequence[str], *, timers: bool) -> list[str]:
        settle = f"reproseed_network.settle({'timers=True' * timers})"
        return [*steps, "", settle, f"actual = {self.reading()}"]

    def assertion(self) -> str:
        return equals(self.expect)

    def holds(self, actual: Any) -> bool:
        return actual is self.expect if is_singleton(self.expect) else bool(actual == self.expect)


class OfElements(OnPage, Reading):
    selector: Name

    def element(self) -> Call:
        return self.locate(self.selector)

    def read(self, scope: Scope, anomalies: Anomalies | None) -> Any:
        # A frame that is not there would pass for an empty one.
        self.document().evaluate(scope)
        return super().read(scope, anomalies)

    def _mismatch(self, code: str, actual: Any) -> Signature | None:
        facts = (("selector", self.selector), ("expect", self.expect), ("actual", self.fact(actual)))
        return None if self.holds(actual) else Signature(code, facts)


class DomText(OfElements):
    id: Literal["dom-text"]
    expect: Text

    @field_validator("expect")
    @classmethod
    def _collapsed(cls, text: str) -> str:
        """Collapse whitespace as in what is read, since any other spelling could never pass."""
        return " ".join(text.split())

    def reading(self) -> Expression:
        return Constant(" ").call("join", self.element().call("text_content").call("split"))

    def need(self) -> Need:
        return Need(self.element())

    def read(self, scope: Scope, anomalies: Anomalies | None) -> str:
        return scope.reproseed_app.scrub(super().read(scope, anomalies))

    def doubt(self, scope: Scope, actual: Any) -> str | None:
        if actual.startswith(f"{self.expect} #"):
            return 'The text goes on with " #", which in YAML starts a comment. Does "expect" need quotes?'
        return None

    @staticmethod
    def fact(actual: Any) -> str:
        return conceal(actual)

    def judge(self, actual: Any) -> Signature | None:
        return self._mismatch("DOM_MISMATCH", actual)

    def defect(self, actual: Any) -> str:
        return resembles("actual", actual, self.fact(actual))


class DomCount(OfElements):
    id: Literal["dom-count"]
    expect: Count

    def reading(self) -> Expression:
        return self.element().call("count")

    def judge(self, actual: Any) -> Signature | None:
        return self._mismatch("DOM_COUNT_MISMATCH", actual)


class DomVisible(OfElements):
    id: Literal["dom-visible"]
    expect: Flag = Field(default=True, description="False means that no match may be visible.")

    def reading(self) -> Expression:
        return Attribute(self.element().call("locator", "visible=true"), "first").call("is_visible")

    def judge(self, actual: Any) -> Signature | None:
        return self._mismatch("VISIBILITY_MISMATCH", actual)


class Url(OnPage, Reading):
    id: Literal["url"]
    expect: Address = Field(description="Path, query and fragment; * stands for one part of them.")

    def reading(self) -> Expression:
        url = Attribute(self.document(), "url")
        on_the_app = self.expect.startswith("/")
        return Decoded(url.call("removeprefix", Attribute(APP, "origin")) if on_the_app else url)

    def _pattern(self) -> str:
        pieces = re.split(r"(\*\*?)", self.expect)
        return "".join(
            {"*": "[^/?&#]*", "**": ".*"}.get(piece) or escaped(unquote(piece)) for piece in pieces
        )

    def assertion(self) -> str:
        if "*" in self.expect:
            return f"re.fullmatch({literal(self._pattern())}, actual)"
        return f"actual == {literal(unquote(self.expect))}"

    @staticmethod
    def fact(actual: Any) -> str:
        return normalize(redact_fact(actual))

    def judge(self, actual: Any) -> Signature | None:
        facts = (("expect", self.expect), ("actual", self.fact(actual)))
        return None if re.fullmatch(self._pattern(), actual) else Signature("URL_MISMATCH", facts)

    def defect(self, actual: Any) -> str:
        return resembles("actual", actual, self.fact(actual))


class NoErrors(Oracle):
    """Its value is the list of anomalies, of which the first is the failure."""

    id: Literal["no-errors"]
    ignore: list[Name] = Field(default=[], description="Parts of the message, URL or script of an anomaly.")

    def watcher(self) -> Anomalies:
        return Anomalies(self.ignore)

    def read(self, scope: Scope, anomalies: Anomalies | None) -> list[str]:
        assert anomalies
        return [scope.reproseed_app.scrub(str(anomaly)) for anomaly in anomalies.found]

    def around(self, steps: Sequence[str], *, timers: bool) -> list[str]:
        opening = f"with reproseed_anomalies({arguments((), {'ignore': self.ignore or None})}) as actual:"
        return [opening, *(f"    {line}" for line in steps or ["pass"]), ""]

    def assertion(self) -> str:
        return "actual == []"

    def only_crashes(self) -> "NoErrors":
        """Ignore all but crashes. With other steps, a correct app may log an error or refuse a request."""
        lesser = [f"{AnomalyKind.CONSOLE.value}: ", f"{AnomalyKind.RESPONSE.value}: 4"]
        return self.model_copy(update={"ignore": list(dict.fromkeys([*self.ignore, *lesser]))})

    @staticmethod
    def fact(actual: Any) -> Fact:
        return normalize(redact_fact(actual[0])) if actual else None

    def judge(self, actual: Any) -> Signature | None:
        if not actual:
            return None
        message = str(self.fact(actual)).partition(": ")[2]
        return Signature(_CODES[AnomalyKind(actual[0].partition(": ")[0])], (("message", message),))

    def defect(self, actual: Any) -> str:
        return f"any({resembles('anomaly', actual[0], str(self.fact(actual)))} for anomaly in actual)"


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


def _ambiguous(value: object, source: str = "actual") -> Iterator[tuple[str, object]]:
    """Yield each boolean, 0 and 1 in a JSON value with the source that reads it, since `True == 1`."""
    if isinstance(value, list | dict):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _ambiguous(inner, f"{source}[{literal(key)}]")
    elif value in (0, 1):
        yield source, value


def _booleans_in(value: object) -> set[str]:
    return {source for source, inner in _ambiguous(value) if isinstance(inner, bool)}


def _equals_as_json(value: object) -> str:
    """Return an assertion that `actual` is this value, in which no boolean passes for a number."""
    places = {} if is_singleton(value) else dict(_ambiguous(value))
    if len(places) > _MOST_CLAUSES:
        kinds = [isinstance(inner, bool) for inner in places.values()]
        return f"{equals(value)} and [isinstance(part, bool) for part in [{', '.join(places)}]] == {kinds}"
    clauses = (
        f"{source} is {inner}" if isinstance(inner, bool) else f"{source} is not {bool(inner)}"
        for source, inner in places.items()
    )
    return " and ".join([equals(value), *clauses])


class Json(Reading):
    id: Literal["json"]
    request: ListRequest
    pointer: Annotated[Text, AfterValidator(_json_pointer)] = Field(description="As in RFC 6901.")
    expect: Annotated[Any, BeforeValidator(_json_value)]

    def reading(self) -> Expression:
        return APP.call("read_json", self.request.path, self.pointer)

    def holds(self, actual: Any) -> bool:
        return super().holds(actual) and _booleans_in(actual) == _booleans_in(self.expect)

    def assertion(self) -> str:
        return _equals_as_json(self.expect)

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
            return _equals_as_json(actual)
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


# It is written out so that mypy can read it. A test checks that no oracle is missing.
AnyOracle = RecordCount | DomText | DomCount | DomVisible | Url | Json | RequestCount | NoErrors
ORACLES: dict[str, type[Oracle]] = {
    get_args(kind.model_fields["id"].annotation)[0]: kind for kind in get_args(AnyOracle)
}
