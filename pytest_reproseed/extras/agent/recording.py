"""A recording's folder: written so that a crash keeps every finished call, and checked when it is read."""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model import Call, Run
from pytest_reproseed.files import write_atomically

RUN, CALLS, FILES, SNAPSHOT = "run.json", "calls.jsonl", "files", "snapshot.json"
FORMAT_VERSION: Final = 1


@dataclass(frozen=True)
class Recording:
    folder: Path
    run: Run
    calls: list[Call]

    @classmethod
    def read(cls, folder: Path) -> "Recording":
        run = read_run(folder)
        return cls(folder, run, sorted(_read_calls(folder / CALLS, run.calls), key=lambda call: call.number))

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def model_calls(self) -> list[Call]:
        return [call for call in self.calls if call.asks_a_model]

    def contents(self) -> dict[str, bytes]:
        """Of the starting state's files, by their SHA-256."""
        found = {}
        for file in (file for file in self.run.start.files if file.sha256):
            path = self.folder / FILES / file.sha256
            if not path.is_file() or digest(content := path.read_bytes()) != file.sha256:
                raise _damaged(path, f"the recorded content of {file.path} is missing or changed")
            found[file.sha256] = content
        return found


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_run(folder: Path, run: Run, contents: Mapping[str, bytes] | None = None) -> None:
    for name, content in (contents or {}).items():
        write_atomically(folder / FILES / name, content)
    write_atomically(folder / RUN, json.dumps(run.as_data(), indent=2) + "\n")


def read_run(folder: Path) -> Run:
    path = folder / RUN
    try:
        data = json.loads(path.read_bytes())
        version = data.get("formatVersion") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ReproseedError(
                f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
                "Upgrade pytest-reproseed."
            )
        return Run.model_validate(data)
    except (OSError, ValueError, RecursionError) as error:
        raise _damaged(path, cause_of(error)) from None


class CallLog:
    """One line a call. What a request repeats of the one on the line before is not written again."""

    def __init__(self, folder: Path) -> None:
        self.count = self.model_calls = 0
        self._path = folder / CALLS
        self._path.write_bytes(b"")
        self._previous: Any = None
        self._lock = threading.Lock()

    def append(self, call: Call) -> None:
        with self._lock, self._path.open("ab") as file:
            file.write(json.dumps(call.as_data() | _shortened(call.request, self._previous)).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
            self._previous = call.request
            self.count += 1
            self.model_calls += call.asks_a_model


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


def _read_calls(path: Path, expected: int | None) -> list[Call]:
    try:
        lines = path.read_bytes().split(b"\n")
    except OSError as error:
        raise _damaged(path, cause_of(error)) from None
    if expected is None:
        lines.pop()  # The recorder may have died in the middle of a line.
    calls: list[Call] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            data = json.loads(line)
            for key, count in data.get("repeats", {}).items():
                data["request"][key] = calls[-1].request[key][:count] + data["request"][key]
            calls.append(Call.model_validate(data))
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
