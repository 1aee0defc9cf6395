"""Keep secrets out of what we write, even if the app echoes them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pytest_reproseed.evidence.secret_shapes import (
    SecretKind,
    Span,
    is_credential_header,
    is_secret_name,
    is_word,
    says_nothing,
    shapes,
    sure_shapes,
)
from pytest_reproseed.evidence.secret_values import Value, guessed_values, known_values, remember_secret

__all__ = [
    "MASK",
    "MASKS",
    "FoundSecret",
    "SecretKind",
    "find_secrets",
    "redact",
    "redact_code",
    "redact_headers",
    "redact_known",
    "remember_secret",
]

MASK = "<redacted>"
MASKS = re.compile(r"<redacted>|<credential>")
# Under these keys stand names that programs compare, such as a status or a step's id.
_STRUCTURE = re.compile(
    r"status|outcome|phase|pace|why|control|finding|kind|type|role|code|method|state|claim|at|becauseOf|dependsOn"
    r"|pinnedAs|ids?|\w*(?:Ids?|_ids?)"
)


@dataclass(frozen=True)
class FoundSecret:
    line: int
    kind: SecretKind


def redact(value: Any) -> Any:
    """For what people read. Works on text, and on JSON data at any depth."""
    return _for_readers().data(value)


def redact_known(value: Any) -> Any:
    """For what must still run afterwards: only values that are known to be secret."""
    return _Redactor(tuple(one for one in known_values() if not one.short)).data(value)


def redact_code(value: Any) -> Any:
    """For code that leaves the machine: also tokens and keys, but nothing that could be a name in it."""
    return _for_code().data(value)


def redact_headers(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    redactor = _for_readers()
    return [(name, redactor.field(name, value)) for name, value in pairs]


def find_secrets(text: str, *, in_code: bool = False) -> list[FoundSecret]:
    """Where `redact`, or `redact_code`, would hide something. Lines count from 1."""
    found = []
    line, place = 1, 0
    for span in (_for_code() if in_code else _for_readers()).spans(text):
        line += text.count("\n", place, span.start)
        place = span.start
        found.append(FoundSecret(line, span.kind))
    return found


def _for_readers() -> "_Redactor":
    return _Redactor(known_values() + guessed_values(), shapes, by_name=True)


def _for_code() -> "_Redactor":
    guessed = [one for one in guessed_values() if not re.fullmatch(r"[A-Za-z_.-]{0,19}", one.spelling)]
    return _Redactor(tuple(one for one in (*known_values(), *guessed) if not one.short), sure_shapes)


@dataclass(frozen=True)
class _Redactor:
    values: tuple[Value, ...]
    shapes: Callable[[str], Iterable[Span]] | None = None
    by_name: bool = False

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            items = list(self._items(value))
            return items if isinstance(value, list) else tuple(items)
        if not isinstance(value, dict):
            return value
        careful = self._careful()
        redacted = {
            careful.data(key): (careful if _STRUCTURE.fullmatch(str(key)) else self).field(str(key), inner)
            for key, inner in value.items()
        }
        # A header, cookie or parameter as a HAR file lists it.
        if isinstance(value.get("name"), str) and isinstance(value.get("value"), str):
            redacted["value"] = self.field(value["name"], value["value"])
        return redacted

    def field(self, name: str, value: Any) -> Any:
        if not (self.by_name and is_credential_header(name)):
            return self.data(value)
        if isinstance(value, list):
            return [self.field(name, inner) for inner in value]
        redacted = self.data(value)
        return MASK if isinstance(redacted, str) and not says_nothing(redacted) else redacted

    def _items(self, items: list[Any] | tuple[Any, ...]) -> Iterator[Any]:
        """The word after `--password` in a command is as secret as a field of that name."""
        flag = ""
        for item in items:
            is_text = isinstance(item, str)
            yield self.field(flag, item) if flag and is_text and not item.startswith("-") else self.data(item)
            flag = item if is_text and re.fullmatch(r"--[\w-]+", item) and is_secret_name(item) else ""

    def _careful(self) -> "_Redactor":
        sure = tuple(one for one in self.values if not (one.short or is_word(one.spelling)))
        return self if len(sure) == len(self.values) else replace(self, values=sure)

    def text(self, text: str) -> str:
        # A mask can reveal the start of a token that was glued to the secret before it.
        for _ in range(4):
            if not (spans := self.spans(text)):
                break
            pieces, place = [], 0
            for span in spans:
                pieces += [text[place : span.start], span.mask]
                place = span.end
            text = "".join([*pieces, text[place:]])
        return text

    def spans(self, text: str) -> list[Span]:
        """In order, with those that overlap made one."""
        found = [span for value in self.values for span in value.spans(text)]
        if self.shapes and len(text) > 4:
            found += self.shapes(text)
        if self.by_name:
            found += [span for value in self.values for span in value.shortened_spans(text)]
        if not found:
            return []
        masked = {place for mask in MASKS.finditer(text) for place in range(*mask.span())}
        merged: list[Span] = []
        for span in sorted(found, key=lambda one: (one.start, -one.end)):
            if all(place in masked for place in range(span.start, span.end)):
                continue
            if merged and span.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
            else:
                merged.append(span)
        return merged
