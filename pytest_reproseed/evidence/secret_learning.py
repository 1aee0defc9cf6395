"""Decide which of the cookies, stored values and headers that a browser held are secrets."""

import base64
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

from pytest_reproseed.evidence.secret_names import is_credential_header, is_secret_name, is_word, says_nothing
from pytest_reproseed.evidence.secret_values import learn_secret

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
            learn_secret(value)
            learn_secret(plain)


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
        learn_secret(token)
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
