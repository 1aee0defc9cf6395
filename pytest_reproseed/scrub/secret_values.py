"""Learn the secrets that are told by their value, and find them again, also where they were shortened."""

import base64
import html
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from io import StringIO
from itertools import pairwise
from urllib.parse import quote, quote_plus, unquote

from pytest_reproseed.errors import is_secret
from pytest_reproseed.scrub.secret_names import (
    is_credential_header,
    is_secret_name,
    is_secret_variable,
    is_stand_in,
    is_word,
    looks_random,
    may_be_a_name,
    says_nothing,
)
from pytest_reproseed.scrub.secret_shapes import SecretKind, Span, code_shapes
from pytest_reproseed.scrub.volatile import UUID

_CREDENTIAL = "REPROSEED_RESET_AUTHORIZATION"
_FEWEST_CHARACTERS = 4
# A text of its own, a string that is no key, a field of a query or a form, a JSON number, and a part of a form.
_AS_A_WHOLE = (
    r"\A({})\Z",
    r"(?<=[\"'])({})(?=\\?[\"'](?!:))",
    r"(?:\A|[?&])[\w.%\[\]-]+=({})(?![^&#\s\"'\\])",
    r"\": ?({})(?=[,}}])",
    r"\r\n\r\n({})(?=\r\n--)",
)

_remembered: set[tuple[SecretKind, str]] = set()


@dataclass(frozen=True)
class Value:
    """This is one spelling of a secret."""

    spelling: str
    kind: SecretKind
    mask: str
    short: bool
    """It may occur by chance, so it counts only as a word of its own, and never in a report's structure."""
    quoted: bool = False
    """It counts only as a whole string or setting, since in code it could be a name."""
    tiny: bool = False
    """It is in any text by chance, so it counts only as a whole string or as the whole value of a field."""

    @cached_property
    def first_word(self) -> str:
        """Return a part that every occurrence has, so that a text without it needs no closer look."""
        return self.spelling.partition(" ")[0]

    def spans(self, text: str) -> Iterator[Span]:
        if self.first_word not in text:
            return
        # A line may have been wrapped at any of its spaces.
        pattern = r"\s+".join(map(re.escape, re.split(" +", self.spelling)))
        if self.tiny:
            for found in re.finditer("|".join(form.format(pattern) for form in _AS_A_WHOLE), text):
                yield Span(*found.span(found.lastindex or 0), self.kind, self.mask)
            return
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
    """Hide a value that we came upon, from 3 characters. Unlike a remembered one, it may stand in an emitted test."""
    _add(SecretKind.SEEN, value, fewest=3)


def forget_learned(value: str) -> None:
    _remembered.discard((SecretKind.SEEN, value.strip()))


def learned_secrets() -> list[str]:
    return sorted(_of_kind(SecretKind.SEEN))


def _add(kind: SecretKind, value: str, fewest: int = _FEWEST_CHARACTERS) -> None:
    if len(value := value.strip()) >= fewest:
        _remembered.add((kind, value))


# Learning from the browser.

_SIGNS_IN = re.compile(r"sess|sid$|auth(?!or)|token|[cx]srf|remember|login", re.IGNORECASE)
# A path, an address, a date, a number or a locale is what a report is read for.
_PLAIN = re.compile(
    r"/[\w./?=&-]*|https?://.*|[\w.+-]+@[\w.-]+|\d{4}-\d\d-\d\d.*|[\d.-]{1,15}|[A-Z][a-z]+/[A-Z][A-Za-z_]+"
)
_SHORTEST_UNNAMED = 12
_LONGEST = 8192
_DEEPEST = 8


def learn_stored(name: str, value: object, depth: int = 0) -> None:
    """Learn a cookie or an entry of web storage if its name or its look says that it signs somebody in.

    So `theme=dark` and `draft=Buy milk` stay readable. JSON is searched entry by entry.
    """
    if depth > _DEEPEST:
        return
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else ((name, inner) for inner in value)
        for key, inner in entries:
            learn_stored(str(key), inner, depth + 1)
    elif isinstance(value, str):
        plain = unquote(value)
        if plain.startswith(("{", "[", '"')):
            with suppress(ValueError, RecursionError):
                return learn_stored(name, json.loads(plain), depth + 1)
        if _is_credential(name, plain := plain.strip('"')):
            _add(SecretKind.SEEN, value)
            _add(SecretKind.SEEN, plain)


def learn_headers(headers: Iterable[tuple[str, str]]) -> None:
    for name, value in headers:
        if name.lower() == "cookie":
            learn_cookies(value)
        elif name.lower() == "set-cookie":
            for line in value.splitlines():
                learn_cookies(line.partition(";")[0])
        elif is_credential_header(name) and not says_nothing(value):
            _learn_credential(value)


def learn_cookies(text: str) -> None:
    """Learn from text such as `a=1; b=2`."""
    for pair in text.split(";"):
        name, _, value = pair.strip().partition("=")
        learn_stored(name, value)


def _learn_credential(header: str) -> None:
    scheme, _, token = header.strip().rpartition(" ")
    if not says_nothing(token):
        _add(SecretKind.SEEN, token)
    if scheme.lower() == "basic":
        with suppress(ValueError):
            learn_secret(base64.b64decode(token).decode().partition(":")[2])


def _is_credential(name: str, value: str) -> bool:
    if says_nothing(value) or len(value) > _LONGEST:
        return False
    if is_secret_name(name):
        return True
    if _SIGNS_IN.search(name):
        return len(value) >= 6 and not value.startswith(("/", "http"))
    return len(value) >= _SHORTEST_UNNAMED and not (" " in value or is_word(value) or _PLAIN.fullmatch(value))


# Learning from variables, files and commands.

# Commits, also short ones inside a version or a tag, UUIDs with or without dashes, and ULIDs.
_ID = re.compile(
    rf"(?<![A-Za-z0-9])(?:{UUID}|[0-9a-f]{{40}}|[0-9a-f]{{12}}4[0-9a-f]{{3}}[89ab][0-9a-f]{{15}}|g?[0-9a-f]{{4,15}}"
    r"|0[0-9A-HJKMNP-TV-Z]{25})(?![A-Za-z0-9])"
)
_DIGEST_NAME = re.compile(r"SHA|COMMIT|REVISION|DIGEST|CHECKSUM|_ID$", re.IGNORECASE)
_DIGEST = re.compile(r"(?<![A-Za-z0-9])[0-9a-f]{16,}(?![A-Za-z0-9])")
# A key in Base64 may have slashes too, but none of a path's dots, dashes and lower-case folders.
_PATH = re.compile(r"[A-Za-z]:\\|(?:unix:\w+=|~|\.*)/(?:[a-z]+/|Users/|.*[._-])|[a-z_.-]+/[\w./-]*$")


def notice_variable(name: str, value: str) -> None:
    """From now on, take the variable as if it stood in the environment."""
    for secret in _secrets_of(name, value.strip()):
        _add(SecretKind.VARIABLE, secret)


def is_a_secret(name: str, value: str) -> bool:
    """Say whether all of the variable's value is one."""
    return value.strip() in _secrets_of(name, value.strip())


def _secrets_of(name: str, value: str) -> list[str]:
    """Return the value if its name or its look gives it away, or the random words of an address."""
    if is_secret_variable(name):
        return [value] * _may_be_secret(value)
    if _PATH.match(value) or re.search(r'\s|":', value):
        return []
    # Nothing but the name tells a digest from a key in hexadecimal.
    ids = [_ID, _DIGEST] if _DIGEST_NAME.search(name) else [_ID]
    words = re.findall(r"[\w+-]{16,}", value) if "://" in value else [value]
    # Short parts with digits, as in "py311-dj42-e2e", turn as often as chance does.
    words = [word for word in words if not re.fullmatch(r"[a-z0-9]{1,8}([-_./][a-z0-9]{1,8})+", word)]
    return [
        word
        for word in words
        if looks_random(reduce(lambda rest, known: known.sub("", rest), ids, word)) and _may_be_secret(word)
    ]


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
        # An option's random value may be an id that the command needs.
        elif re.fullmatch(r"[\w-]+", name) and (is_secret_variable(name) or not name.startswith("-")):
            notice_variable(name, value)


def _may_be_secret(value: str) -> bool:
    if len(value) < 6 or is_stand_in(value) or (value.isdigit() and len(value) < 8):
        return False
    return not (os.path.isabs(value) and os.path.exists(value))


# Spelling the values, and finding them again.


def known_values() -> tuple[Value, ...]:
    credential = os.environ.get(_CREDENTIAL, "")
    values = _values(_of_kind(SecretKind.KNOWN) - {credential}, SecretKind.KNOWN)
    if len(credential) >= _FEWEST_CHARACTERS:
        values += tuple(
            Value(text, SecretKind.KNOWN, "<credential>", short=not is_secret(credential))
            for text in _spellings(credential)
        )
    return values


def learned_values() -> tuple[Value, ...]:
    # A long credential is masked everywhere as a known value. A short one may be a typed password too.
    credential = os.environ.get(_CREDENTIAL, "")
    return _values(_of_kind(SecretKind.SEEN) - {credential if is_secret(credential) else ""}, SecretKind.SEEN)


def guessed_values() -> tuple[Value, ...]:
    secrets = _in_environment(tuple(os.environ.items())) | _of_kind(SecretKind.VARIABLE)
    return _values(secrets, SecretKind.VARIABLE)


def _of_kind(kind: SecretKind) -> frozenset[str]:
    # A copy is made first, since another thread may add to the set.
    return frozenset(value for its_kind, value in _remembered.copy() if its_kind is kind)


@lru_cache(maxsize=1)
def _in_environment(environment: tuple[tuple[str, str], ...]) -> frozenset[str]:
    return frozenset(
        secret
        for name, value in environment
        if name != _CREDENTIAL
        for secret in _secrets_of(name, value.strip())
    )


@lru_cache(maxsize=6)
def _values(secrets: frozenset[str], kind: SecretKind) -> tuple[Value, ...]:
    return tuple(
        Value(
            spelling,
            kind,
            "<redacted>",
            short=not is_secret(secret) or is_word(secret),
            tiny=len(secret) < _FEWEST_CHARACTERS,
        )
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


_SKIPPING = re.compile(r"Skipping \d+ identical (?:leading|trailing) characters")
_DIFF_LINE = re.compile(r"^(?:E +)?[ \t]*[-+] (.+?)\r?$", re.MULTILINE)
_FEWEST = 3
_TELLING = 8
"""So many characters from the middle of a secret are not there by chance."""
_HEAD = 12
_EDGE = "\0"


class Fragments:
    """This finds what is left of a secret that was cut short.

    pytest puts "..." in the middle of a long value or at the end of a long line, and its diffs skip the start
    and the end that two texts share. So such a fragment touches a place where the text was cut. Other
    cuts leave no sign, and what they leave is the secret's beginning.
    """

    def __init__(self, values: Iterable[Value]) -> None:
        spellings = [value.spelling for value in values]
        self._secrets = _EDGE.join(["", *spellings, ""])
        self._heads = {spelling[:_HEAD] for spelling in spellings if len(spelling) > _HEAD}

    def spans(self, text: str) -> Iterator[Span]:
        for head in [head for head in self._heads if head in text]:
            for found in re.finditer(re.escape(head), text):
                end = self._after(text, found.start())
                if not may_be_a_name(text[found.start() : end]):
                    yield Span(found.start(), end, SecretKind.KNOWN)
        for cut in re.finditer(r"\.\.\.", text):
            start, end = self._before(text, cut.start()), self._after(text, cut.end())
            has_head, has_tail = start < cut.start(), end > cut.end()
            if has_head or has_tail:
                yield Span(
                    start if has_head else cut.end(), end if has_tail else cut.start(), SecretKind.KNOWN
                )
        if skipping := _SKIPPING.search(text):
            for line in _DIFF_LINE.finditer(text, skipping.end()):
                start, end = line.span(1)
                for span in ((start, self._after(text, start)), (self._before(text, end), end)):
                    if span[0] < span[1]:
                        yield Span(*span, SecretKind.KNOWN)

    def _before(self, text: str, cut: int) -> int:
        """Return where a fragment that ends at the cut begins, or the cut if there is none."""
        start = cut
        while start > 0 and text[start - 1] != _EDGE and text[start - 1 : cut] in self._secrets:
            start -= 1
        if cut - start >= _TELLING:
            return start
        heads = (at for at in range(start, cut - _FEWEST + 1) if _EDGE + text[at:cut] in self._secrets)
        return next((at for at in heads if at == 0 or not text[at - 1].isalnum()), cut)

    def _after(self, text: str, cut: int) -> int:
        """Return where a fragment that begins at the cut ends, or the cut if there is none."""
        end = cut
        while end < len(text) and text[end] != _EDGE and text[cut : end + 1] in self._secrets:
            end += 1
        if end - cut >= _TELLING:
            return end
        tails = (at for at in range(end, cut + _FEWEST - 1, -1) if text[cut:at] + _EDGE in self._secrets)
        return next((at for at in tails if not text[at : at + 1].isalnum()), cut)
