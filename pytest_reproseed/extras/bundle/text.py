"""Show a stranger's text so that it cannot steer a terminal."""

import re
from collections.abc import Sequence

from pytest_reproseed.report.summary import printable

__all__ = ["last_lines", "printable", "some", "uncolored"]

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")


def uncolored(text: str) -> str:
    return _ESCAPES.sub("", text).replace("\r\n", "\n")


def some(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def last_lines(text: str, most: int) -> list[str]:
    return [line[:400] for line in text.rstrip().rsplit("\n", most)[-most:]] if text.strip() else []
