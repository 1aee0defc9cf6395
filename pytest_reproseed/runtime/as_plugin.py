"""Offer the fixtures of a standalone test to pytest as a plugin, below every other fixture of their names.

As names in the test's module they would hide a conftest's overrides, and the installed plugin's newer code.
"""

import sys
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_reproseed.runtime.browsers import prepare_fixture

COPY_PREFIX = "_reproseed_copy_"


def global_plugins(config: pytest.Config) -> Iterator[ModuleType]:
    """Yield the modules whose fixtures a later plugin's would hide, except those of other copies."""
    for name, plugin in config.pluginmanager.list_name_plugin():
        # Since pytest 9.2, the rootdir's conftest and those outside it rank as plugins do.
        ranks_higher = name.endswith("conftest.py") and (
            pytest.version_tuple[:2] < (9, 2) or config.rootpath in Path(name).parent.parents
        )
        if isinstance(plugin, ModuleType) and not (ranks_higher or name.startswith(COPY_PREFIX)):
            yield plugin


def as_plugin(fixtures: Mapping[str, object], own_plugins: object) -> list[str]:
    """Return the value for the module's `pytest_plugins`. `own_plugins` is its value so far."""
    plugin = ModuleType(f"{COPY_PREFIX}{len(sys.modules)}_{id(fixtures)}", "PYTEST_DONT_REWRITE")

    def pytest_configure(config: pytest.Config) -> None:
        others = list(global_plugins(config))
        if any("_reproseed_routing" in vars(other) for other in others):
            return  # pytest-reproseed is installed.
        # Of two global fixtures the later one wins, so the user's overrides are registered again after ours.
        for number, names in enumerate([fixtures, *map(vars, others)]):
            if found := {name: names[name] for name in fixtures if name in names}:
                holder = ModuleType(f"{plugin.__name__}_{number}")
                vars(holder).update(found)
                config.pluginmanager.register(holder)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        value = yield
        prepare_fixture(value, request.config, in_use=True)
        return value

    vars(plugin).update(
        pytest_configure=pytest_configure,
        pytest_fixture_setup=pytest_fixture_setup,
        pytest_plugins=own_plugins,
    )
    sys.modules[plugin.__name__] = plugin
    return [plugin.__name__]
