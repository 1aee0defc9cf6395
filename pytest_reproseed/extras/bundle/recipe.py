"""Write `replay.json` into a run's folder, which says how its emitted test is run and how that must end.

It also lets a later export mask the passwords that the run saw typed, without storing them. It keeps the
project's lines that held one, masked. Laid over the files, they give it back.
"""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from pytest_reproseed.extras.bundle.format import Record
from pytest_reproseed.extras.bundle.sanitizing import Portable
from pytest_reproseed.files import write_atomically
from pytest_reproseed.runner.child import options_given
from pytest_reproseed.scrub.redaction import (
    MASK,
    MASKS,
    redact_code,
    redact_fact,
    redact_for_replay,
    redact_known,
    redact_learned,
    redact_runnable,
)
from pytest_reproseed.scrub.secret_names import is_secret_path, is_stand_in
from pytest_reproseed.scrub.secret_values import learn_secret, learned_secrets

if TYPE_CHECKING:
    import pytest

RECIPE = "replay.json"

# Options that select, spread or report tests, or need a display. Their plugins may be missing elsewhere.
_UNWANTED = re.compile(
    r"-[kmn]|--(?:reproseed-.*|headed|pyargs|lf|ff|sw|pdb|deselect|numprocesses|maxprocesses|dist|reruns.*|count"
    r"|splits|group|no-cov|cov|cov-.*|junit-?xml|html|self-contained-html|alluredir|report-log|json-report.*"
    r"|output|basetemp|log-file|browser|browser-channel)"
)


class Recipe(Record):
    format_version: Literal[1] = 1
    rootdir: str = Field(description="pytest's, from the run's folder.")
    cwd: str = Field(description="Where pytest was started, from the rootdir.")
    argv: list[str] = Field(description="Without the test. `{rootdir}` stands for that folder.")
    orders: dict[str, Any]
    address: str | None = Field(default=None, description="Of an app that pytest was told of.")
    masked_lines: dict[str, list[str]] = Field(default={}, description="Those that hold a secret, by file.")


def write_recipe(config: "pytest.Config", folder: Path, orders: dict[str, Any], test_folder: Path) -> None:
    root = config.rootpath
    as_module = getattr(sys.modules["__main__"].__spec__, "name", "") == "pytest.__main__"
    portable = Portable({root: "{rootdir}"})
    options = list(map(portable.text, _options(config)))
    address = os.environ.get("REPROSEED_ORIGIN") or config.getoption("base_url", None)
    recipe = Recipe(
        rootdir=_relative(root, folder),
        cwd=_relative(config.invocation_params.dir, root),
        argv=[*(["python", "-m"] if as_module else []), "pytest", *_without_secrets(options)],
        orders=redact_code(redact_learned(orders)),
        address=redact_code(redact_runnable(address)),
        masked_lines=masked_lines(root, test_folder),
    )
    write_atomically(folder / RECIPE, json.dumps(redact_known(recipe.as_data()), indent=1) + "\n")


def _without_secrets(options: list[str]) -> Iterator[str]:
    """A password that is a word may be in a path by chance, but is not the whole of an option's value."""
    passwords = _passwords()
    for word in redact_fact(options):
        name, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        yield name + equals + MASK if value in passwords else redact_runnable(word)


def _passwords() -> list[str]:
    """Return what was learned, but for values such as "admin" and "1", which any project has somewhere."""
    return [secret for secret in learned_secrets() if len(secret) > 3 and not is_stand_in(secret)]


def _relative(path: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:  # Another drive.
        return path.as_posix()


def _options(config: "pytest.Config") -> Iterator[str]:
    """Yield the user's own options, such as --ds or one that a conftest adds."""
    dropping = False
    for word in options_given(config):
        if word.startswith("-"):
            name = word.partition("=")[0] if word.startswith("--") else word[:2]
            dropping = word == "--" or bool(_UNWANTED.fullmatch(name))
        if not dropping:
            yield word


_SUFFIXES = (".py", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv", ".txt")
_LARGEST_FILE = 2**20
_LONGEST_LINE = 300
_MOST_MASKS = 3


def masked_lines(root: Path, test_folder: Path) -> dict[str, list[str]]:
    """Search the project's loaded modules, and the files in the test's folder and in those above it."""
    secrets = _passwords()
    found = {}
    for path in sorted(set(_places(root, test_folder))) if secrets else ():
        name, text = path.relative_to(root).as_posix(), _read(path)
        if not is_secret_path(name) and any(secret in text for secret in secrets):
            lines = (line.strip() for line in text.splitlines() if len(line) <= _LONGEST_LINE)
            found[name] = [redact_for_replay(line) for line in lines if redact_learned(line) != line]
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
