"""Decide which app a module tests, from its `REPROSEED_TARGET` and the environment."""

import os
import signal
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.errors import ReproseedError, Secret
from pytest_reproseed.runtime.launcher import Launched, run_reset
from pytest_reproseed.runtime.origins import Origin


def agreed(variable: str, key: str, written: Any, read: Callable[[str, str], Any]) -> Any:
    """The environment's value or the file's. If both are given they must be the same."""
    theirs = read(os.environ[variable], variable) if os.environ.get(variable) else None
    ours = read(written, key) if written else None
    if theirs and ours and theirs != ours:
        raise ReproseedError(
            f"{key} is {ours}, but {variable} is {theirs}. Remove or correct one of them.", key
        )
    return theirs or ours


@contextmanager
def opened_app(
    target: Mapping[str, Any], folder: Path, base_url: Callable[[], str | None], locks: Path | None = None
) -> Iterator[App]:
    """`locks` is a folder shared with other processes that must take turns on an app."""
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
            stack.enter_context(turn_on(locks / f"reproseed-{origin.port}.lock"))
        # Nothing shows which commands share a database, so all take turns that do not promise otherwise.
        if locks and (shares_reset(target) or (ours and not target.get("isolated"))):
            stack.enter_context(turn_on(locks / "reproseed-commands.lock"))
        if ours:
            launched = launch(target, folder, origin)
            stack.callback(launched.tree.stop)
            yield app_of(launched, target, folder)
        else:
            credential = Secret(os.environ.get("REPROSEED_RESET_AUTHORIZATION", ""))
            yield with_reset(App(origin, app_id, credential, target.get("reset", {})), target, folder)


def shares_reset(target: Mapping[str, Any]) -> bool:
    """A command that is not told the port resets something that all copies of the app use."""
    reset = target.get("reset", {})
    return "command" in reset and not any("{port}" in word for word in reset["command"])


def with_reset(app: App, target: Mapping[str, Any], folder: Path) -> App:
    if "command" in target.get("reset", {}):
        app.command_reset = lambda: run_reset(target["reset"], folder / target.get("cwd", "."), app)
    return app


def app_id_of(target: Mapping[str, Any]) -> Any:
    return agreed("REPROSEED_APP_ID", "target.appId", target.get("app_id"), lambda text, _: text)


def launch(target: Mapping[str, Any], folder: Path, origin: Origin | None) -> Launched:
    app_id = app_id_of(target) or quote(target.get("name", "app"))  # It travels in a header.
    return Launched(target["command"], folder / target.get("cwd", "."), app_id, origin)


def app_of(launched: Launched, target: Mapping[str, Any], folder: Path) -> App:
    launched.wait_until_listening()
    app = App(launched.origin, launched.app_id, launched.credential, target.get("reset", {}), launched.state)
    return with_reset(app, target, folder)


@contextmanager
def turn_on(lock: Path) -> Iterator[None]:
    """SQLite's file lock works everywhere, and ends with its process."""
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
