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

    def spread_out(self, width: int) -> str:
        """On one line if that fits, and otherwise with a line for each fact, where nothing needs quotes."""
        if len(line := str(self)) <= width:
            return line
        texts = ((name, " ".join(str(value).split())) for name, value in self.facts)
        return "\n".join(
            [self.code, *(f"  {name}: {text[:300]}{'...' * (len(text) > 300)}" for name, text in texts)]
        )

    @property
    def message(self) -> str:
        return ", ".join(f"{name}={_shown(value)}" for name, value in self.facts)


def _shown(value: Fact) -> str:
    if isinstance(value, str) and value and value.isprintable() and not set(value) & set(' ,"'):
        return value
    return json.dumps(value, ensure_ascii=False)
