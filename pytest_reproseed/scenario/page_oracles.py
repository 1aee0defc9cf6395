"""The oracles that look at a page."""

import re
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import Field, field_validator

from pytest_reproseed.engine.signature import Fact, Signature
from pytest_reproseed.evidence.redaction import redact_fact
from pytest_reproseed.evidence.volatile import normalize
from pytest_reproseed.runtime.anomalies import Anomalies, AnomalyKind
from pytest_reproseed.scenario.base_oracle import Oracle, Reading, escaped, resembles
from pytest_reproseed.scenario.base_step import Need
from pytest_reproseed.scenario.expressions import APP, Attribute, Call, Constant, Decoded, Expression, Scope
from pytest_reproseed.scenario.fields import Count, Flag, Name, Text
from pytest_reproseed.scenario.inputs import Address, OnPage
from pytest_reproseed.scenario.secrets import conceal
from pytest_reproseed.subject.literals import arguments, literal

_CODES = {
    AnomalyKind.CONSOLE: "CONSOLE_ERROR",
    AnomalyKind.UNCAUGHT: "PAGE_ERROR",
    AnomalyKind.RESPONSE: "HTTP_ERROR",
}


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
        """What is read is collapsed too, so any other spelling could never pass."""
        return " ".join(text.split())

    def reading(self) -> Expression:
        return Constant(" ").call("join", self.element().call("text_content").call("split"))

    def need(self) -> Need:
        return Need(self.element(), visible=False)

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
        return "".join({"*": "[^/?&#]*", "**": ".*"}.get(one) or escaped(unquote(one)) for one in pieces)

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

    def around(self, steps: Sequence[str]) -> list[str]:
        opening = f"with reproseed_anomalies({arguments((), {'ignore': self.ignore or None})}) as actual:"
        return [opening, *(f"    {line}" for line in steps or ["pass"]), ""]

    def assertion(self) -> str:
        return "actual == []"

    def only_crashes(self) -> "NoErrors":
        """With other steps, a correct app may well log an error or refuse a request."""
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
