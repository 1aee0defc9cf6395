"""End the wider fixtures that may hold a port or a database, while the browser lives on."""

import inspect

import pytest

from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.plugin.internals import fresh_copy
from pytest_reproseed.subject.contract import error_text

_HOLD_NO_APP = ("_pytest", "pytest_playwright", "pytest_base_url")


def end_servers(item: pytest.Function) -> bool:
    """Return whether there were any. The next replay sets them up again.

    A fixture with no teardown stays, since ending it frees nothing and a second set-up may fail.
    """
    ended = False
    for definitions in item._fixtureinfo.name2fixturedefs.values():
        for fixture in definitions:
            tears_down = inspect.isgeneratorfunction(fixture.func) or "request" in fixture.argnames
            # A child's Django database has another name, and making ours anew would take long.
            is_spared = fixture.func.__module__.startswith(_HOLD_NO_APP) or fixture.argname.startswith(
                ("django_", "_django_", "_reproseed_routing")
            )
            if fixture.cached_result and tears_down and not is_spared:
                try:
                    fixture.finish(fresh_copy(item)._request)  # type: ignore[arg-type]
                except (Exception, pytest.fail.Exception) as error:
                    raise ReplayError(f"A fixture failed between replays: {error_text(error)}") from None
                ended = True
    return ended
