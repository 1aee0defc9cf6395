"""Make text fit to store and to show: without this machine's paths, and unable to steer a terminal."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_reproseed.extras.sandbox.model import VENV, WORKSPACE
from pytest_reproseed.report.summary import printable

__all__ = ["Portable", "last_lines", "printable", "some", "uncolored"]

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")


def uncolored(text: str) -> str:
    return _ESCAPES.sub("", text).replace("\r\n", "\n")


def some(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def last_lines(text: str, most: int) -> list[str]:
    return [line[:400] for line in text.rstrip().rsplit("\n", most)[-most:]] if text.strip() else []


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
        """Give the project's root and Python's environment the paths that they have in the sandbox."""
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
