"""`replay.json` in a run's folder: how its emitted test is run, and how that must end."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from pytest_reproseed.extras.bundle.portable import Portable
from pytest_reproseed.extras.bundle.snapshot import Record
from pytest_reproseed.extras.bundle.typed_secrets import masked_lines
from pytest_reproseed.files import write_atomically
from pytest_reproseed.scrub.redaction import redact_known, redact_learned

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
    recipe = Recipe(
        rootdir=_relative(root, folder),
        cwd=_relative(config.invocation_params.dir, root),
        argv=[*(["python", "-m"] if as_module else []), "pytest", *redact_learned(options, words=False)],
        orders=redact_learned(orders),
        address=os.environ.get("REPROSEED_ORIGIN") or config.getoption("base_url", None),
        masked_lines=masked_lines(root, test_folder),
    )
    write_atomically(folder / RECIPE, json.dumps(redact_known(recipe.as_data()), indent=1) + "\n")


def _relative(path: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:  # Another drive.
        return path.as_posix()


def _options(config: "pytest.Config") -> Iterator[str]:
    """The user's own options, such as --ds or one that a conftest adds."""
    words = [*map(str, config.invocation_params.args)]
    for path in map(str, reversed(config.option.file_or_dir)):
        if path in words:
            del words[len(words) - 1 - words[::-1].index(path)]
    dropping = False
    for word in words:
        if word.startswith("-"):
            name = word.partition("=")[0] if word.startswith("--") else word[:2]
            dropping = word == "--" or bool(_UNWANTED.fullmatch(name))
        if not dropping:
            yield word
