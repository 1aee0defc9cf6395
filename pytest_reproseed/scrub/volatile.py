"""Tokens that differ from run to run without the bug being another."""

import hashlib
import re
from collections.abc import Callable

_LOOPBACK = r"(?:127(?:\.\d+){3}|0\.0\.0\.0|localhost|\[::1\])"
# `t` is also short for a tab or a type.
_NONCE = (
    r"(?:_|_t|t(?==[^&#\s\"']*(?:\d|<\*>))|_?ts|timestamp|_?nonce|cb|cache_?bust(?:er)?|rand|random"
    r"|_?csrf(?:_?token)?|(?:request|trace)_?id)=[^&#\s\"'\\,;)]*"
)
# Where an id may begin. `\b` would miss `req_…`, and one after a line break that JSON has escaped.
_START = r"(?:(?<![a-z0-9])|(?<=\\[nrt]))"
# A marked test's own mask, `<*>`, may stand for any number.
_PLACE = r":(?:\d+:\d+|<\*>)(?![\w:])"
_SCRIPT = r"\.(?:[cm]?js|[jt]sx?|html|vue|svelte)"
_QUERY = r"(?:\?[^\s:)]*)?"
_SEGMENT = r"/(?:\d+|(?=[a-f]*\d)[0-9a-f]{16,}|<\*>)"
# Python's logging writes milliseconds after a comma.
_FRACTION = r"(?:\.\d+|,\d{3}(?!\d))"
# A total can have ten digits too. Merging two bugs is worse than filing one twice.
_AMOUNT = (
    r"(?:[$€£¥] ?|\b(?:actual|expect|expected)=[\"']{0,2}"
    r"|(?<![a-z])(?:(?:sub)?total|amount|balance|price|sum|count|size)(?: is| was| of)?\W{1,4})\d+(?![\d-])"
)


def _unless_kept(mask: str) -> Callable[[re.Match[str]], str]:
    """For a rule whose first alternatives are what must stay, and whose group is what must not."""
    return lambda found: mask * max(1, found[1].count("/")) if found[1] else found[0]


_MASKS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (rf"{_START}(?:http|ws)s?://{_LOOPBACK}(?::\d+)?(?=/)", ""),
    (rf"{_START}(?:http|ws)s?://{_LOOPBACK}(?::\d+)?(?!\.?\w)", "<LOCAL_ORIGIN>"),
    (r"(?<=\.localhost):\d+", ""),
    (rf"(?:(?<![\w.])|(?<=%2F)){_LOOPBACK}(?::|%3A)\d+", "<LOCAL_ORIGIN>"),
    # A bundle whose lines have moved has another hash in its name too.
    (
        rf"[.-](?-i:[0-9a-f]{{8,}}|(?=[\w-]{{1,7}}[A-Z0-9])[\w-]{{8}})(?=(?:\.chunk)?\.m?js{_QUERY}{_PLACE})",
        "",
    ),
    (rf"({_SCRIPT}){_QUERY}(?:{_PLACE}|:\d+\b)", r"\1:<LINE>:<COL>"),
    (rf"(?<=[?&]){_NONCE}&", ""),
    (rf"[?&]{_NONCE}", ""),
    (rf"{_START}[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}(?![a-z0-9])", "<UUID>"),
    (rf"{_START}\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d{_FRACTION}?)?(?:Z|[+-]\d\d:?\d\d)?", "<TIMESTAMP>"),
    # JavaScript's `Date` as text, and HTTP's.
    (
        r"\b[a-z]{3},? (?:[a-z]{3} \d\d|\d\d [a-z]{3}) \d{4} \d\d:\d\d:\d\d GMT(?:[+-]\d{4}(?: \([^()]{1,60}\))?)?",
        "<TIMESTAMP>",
    ),
    # An inline script is placed by its page's address.
    (rf"(/[^\s/:]{{0,200}}|<anonymous>){_PLACE}", r"\1:<LINE>:<COL>"),
    # "3/4" and dates are not paths, and an error page is named for its status.
    (
        (
            r"(?<![\w/-])\d+(?:/\d+)+|(?:^|/errors?|/status)/[45]\d\d(?![\w/])"
            rf"|((?:{_SEGMENT})+)(?![\w%-]|\.(?!json\b)\w)"
        ),
        _unless_kept("/<ID>"),
    ),
    (
        rf"{_AMOUNT}|{_START}(?<!\d\.)(1\d{{9}}(?:\d{{3}}|\d{{6}}|\.\d+)?)(?![a-z0-9])",
        _unless_kept("<EPOCH>"),
    ),
    (rf"{_START}0x[0-9a-f]{{6,}}\b", "<ADDR>"),
]
_RULES = [(re.compile(pattern, re.IGNORECASE), mask) for pattern, mask in _MASKS]


def normalize(text: str) -> str:
    for pattern, mask in _RULES:
        text = pattern.sub(mask, text)
    return text


def fingerprint(*, route: str, type_: str, message: str, seam: str) -> str:
    """Equal for the same bug on another day."""
    parts = {"route": route, "type": type_, "message": message, "seam": seam}
    preimage = "\n".join(f"{name}:{normalize(text)}" for name, text in parts.items())
    return hashlib.sha256(preimage.encode(errors="backslashreplace")).hexdigest()
