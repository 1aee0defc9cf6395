"""Inside a child pytest: note what its test uses that may outlive the process, and keep its database apart."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pytest

from pytest_reproseed.browser.liveness import origins_among
from pytest_reproseed.runtime.origins import is_loopback

_CODE = (".py", ".pyc", ".so")


class Footprint:
    def __init__(self, since: float, until: float) -> None:
        """A file is a leftover if it was written between those two moments."""
        self.page_ports: set[int] = set()
        self.client_ports: set[int] = set()
        self.leftovers: set[str] = set()
        self._since = since
        self._until = until
        sys.addaudithook(self._hear)

    def note_addresses(self, values: Iterable[object], *, of_pages: bool) -> None:
        (self.page_ports if of_pages else self.client_ports).update(one.port for one in origins_among(values))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "http.client.connect" and is_loopback(str(arguments[1])):
            self.client_ports.add(arguments[2])
        elif event == "sqlite3.connect" or (
            event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC)
        ):
            with suppress(OSError, TypeError, ValueError):
                path = os.path.realpath(os.fsdecode(arguments[0]))
                is_data = os.path.isfile(path) and not path.endswith(_CODE) and "__pycache__" not in path
                is_system = path.startswith(("/proc/", "/sys/", "/dev/"))
                if is_data and not is_system and self._since <= os.stat(path).st_mtime < self._until:
                    self.leftovers.add(path)


def use_own_test_databases(config: pytest.Config, suffix: str) -> None:
    """Another revision's migrations must not reach the database that the user keeps with --reuse-db."""
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    if not (settings and settings.configured):
        return
    vars(config.option).update(reuse_db=False, create_db=True)
    for database in settings.DATABASES.values():
        test = database.setdefault("TEST", {})
        name = str(test.get("NAME") or "")
        in_memory = "sqlite" in database.get("ENGINE", "") and (not name or "memory" in name)
        if not in_memory:
            test["NAME"] = f"{name or 'test_' + str(database.get('NAME', ''))}_{suffix}"
