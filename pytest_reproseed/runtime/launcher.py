"""Start the app under test."""

import os
import secrets
import socket
import sys
import time
from pathlib import Path

from pytest_reproseed.runtime.errors import ReproseedError, Secret
from pytest_reproseed.runtime.origins import Origin, is_listening
from pytest_reproseed.runtime.processes import ProcessTree

START_SECONDS = 60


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
        words = [word.replace("{port}", str(self.origin.port)) for word in command]
        env = {
            "PYTHONUNBUFFERED": "1",
            **os.environ,
            "PORT": str(self.origin.port),
            "REPROSEED_APP_ID": app_id,
            "REPROSEED_RESET_AUTHORIZATION": self.credential,
        }
        try:
            self.tree = ProcessTree(
                [sys.executable, *words[1:]] if words[0] == "python" else words, folder, env
            )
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
