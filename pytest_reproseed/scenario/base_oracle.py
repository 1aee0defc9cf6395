"""What every oracle is: a value to read, a judgement of it, and the same two as lines of a test."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from pytest_reproseed.engine.signature import Fact, Signature
from pytest_reproseed.runtime.anomalies import Anomalies
from pytest_reproseed.scenario.base_step import Need
from pytest_reproseed.scenario.expressions import PAGE, Expression, Scope
from pytest_reproseed.scenario.fields import Section
from pytest_reproseed.subject.literals import literal

_TOKEN = re.compile(r"<\w+>|\w+|\W")


class Oracle(Section):
    @abstractmethod
    def judge(self, actual: Any) -> Signature | None: ...

    @abstractmethod
    def around(self, steps: Sequence[str]) -> list[str]:
        """The lines of a test that runs those and leaves the value in `actual`."""

    @abstractmethod
    def assertion(self) -> str: ...

    @abstractmethod
    def read(self, scope: Scope, anomalies: Anomalies | None) -> Any: ...

    @staticmethod
    def fact(actual: Any) -> Fact:
        """The value as the signature has it: without secrets, or what differs from run to run."""
        fact: Fact = actual
        return fact

    def defect(self, actual: Any) -> str:
        """An assertion that holds for as long as the bug is there."""
        return equals(actual)

    def watcher(self) -> Anomalies | None:
        """For an oracle that can fail while the steps still run."""
        return None

    def tab(self) -> Expression:
        """The page that it looks at."""
        return PAGE

    def need(self) -> Need | None:
        return None

    def doubt(self, scope: Scope, actual: Any) -> str | None:
        """A sign that the oracle, and not the app, is wrong."""
        return None


class Reading(Oracle):
    """Reads one value once the page has settled."""

    expect: Any

    @abstractmethod
    def reading(self) -> Expression: ...

    def read(self, scope: Scope, anomalies: Anomalies | None) -> Any:
        return self.reading().evaluate(scope)

    def around(self, steps: Sequence[str]) -> list[str]:
        return [*steps, "", "reproseed_network.settle()", f"actual = {self.reading()}"]

    def assertion(self) -> str:
        return equals(self.expect)

    def holds(self, actual: Any) -> bool:
        return actual is self.expect if is_singleton(self.expect) else bool(actual == self.expect)


def is_singleton(value: object) -> bool:
    return value is None or isinstance(value, bool)


def equals(value: object) -> str:
    return f"actual {'is' if is_singleton(value) else '=='} {literal(value)}"


def resembles(subject: str, text: str, masked: str) -> str:
    """Source that tests `subject` for that text, with anything where `masked` differs from it."""
    if text == masked:
        return f"{subject} == {literal(text)}"
    tokens = _TOKEN.findall(text)
    parts = SequenceMatcher(None, tokens, _TOKEN.findall(masked), autojunk=False).get_opcodes()
    pattern = "".join(
        escaped("".join(tokens[start:end])) if kind == "equal" else ".*" for kind, start, end, *_ in parts
    )
    return f"re.fullmatch({literal(pattern)}, {subject}, re.DOTALL)"


def escaped(text: str) -> str:
    """`re.escape` also escapes spaces and hyphens, which makes a sentence hard to read."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
