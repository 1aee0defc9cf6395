"""Make Python import a project from another folder, however the project was installed.

An editable install leads into the user's tree, by an entry in `sys.path` or by a finder. This module is
installed by `runner/at_start.py`, so that it also reaches a server that the tests start.
"""

import os
import sys
import threading
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location


def _within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


class Redirect:
    def __init__(self, home: str, folder: str) -> None:
        self._home = home
        self._folder = folder
        # A virtual environment may lie inside the project, and so may the other folder.
        inner = (os.path.realpath(sys.prefix), folder)
        self._staying = [path for path in inner if path != home and _within(path, home)]
        self._asking = threading.local()

    def moved(self, path: str) -> str:
        real = os.path.realpath(path)
        if not _within(real, self._home) or any(_within(real, inner) for inner in self._staying):
            return path
        there = self._folder + real[len(self._home) :]
        return there if os.path.exists(there) else path

    def find_spec(
        self, name: str, path: "list[str] | None" = None, target: None = None
    ) -> "ModuleSpec | None":
        # Other import hooks also ask every finder, this one included.
        if getattr(self._asking, "name", None) == name:
            return None
        before, self._asking.name = getattr(self._asking, "name", None), name
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]  # type: ignore[arg-type]
            specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._asking.name = before
        if spec and spec.has_location and spec.origin and (there := self.moved(spec.origin)) != spec.origin:
            return spec_from_file_location(name, there)
        return spec


def install(home: str, folder: str) -> None:
    redirect = Redirect(home, folder)
    sys.path[:] = map(redirect.moved, sys.path)
    sys.meta_path.insert(0, redirect)  # type: ignore[arg-type]
