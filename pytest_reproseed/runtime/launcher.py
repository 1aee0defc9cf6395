"""Run a scenario's commands: the one that starts the app, and the one that resets it."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.errors import ReproseedError, Secret
from pytest_reproseed.runtime.origins import Origin, is_listening
from pytest_reproseed.runtime.processes import ProcessTree

START_SECONDS = 60
RESET_MS = 60_000


def start_command(command: list[str], folder: Path, port: int, variables: Mapping[str, str]) -> ProcessTree:
    words = [word.replace("{port}", str(port)) for word in command]
    return ProcessTree(
        [sys.executable, *words[1:]] if words[0] == "python" else words,
        folder,
        {"PYTHONUNBUFFERED": "1", **os.environ, "PORT": str(port), **variables},
    )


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
            output = app.scrub(tree.tail())
            raise ReproseedError(
                f"The reset (`{shown}`) {late if code is None else f'exited with code {code}'}."
                + (f" Its output:\n{output}" if output else ""),
                "reset.command",
            )
    finally:
        tree.stop()


class Launched:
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


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
