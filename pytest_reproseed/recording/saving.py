"""Write a draft as a scenario file, with the keys that find and reset its app, and say what comes next.

The origin is saved only if it is loopback, and neither --command nor REPROSEED_ORIGIN names the app. Other
loopback origins go into `target.allow`. An app that cannot be asked is assumed to have the reset endpoints,
so that a replay stops with an error instead of running on leftover state.
"""

import json
import math
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus, urlsplit

import yaml

from pytest_reproseed.errors import ReproseedError, Secret
from pytest_reproseed.files import write_atomically
from pytest_reproseed.recording.draft import ScenarioDraft, StepData, origin_of
from pytest_reproseed.recording.pacing import paced
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.origins import Origin, is_listening, is_loopback
from pytest_reproseed.runtime.target import Launched
from pytest_reproseed.scenario.loader import load, require_scenario_name
from pytest_reproseed.scenario.model import seen_from
from pytest_reproseed.scrub.redaction import redact, redact_random, redact_unmistakable
from pytest_reproseed.scrub.secret_names import is_secret_path

_WAYS_TO_RESET = (
    "add our middleware, a reset.command or a reproseed_reset fixture (docs/preparing-an-app.md)."
)


@dataclass
class AppSetup:
    """This knows how a scenario will find its app, and how that app is reset."""

    app: App | None = None
    """It is None unless the app is running on this machine."""
    app_id: str | None = None
    """Its identity endpoint says this, if it has one."""
    command: list[str] = field(default_factory=list)

    @classmethod
    def at(cls, origin: Origin | None) -> "AppSetup":
        if not (origin and is_loopback(origin.host) and is_listening(origin.host, origin.port)):
            return cls()
        credential = Secret(os.environ.get("REPROSEED_RESET_AUTHORIZATION", ""))
        return cls.of(App(origin, os.environ.get("REPROSEED_APP_ID"), credential, {}))

    @classmethod
    def of(cls, app: App) -> "AppSetup":
        try:
            _, found = app.identity()
        except ReproseedError:
            return cls()
        return cls(app, found if isinstance(found, str) else None)

    @property
    def can_reset(self) -> bool:
        given = all(map(os.environ.get, ("REPROSEED_APP_ID", "REPROSEED_RESET_AUTHORIZATION")))
        return bool(self.app_id and (self.command or given))

    def keys(self, draft: ScenarioDraft, folder: Path) -> tuple[dict[str, Any], list[str]]:
        """Return the scenario's `target` and `reset`, and what the user should know about them."""
        target, advice = self._target(draft, folder)
        if others := _other_origins(draft):
            if local := [str(origin) for origin in others if is_loopback(origin.host)]:
                target["allow"] = local
            if remote := [str(origin) for origin in others if not is_loopback(origin.host)]:
                draft.warn(
                    f"the page also used {', '.join(remote)}, which a replay blocks. "
                    "List what it needs in the ini key reproseed_allow."
                )
        keys: dict[str, Any] = {"target": target} if target else {}
        if self.app and not self.app_id:
            if (write := _first_write(draft)) or not draft.knows_requests:
                why = (
                    f"the page sent {write}"
                    if write
                    else "the recording does not show whether the page writes"
                )
                # With `reset: none`, what one replay leaves behind could make a needed step look needless.
                draft.warn(
                    f"{why}, and nothing resets the app, so a replay stops until you "
                    f"{_WAYS_TO_RESET} If the server keeps nothing, write `reset: none`."
                )
            else:
                keys["reset"] = "none"
                advice.append(
                    "The app has no reset endpoints, so the file says `reset: none`. "
                    f"If it keeps state on the server, {_WAYS_TO_RESET}"
                )
        elif not self.app:
            advice.append(
                "The app is not running on this machine, so the standard reset endpoints are assumed. They need "
                "REPROSEED_APP_ID and REPROSEED_RESET_AUTHORIZATION, unless --command starts the app. If it has "
                "none, add `reset: {command: [...]}`, or `reset: none` if its state is all in the browser."
            )
        elif not self.command and not os.environ.get("REPROSEED_RESET_AUTHORIZATION"):
            advice.append("Set REPROSEED_RESET_AUTHORIZATION to the value that the app was started with.")
        return keys, advice

    def _target(self, draft: ScenarioDraft, folder: Path) -> tuple[dict[str, Any], list[str]]:
        if self.command:
            cwd = seen_from(folder, Path.cwd())
            return {"command": self.command, **({"cwd": cwd} if cwd != "." else {})}, []
        target: dict[str, Any] = {}
        advice = []
        if given := given_origin():
            if draft.origin and draft.origin != given:
                advice.append(
                    f"It was recorded on {draft.origin}, and will run on REPROSEED_ORIGIN, {given}."
                )
        elif draft.origin and is_loopback(draft.origin.host):
            target["origin"] = str(draft.origin)
        else:
            where = f"It was recorded on {draft.origin}. " if draft.origin else ""
            advice.append(
                f"{where}Set REPROSEED_ORIGIN to a test copy on this machine, or add target.command."
            )
        if self.app_id and not os.environ.get("REPROSEED_APP_ID"):
            target["appId"] = self.app_id
        return target, advice


@contextmanager
def launched(command: str) -> Iterator[AppSetup]:
    """Start the app as a replay will, in the current folder."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise ReproseedError(f"--command cannot be read: {error}.") from None
    if not words:
        raise ReproseedError("--command is empty. Give what starts the app, such as 'python app.py'.")
    started = Launched(words, Path.cwd(), os.environ.get("REPROSEED_APP_ID") or "app", None)
    try:
        started.wait_until_listening()
        setup = AppSetup.of(App(started.origin, started.app_id, started.credential, {}, started.state))
        if not setup.app:
            raise ReproseedError(f"The app does not answer over HTTP. {started.state()}")
        setup.command = words
        yield setup
    finally:
        started.tree.stop()


def given_origin() -> Origin | None:
    text = os.environ.get("REPROSEED_ORIGIN")
    return Origin.of_app(text, "REPROSEED_ORIGIN") if text else None


def _other_origins(draft: ScenarioDraft) -> list[Origin]:
    origins = dict.fromkeys(origin_of(fetch.url) for fetch in draft.fetches)
    return [origin for origin in origins if origin and origin != draft.origin]


def _first_write(draft: ScenarioDraft) -> str | None:
    """Return the first request that may have changed the app, or another server that a replay reaches."""
    for fetch in draft.fetches:
        origin = origin_of(fetch.url)
        is_reached = origin and (origin == draft.origin or is_loopback(origin.host))
        if is_reached and fetch.method not in ("GET", "HEAD", "OPTIONS"):
            return f"{fetch.method} {urlsplit(fetch.url).path}"
    return None


_USUAL_VIEWPORT = {"width": 1280, "height": 720}
_ORDER = ("kind", "selector")


@dataclass(frozen=True)
class Saved:
    path: Path
    steps: int
    oracle: str
    variables: list[str]
    """These environment variables stand for passwords and tokens."""
    warnings: list[str]
    """They say what was left out or may not replay."""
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


class Unloadable(ReproseedError):
    def __init__(self, cause: ReproseedError, text: str) -> None:
        super().__init__(f"Nothing was written, because it would not load: {redact(str(cause))}")
        self.text = text


def require_free(path: Path, *, force: bool, flag: str = "--force") -> None:
    """Refuse a name that cannot be written. Ask before a recording too, which nobody wants to make twice."""
    require_scenario_name(path)
    if os.path.isdir(path):
        raise ReproseedError(f"{path} is a folder. Give the name of a file.")
    if os.path.lexists(path) and not force:
        raise ReproseedError(f"{path} is there already, and was left as it is. Give another name, or {flag}.")
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ReproseedError(f"{path} cannot be written, since {folder} cannot. Give another name.")


def save(draft: ScenarioDraft, path: Path, setup: AppSetup | None = None) -> Saved:
    """Write the draft in place of whatever is at `path`, once it is known to load."""
    setup = setup or AppSetup.at(given_origin() or draft.origin)
    keys, advice = setup.keys(draft, path.parent)
    if draft.viewport and draft.viewport != _USUAL_VIEWPORT:
        keys["viewport"] = draft.viewport
    uploads = _upload_places(draft, path)
    steps = list(paced(draft))
    # A token is known from its address, and only then can it be kept out of the other steps.
    steps = [
        step | {"path": draft.passwords.in_parts(step["path"])} if "path" in step else step for step in steps
    ]
    steps = [_finished(step, draft, uploads) for step in steps]
    expected = str(draft.oracle.get("expect", ""))
    if any(map(draft.passwords.stands_in, (expected, unquote_plus(expected)))) or _masked_selectors(
        draft.oracle
    ):
        draft.warn("the assertion holds a password or a token, so the oracle is no-errors. Write your own.")
        draft.oracle = {"id": "no-errors"}
    # This oracle compares the decoded address, in which a token may have any character.
    elif draft.oracle["id"] == "url" and (pattern := draft.passwords.out_of(expected, "**")) != expected:
        draft.warn(f"a token was left out of the oracle, which now accepts any {pattern}.")
        draft.oracle = draft.oracle | {"expect": pattern}
    data = {**keys, "steps": steps, "oracle": draft.oracle}
    text = _as_json(data) if path.suffix.lower() == ".json" else _as_yaml(data, draft.made_by)
    try:
        for name, content in draft.uploads.items():
            place = path.parent / uploads[name]
            if content is None:
                draft.warn(f"the uploaded file is not in the recording. Put it at {place}.")
            elif _is_secret_upload(name, content):
                draft.warn(
                    f"an uploaded file looks secret, and was not copied. Put it or a stand-in at {place}."
                )
            else:
                write_atomically(place, content)
        _require_loads(text, path)
        write_atomically(path, text)
    except OSError as error:
        raise ReproseedError(f"{path} cannot be written: {error.strerror}. Give another name.") from None
    variables = draft.passwords.variables
    unset, meanings = [name for name in variables if name not in os.environ], draft.passwords.meanings
    if passwords := [name for name in unset if name not in meanings]:
        advice.append(f"Passwords were not written. Set {', '.join(passwords)} to what was typed.")
    advice += [
        _printable(
            f"Set {name} to {redact_unmistakable(meanings[name])}. If it is no secret, put it into the file instead."
        )
        for name in unset
        if name in meanings
    ]
    warnings = [_printable(redact(warning)) for warning in draft.warnings]
    return Saved(path, len(steps), draft.oracle["id"], variables, warnings, advice)


def _is_secret_upload(key: str, content: bytes) -> bool:
    """The copy would lie beside the scenario, and be committed with it."""
    text = content.decode(errors="replace")
    return is_secret_path(re.split(r"[/\\]", key)[-1]) or redact_unmistakable(text) != text


def _upload_places(draft: ScenarioDraft, path: Path) -> dict[str, str]:
    """Place each upload beside the scenario under its own name, and never over a file with other content."""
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


def _finished(step: StepData, draft: ScenarioDraft, uploads: dict[str, str]) -> StepData:
    step = {key: step[key] for key in (*_ORDER, *step) if key in step}
    if "value" in step:
        step["value"] = draft.passwords.instead_of(step["value"])
    if "files" in step:
        step["files"] = [uploads[name] for name in step["files"]]
    if "url" in step:
        step["url"] = draft.passwords.out_of(step["url"])
    for key, masked in _masked_selectors(step).items():
        step[key] = masked
        shown = masked if isinstance(masked, str) else " >> ".join(masked)
        draft.warn(f"a password or a token was left out of the selector {shown}. Write another selector.")
    return step


def _masked_selectors(step: StepData) -> dict[str, str | list[str]]:
    """Return those selectors of a step or an oracle that hold a secret, with a mask in its place."""
    masked = {
        key: redact_random(redact_unmistakable(step[key])) for key in ("selector", "frame") if key in step
    }
    return {key: selector for key, selector in masked.items() if selector != step[key]}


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


def _whole(text: str) -> str:
    """Replace each half of a character, which cannot be written."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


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
