"""Text for a terminal, out of what agents, models and strangers wrote."""

import textwrap

from pytest_reproseed.extras.bundle.text import uncolored
from pytest_reproseed.report import summary
from pytest_reproseed.scrub.redaction import redact


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def one_line(text: str, width: int = 100) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "…"


def printable(text: str) -> str:
    """Without secrets, and without the escapes that could redraw the verdict."""
    return "\n".join(map(summary.printable, redact(uncolored(text)).expandtabs(4).split("\n")))
