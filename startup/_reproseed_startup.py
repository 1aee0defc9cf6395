"""Let pytest start beside pytest-playwright-asyncio. PYTEST_DONT_REWRITE

Installing pytest-reproseed installs pytest-playwright, and of the two Playwright plugins the one that
pytest loads second raises. This plugin blocks the one that we brought. For that it must be loaded before
both, but pytest loads plugins in the order in which the file system lists them, and runs no code of ours
earlier. So a `.pth` file imports this module when Python starts, and it has our package listed first.

That is why it stands outside the package, and loads nothing that Python has not until pytest asks for its plugins.
"""

import os
import sys

ASYNC_PLUGIN = "playwright-asyncio"
SYNC_PLUGIN = "playwright"


class _ListedFirst:
    """A finder for `importlib.metadata`, which does nothing unless pytest runs beside the async plugin."""

    @staticmethod
    def find_spec(*_: object) -> None:
        return None

    @staticmethod
    def find_distributions(context: object = None) -> list[object]:
        from importlib.metadata import DistributionFinder, MetadataPathFinder

        # A question about one package, or about other folders, is not pytest's search for plugins.
        if "pytest" not in sys.modules or any(getattr(context, "__dict__", {}).values()):
            return []
        ours = DistributionFinder.Context(name="pytest-reproseed")
        return [*MetadataPathFinder().find_distributions(ours)][:1] if _has_async_plugin() else []


def _has_async_plugin() -> bool:
    from importlib.util import find_spec

    return find_spec("pytest_playwright_asyncio") is not None


def list_us_first() -> None:
    if _ListedFirst not in sys.meta_path:
        sys.meta_path.insert(0, _ListedFirst)


def follow_the_child() -> None:
    """In what a child pytest starts, find its `sitecustomize` even if a fixture has set PYTHONPATH anew."""
    if folder := os.environ.get("REPROSEED_SITE"):
        sys.path.insert(0, folder)


def pytest_addoption(pluginmanager) -> None:
    """Block the sync plugin, unless the user has chosen between the two with `-p`."""
    chosen = pluginmanager.is_blocked(ASYNC_PLUGIN) or pluginmanager.has_plugin(SYNC_PLUGIN)
    if not chosen and _has_async_plugin():
        pluginmanager.set_blocked(SYNC_PLUGIN)
