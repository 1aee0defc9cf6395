"""Tokens that differ from run to run without the bug being another."""

import hashlib
import re
from collections.abc import Callable

_NONCES = "_|_t|t|ts|timestamp|nonce|cb|cachebust|cache_bust|cachebuster|rand|random"


def _mask_path_ids(found: re.Match[str]) -> str:
    return "/<ID>" * found[1].count("/") if found[1] else found[0]


_MASKS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\b(?:http|ws)s?://(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?(?=/)", ""),
    (r"\b(?:http|ws)s?://(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?(?![\w.])", "<LOCAL_ORIGIN>"),
    (rf"(?<=[?&])(?:{_NONCES})=[^&#\s\"']*&", ""),
    (rf"[?&](?:{_NONCES})=[^&#\s\"']*", ""),
    (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<UUID>"),
    (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?", "<TIMESTAMP>"),
    # "3/4" and dates are not paths.
    (r"(?<![\w/-])\d+(?:/\d+)+|((?:/\d+)+)(?![\w%-]|\.\w)", _mask_path_ids),
    (r"\b1\d{9}(?:\d{3})?\b", "<EPOCH>"),
    (r"\b0x[0-9a-f]{6,}\b", "<ADDR>"),
    (r"(\.(?:[cm]?js|[jt]sx?|html)):\d+:\d+", r"\1:<LINE>:<COL>"),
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
