"""A child process that cannot outlive us, and neither can its children."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# Its input closes when we end, however we end.
WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"


class ProcessTree:
    def __init__(self, command: str | list[str], folder: Path, env: Mapping[str, str]) -> None:
        """A command given as one string goes through the shell."""
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._watchdog = None
        try:
            self.process = subprocess.Popen(
                command,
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

    def stop(self) -> None:
        try:
            if sys.platform == "win32":
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(self.process.pid)], check=False)
            else:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(self.process.pid, signal.SIGTERM)
                    self.process.wait(3)
        finally:
            if self._watchdog:
                self._watchdog.communicate()
            self.process.wait()
            self._output.close()
