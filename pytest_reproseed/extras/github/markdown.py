"""Put an app's text into Markdown so that it stays text.

GitHub finds no mention, reference or markup inside code, so that is where such text goes if it can.
"""

import re

_ZERO_WIDTH = "\u200b"


def code(text: str, most: int = 300) -> str:
    text = _shortened(_tame(" ".join(text.split())[: most + 1]), most) or " "
    ticks = "`" * (_longest_ticks(text) + 1)
    pad = " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def block(text: str, language: str = "text", most: int = 2000) -> str:
    """It must begin a line, outside any list."""
    text = _shortened(_tame(text.replace("\r\n", "\n").rstrip("\n")[: most + 1]), most)
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def plain(text: str, most: int) -> str:
    """For a title, which has no code. Nothing in it is taken for a person, an issue or a link."""
    text = _tame(" ".join(text.split())[: most + 1])
    return _shortened(
        re.sub(
            r"(?i)@|#(?=\d)|(?<=&)#|!(?=\d)|gh-|&(?=\w+;)|:(?=//)|www(?=\.)", rf"\g<0>{_ZERO_WIDTH}", text
        ),
        most,
    )


def prose(text: str, most: int = 1000) -> str:
    """For a sentence of ours that may quote the app. It must not begin a line."""
    return re.sub(r"[\\`*_\[\]<>&~|$]", r"\\\g<0>", plain(text, most))


def _tame(text: str) -> str:
    """Each escape means the same inside a Python string, so that a test still runs."""
    # Parsers limit how long a run of backticks may be, so ours cannot always be longer.
    text = re.sub("`{30}", "`" * 29 + r"\\x60", text)
    text = "".join(char if char.isprintable() or char in "\n\t" else repr(char)[1:-1] for char in text)
    # Our own reader is not deceived by a marker in code, but a script that greps for one would be.
    return re.sub(r"<!--(?=\s*reproseed)", r"<!\\x2d-", text)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
