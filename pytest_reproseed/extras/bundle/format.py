"""Define what a bundle is made of. docs/bundles.md describes the same for people.

Later additions to version 1 must be optional keys, since readers ignore those that they do not know. Beside
the models here, `captured_command.Command` defines command.json and `snapshot.Snapshot` defines
environment.json. The two streams are UTF-8 without colors, lose their middle beyond 10 MB, and are empty for
an exported run. integrity.json has the hash of every other file.
"""

import hashlib
import os
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

FORMAT: Final = "reproseed-bundle"
VERSION: Final = 1

MANIFEST = "manifest.json"
INTEGRITY = "integrity.json"
CARD = "EVIDENCE_CARD.md"
COMMAND = "command.json"
ENVIRONMENT = "environment.json"
STDOUT = "stdout.txt"
STDERR = "stderr.txt"
SOURCE = "snapshot/"
SOURCE_INDEX = "snapshot.json"

MB = 1_000_000
STREAM_BYTES = 10 * MB
GAP = b"\n[reproseed: output over 10 MB was truncated here]\n"
MOST_BYTES = 500 * MB
MOST_FILES = 100_000

ONLY_DAMAGE = "Hashes show damage, not authorship: whoever can change a bundle can also write new hashes."


class Record(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


class Kind(str, Enum):
    COMMAND = "command"
    RUN = "run"
    CANDIDATE = "candidate"
    AGENT_RUN = "agent-run"


class Manifest(Record):
    format: Literal["reproseed-bundle"] = FORMAT
    format_version: Literal[1] = VERSION
    kind: Kind
    title: str
    created_at: str
    created_by: str
    security_exceptions: list[str] = Field(default=[], description="What was stored without being redacted.")
    notes: list[str] = Field(default=[], description="What may keep it from reproducing elsewhere.")
    obstacle: str | None = Field(default=None, description="Why it cannot be replayed at all.")


class Integrity(Record):
    algorithm: Literal["sha256"] = "sha256"
    files: dict[str, str]


class SourceEntry(Record):
    size: int
    sha256: str
    executable: bool = False


class SourceIndex(Record):
    files: dict[str, SourceEntry]
    left_out: dict[str, str] = Field(default={}, description="The reason, by path.")
    redacted: list[str] = Field(default=[], description="Stored with a mask in place of a secret.")


@dataclass(frozen=True)
class SourceFile:
    content: bytes
    executable: bool = False


def objection_to(name: str) -> str | None:
    """Say why no bundle may have a file of this name."""
    parts = name.split("/")
    if re.match(r"[/\\]|[A-Za-z]:", name):
        return "is an absolute path"
    if ".." in re.split(r"[/\\]", name):
        return "leaves the bundle"
    if ".git" in name.lower().split("/"):
        return "belongs to a git repository, whose settings can run programs"
    if re.search(r"[\x00-\x1f\x7f\\\ud800-\udfff]", name) or "" in parts or "." in parts:
        return "is not a portable name"
    if len(name) > 1024 or any(len(part.encode()) > 255 for part in parts):
        return "is too long a name"
    return None


def expands_hugely(entries: Iterable[zipfile.ZipInfo]) -> bool:
    swollen = (entry.file_size for entry in entries if entry.file_size > 100 * entry.compress_size)
    return sum(swollen) > 50 * MB


def is_bundle(path: Path) -> bool:
    """Tell by its looks alone whether a folder or zip is a bundle."""
    marks = (MANIFEST, INTEGRITY, CARD)
    if os.path.isfile(path):
        with suppress(Exception), zipfile.ZipFile(path) as archive:
            return set(marks) <= set(archive.namelist())
    return all(os.path.isfile(path / name) for name in marks)


def sha256(content: str | bytes) -> str:
    return hashlib.sha256(
        content.encode(errors="replace") if isinstance(content, str) else content
    ).hexdigest()
