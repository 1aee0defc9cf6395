"""Secrets that are told by their value: those we were given, saw in the browser, or found under a name."""

import base64
import html
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import StringIO
from itertools import pairwise
from urllib.parse import quote, quote_plus

from pytest_reproseed.evidence.secret_names import is_secret_variable, is_stand_in, is_word, may_be_a_name
from pytest_reproseed.evidence.secret_shapes import SecretKind, Span, code_shapes
from pytest_reproseed.runtime.errors import is_secret

__all__ = [
    "Value",
    "forget_learned",
    "guessed_values",
    "is_secret_variable",
    "known_values",
    "learn_secret",
    "learned_secrets",
    "learned_values",
    "notice_command",
    "notice_dotenv",
    "notice_literals",
    "notice_variable",
    "remember_secret",
]

_CREDENTIAL = "REPROSEED_RESET_AUTHORIZATION"
_FEWEST_CHARACTERS = 4

_remembered: set[tuple[SecretKind, str]] = set()


@dataclass(frozen=True)
class Value:
    spelling: str
    kind: SecretKind
    mask: str
    short: bool
    """It may occur by chance, so it counts only as a word of its own, and never in a report's structure."""
    quoted: bool = False
    """It counts only as a whole string or setting, since in code it could be a name."""

    @cached_property
    def first_word(self) -> str:
        """A text that lacks this needs no closer look."""
        return self.spelling.partition(" ")[0]

    def spans(self, text: str) -> Iterator[Span]:
        if self.first_word not in text:
            return
        # A line may have been wrapped at any of its spaces.
        pattern = r"\s+".join(map(re.escape, re.split(" +", self.spelling)))
        if self.quoted:
            pattern = rf"(?<=[\"']){pattern}(?=\\?[\"'](?!:))|(?<=: ){pattern}(?![^,}}\r\n])"
        elif self.short:
            # Not in a longer name, a selector or a file's name, and not as a key.
            start = r"(?:(?<![\w#.-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
            pattern = rf"{start}{pattern}(?![\w=-]|\.\w|\\?[\"']:)"
        for found in re.finditer(pattern, text):
            yield Span(*found.span(), self.kind, self.mask)


def remember_secret(value: str) -> None:
    """Hide this value from now on, in this process. Fewer than four characters cannot be hidden."""
    _add(SecretKind.KNOWN, value)


def learn_secret(value: str) -> None:
    """Hide a value that we came upon. Unlike a remembered one, it may stand in an emitted test."""
    _add(SecretKind.SEEN, value)


def forget_learned(value: str) -> None:
    _remembered.discard((SecretKind.SEEN, value.strip()))


def learned_secrets() -> list[str]:
    return sorted(_of_kind(SecretKind.SEEN))


def notice_variable(name: str, value: str) -> None:
    """From now on, take the variable as if it stood in the environment."""
    if is_secret_variable(name) and _may_be_secret(value.strip()):
        _add(SecretKind.VARIABLE, value)


def notice_literals(text: str, path: str = "") -> set[str]:
    """Take note of the secrets that a text spells out, since they may come again without their names.

    Those that could be names too are only returned, as that takes a look at the whole project.
    """
    spans = (span for span in code_shapes(text, path) if span.kind in (SecretKind.FIELD, SecretKind.URL))
    values = set(filter(_may_be_secret, (text[span.start : span.end] for span in spans)))
    names = set(filter(may_be_a_name, values))
    for value in values - names:
        _add(SecretKind.VARIABLE, value)
    return names


def notice_dotenv(text: str) -> None:
    from dotenv.parser import parse_stream

    # `dotenv_values` would log each line that it cannot read.
    for binding in parse_stream(StringIO(text)):
        if binding.key and binding.value:
            notice_variable(binding.key, binding.value)
            notice_literals(binding.value)


def notice_command(words: Sequence[str]) -> None:
    """Take note of the secrets in a command's arguments, since the command may print them."""
    line = shlex.join(words)
    for span in code_shapes(line):
        if span.kind is SecretKind.FIELD:
            _add(SecretKind.VARIABLE, line[span.start : span.end])
    for before, word in pairwise(["", *words]):
        name, _, value = word.partition("=")
        notice_literals(word)
        if re.fullmatch(r"-\w*c", before):
            # This is a line for a shell, unless it cannot be split as one.
            with suppress(ValueError):
                shell = shlex.shlex(word, posix=True, punctuation_chars=True)
                shell.whitespace_split = True
                notice_command(list(shell))
        elif re.fullmatch(r"--[\w-]+", before) and not word.startswith("-") and is_secret_variable(before):
            notice_variable(before, word)
        elif re.fullmatch(r"[\w-]+", name):
            notice_variable(name, value)


def known_values() -> tuple[Value, ...]:
    credential = os.environ.get(_CREDENTIAL, "")
    values = _values(_of_kind(SecretKind.KNOWN) - {credential}, SecretKind.KNOWN)
    if is_secret(credential):
        values += tuple(
            Value(text, SecretKind.KNOWN, "<credential>", False) for text in _spellings(credential)
        )
    return values


def learned_values() -> tuple[Value, ...]:
    return _values(_of_kind(SecretKind.SEEN) - {os.environ.get(_CREDENTIAL)}, SecretKind.SEEN)


def guessed_values() -> tuple[Value, ...]:
    secrets = _in_environment(tuple(os.environ.items())) | _of_kind(SecretKind.VARIABLE)
    return _values(secrets, SecretKind.VARIABLE)


def _add(kind: SecretKind, value: str) -> None:
    if len(value := value.strip()) >= _FEWEST_CHARACTERS:
        _remembered.add((kind, value))


def _of_kind(kind: SecretKind) -> frozenset[str]:
    # A copy is made first, since another thread may add to the set.
    return frozenset(value for its_kind, value in _remembered.copy() if its_kind is kind)


@lru_cache(maxsize=1)
def _in_environment(environment: tuple[tuple[str, str], ...]) -> frozenset[str]:
    return frozenset(
        value.strip()
        for name, value in environment
        if name != _CREDENTIAL and is_secret_variable(name) and _may_be_secret(value.strip())
    )


def _may_be_secret(value: str) -> bool:
    if len(value) < 6 or is_stand_in(value) or (value.isdigit() and len(value) < 8):
        return False
    return not (os.path.isabs(value) and os.path.exists(value))


@lru_cache(maxsize=6)
def _values(secrets: frozenset[str], kind: SecretKind) -> tuple[Value, ...]:
    return tuple(
        Value(spelling, kind, "<redacted>", short=not is_secret(secret) or is_word(secret))
        for secret in sorted(secrets)
        for spelling in _spellings(secret)
    )


@lru_cache(maxsize=4096)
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
        html.escape(secret, quote=False),
        html.escape(secret).replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
        quote(as_bytes),
        quote(as_bytes, safe=""),
        quote(as_bytes, safe="!'()*"),
        quote_plus(as_bytes),
        quote_plus(as_bytes, safe="*").replace("~", "%7E"),
    }
    if is_secret(secret):
        spellings.update(_in_base64(as_bytes))
    scheme, _, token = secret.partition(" ")
    if scheme.lower() in ("bearer", "basic", "token") and is_secret(token) and not is_word(token):
        spellings.update(_spellings(token))
    return sorted(spellings)


def _in_base64(secret: bytes) -> Iterator[str]:
    """Yield the characters that the secret alone decides, for each of the three places where it can begin."""
    for skipped in range(3):
        whole = secret[skipped:]
        yield base64.b64encode(whole[: len(whole) - len(whole) % 3]).decode()
