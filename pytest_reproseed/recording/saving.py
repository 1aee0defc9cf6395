"""Write a draft as a scenario file, and tell the user what comes next."""

import json
import math
import os
import re
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus

import yaml

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import write_atomically
from pytest_reproseed.recording.draft import Draft, Step
from pytest_reproseed.recording.hosting import Host, given_origin
from pytest_reproseed.recording.pacing import paced
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scrub.redaction import redact

_USUAL_VIEWPORT = {"width": 1280, "height": 720}
_ORDER = ("kind", "selector")


@dataclass(frozen=True)
class Saved:
    path: Path
    steps: int
    oracle: str
    variables: list[str]
    """The environment variables that stand for passwords."""
    warnings: list[str]
    """What was left out or may not replay."""
    advice: list[str]

    @property
    def next_command(self) -> str:
        return f"reproseed minimize {shlex.quote(str(self.path))}"

    def as_data(self) -> dict[str, Any]:
        return {**vars(self), "path": str(self.path)}

    def __str__(self) -> str:
        wrote = (
            f"Wrote {self.path}: {self.steps} step{'s' * (self.steps != 1)}, with the oracle {self.oracle}."
        )
        return "\n".join([wrote, *self.advice])


def require_free(path: Path, *, force: bool, flag: str = "--force") -> None:
    """Asked before a recording too, which nobody wants to make twice."""
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise ReproseedError(
            f"{path}: a scenario's name ends in .yaml, .yml or .json, as in checkout.scenario.yaml."
        )
    if os.path.isdir(path):
        raise ReproseedError(f"{path} is a folder. Give the name of a file.")
    if os.path.lexists(path) and not force:
        raise ReproseedError(f"{path} is there already, and was left as it is. Give another name, or {flag}.")
    folder = next(one for one in path.absolute().parents if os.path.exists(one))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ReproseedError(f"{path} cannot be written, since {folder} cannot. Give another name.")


def save(draft: Draft, path: Path, host: Host | None = None) -> Saved:
    """Replaces what is at `path`."""
    host = host or Host.at(given_origin() or draft.origin)
    keys, advice = host.keys(draft, path.parent)
    if draft.viewport and draft.viewport != _USUAL_VIEWPORT:
        keys["viewport"] = draft.viewport
    uploads = _upload_places(draft, path)
    steps = [_finished(step, draft, uploads) for step in paced(draft)]
    expected = str(draft.oracle.get("expect", ""))
    if any(map(draft.passwords.stands_in, (expected, unquote_plus(expected)))):
        draft.warn("the assertion holds a password or a token, so the oracle is no-errors. Write your own.")
        draft.oracle = {"id": "no-errors"}
    data = {**keys, "steps": steps, "oracle": draft.oracle}
    text = _as_json(data) if path.suffix.lower() == ".json" else _as_yaml(data, draft.made_by)
    try:
        for name, content in draft.uploads.items():
            if content is None:
                draft.warn(
                    f"the uploaded file is not in the recording. Put it at {path.parent / uploads[name]}."
                )
            else:
                write_atomically(path.parent / uploads[name], content)
        _require_loads(text, path)
        write_atomically(path, text)
    except OSError as error:
        raise ReproseedError(f"{path} cannot be written: {error.strerror}. Give another name.") from None
    variables = draft.passwords.variables
    if unset := [name for name in variables if name not in os.environ]:
        advice.append(f"Passwords were not written. Set {', '.join(unset)} to what was typed.")
    warnings = [_printable(redact(one)) for one in draft.warnings]
    return Saved(path, len(steps), draft.oracle["id"], variables, warnings, advice)


def _upload_places(draft: Draft, path: Path) -> dict[str, str]:
    """Beside the scenario, and never over a file with other content. The app sees the same names."""
    stem = re.sub(r"\.scenario$", "", path.stem, flags=re.IGNORECASE)
    places: dict[str, str] = {}
    for key, content in draft.uploads.items():
        name = re.split(r"[/\\]", key)[-1].replace("\0", "").lstrip(".") or "file"
        for number in range(1, 1_000_000):
            place = f"{stem}.files{f'/{number}' * (number > 1)}/{name}"
            there = path.parent / place
            if place not in places.values() and (not there.exists() or content in (None, there.read_bytes())):
                places[key] = place
                break
    return places


def _finished(step: Step, draft: Draft, uploads: dict[str, str]) -> Step:
    step = {key: step[key] for key in (*_ORDER, *step) if key in step}
    if "value" in step:
        step["value"] = draft.passwords.instead_of(step["value"])
    if "files" in step:
        step["files"] = [uploads[name] for name in step["files"]]
    if "url" in step:
        step["url"] = draft.passwords.out_of(step["url"], "*")
    if "path" in step and step["path"] != (path := draft.passwords.out_of(step["path"], "")):
        step["path"] = path
        draft.warn(f"a password or a token was left out of the address {path.partition('?')[0]}.")
    return step


def _require_loads(text: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(
        dir=path.parent, prefix=".draft", suffix=path.suffix, delete=False
    ) as trial:
        trial.write(text.encode())
    try:
        load(Path(trial.name), str(path))
    except ReproseedError as error:
        raise Unloadable(error, text) from None
    finally:
        os.unlink(trial.name)


class Unloadable(ReproseedError):
    def __init__(self, cause: ReproseedError, text: str) -> None:
        super().__init__(f"Nothing was written, because it would not load: {redact(str(cause))}")
        self.text = text


def _whole(text: str) -> str:
    """Half of a character cannot be written."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _printable(text: str) -> str:
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def _as_json(data: dict[str, Any]) -> str:
    def line(value: object) -> str:
        return _whole(json.dumps(value, ensure_ascii=False))

    steps = "[\n" + ",\n".join(f"    {line(step)}" for step in data["steps"]) + "\n  ]"
    keys = (f'  "{key}": {steps if key == "steps" else line(value)}' for key, value in data.items())
    return "{\n" + ",\n".join(keys) + "\n}\n"


class _OneLine(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", _whole(text), None if text.isprintable() else '"'
        )


_OneLine.add_representer(str, _OneLine.represent_text)


def _as_yaml(data: dict[str, Any], made_by: str) -> str:
    def line(value: object) -> str:
        options: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": math.inf}
        return str(yaml.dump([value], Dumper=_OneLine, default_flow_style=True, **options)).strip()[1:-1]

    lines = [f"# {_printable(made_by)}"]
    for key, value in data.items():
        if key == "steps":
            lines += ["steps:", *(f"  - {line(step)}" for step in value)]
        elif key == "target":
            lines += ["target:", *(f"  {name}: {line(inner)}" for name, inner in value.items())]
        else:
            lines.append(f"{key}: {line(value)}")
    return "\n".join(lines) + "\n"
