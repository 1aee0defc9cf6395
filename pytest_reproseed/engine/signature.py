"""The signature that scenarios and marked tests give their failures."""

import json
from dataclasses import dataclass

Fact = str | int | float | bool | None


@dataclass(frozen=True)
class Signature:
    code: str
    facts: tuple[tuple[str, Fact], ...] = ()

    def __str__(self) -> str:
        return f"{self.code} ({self.message})" if self.facts else self.code

    @property
    def message(self) -> str:
        return ", ".join(f"{name}={_shown(value)}" for name, value in self.facts)


def _shown(value: Fact) -> str:
    if isinstance(value, str) and value and value.isprintable() and not set(value) & set(' ,"'):
        return value
    return json.dumps(value, ensure_ascii=False)
