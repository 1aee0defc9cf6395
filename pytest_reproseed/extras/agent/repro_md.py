"""REPRO.md lists the saved runs and their assertions, for people to read and edit.

A line that might be an assertion and cannot be read is an error. Skipping it would make a test pass.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.assertions import Assertion, AssertionKind
from pytest_reproseed.extras.agent.run_format import ID

REPRO_MD = "REPRO.md"
STARTER_REPRO_MD = """\
# Agent runs

<!-- reproseed agent, formatVersion 1 -->

`pytest` replays each run below from its recording in `agent_runs/`, with no API key, and checks its
assertions. An `open` run starts from the files as they were recorded, a `fixed` one from today's files,
and a `closed` one is skipped. Add notes as paragraphs.
"""
_MARK = re.compile(rb"<!-- reproseed agent\b(?:, formatVersion (\d+))?")
_HEADING = re.compile(rf"##\s+`?({ID})`?(?::\s*(.*))?")
_FIELD = re.compile(r"(?:[-*+]\s+)?\**(status|assertion|origin)\**:\**\s*(.*)", re.IGNORECASE)
_SUSPECT = re.compile(r"[-*+]\s|\d+[.)]\s|\W*(?:\w+:\s*`?)?(?:forbidden_path|no_repeat|max_calls|command):")


class SavedStatus(str, Enum):
    OPEN = "open"
    FIXED = "fixed"
    CLOSED = "closed"


@dataclass(frozen=True)
class SavedEntry:
    id: str
    title: str
    assertions: tuple[Assertion, ...] = ()
    status: SavedStatus = SavedStatus.OPEN
    line: int = 0
    imported: bool = False
    """Its commands came with a bundle. That outlasts the recording, whose name can be used again."""

    @classmethod
    def of(cls, run_id: str, title: str, assertions: Iterable[str]) -> "SavedEntry":
        return cls(run_id, " ".join(title.split()), tuple(dict.fromkeys(map(Assertion.parse, assertions))))

    @property
    def commands(self) -> list[str]:
        return [assertion.value for assertion in self.assertions if assertion.kind is AssertionKind.COMMAND]

    def lines(self) -> list[str]:
        fields = [f"- Assertion: {_code(str(assertion))}" for assertion in self.assertions]
        fields += ["- Origin: imported"] * self.imported
        return [f"## {self.id}: {self.title}", "", f"- Status: {self.status.value}", *fields]


def is_ours(path: Path) -> bool:
    """Tell our REPRO.md from another tool's, also if it has lost its mark."""
    return path.is_file() and bool(
        _MARK.search(path.read_bytes()) or any(path.parent.glob("agent_runs/*/run.json"))
    )


def require_free(path: Path) -> None:
    if path.exists() and not is_ours(path):
        raise ReproseedError(
            f"{path} was not written by reproseed, and was left as it is. "
            "Rename it, or run `reproseed agent init` in another folder."
        )


def read_entries(path: Path) -> dict[str, SavedEntry]:
    entries: dict[str, SavedEntry] = {}
    entry, has_status = None, False
    if is_ours(path) and not "".join(_lines(path)).strip():
        raise ReproseedError(
            f"{path} is empty, and there are saved runs beside it. Restore it, or delete it."
        )
    for number, line in _outside_fences(_lines(path), path) if is_ours(path) else ():
        try:
            if re.match(r"##\s", line):
                entry, has_status = _begin(line, number, entries), False
            elif field := _FIELD.fullmatch(line):
                # Under a heading that was not seen as one, it would close the run above.
                if has_status and field[1].lower() == "status":
                    raise ReproseedError(
                        "this run has a status already. Is a heading `## ID: title` missing?"
                    )
                has_status |= field[1].lower() == "status"
                entry = _with_field(entry, field[1].lower(), _plain(field[2]))
            elif entry and (_SUSPECT.match(line) or re.match(rf"#+\s*{ID}:", line)):
                raise ReproseedError(
                    "a run's list holds only `- Status: …` and `- Assertion: …`. Write notes as paragraphs."
                )
        except ReproseedError as error:
            raise ReproseedError(f"{path}:{number}: {error}") from None
        if entry:
            entries[entry.id] = entry
    return entries


def with_entry(path: Path, entry: SavedEntry) -> str:
    """Return the file's text with that entry added or replaced. Notes stay."""
    entries, lines = read_entries(path), _lines(path)
    if entry.id not in entries:
        lines = [*"\n".join(lines).rstrip().split("\n"), "", *entry.lines(), ""]
    else:
        first = entries[entry.id].line
        end = min((other.line for other in entries.values() if other.line > first), default=len(lines) + 1)
        fields = {number for number, line in _outside_fences(lines, path) if _FIELD.fullmatch(line)}
        notes = "\n".join(lines[number - 1] for number in range(first + 1, end) if number not in fields)
        kept = [*notes.strip("\n").split("\n"), ""] if notes.strip() else []
        lines[first - 1 : end - 1] = [*entry.lines(), "", *kept]
    return ("\r\n" if b"\r\n" in path.read_bytes() else "\n").join(lines)


def _lines(path: Path) -> list[str]:
    mark = _MARK.search(path.read_bytes())
    if mark and int(mark[1] or 1) > 1:
        raise ReproseedError(f"{path} has format version {int(mark[1])}. Upgrade pytest-reproseed.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ReproseedError(f"{path} is not UTF-8 text. Save it in that encoding.")
    return text.split("\n")


def _outside_fences(lines: list[str], path: Path) -> Iterator[tuple[int, str]]:
    opened = 0
    for number, line in enumerate(map(str.strip, lines), 1):
        if re.fullmatch(r"(?:```+|~~~+)[^`]*", line):
            opened = 0 if opened else number
        elif not opened:
            yield number, line
    if opened:
        raise ReproseedError(f"{path}:{opened}: this code block is never closed.")


def _begin(line: str, number: int, entries: dict[str, SavedEntry]) -> SavedEntry:
    if not (heading := _HEADING.fullmatch(line)):
        raise ReproseedError("a run's heading reads `## ID: title`.")
    if heading[1] in entries:
        raise ReproseedError(f'"{heading[1]}" is on line {entries[heading[1]].line} already.')
    return SavedEntry(heading[1], heading[2] or "", line=number)


def _with_field(entry: SavedEntry | None, name: str, value: str) -> SavedEntry:
    if not entry:
        raise ReproseedError("this belongs under a heading `## ID: title`.")
    if name == "assertion":
        return replace(entry, assertions=(*entry.assertions, Assertion.parse(value)))
    if name == "origin":
        if value.lower() != "imported":
            raise ReproseedError(f'the only origin is "imported", not "{value}".')
        return replace(entry, imported=True)
    try:
        return replace(entry, status=SavedStatus(value.lower()))
    except ValueError:
        raise ReproseedError(f'the status is open, fixed or closed, not "{value}".') from None


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"


def _plain(text: str) -> str:
    found = re.fullmatch(r"(`+)(.*?)\1", text)
    return found[2].strip() if found else text
