"""Confirm that a replay left the user's checkout and the bundle as they were."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.listing import walk
from pytest_reproseed.extras.bundle.opened import Bundle
from pytest_reproseed.extras.bundle.stored import stored_files

_MARKS = ("pyproject.toml", "setup.py", "package.json", "pytest.ini", "requirements.txt")
_MOST_FILES = 100_000


class Checkout:
    """The project that the user stands in. git is not asked, since the folder may be a stranger's."""

    def __init__(self, folder: Path) -> None:
        repositories = (one for one in (folder, *folder.parents) if os.path.exists(one / ".git"))
        is_project = any(os.path.exists(folder / mark) for mark in _MARKS)
        self.root = next(repositories, folder if is_project else None)
        self._before = self._state()

    def changed(self) -> list[str]:
        now = self._state()
        return sorted(
            name for name in now.keys() | self._before.keys() if now.get(name) != self._before.get(name)
        )

    def _state(self) -> dict[str, tuple[int, ...]]:
        state: dict[str, tuple[int, ...]] = {}
        if not self.root:
            return state
        for name in islice(walk(self.root, ignoring=True), _MOST_FILES):
            with suppress(OSError):
                status = os.lstat(self.root / name)
                state[name] = (status.st_size, status.st_mtime_ns, status.st_mode, status.st_ino)
        return state


def is_untouched(bundle: Bundle) -> bool:
    try:
        return stored_files(bundle.path) == bundle.files
    except ReproseedError:
        return False
