"""Secrets that are told by their value: those we were given, and those that the environment seems to hold."""

import html
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, quote_plus

from pytest_reproseed.evidence.secret_shapes import SecretKind, Span, is_secret_name, is_word
from pytest_reproseed.runtime.errors import is_secret

_CREDENTIAL = "REPROSEED_RESET_AUTHORIZATION"
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:SECRETS?|PASSWORD|TOKEN)_|_(?:KEY|PAT|DSN|AUTH|COOKIE|SALT)$")
_ABOUT_A_SECRET = re.compile(r"_(?:FILE|PATH|DIR|URL|URI|NAME|TYPE|HEADER|ENDPOINT|LIMIT|TTL|LENGTH)$")
# What containers and tutorials set. Hiding these would garble every log and protect nobody.
_DEFAULTS = {
    "postgres",
    "password",
    "secret",
    "changeme",
    "example",
    "testing",
    "default",
    "enabled",
    "disabled",
}

_TELLING = 8
"""So many characters of a secret are not there by chance."""

_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+) ?= ?(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")

_remembered: set[str] = set()
_assigned: dict[tuple[str, str], None] = {}


@dataclass(frozen=True)
class Value:
    spelling: str
    kind: SecretKind
    mask: str
    short: bool
    """It may occur by chance, so it counts only as a word of its own, and never in code or structure."""

    def shortened_spans(self, text: str) -> Iterator[Span]:
        """pytest shows a long value as its two ends, with "..." between them."""
        if len(self.spelling) < 2 * _TELLING or "..." not in text:
            return
        secret = self.spelling
        if secret[:_TELLING] not in text and secret[-_TELLING:] not in text:
            return
        for dots in re.finditer(r"\.\.\.", text):
            before = text[max(0, dots.start() - len(secret)) : dots.start()]
            after = text[dots.end() : dots.end() + len(secret)]
            start, end = before.rfind(secret[:_TELLING]), after.find(secret[-_TELLING:])
            head = len(before) - start if start >= 0 and secret.startswith(before[start:]) else 0
            tail = end + _TELLING if end >= 0 and secret.endswith(after[: end + _TELLING]) else 0
            if head or tail:
                first = dots.start() - head if head else dots.end()
                yield Span(first, dots.end() + tail if tail else dots.start(), self.kind, self.mask)

    def spans(self, text: str) -> Iterator[Span]:
        if self.spelling not in text:
            return
        pattern = re.escape(self.spelling)
        if self.short:
            # Not in a longer name, a selector or a file's name, and not as a key.
            pattern = rf"(?:(?<![\w#.-])|(?<=\\n)){pattern}(?![\w=-]|\.\w|\\?[\"']:)"
        for found in re.finditer(pattern, text):
            yield Span(*found.span(), self.kind, self.mask)


def remember_secret(value: str) -> None:
    """Hide this value from now on, in this process. Fewer than four characters cannot be hidden."""
    if len(value := value.strip()) >= 4:
        _remembered.add(value)


def notice_variable(name: str, value: str) -> None:
    """From now on, take it as if it stood in the environment."""
    if is_secret_variable(name):
        _assigned[name, value] = None


def notice_assignments(text: str) -> None:
    """Each NAME=VALUE in a line for a shell, or in a `.env` file."""
    for name, *spellings in _ASSIGNMENT.findall(text):
        notice_variable(name, "".join(spellings))


def is_secret_variable(name: str) -> bool:
    name = name.upper()
    return is_secret_name(name) or bool(_SECRET_VARIABLE.search(name) and not _ABOUT_A_SECRET.search(name))


def known_values() -> tuple[Value, ...]:
    return _known(os.environ.get(_CREDENTIAL, ""), frozenset(_remembered))


def guessed_values() -> tuple[Value, ...]:
    return _guessed((*os.environ.items(), *_assigned))


@lru_cache(maxsize=1)
def _known(credential: str, remembered: frozenset[str]) -> tuple[Value, ...]:
    values = [
        one for secret in sorted(remembered - {credential}) for one in _spelled(secret, SecretKind.KNOWN)
    ]
    if is_secret(credential):
        values += [Value(one, SecretKind.KNOWN, "<credential>", False) for one in _spellings(credential)]
    return tuple(values)


@lru_cache(maxsize=1)
def _guessed(environment: tuple[tuple[str, str], ...]) -> tuple[Value, ...]:
    return tuple(
        one
        for name, value in environment
        if name != _CREDENTIAL and is_secret_variable(name) and _may_be_secret(value.strip())
        for one in _spelled(value.strip(), SecretKind.VARIABLE)
    )


def _may_be_secret(value: str) -> bool:
    if len(value) < 6 or value.lower() in _DEFAULTS or (value.isdigit() and len(value) < 8):
        return False
    return not (os.path.isabs(value) and os.path.exists(value))


def _spelled(secret: str, kind: SecretKind) -> list[Value]:
    short = not is_secret(secret) or is_word(secret)
    return [Value(spelling, kind, "<redacted>", short) for spelling in _spellings(secret)]


def _spellings(secret: str) -> list[str]:
    as_json = json.dumps(secret)[1:-1]
    as_bytes = secret.encode(errors="replace")
    spellings = {
        secret,
        as_json,
        as_json.replace("/", "\\/"),
        json.dumps(as_json)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
        repr(secret + '"')[1:-2],
        repr(as_bytes)[2:-1],
        html.escape(secret),
        quote(as_bytes),
        quote(as_bytes, safe=""),
        quote(as_bytes, safe="!'()*"),
        quote_plus(as_bytes),
        quote_plus(as_bytes, safe="*").replace("~", "%7E"),
    }
    scheme, _, token = secret.partition(" ")
    if scheme.lower() in ("bearer", "basic", "token") and is_secret(token) and not is_word(token):
        spellings.update(_spellings(token))
    return sorted(spellings)
