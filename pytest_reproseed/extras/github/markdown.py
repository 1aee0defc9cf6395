"""Write the Markdown of an issue: an app's text, and the marker by which we know the issue as ours.

GitHub finds no mention, reference or markup inside code, so that is where an app's text goes if it can.
The marker's three lines are all that an update changes in an issue's body.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

_ZERO_WIDTH = "\u200b"


def code(text: str, most: int = 300) -> str:
    text = _shortened(_tame(" ".join(text.split())[: most + 1]), most) or " "
    ticks = "`" * (_longest_ticks(text) + 1)
    pad = " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def block(text: str, language: str = "text", most: int = 2000) -> str:
    """Put text into a code block, which must begin a line, outside any list."""
    text = _shortened(_tame(text.replace("\r\n", "\n").rstrip("\n")[: most + 1]), most)
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def plain(text: str, most: int) -> str:
    """Make text for a title, which has no code, so that nothing is taken for a person, an issue or a link."""
    text = _tame(" ".join(text.split())[: most + 1])
    return _shortened(
        re.sub(
            r"(?i)@|#(?=\d)|(?<=&)#|!(?=\d)|gh-|&(?=\w+;)|:(?=//)|www(?=\.)", rf"\g<0>{_ZERO_WIDTH}", text
        ),
        most,
    )


def prose(text: str, most: int = 1000) -> str:
    """Escape a sentence of ours that may quote the app. It must not begin a line."""
    return re.sub(r"[\\`*_\[\]<>&~|$]", r"\\\g<0>", plain(text, most))


def _tame(text: str) -> str:
    """Escape what could break out. Each escape means the same in a Python string, so a test still runs."""
    # Parsers limit how long a run of backticks may be, so ours cannot always be longer.
    text = re.sub("`{30}", "`" * 29 + r"\\x60", text)
    text = "".join(char if char.isprintable() or char in "\n\t" else repr(char)[1:-1] for char in text)
    # Our own reader is not deceived by a marker in code, but a script that greps for one would be.
    return re.sub(r"<!--(?=\s*reproseed)", r"<!\\x2d-", text)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


_MARKER = re.compile(r"<!-- reproseed-fingerprint: ([0-9a-f]{64}) -->")
_TALLY = re.compile(r"<!-- reproseed-tally: (\{.*\}) -->")
_SENTENCE = re.compile(r"\*\*Seen (?:once|\d+ times)\*\*, (?:first on [\d: -]+ UTC, last )?on [\d: -]+ UTC\.")
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})(.*)")
# Nothing else may stand inside an HTML comment.
_Word = Annotated[str, Field(pattern=r"^\w{0,40}$")]


class IssueTally(BaseModel):
    format_version: int = Field(default=1, alias="formatVersion")
    count: int = Field(default=1, ge=1)
    first: AwareDatetime
    last: AwareDatetime
    browsers: list[_Word] = []
    filer: _Word = ""
    """By this random word we know our own issue when the reply to creating it was lost."""
    runs: list[_Word] = []
    """The runs with these ids are counted. Comments have them too, except for the first."""

    def comment(self) -> str:
        return f"<!-- reproseed-tally: {self.model_dump_json(by_alias=True)} -->"

    def sentence(self) -> str:
        if self.count == 1:
            return f"**Seen once**, on {moment(self.last)}."
        return f"**Seen {self.count} times**, first on {moment(self.first)}, last on {moment(self.last)}."


def moment(when: datetime) -> str:
    return f"{when.astimezone(timezone.utc):%Y-%m-%d %H:%M:%S} UTC"


def heading(fingerprint: str, tally: IssueTally) -> str:
    return f"<!-- reproseed-fingerprint: {fingerprint} -->\n{tally.comment()}\n{tally.sentence()}"


class Marked:
    """It reads an issue's body, whose first line is the marker unless someone wrote above our heading."""

    def __init__(self, body: str) -> None:
        self.fingerprint: str | None = None
        self.tally: IssueTally | None = None
        self._lines = re.split(r"(?<=\n)", body)
        self._at = slice(0, 0)
        for number in _outside_code(self._lines) if "reproseed-fingerprint" in body else ():
            marker = _MARKER.fullmatch(self._lines[number].rstrip())
            tally = _TALLY.fullmatch("".join(self._lines[number + 1 : number + 2]).rstrip())
            if marker and (tally or number == 0):
                self.fingerprint, self._at = marker[1], slice(number, number + 1 + bool(tally))
                self.tally = _parsed(tally[1]) if tally else None
                break

    def counted(self, tally: IssueTally) -> str:
        assert self.fingerprint
        before, after = "".join(self._lines[: self._at.start]), "".join(self._lines[self._at.stop :])
        sentence = _SENTENCE.match(after)
        return (
            before
            + heading(self.fingerprint, tally)
            + (after[sentence.end() :] if sentence else f"\n\n{after}")
        )


def _parsed(text: str) -> IssueTally | None:
    try:
        return IssueTally.model_validate_json(text)
    except ValidationError:
        return None


def _outside_code(lines: list[str]) -> Iterator[int]:
    opened = ""
    for number, line in enumerate(lines):
        fence = _FENCE.match(line.rstrip())
        if not opened and fence:
            opened = fence[1]
        elif not opened:
            yield number
        elif fence and fence[1].startswith(opened) and not fence[2]:
            opened = ""
