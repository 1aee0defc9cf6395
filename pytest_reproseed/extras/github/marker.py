"""The three lines by which we know an issue as ours. They are all that an update changes in its body."""

import re
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

_MARKER = re.compile(r"<!-- reproseed-fingerprint: ([0-9a-f]{64}) -->")
_TALLY = re.compile(r"<!-- reproseed-tally: (\{.*\}) -->")
_SENTENCE = re.compile(r"\*\*Seen (?:once|\d+ times)\*\*, (?:first on [\d: -]+ UTC, last )?on [\d: -]+ UTC\.")
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})(.*)")
# Nothing else may stand inside an HTML comment.
_Word = Annotated[str, Field(pattern=r"^\w{0,40}$")]


class Tally(BaseModel):
    format_version: int = Field(default=1, alias="formatVersion")
    count: int = Field(default=1, ge=1)
    first: AwareDatetime
    last: AwareDatetime
    browsers: list[_Word] = []
    filer: _Word = ""
    """Random. By this we know our own issue when the reply to creating it was lost."""
    runs: list[_Word] = []
    """The ids of runs that are counted. Comments have them too, except for the first."""

    def comment(self) -> str:
        return f"<!-- reproseed-tally: {self.model_dump_json(by_alias=True)} -->"

    def sentence(self) -> str:
        if self.count == 1:
            return f"**Seen once**, on {moment(self.last)}."
        return f"**Seen {self.count} times**, first on {moment(self.first)}, last on {moment(self.last)}."


def moment(when: datetime) -> str:
    return f"{when.astimezone(timezone.utc):%Y-%m-%d %H:%M:%S} UTC"


def heading(fingerprint: str, tally: Tally) -> str:
    return f"<!-- reproseed-fingerprint: {fingerprint} -->\n{tally.comment()}\n{tally.sentence()}"


class Marked:
    """An issue's body. The marker is on its first line, unless someone wrote above our whole heading."""

    def __init__(self, body: str) -> None:
        self.fingerprint: str | None = None
        self.tally: Tally | None = None
        self._lines = re.split(r"(?<=\n)", body)
        self._at = slice(0, 0)
        for number in _outside_code(self._lines) if "reproseed-fingerprint" in body else ():
            marker = _MARKER.fullmatch(self._lines[number].rstrip())
            tally = _TALLY.fullmatch("".join(self._lines[number + 1 : number + 2]).rstrip())
            if marker and (tally or number == 0):
                self.fingerprint, self._at = marker[1], slice(number, number + 1 + bool(tally))
                self.tally = _parsed(tally[1]) if tally else None
                break

    def counted(self, tally: Tally) -> str:
        assert self.fingerprint
        before, after = "".join(self._lines[: self._at.start]), "".join(self._lines[self._at.stop :])
        sentence = _SENTENCE.match(after)
        return (
            before
            + heading(self.fingerprint, tally)
            + (after[sentence.end() :] if sentence else f"\n\n{after}")
        )


def _parsed(text: str) -> Tally | None:
    try:
        return Tally.model_validate_json(text)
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
