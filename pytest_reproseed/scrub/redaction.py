"""Keep secrets out of what we write, even if the app echoes them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

from pytest_reproseed.scrub.secret_names import (
    is_credential_header,
    is_secret_name,
    is_stand_in,
    is_word,
    may_be_a_name,
    says_nothing,
)
from pytest_reproseed.scrub.secret_shapes import SecretKind, Span, code_shapes, random_tokens, shapes, tokens
from pytest_reproseed.scrub.secret_values import (
    Fragments,
    Value,
    guessed_values,
    known_values,
    learned_values,
    remember_secret,
)

__all__ = [
    "MASK",
    "MASKS",
    "RANDOM_MASK",
    "FoundSecret",
    "SecretKind",
    "find_secrets",
    "for_a_shell",
    "redact",
    "redact_code",
    "redact_fact",
    "redact_for_replay",
    "redact_headers",
    "redact_known",
    "redact_learned",
    "redact_random",
    "redact_runnable",
    "redact_unmistakable",
    "remember_secret",
]

MASK = "<redacted>"
RANDOM_MASK = re.compile(r"redacted-[0-9a-f]{6}")
"""It needs no escaping, so an address or a class name in a trace still leads to what it did."""
MASKS = re.compile(rf"<redacted>|<credential>|{RANDOM_MASK.pattern}")
# Under these keys stand names that programs compare, such as a status or a step's id.
_STRUCTURE = re.compile(
    r"status|outcome|phase|pace|why|control|finding|kind|type|role|code|method|state|claim|at|becauseOf|dependsOn"
    r"|pinnedAs|fault|artifacts|testPath|startedAt|ids?|\w*(?:Ids?|_ids?)"
)
_NAME = re.compile(r"[A-Za-z_.-]{0,24}\d{0,2}")


@dataclass(frozen=True)
class FoundSecret:
    line: int
    kind: SecretKind


def redact(value: Any) -> Any:
    """Mask all that may be secret in what people read. It takes text, and JSON data at any depth."""
    return _for_readers().data(value)


def redact_for_replay(value: Any) -> Any:
    """Mask as `redact` does, but leave what only looks random, since a replay may need it as an id."""
    return replace(_for_readers(), by_look=False).data(value)


def redact_random(value: Any) -> Any:
    """Mask only what looks random, so that a stored text which spells it out compares with a new one."""
    return _Redactor((), by_look=True).data(value)


def redact_fact(value: Any) -> Any:
    """Mask what a verdict compares. What was learned in the browser stays, since that grows with each replay."""
    return _Redactor(known_values() + guessed_values(), shapes, by_name=True).data(value)


def redact_known(value: Any) -> Any:
    """Mask only the values that we were told are secret, in what must still run afterwards."""
    return _Redactor(tuple(secret for secret in known_values() if not secret.short)).data(value)


def redact_learned(value: Any, *, words: bool = True) -> Any:
    """Mask the values that we were told or that the browser held, and guess at nothing else.

    Without `words`, a password such as "admin" stays, so that a path or a selector with it still works.
    """
    known = [secret for secret in known_values() if not secret.short]
    learned = [
        secret for secret in learned_values() if words or not (secret.tiny or is_word(secret.spelling))
    ]
    return _Redactor((*known, *learned), fragments=True).data(value)


def redact_unmistakable(value: Any) -> Any:
    """Mask tokens, and secret values that cannot be names, in a path or a selector that must still work."""
    values = known_values() + learned_values() + guessed_values()
    return _Redactor(tuple(filter(_is_unmistakable, values)), tokens).data(value)


def _is_unmistakable(value: Value) -> bool:
    is_plain = value.short and (value.spelling.isdigit() or is_stand_in(value.spelling))
    return not (value.tiny or is_plain or may_be_a_name(value.spelling))


def redact_runnable(value: Any) -> Any:
    """Mask every secret that cannot be a word of a path, a selector or an option which must still work."""
    return redact_unmistakable(redact_learned(value, words=False))


def redact_code(value: Any, path: str = "") -> Any:
    """Mask the secrets in code that leaves the machine, and leave its names. `path` tells the syntax."""
    redacted = _for_code(path).data(value)
    if path.endswith((".sh", ".bash")) and redacted != value:
        return for_a_shell(redacted)
    return redacted


def for_a_shell(script: str) -> str:
    """Put each bare mask in quotes, since a shell would read it as two redirections."""

    def quoted(mask: re.Match[str]) -> str:
        line = script[script.rfind("\n", 0, mask.start()) + 1 : mask.start()]
        return mask[0] if any(line.count(quote) % 2 for quote in "\"'") else f"'{mask[0]}'"

    return MASKS.sub(quoted, script)


def redact_headers(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    redactor = _for_readers()
    return [(name, redactor.named(name, value)) for name, value in pairs]


def find_secrets(text: str, *, in_code: bool = False, path: str = "") -> list[FoundSecret]:
    """List where `redact`, or `redact_code`, would hide something. Lines count from 1."""
    found = []
    line, place = 1, 0
    for span in (_for_code(path) if in_code else _for_readers()).spans(text):
        line += text.count("\n", place, span.start)
        place = span.start
        found.append(FoundSecret(line, span.kind))
    return found


def _for_readers() -> "_Redactor":
    values = known_values() + learned_values() + guessed_values()
    return _Redactor(values, shapes, by_name=True, fragments=True, by_look=True)


def _for_code(path: str) -> "_Redactor":
    values = _safe_in_code(known_values() + learned_values() + guessed_values())
    return _Redactor(values, partial(code_shapes, path=path))


@lru_cache(maxsize=1)
def _safe_in_code(values: tuple[Value, ...]) -> tuple[Value, ...]:
    def in_code(value: Value) -> Value | None:
        is_name = may_be_a_name(value.spelling)
        if value.kind is SecretKind.KNOWN:
            return None if value.short else value
        if value.tiny or (value.kind is SecretKind.VARIABLE and is_name):
            return None
        return replace(value, quoted=value.short or is_name)

    return tuple(filter(None, map(in_code, values)))


@dataclass(frozen=True)
class _Redactor:
    values: tuple[Value, ...]
    shapes: Callable[[str], Iterable[Span]] | None = None
    by_name: bool = False
    fragments: bool = False
    by_look: bool = False
    _done: dict[str, str] = field(default_factory=dict, init=False)
    """A report or a trace has the same keys and texts many times."""

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            items = list(self._items(value))
            return items if isinstance(value, list) else tuple(items)
        if not isinstance(value, dict):
            return value
        careful = self._careful
        redacted = {
            careful.data(key): (careful if _STRUCTURE.fullmatch(str(key)) else self).named(str(key), inner)
            for key, inner in value.items()
        }
        # A header, cookie or parameter as a HAR file lists it.
        if isinstance(value.get("name"), str) and isinstance(value.get("value"), str):
            redacted["value"] = self.named(value["name"], value["value"])
        return redacted

    def named(self, name: str, value: Any) -> Any:
        if not (self.by_name and is_credential_header(name)):
            return self.data(value)
        if isinstance(value, list):
            return [self.named(name, inner) for inner in value]
        redacted = self.data(value)
        return MASK if isinstance(redacted, str) and not says_nothing(redacted) else redacted

    def _items(self, items: list[Any] | tuple[Any, ...]) -> Iterator[Any]:
        """Mask each item. The word after `--password` in a command is as secret as a field of that name."""
        flag = ""
        for item in items:
            is_text = isinstance(item, str)
            yield self.named(flag, item) if flag and is_text and not item.startswith("-") else self.data(item)
            flag = item if is_text and re.fullmatch(r"--[\w-]+", item) and is_secret_name(item) else ""

    @cached_property
    def _careful(self) -> "_Redactor":
        """Return a redactor for keys, statuses and ids, which a common password or cookie must not change."""
        sure = tuple(
            value
            for value in self.values
            if not (value.short or is_word(value.spelling))
            and not (value.kind is SecretKind.SEEN and _NAME.fullmatch(value.spelling))
        )
        is_the_same = len(sure) == len(self.values) and not self.by_look
        return self if is_the_same else replace(self, values=sure, by_look=False)

    @cached_property
    def _fragments(self) -> Fragments:
        return Fragments(value for value in self.values if not value.short)

    def text(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = self._masked(text)
        return self._done[text]

    def _masked(self, text: str) -> str:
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
        """List the secrets' places in order, with those that overlap made one."""
        found = [span for value in self.values if value.first_word in text for span in value.spans(text)]
        if self.shapes and len(text) > 4:
            found += self.shapes(text)
        if self.fragments and self.values:
            found += self._fragments.spans(text)
        if self.by_look and len(text) >= 20:
            # A secret that is known in another way gets the plain mask, which has no hash of it.
            covered = {place for span in found for place in range(span.start, span.end)}
            found += [span for span in random_tokens(text) if covered.isdisjoint(range(span.start, span.end))]
        if not found:
            return []
        masked = {place for mask in MASKS.finditer(text) for place in range(*mask.span())}
        merged: list[Span] = []
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if all(place in masked for place in range(span.start, span.end)):
                continue
            if merged and span.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
            else:
                merged.append(span)
        return merged
