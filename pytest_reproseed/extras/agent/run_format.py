"""A recording's folder is written so that a crash keeps every finished call, and is checked when it is read.

docs/agent-runs.md describes the files.

In their text, `<reproseed:root>` and `<reproseed:home>` stand for the repository and the home folder. Keys
with default values are left out, and a newer formatVersion is refused. In a line of calls.jsonl, `repeats`
says how many leading items or characters of a request's key are those of the line before. The files under
files/ are named by their SHA-256.
"""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, Field, ValidationError

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model_calls import ModelCall, Stored
from pytest_reproseed.files import write_atomically

ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
OURS, SAVED = ".reproseed", "agent_runs"
"""A project keeps new runs in the first folder, and saved ones in the second."""
RUN, CALLS, FILES, SNAPSHOT = "run.json", "calls.jsonl", "files", "snapshot.json"
FORMAT_VERSION: Final = 1


def _stays_inside(path: str) -> str:
    """Refuse any other path, since a recording may be a stranger's and git runs what it finds in its own folder."""
    parts = re.split(r"[/\\]", path)
    if "\0" in path or any(part in ("", ".", "..") or part.lower().rstrip(". ") == ".git" for part in parts):
        raise ValueError(f"{path!r} is not a path inside the repository")
    return path


InnerPath = Annotated[str, AfterValidator(_stays_inside)]
InnerFolder = Annotated[str, AfterValidator(lambda path: path if path == "." else _stays_inside(path))]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class FileKind(str, Enum):
    FILE = "file"
    EXECUTABLE = "executable"
    LINK = "link"
    DELETED = "deleted"
    WITHHELD = "withheld"
    """Only its name is kept, so that listings of its folder stay the same."""


class StartFile(Stored):
    path: InnerPath
    kind: FileKind
    sha256: str = Field(default="", pattern=r"^([0-9a-f]{64})?$")
    staged: bool = False


class Start(Stored):
    """A run starts from a commit and the files that differed from it, or with no commit from all the files."""

    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")
    branch: Word | None = None
    files: list[StartFile] = Field(default=[])


class RunInfo(Stored):
    format_version: Literal[1]
    recorded_at: str
    command: list[Word] = Field(min_length=1)
    folder: InnerFolder = "."
    """The command ran here, seen from the repository's root."""
    project: InnerFolder = "."
    """REPRO.md belongs here, seen from the repository's root."""
    own_environment: bool = False
    """The program was installed beside reproseed, so it is looked for there first."""
    stdin: str = ""
    model: Word | None = None
    auth: str | None = None
    secret_variables: list[Annotated[str, Field(pattern=r"^[^=\x00]+$")]] = Field(default=[])
    start: Start
    untracked: list[str] | None = None
    """git did not track these files of the start. It is None if there was no commit, or this was not noted."""
    ignored: list[InnerPath] = Field(default=[])
    """git left these out at the start. Only the names are kept."""
    exit_code: int | None = None
    """It is None if the agent was interrupted, or the recorder died."""
    calls: int | None = None
    """The log must have so many. It is None if the recorder died."""
    changed: list[str] = Field(default=[])
    changed_ignored: list[str] = Field(default=[])
    """These of `changed` were there before and git ignores them, so no worktree has them."""
    imported: bool = False
    """It came from a bundle, and the user has not said that they trust it."""
    title: str = ""
    assertions: list[str] = Field(default=[])
    """These came with a bundle. Once the run is saved, REPRO.md decides."""


@dataclass(frozen=True)
class Recording:
    folder: Path
    run: RunInfo
    calls: list[ModelCall]

    @classmethod
    def read(cls, folder: Path) -> "Recording":
        run = read_run(folder)
        calls = sorted(_read_calls(folder / CALLS, run.calls), key=lambda call: call.number)
        # A recorder that is killed early leaves such a folder, and any command would do "as recorded".
        if not any(call.asks_a_model for call in calls):
            raise _damaged(folder / CALLS, "it has no call to a model")
        return cls(folder, run, calls)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def model_calls(self) -> list[ModelCall]:
        return [call for call in self.calls if call.asks_a_model]

    def contents(self) -> dict[str, bytes]:
        """Return the contents of the starting state's files, by their SHA-256."""
        found = {}
        for file in (file for file in self.run.start.files if file.sha256):
            path = self.folder / FILES / file.sha256
            if not path.is_file() or digest(content := path.read_bytes()) != file.sha256:
                raise _damaged(path, f"the recorded content of {file.path} is missing or changed")
            found[file.sha256] = content
        return found


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_run(folder: Path, run: RunInfo, contents: Mapping[str, bytes] | None = None) -> None:
    for name, content in (contents or {}).items():
        write_atomically(folder / FILES / name, content)
    write_json(folder / RUN, run.as_data())


def write_json(path: Path, data: object) -> None:
    write_atomically(path, json.dumps(data, indent=2) + "\n")


def timestamp() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def read_run(folder: Path) -> RunInfo:
    path = folder / RUN
    try:
        data = json.loads(path.read_bytes())
        version = data.get("formatVersion") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ReproseedError(
                f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
                "Upgrade pytest-reproseed."
            )
        return RunInfo.model_validate(data)
    except (OSError, ValueError, RecursionError) as error:
        raise _damaged(path, cause_of(error)) from None


class CallLog:
    """It writes one line a call. What a request repeats of the one on the line before is not written again."""

    def __init__(self, folder: Path) -> None:
        self.count = self.model_calls = 0
        self._path = folder / CALLS
        self._path.write_bytes(b"")
        self._previous: Any = None
        self._lock = threading.Lock()

    def append(self, call: ModelCall) -> None:
        with self._lock, self._path.open("ab") as file:
            file.write(_line_for(call, self._previous))
            file.flush()
            os.fsync(file.fileno())
            self._previous = call.request
            self.count += 1
            self.model_calls += call.asks_a_model

    def rewrite(self, change: Callable[[ModelCall], ModelCall]) -> None:
        with self._lock:
            lines, previous = [], None
            for call in map(change, _read_calls(self._path, self.count)):
                lines.append(_line_for(call, previous))
                previous = call.request
            write_atomically(self._path, b"".join(lines))
            self._previous = previous


def _line_for(call: ModelCall, previous: Any) -> bytes:
    return json.dumps(call.as_data() | _shortened(call.request, previous)).encode() + b"\n"


def _shortened(request: Any, previous: Any) -> dict[str, Any]:
    if not (isinstance(request, dict) and isinstance(previous, dict)):
        return {}
    rest, repeats = dict(request), {}
    for key, value in request.items():
        earlier: Any = previous.get(key)
        if type(value) in (list, str) and type(earlier) is type(value):
            pairs = enumerate(zip(value, earlier, strict=False))
            same = next((at for at, (new, old) in pairs if new != old), min(len(value), len(earlier)))
            if same >= (1 if isinstance(value, list) else 200):
                rest[key], repeats[key] = value[same:], same
    return {"request": rest, "repeats": repeats} if repeats else {}


def _read_calls(path: Path, expected: int | None) -> list[ModelCall]:
    try:
        lines = path.read_bytes().split(b"\n")
    except OSError as error:
        raise _damaged(path, cause_of(error)) from None
    if expected is None:
        lines.pop()  # The recorder may have died in the middle of a line.
    calls: list[ModelCall] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            data = json.loads(line)
            for key, count in data.get("repeats", {}).items():
                data["request"][key] = calls[-1].request[key][:count] + data["request"][key]
            calls.append(ModelCall.model_validate(data))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise _damaged(f"{path}:{number}", cause_of(error)) from None
    if expected not in (None, len(calls)):
        raise _damaged(path, f"it has {len(calls)} calls, and {expected} were recorded")
    return calls


def cause_of(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        return ": ".join(filter(None, [".".join(map(str, first["loc"])), message]))
    return (error.strerror or str(error)) if isinstance(error, OSError) else str(error)


def _damaged(place: object, cause: str) -> ReproseedError:
    return ReproseedError(f"{place} is damaged: {cause}. Restore it, or record the run again.")
