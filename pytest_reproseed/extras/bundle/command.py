"""`command.json`: a command in words that mean the same on another machine, and how it ended."""

import os
import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from pytest_reproseed.extras.bundle.failures import Session
from pytest_reproseed.extras.bundle.format import objection_to
from pytest_reproseed.extras.bundle.portable import Portable
from pytest_reproseed.extras.bundle.snapshot import Record

_RUNNERS = ("uv", "poetry", "pdm", "pipenv")
_PYTEST = re.compile(
    r"(?:env (?:(?!PYTHONPATH=|PYTEST_PLUGINS=)\w+=\S* )*)?"
    r"(?:python[\d.]* (?:-[BbdOsu]+ |-[WX] ?\S+ )*-m ?)?(?:pytest|py\.test) "
)


class Command(Record):
    argv: list[str] = Field(min_length=1)
    cwd: str = Field(default=".", description="From the root of the source.")
    python_path: list[str] = Field(default=[], description="The project's folders that PYTHONPATH named.")
    exit_code: int
    duration_ms: int | None = None
    interrupted: bool = False
    terminal: bool = Field(default=False, description="Its output went to a terminal.")
    truncated: list[str] = Field(default=[], description="The streams that were longer than 10 MB.")
    pytest: Session | None = None
    orders: dict[str, Any] | None = Field(default=None, description="How an exported test must fail.")

    @field_validator("cwd")
    @classmethod
    def _stays_inside(cls, cwd: str) -> str:
        if cwd != "." and (objection := objection_to(cwd)):
            raise ValueError(objection)
        return cwd

    def runtimes(self) -> list[str]:
        program = self.argv[0]
        if program in ("node", "npm", "npx") or "node_modules/" in program:
            return ["node"]
        return ["python"] if program.startswith("py") or self.pytest else []


def takes_the_probe(words: Sequence[str]) -> bool:
    """Whether this is pytest, started so that it is sure to find a plugin on PYTHONPATH."""
    words = _without_runner(words)
    with suppress(OSError), open(shutil.which(words[0]) or "", "rb") as script:
        if re.match(rb"#![^\n]* -\w*[EI]", script.read(300)):
            return False
    return bool(_PYTEST.match(" ".join([Path(words[0]).name.removesuffix(".exe"), *words[1:], ""])))


def portable_words(words: Sequence[str], folder: Path, root: Path, stored: Collection[str]) -> list[str]:
    """`stored` are the paths in the source snapshot."""
    program, *rest = _without_runner(words)
    portable = Portable.of_project(root)
    if os.path.dirname(program):
        place = Path(os.path.realpath(folder / os.path.dirname(program)), os.path.basename(program))
        name = Path(os.path.relpath(place, root)).as_posix()
        is_installed = place.parent.name in ("bin", "Scripts") or not place.is_relative_to(root)
        if name not in stored and is_installed:
            program = place.name.removesuffix(".exe")
        elif os.path.isabs(program):
            program = f"./{Path(os.path.relpath(place, folder)).as_posix()}"
    # The sandbox has one Python, and `verify` says if its version is another.
    return [re.sub(r"^python\d\.\d+$", "python", program), *map(portable.text, rest)]


def _without_runner(words: Sequence[str]) -> Sequence[str]:
    """`uv run pytest` is `pytest` in the project's environment, which the sandbox builds by itself."""
    if Path(words[0]).name not in _RUNNERS or list(words[1:2]) != ["run"]:
        return words
    rest = list(words[2:])
    while rest and rest[0] in ("--", "--frozen", "--locked", "--no-sync", "-q", "--quiet"):
        del rest[0]
    return rest if rest and not rest[0].startswith("-") and not rest[0].endswith(".py") else words
