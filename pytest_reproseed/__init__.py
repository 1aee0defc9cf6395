"""Turn a long, failing browser test into a short one that fails for the same reason.

PYTEST_DONT_REWRITE: `reproseed minimize` imports this before pytest starts, which pytest would warn of.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_reproseed.api import BudgetSpent, minimize
    from pytest_reproseed.engine.ledger import Budget
    from pytest_reproseed.engine.outcome import Outcome
    from pytest_reproseed.recording.recorder import Recorder

__all__ = ["Budget", "BudgetSpent", "Outcome", "Recorder", "minimize"]

# pytest imports this package at every start, so the names load only when someone asks for them.
_HOMES = {
    "Budget": "engine.ledger",
    "BudgetSpent": "api",
    "Outcome": "engine.outcome",
    "Recorder": "recording.recorder",
    "minimize": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
