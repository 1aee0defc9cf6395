"""A private folder that is removed however we end."""

import os
import subprocess
import tempfile
from pathlib import Path

# Neither tool follows links or minds the depth. A sandbox that dies with us may still write for a moment.
_REMOVE = 'for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; chmod -R u+rwx -- "$1" || sleep 1; done'
_ENV = {"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath}


def remove(path: Path) -> None:
    subprocess.run(["/bin/sh", "-c", _REMOVE, "sh", path], env=_ENV, stderr=subprocess.DEVNULL, check=False)


class Afterwards:
    """A shell script that runs on `close`, or when this process dies, be it by SIGKILL."""

    def __init__(self, script: str, *arguments: str, env: dict[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' INT TERM HUP; read -r _; {script}", "sh", *arguments],
            env=env or _ENV,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate(b"\n")


class Scratch:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="reproseed-sandbox-")).resolve()
        self._removal = Afterwards(_REMOVE, str(self.path))

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self._removal.close()
