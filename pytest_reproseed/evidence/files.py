"""Write a file so that a reader sees all of it or none."""

import os
from pathlib import Path


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def keep_out_of_git(folder: Path) -> None:
    """For `.reproseed`. A .gitignore that is there may be the user's."""
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", "*\n")


def put_module(path: Path, source: bytes | None) -> None:
    """Write a Python file, or with None remove it."""
    if source is None:
        path.unlink(missing_ok=True)
    else:
        write_atomically(path, source)
    # Bytecode is checked by size and second only, and two versions can agree in both.
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
        compiled.unlink(missing_ok=True)
