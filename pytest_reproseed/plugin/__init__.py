"""The pytest entry point. Every pytest run loads it, so whatever is heavy is imported when first needed."""

import os
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.plugin.collecting import (
    pytest_collect_agent_runs,
    pytest_collect_file,
    pytest_collection,
    pytest_ignore_collect,
)
from pytest_reproseed.plugin.options import pytest_addoption
from pytest_reproseed.runner import CHILD_VARIABLE
from pytest_reproseed.runtime.fixtures import (
    _reproseed_reset_is_shared,
    _reproseed_routing,
    _reproseed_target,
    reproseed_anomalies,
    reproseed_app,
    reproseed_context,
    reproseed_network,
    reproseed_page,
    reproseed_secret,
    reproseed_user,
)

__all__ = [
    "_reproseed_reset_is_shared",
    "_reproseed_routing",
    "_reproseed_target",
    "pytest_addoption",
    "pytest_collect_agent_runs",
    "pytest_collect_file",
    "pytest_collection",
    "pytest_ignore_collect",
    "reproseed_anomalies",
    "reproseed_app",
    "reproseed_context",
    "reproseed_network",
    "reproseed_page",
    "reproseed_secret",
    "reproseed_user",
]


@pytest.fixture
def reproseed_reset() -> Any:
    """Override this to reset the app from Python. The app then needs no endpoints of ours."""
    return NotImplemented


def _withdraw_fixtures() -> None:
    """Leave this process without our fixtures, so that a standalone test must get by with its own."""
    for name in [name for name in globals() if name.lstrip("_").startswith("reproseed_")]:
        del globals()[name]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    # Taken out of the environment, so that a pytest which a test starts is left alone.
    if instructions := os.environ.pop(CHILD_VARIABLE, None):
        from pytest_reproseed.plugin.child_session import ChildSession
        from pytest_reproseed.subject.standalone import has_runtime_copy

        config.pluginmanager.register(child := ChildSession(config, Path(instructions)))
        if child.instructions.file and has_runtime_copy(Path(child.instructions.file)):
            _withdraw_fixtures()
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "reproseed: let --reproseed-minimize minimize this test")
    if config.option.help:
        return
    # Registered first, so that its end of the session comes after the reports are written.
    if config.option.reproseed_github is not None or config.option.reproseed_github_close:
        from pytest_reproseed.extras.github.hooks import Filing

        config.pluginmanager.register(Filing(config))
    if config.option.reproseed_minimize:
        from pytest_reproseed.plugin.session import Minimizing

        config.pluginmanager.register(Minimizing(config), "reproseed-minimizing")
    elif config.option.reproseed_repair:
        from pytest_reproseed.plugin.repairing import Repairing

        config.pluginmanager.register(Repairing(config))


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, Any, Any]:
    value = yield
    if fixturedef.argname in ("playwright", "browser_type") and type(value).__module__.startswith(
        "playwright.sync_api"
    ):
        from pytest_reproseed.runtime.browsers import prepare_fixture

        in_use = request.config.option.reproseed_minimize or any(map(_is_ours, request.session.items))
        prepare_fixture(value, request.config, in_use=in_use)
        if in_use and fixturedef.argname == "browser_type":
            # A terminal sends Ctrl-C to Playwright's driver too. If that exits, every teardown fails.
            vars(value)["launch"] = partial(value.launch, handle_sigint=False)
    return value


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    # A minimization watches for Ctrl-C itself.
    if item.config.option.reproseed_minimize or not _is_ours(item):
        return (yield)
    from pytest_reproseed.runner.interrupts import CtrlC

    with CtrlC().watched():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    beside_async = item.config.pluginmanager.has_plugin("playwright-asyncio")
    if beside_async and "reproseed_context" in getattr(item, "fixturenames", ()):
        pytest.fail(
            f"{item.path.name}: scenarios and reproseed_page need Playwright's sync API, and this session has "
            "pytest-playwright-asyncio. Run such tests in a session of their own, with -p no:playwright-asyncio.",
            pytrace=False,
        )


def _is_ours(item: pytest.Item) -> bool:
    return "reproseed_network" in getattr(item, "fixturenames", ())
