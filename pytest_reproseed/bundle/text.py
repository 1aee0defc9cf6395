"""Show a stranger's text so that it can steer neither a terminal nor a page."""

import re
from collections.abc import Sequence

from pytest_reproseed.evidence.summary import printable

__all__ = ["code_block", "code_span", "last_lines", "printable", "some", "uncolored"]

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")


def uncolored(text: str) -> str:
    return _ESCAPES.sub("", text).replace("\r\n", "\n")


def code_span(text: str) -> str:
    text = printable(text)
    ticks = "`" * (_longest_ticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def code_block(text: str) -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return "\n".join([f"{fence}text", *map(printable, text.split("\n")), fence])


def some(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def last_lines(text: str, most: int) -> list[str]:
    return [line[:400] for line in text.rstrip().rsplit("\n", most)[-most:]] if text.strip() else []


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
