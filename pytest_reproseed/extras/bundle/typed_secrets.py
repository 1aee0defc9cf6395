"""Let a later export mask the passwords that a run saw typed, without the run storing them.

The run keeps the lines of the project that held one, masked. Laid over the files, they give it back.
"""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_reproseed.scrub.redaction import MASKS, redact, redact_learned
from pytest_reproseed.scrub.secret_names import is_secret_path, is_stand_in
from pytest_reproseed.scrub.secret_values import learn_secret, learned_secrets

_SUFFIXES = (".py", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv", ".txt")
_LARGEST_FILE = 2**20
_LONGEST_LINE = 300
_MOST_MASKS = 3


def masked_lines(root: Path, test_folder: Path) -> dict[str, list[str]]:
    """Search the project's loaded modules, and the files in the test's folder and in those above it."""
    secrets = [secret for secret in learned_secrets() if not is_stand_in(secret)]
    found = {}
    for path in sorted(set(_places(root, test_folder))) if secrets else ():
        name, text = path.relative_to(root).as_posix(), _read(path)
        if not is_secret_path(name) and any(secret in text for secret in secrets):
            lines = (line.strip() for line in text.splitlines() if len(line) <= _LONGEST_LINE)
            found[name] = [redact(line) for line in lines if redact_learned(line) != line]
    return found


def learn_again(root: Path, masked: Mapping[str, Sequence[str]]) -> None:
    for name, lines in masked.items():
        now = [line.strip() for line in _read(root / name).splitlines() if len(line) <= _LONGEST_LINE]
        for line in lines:
            if 0 < len(MASKS.findall(line)) <= _MOST_MASKS:
                pattern = re.compile("(.+)".join(map(re.escape, MASKS.split(line))))
                for found in filter(None, map(pattern.fullmatch, now)):
                    for value in found.groups():
                        if not is_stand_in(value):
                            learn_secret(value)


def _places(root: Path, test_folder: Path) -> Iterator[Path]:
    for folder in (test_folder, *test_folder.parents):
        if folder.is_relative_to(root):
            yield from (path for path in folder.iterdir() if path.suffix in _SUFFIXES)
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and "-packages" not in file and Path(file).is_relative_to(root):
            yield Path(file)


def _read(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return path.read_text(encoding="utf-8", errors="replace")
    return ""
