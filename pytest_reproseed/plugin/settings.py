"""The options of one session, checked and with their precedence applied."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.plugin.options import above_zero
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.subject.contract import Style


@dataclass(frozen=True)
class Settings:
    report_dir: Path
    force: bool
    tune: bool
    control: str | None
    style: Style
    flag_budget: Budget
    ini_budget: Budget

    @classmethod
    def of(cls, config: pytest.Config) -> "Settings":
        option = config.option
        control = option.reproseed_control or config.getini("reproseed_control") or None
        if control and "{}" not in control:
            raise pytest.UsageError(
                "--reproseed-control needs {} where the test file goes, as in 'FIXED=1 pytest {}'."
            )
        try:
            allow = tuple(
                str(Origin.parse(text, "reproseed_allow")) for text in config.getini("reproseed_allow")
            )
            xfail = option.reproseed_xfail or _switch(config, "reproseed_xfail")
            style = Style(_switch(config, "reproseed_standalone"), xfail, allow)
        except (ReproseedError, ValueError) as error:
            raise pytest.UsageError(f"A reproseed_* ini key is wrong: {error}") from None
        if option.reproseed_report_dir:
            report_dir = config.invocation_params.dir / Path(option.reproseed_report_dir).expanduser()
        else:
            report_dir = config.rootpath / Path(config.getini("reproseed_report_dir")).expanduser()
        return cls(
            report_dir,
            option.reproseed_force,
            option.reproseed_tune or config.getini("reproseed_tune"),
            control,
            style,
            Budget(option.reproseed_max_replays, option.reproseed_max_seconds),
            Budget(
                _number(config, "reproseed_max_replays", int), _number(config, "reproseed_max_seconds", float)
            ),
        )

    def budget(self, own: Budget) -> Budget:
        return Budget(
            self.flag_budget.max_replays or own.max_replays or self.ini_budget.max_replays,
            self.flag_budget.max_seconds or own.max_seconds or self.ini_budget.max_seconds,
        )


def _switch(config: pytest.Config, key: str) -> bool:
    try:
        return bool(config.getini(key))
    except (ValueError, TypeError, pytest.UsageError) as error:
        raise pytest.UsageError(f"{key} must be true or false: {error}") from None


def _number(config: pytest.Config, key: str, kind: type[float]) -> Any:
    try:
        text = config.getini(key)
        return above_zero(kind)(text) if text else None
    except (argparse.ArgumentTypeError, TypeError) as error:
        raise pytest.UsageError(f"{key}: {error}") from None
