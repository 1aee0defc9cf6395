"""Run a child process that cannot outlive us, and whose children cannot either."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# Its input closes when we end, however we end.
WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"


def with_windows_program(command: str | list[str], folder: Path, env: Mapping[str, str]) -> str | list[str]:
    """Name the program in full. Windows finds no `npm.cmd` for `npm`, nor looks in the child's folder."""
    if isinstance(command, str):
        return command
    program, *words = command
    wanted = str(folder / program) if os.path.dirname(program) else program
    return [shutil.which(wanted, path=env.get("PATH")) or program, *words]


class ProcessTree:
    def __init__(self, command: str | list[str], folder: Path, env: Mapping[str, str]) -> None:
        """A command given as one string goes through the shell."""
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._told = 0
        self._watchdog = None
        try:
            self.process = subprocess.Popen(
                with_windows_program(command, folder, env) if sys.platform == "win32" else command,
                shell=isinstance(command, str),
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except (OSError, ValueError):
            self._output.close()
            raise
        if sys.platform != "win32":
            self._watchdog = subprocess.Popen(
                [sys.executable, "-IS", "-c", WATCHDOG, str(self.process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def tail(self, lines: int = 30) -> str:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 20_000))
        return "\n".join(self._output.read().decode(errors="replace").splitlines()[-lines:])

    def news(self) -> str:
        """Return the output since the last call."""
        self._output.seek(self._told)
        self._told += len(output := self._output.read())
        return output.decode(errors="replace")

    def stop(self) -> None:
        try:
            if sys.platform == "win32":
                kill = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
                subprocess.run(kill, capture_output=True, check=False)
            else:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(self.process.pid, signal.SIGTERM)
                    self.process.wait(3)
        finally:
            if self._watchdog:
                self._watchdog.communicate()
            self.process.wait()
            self._output.close()
