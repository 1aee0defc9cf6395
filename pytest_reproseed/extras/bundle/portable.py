"""Take this machine's paths out of what is stored."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_reproseed.extras.sandbox.model import VENV, WORKSPACE


class Portable:
    def __init__(self, places: Mapping[Path, str]) -> None:
        """`places` gives what stands for each folder."""
        self._names: dict[str, str] = {}
        for place, name in places.items():
            for path in (place, place.resolve()) if place.name else ():
                self._names.setdefault(str(path), name)
        longest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        # A path also follows a short option, a color, an escaped line end and "file://".
        start = r"(?:(?<![\w./-])|(?<=^-\w)|(?<=\dm)|(?<=\\n)|(?<=file://))"
        self._pattern = re.compile(rf"(?=[/A-Za-z]){start}({longest_first})(?![\w-]|\.\w)")

    @classmethod
    def of_project(cls, root: Path) -> "Portable":
        """The project's root and Python's environment get the paths that they have in the sandbox."""
        places = {root: WORKSPACE}
        # The shell's name for the folder, which may lead through a link.
        for shown in (Path(os.environ.get("PWD", root)), *Path(os.environ.get("PWD", root)).parents):
            if shown.is_absolute() and shown.resolve() == root:
                places[shown] = WORKSPACE
        if sys.prefix != sys.base_prefix:
            places.setdefault(Path(sys.prefix), VENV)
        places.setdefault(Path.home(), "~")
        return cls(places)

    def text(self, text: str) -> str:
        if not any(path in text for path in self._names):
            return text
        return self._pattern.sub(lambda found: self._names[found[1]], text)

    def data(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.data(inner) for inner in value]
        if isinstance(value, dict):
            return {key: self.data(inner) for key, inner in value.items()}
        return self.text(value) if isinstance(value, str) else value
