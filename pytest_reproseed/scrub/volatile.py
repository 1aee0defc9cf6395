"""Mask the text that differs between two runs of the same bug, such as ports, ids and times.

These rules judge one text by itself. `patterns.py` has what can be learnt only from several replays.
"""

import hashlib
import re
from collections.abc import Callable, Iterable

_Mask = str | Callable[[re.Match[str]], str]

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?"


def _apply(rules: Iterable[tuple[str, _Mask]], text: str, flags: int = 0) -> str:
    for pattern, mask in rules:
        text = re.sub(pattern, mask, text, flags=flags)
    return text


# What differs from day to day. Fingerprints are stored in issues, so these rules must not change.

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
    """Make the mask for a rule whose first alternatives are what must stay, and whose group is what must not."""
    return lambda found: mask * max(1, found[1].count("/")) if found[1] else found[0]


_OF_THE_DAY: list[tuple[str, _Mask]] = [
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
    (rf"{_START}{UUID}(?![a-z0-9])", "<UUID>"),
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


def normalize(text: str) -> str:
    """Mask the local origins, ids, timestamps and places in scripts."""
    return _apply(_OF_THE_DAY, text, re.IGNORECASE)


def fingerprint(*, route: str, type_: str, message: str, seam: str) -> str:
    """Return a hash that is equal for the same bug on another day."""
    parts = {"route": route, "type": type_, "message": message, "seam": seam}
    preimage = "\n".join(f"{name}:{normalize(text)}" for name, text in parts.items())
    return hashlib.sha256(preimage.encode(errors="backslashreplace")).hexdigest()


def is_volatile_part(part: str) -> bool:
    """Say whether a segment or a parameter of a URL is a token that this process may have made."""
    return normalize(part) != part or bool(re.fullmatch(r"(?=.*\d)[\w%-]{20,}", part))


def mask_tokens_and_times(text: str) -> str:
    """Normalize a server's reply, and also mask its long tokens, times of day and long fractions."""
    return re.sub(rf"[\w+/=.-]{{20,}}|\b{CLOCK}|\d+\.\d{{3,}}", "*", normalize(text))


# What differs from process to process, where comparing the replays of one process cannot show it.

_OF_THE_PROCESS = [
    (r"\b(127\.0\.0\.1|localhost|\[::1\]):\d+", r"\1:<port>"),
    (r"(?<= at )0x[0-9a-fA-F]{6,}(?=[>,;)]| )", "<address>"),
    (
        r"[^\s'\"]*(?:pytest-of-[^/\\]+[/\\]pytest-\d+|reproseed-\w+[/\\]tmp)([/\\]popen-gw\d+)?[/\\][^\s'\"/\\]+",
        "<tmp>",
    ),
    (r"\b([Tt]imeout:? )[\d.]+ms", r"\1<timeout>"),
]
ANY_MASK = re.compile(r"<(?:\*|port|address|tmp|timeout)>")
"""This finds what `portable` or a learnt pattern has put in place of a value."""


def portable(text: str) -> str:
    """Mask the ports, addresses, temporary paths and timeouts in a test's failure, and keep its values."""
    return _apply(_OF_THE_PROCESS, text)


def looks_like_id(word: str) -> bool:
    """Say whether another process may make another such word, even if all of our replays shared it."""
    return bool(re.fullmatch(r"(?=.*\d)(?=.*[a-zA-Z])[\w:. -]{8,}|1\d{12}", word))


# What differs from machine to machine. Bundles store texts that were masked by these rules.

_SET = r"""\{((?:'[^'\n]{0,500}'|"[^"\n]{0,500}"|[^{}:'"]){1,2000})\}"""
_OF_THE_MACHINE: list[tuple[str, _Mask]] = [
    (r"[^\s'\"]{0,200}/pytest-of-[^/\s]+/pytest-\d+(?:/popen-gw\d+)?", "<tmp>"),
    (r"(?:(?:/private)?/var/folders/[\w+/-]+/T|/tmp)/tmp\w{8}", "<tmp>"),
    (
        r"[^\s'\"(]{0,200}/(?:(?:site|dist)-packages|sandbox/lent|sandbox/site/\d+|lib/python3\.\d+)/",
        "<library>/",
    ),
    # Whether pytest names the type depends on quotes in the explanation.
    (r"^AssertionError: (?=assert )", ""),
    (r"/tmp/home\b", "~"),
    # pytest shortens a long value in the middle, which leaves the ends of an address or a path.
    (r"\.\.\.[\w ]{0,30}?(?:0?x)?[0-9a-f]{6,}>", "...>"),
    (r"\b(pid[ =:]+)\d+", r"\1<pid>"),
    (r"(?<= id=')\d+(?='>)", "<mock>"),
    # A time that has microseconds was read from a clock.
    (r"\bdatetime\((?:\d+, ){6}\d+", "datetime(<now>"),
    # The order of a set changes from process to process.
    (_SET, lambda found: "{" + ", ".join(sorted(found[1].split(", "))) + "}"),
]


def mask_python_failure(text: str) -> str:
    """Mask the paths, process ids and clock readings in a Python failure, and sort its sets."""
    return _apply(_OF_THE_MACHINE, text)


def steady(text: str, most: int = 2000) -> str:
    """Return the start of a Python failure on one line, as any machine would give it."""
    # It is cut after the masking, since a path is longer on some machines.
    return " ".join(normalize(mask_python_failure(text[: 2 * most])).split())[:most]
