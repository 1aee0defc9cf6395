"""Run a stranger's recording in the sandbox. The proxy stays outside, behind a Unix socket."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pytest_reproseed.agent import environment, relay
from pytest_reproseed.agent.assertions import Ended
from pytest_reproseed.agent.model import Run
from pytest_reproseed.agent.paths import ROOT
from pytest_reproseed.agent.proxy import Answer, serving
from pytest_reproseed.agent.scrubbing import Places
from pytest_reproseed.agent.settings import Settings
from pytest_reproseed.agent.stage import Stage
from pytest_reproseed.sandbox.box import Sandbox
from pytest_reproseed.sandbox.model import WORKSPACE, Limits

_DOOR = "/reproseed"
_TAIL_LINES = 30


class Sandboxed(Stage):
    def __init__(self, run: Run, settings: Settings, sandbox: Sandbox, door: Path) -> None:
        """`door` is an empty folder, which the sandbox gets to read."""
        super().__init__(run, settings, sandbox.workspace, Places(WORKSPACE, "/tmp/home"))
        self._sandbox = sandbox
        self._door = door
        shutil.copyfile(relay.__file__, door / "relay.py")
        (door / "relay.py").chmod(0o644)
        door.chmod(0o755)

    @contextmanager
    def serving(self, answer: Answer) -> Iterator[None]:
        with serving(answer, self._door / relay.SOCKET):
            (self._door / relay.SOCKET).chmod(0o666)
            yield

    def run_agent(self, stop: threading.Event) -> Ended:
        program, *arguments = self._run.command
        # A path on the recording's machine means nothing here, unless it is in the project.
        if program.startswith(("/", "<")) and not program.startswith(ROOT):
            program = Path(program).name
        folders = ":".join(str(folder / "bin") for folder in self._lent())
        command = [
            "python",
            "-I",
            f"{_DOOR}/relay.py",
            folders,
            *map(self.places.restore, [program, *arguments]),
        ]
        return self._execute(command, self._run.stdin, stop)

    def shell(self, command: str) -> Ended:
        return self._execute(["/bin/sh", "-c", command], "", threading.Event())

    def _lent(self) -> list[Path]:
        return [folder.expanduser().absolute() for folder in self._settings.sandbox_folders]

    def _execute(self, command: Sequence[str], stdin: str, stop: threading.Event) -> Ended:
        keys = environment.without_keys({}, self._run.secret_variables)
        done = self._sandbox.run(
            command,
            env=environment.pointing_at(f"http://127.0.0.1:{relay.PORT}", keys, self._run.model),
            cwd=self._run.folder,
            limits=Limits(seconds=self._settings.timeout),
            stdin=self.places.restore(stdin).encode(errors="replace"),
            mounts={_DOOR: self._door} | {str(folder): folder for folder in self._lent()},
            stop=stop.is_set,
        )
        return Ended(done.exit_code, "\n".join((done.stdout + done.stderr).splitlines()[-_TAIL_LINES:]))
