"""Write a file so that a reader sees all of it or none, and leave no scratch file behind."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

SCRATCH_PREFIX = "_reproseed_"

# It hears of paths until its input closes, which happens when we end, however we end. A child process that
# is being killed at that moment may still write, hence the rounds.
_SWEEPER = """
import contextlib, os, shutil, sys, time
paths = [os.fsdecode(path) for path in sys.stdin.buffer.read().split(b"\\0")[:-1]]
for _ in range(5):
    if not (paths := list(filter(os.path.lexists, paths))):
        break
    for path in paths:
        shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.unlink(path)
    time.sleep(0.2)
"""


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def keep_out_of_git(folder: Path) -> None:
    """Give the folder a .gitignore, unless it has one, which may be the user's."""
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", "*\n")


def put_module(path: Path, source: bytes) -> None:
    write_atomically(path, source)
    _forget_bytecode(path)


def _forget_bytecode(module: Path) -> None:
    """Delete the module's bytecode. It is checked by size and second, in which two versions can agree."""
    for compiled in module.parent.glob(f"__pycache__/{module.stem}.*"):
        compiled.unlink(missing_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="reproseed-", ignore_cleanup_errors=True) as name:
        _sweep_after_a_kill(Path(name))
        yield Path(name).resolve()


@contextmanager
def scratch_module(folder: Path, source: str) -> Iterator[Path]:
    """Put a test beside the user's, under a name that pytest collects only when it is told to."""
    path = folder / f"{SCRATCH_PREFIX}{os.getpid()}_{os.urandom(3).hex()}.py"
    _sweep_after_a_kill(path)
    try:
        path.write_bytes(source.encode())
        yield path
    finally:
        path.unlink(missing_ok=True)
        _forget_bytecode(path)


def _sweep_after_a_kill(path: Path) -> None:
    pipe = _sweeper()[0]
    pipe.write(os.fsencode(path.absolute()) + b"\0")
    pipe.flush()


@cache
def _sweeper() -> tuple[IO[bytes], object]:
    """Return the sweeper's input, and the process, which must stay referenced for as long as we live."""
    process = subprocess.Popen(
        [sys.executable, "-IS", "-c", _SWEEPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin
    return process.stdin, process
