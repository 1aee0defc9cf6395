"""Find the app that a module tests, launch it and reset it, and give its contexts their options."""

import json
import os
import secrets
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from pytest_reproseed.errors import ReproseedError, Secret
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.origins import APP_HOSTS, Origin, is_listening
from pytest_reproseed.runtime.processes import ProcessTree

START_SECONDS = 60
RESET_MS = 60_000


class Launched:
    """This is an app that we started, with a port and a credential of its own."""

    def __init__(self, command: list[str], folder: Path, app_id: str, origin: Origin | None) -> None:
        if origin and is_listening(origin.host, origin.port):
            raise ReproseedError(
                f"The app cannot be launched, because {origin} is in use. Stop what runs there, "
                "or set REPROSEED_ORIGIN to use it."
            )
        self.origin = origin or Origin("http", "127.0.0.1", free_port())
        self.app_id = app_id
        self.credential = Secret(secrets.token_urlsafe(24))
        self._shown = " ".join(command)
        variables = {"REPROSEED_APP_ID": app_id, "REPROSEED_RESET_AUTHORIZATION": self.credential}
        try:
            self.tree = start_command(command, folder, self.origin.port, variables)
        except (OSError, ValueError) as error:
            raise ReproseedError(
                f"The app (`{self._shown}`) could not be started: {error}", "target.command"
            ) from None

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_listening(self.origin.host, self.origin.port):
            # Some servers take "localhost" to mean IPv6 only.
            if self.origin.host == "127.0.0.1" and is_listening("::1", self.origin.port):
                self.origin = Origin(self.origin.scheme, "::1", self.origin.port)
            elif self.tree.process.poll() is not None or time.monotonic() > deadline:
                hint = "It must listen on $PORT, or on {port} in its command."
                raise ReproseedError(
                    f"The app did not start listening. {hint} {self.state()}", "target.command"
                )
            time.sleep(0.01)

    def state(self) -> str:
        code = self.tree.process.poll()
        state = "is still running" if code is None else f"exited with code {code}"
        output = self.tree.tail().replace(self.credential, "<credential>")
        return f"`{self._shown}` {state}" + (f". Its output:\n{output}" if output else ", with no output.")


@contextmanager
def opened_app(
    target: Mapping[str, Any], folder: Path, base_url: Callable[[], str | None], locks: Path | None = None
) -> Iterator[App]:
    """Yield the app, launched if need be. Processes that must take turns on it share the folder `locks`."""
    origin = agreed("REPROSEED_ORIGIN", "target.origin", target.get("origin"), Origin.of_app)
    app_id = app_id_of(target)
    ours = target.get("command") and not os.environ.get("REPROSEED_ORIGIN")
    if not (origin or ours):
        if not (url := base_url()):
            raise ReproseedError(
                "There is no app to test. Set REPROSEED_ORIGIN or --base-url, "
                "or give the scenario a target.command or target.origin."
            )
        origin = Origin.of_app("://".join(urlsplit(str(url))[:2]), "base_url")
    with ExitStack() as stack:
        if origin and locks:
            stack.enter_context(file_lock(locks / f"reproseed-{origin.port}.lock"))
        # Nothing shows which commands share a database, so all take turns that do not promise otherwise.
        if locks and (shares_reset(target) or (ours and not target.get("isolated"))):
            stack.enter_context(file_lock(locks / "reproseed-commands.lock"))
        if ours:
            launched = launch(target, folder, origin)
            stack.callback(launched.tree.stop)
            yield app_of(launched, target, folder)
        else:
            credential = Secret(os.environ.get("REPROSEED_RESET_AUTHORIZATION", ""))
            yield with_reset(App(origin, app_id, credential, target.get("reset", {})), target, folder)


def agreed(variable: str, key: str, written: Any, read: Callable[[str, str], Any]) -> Any:
    """Return the environment's value or the file's. If both are given they must be the same."""
    theirs = read(os.environ[variable], variable) if os.environ.get(variable) else None
    ours = read(written, key) if written else None
    if theirs and ours and theirs != ours:
        raise ReproseedError(
            f"{key} is {ours}, but {variable} is {theirs}. Remove or correct one of them.", key
        )
    return theirs or ours


def app_id_of(target: Mapping[str, Any]) -> Any:
    return agreed("REPROSEED_APP_ID", "target.appId", target.get("app_id"), lambda text, _: text)


def launch(target: Mapping[str, Any], folder: Path, origin: Origin | None) -> Launched:
    app_id = app_id_of(target) or quote(target.get("name", "app"))  # It travels in a header.
    return Launched(target["command"], folder / target.get("cwd", "."), app_id, origin)


def app_of(launched: Launched, target: Mapping[str, Any], folder: Path) -> App:
    launched.wait_until_listening()
    app = App(launched.origin, launched.app_id, launched.credential, target.get("reset", {}), launched.state)
    app.news = launched.tree.news
    return with_reset(app, target, folder)


def start_command(command: list[str], folder: Path, port: int, variables: Mapping[str, str]) -> ProcessTree:
    words = [word.replace("{port}", str(port)) for word in command]
    return ProcessTree(
        [sys.executable, *words[1:]] if words[0] == "python" else words,
        folder,
        {"PYTHONUNBUFFERED": "1", **os.environ, "PORT": str(port), **variables},
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def shares_reset(target: Mapping[str, Any]) -> bool:
    """Say whether the reset is a command that is not told the port, and so resets every copy of the app."""
    reset = target.get("reset", {})
    return "command" in reset and not any("{port}" in word for word in reset["command"])


def with_reset(app: App, target: Mapping[str, Any], folder: Path) -> App:
    if "command" in target.get("reset", {}):
        app.command_reset = lambda: run_reset(target["reset"], folder / target.get("cwd", "."), app)
    return app


def run_reset(reset: Mapping[str, Any], folder: Path, app: App) -> None:
    shown, seconds = " ".join(reset["command"]), reset.get("timeout_ms", RESET_MS) / 1000
    try:
        tree = start_command(reset["command"], folder, app.address.port, app.variables())
    except (OSError, ValueError) as error:
        raise ReproseedError(
            f"The reset (`{shown}`) could not be started: {error}", "reset.command"
        ) from None
    try:
        with suppress(subprocess.TimeoutExpired):
            tree.process.wait(seconds)
        if (code := tree.process.poll()) != 0:
            late = f"was stopped after {seconds:g} s. Raise reset.timeoutMs if it needs longer"
            output = app.masked(tree.tail())
            raise ReproseedError(
                f"The reset (`{shown}`) {late if code is None else f'exited with code {code}'}."
                + (f" Its output:\n{output}" if output else ""),
                "reset.command",
            )
    finally:
        tree.stop()


@contextmanager
def file_lock(lock: Path) -> Iterator[None]:
    """Hold SQLite's lock on the file, which works everywhere and ends with its process."""
    with closing(sqlite3.connect(lock, timeout=0.2)) as database:
        # Time spent in the queue must not count against pytest-timeout's alarm.
        alarm = signal.setitimer(signal.ITIMER_REAL, 0) if hasattr(signal, "setitimer") else None
        while not database.in_transaction:
            try:
                database.execute("begin exclusive")
            except sqlite3.OperationalError as error:
                if "locked" not in str(error):
                    raise
        if alarm:
            signal.setitimer(signal.ITIMER_REAL, *alarm)
        yield


def context_options(target: Mapping[str, Any], folder: Path, app: Origin) -> dict[str, Any]:
    options = {"viewport": target["viewport"]} if "viewport" in target else {}
    if app.scheme == "https":
        options["ignore_https_errors"] = True  # A test app signs its own certificate.
    if name := target.get("storage_state"):
        allowed = [str(Origin.parse(text, "target.allow")) for text in target.get("allow", ())]
        options["storage_state"] = moved_to(app, read_state(folder, name), allowed)
    return options


def read_state(folder: Path, name: str) -> dict[str, Any]:
    def hidden(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {"value": Secret(entry["value"])} if isinstance(entry.get("value"), str) else entry

    try:
        state = json.loads((folder / name).read_bytes(), object_hook=hidden)
        cookies, origins = state.get("cookies", []), state.get("origins", [])
        entries = [*cookies, *(entry for site in origins for entry in site["localStorage"])]
        texts = [entry[key] for entry in entries for key in ("name", "value")]
        texts += [cookie.get("domain", "") for cookie in cookies] + [site["origin"] for site in origins]
        if state.keys() & {"cookies", "origins"} and all(isinstance(text, str) for text in texts):
            return {**state, "cookies": cookies, "origins": origins}
        cause = "is not a storage state"
    except OSError as error:
        cause = f"cannot be read ({error.strerror})"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cause = "is not a storage state"
    raise ReproseedError(
        f"storageState {name} {cause}. Save it with `playwright codegen --save-storage=FILE URL`.",
        "storageState",
    )


def moved_to(app: Origin, state: dict[str, Any], allowed: list[str]) -> dict[str, Any]:
    """Move a storage state to the app, which may have had another port or host name when it was saved."""
    host = f"[{app.host}]" if ":" in app.host else app.host
    local = [cookie for cookie in state["cookies"] if cookie.get("domain", "").strip(".[]") in APP_HOSTS]
    if all(cookie["domain"] != host for cookie in local):
        state["cookies"] += [cookie | {"domain": host} for cookie in local]
    if all(site["origin"] != str(app) for site in state["origins"]):
        saved = [
            site for site in state["origins"] if urlsplit(site["origin"]).hostname in (*APP_HOSTS, app.host)
        ]
        saved = [site for site in saved if site["origin"] not in allowed]
        if len(saved) > 1:
            raise ReproseedError(
                f"storageState has storage for {' and '.join(site['origin'] for site in saved)}. "
                "List those that are not the app in target.allow, or remove them.",
                "storageState",
            )
        for site in saved:
            site["origin"] = str(app)
    return state
