"""How a written scenario finds its app, and how that app is reset."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pytest_reproseed.errors import ReproseedError, Secret
from pytest_reproseed.recording.draft import Draft, origin_of
from pytest_reproseed.runtime.app import IDENTITY_PATH, App
from pytest_reproseed.runtime.origins import Origin, is_listening, is_loopback
from pytest_reproseed.runtime.target import Launched

_WAYS_TO_RESET = (
    "add our middleware, a reset.command or a reproseed_reset fixture (docs/preparing-an-app.md)."
)


@dataclass
class Host:
    """The app that a scenario is being made for."""

    app: App | None = None
    """None unless it is running on this machine."""
    app_id: str | None = None
    """What its identity endpoint says, if it has one."""
    command: list[str] = field(default_factory=list)

    @classmethod
    def at(cls, origin: Origin | None) -> "Host":
        if not (origin and _may_be_an_app(origin) and is_listening(origin.host, origin.port)):
            return cls()
        credential = Secret(os.environ.get("REPROSEED_RESET_AUTHORIZATION", ""))
        return cls.of(App(origin, os.environ.get("REPROSEED_APP_ID"), credential, {}))

    @classmethod
    def of(cls, app: App) -> "Host":
        try:
            status, body = app.request("GET", IDENTITY_PATH)
        except ReproseedError:
            return cls()
        try:
            found = json.loads(body)["appId"] if status == 200 else None
        except (ValueError, LookupError, TypeError):
            found = None
        return cls(app, found if isinstance(found, str) else None)

    @property
    def can_reset(self) -> bool:
        given = all(map(os.environ.get, ("REPROSEED_APP_ID", "REPROSEED_RESET_AUTHORIZATION")))
        return bool(self.app_id and (self.command or given))

    def keys(self, draft: Draft, folder: Path) -> tuple[dict[str, Any], list[str]]:
        """The scenario's `target` and `reset`, and what the user should know about them."""
        target, advice = self._target(draft, folder)
        if others := _other_origins(draft):
            if local := [str(one) for one in others if _may_be_an_app(one)]:
                target["allow"] = local
            if remote := [str(one) for one in others if not _may_be_an_app(one)]:
                draft.warn(
                    f"the page also used {', '.join(remote)}, which a replay blocks. "
                    "List what it needs in the ini key reproseed_allow."
                )
        keys: dict[str, Any] = {"target": target} if target else {}
        if self.app and not self.app_id:
            if write := _first_write(draft):
                # With `reset: none`, what one replay leaves behind could make a needed step look needless.
                draft.warn(
                    f"the page sent {write}, and nothing resets the app, so a replay stops until you "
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

    def _target(self, draft: Draft, folder: Path) -> tuple[dict[str, Any], list[str]]:
        if self.command:
            cwd = Path(os.path.relpath(Path.cwd(), folder.resolve())).as_posix()
            return {"command": self.command, **({"cwd": cwd} if cwd != "." else {})}, []
        target: dict[str, Any] = {}
        advice = []
        if given := given_origin():
            if draft.origin and draft.origin != given:
                advice.append(
                    f"It was recorded on {draft.origin}, and will run on REPROSEED_ORIGIN, {given}."
                )
        elif draft.origin and _may_be_an_app(draft.origin):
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
def launched(command: str) -> Iterator[Host]:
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
        host = Host.of(App(started.origin, started.app_id, started.credential, {}, started.state))
        if not host.app:
            raise ReproseedError(f"The app does not answer over HTTP. {started.state()}")
        host.command = words
        yield host
    finally:
        started.tree.stop()


def given_origin() -> Origin | None:
    text = os.environ.get("REPROSEED_ORIGIN")
    return Origin.of_app(text, "REPROSEED_ORIGIN") if text else None


def _may_be_an_app(origin: Origin) -> bool:
    return is_loopback(origin.host)


def _other_origins(draft: Draft) -> list[Origin]:
    origins = dict.fromkeys(origin_of(fetch.url) for fetch in draft.fetches)
    return [one for one in origins if one and one != draft.origin]


def _first_write(draft: Draft) -> str | None:
    """Return the first request that may have changed the app, or another server that a replay reaches."""
    for fetch in draft.fetches:
        origin = origin_of(fetch.url)
        is_reached = origin and (origin == draft.origin or _may_be_an_app(origin))
        if is_reached and fetch.method not in ("GET", "HEAD", "OPTIONS"):
            return f"{fetch.method} {urlsplit(fetch.url).path}"
    return None
