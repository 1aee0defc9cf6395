"""Look for planted secrets in a file or a folder, with archives unpacked."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path


def holding(path: Path, *secrets: str) -> dict[str, list[str]]:
    """Return the secrets that were found, by the name of the file."""
    files = sorted(file for file in [path, *path.rglob("*")] if file.is_file())
    assert files, f"There is no file in {path}."
    found = {
        name: [secret for secret in secrets if secret.encode() in content]
        for file in files
        for name, content in _unpacked(str(file.relative_to(path.parent)), file.read_bytes())
    }
    return {name: held for name, held in found.items() if held}


def _unpacked(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    yield name, content
    if content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for inner in archive.namelist():
                yield from _unpacked(f"{name}/{inner}", archive.read(inner))
