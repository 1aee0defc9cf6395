"""The options of one session, checked and with their precedence applied."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.plugin.options import above_zero, count_or_auto, days, kind_of_test
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.subject.contract import Speed, Style


@dataclass(frozen=True)
class Settings:
    report_dir: Path
    force: bool
    tune: bool
    resume: bool
    speed: Speed
    control: str | None
    good: str
    """A revision, `auto` or `none`."""
    bad: str | None
    build: str | None
    bisect: bool
    shortest: bool
    style: Style
    flag_budget: Budget
    ini_budget: Budget
    artifacts: bool
    keep_days: float
    """0 keeps every run."""

    @classmethod
    def of(cls, config: pytest.Config) -> "Settings":
        option = config.option
        control = option.reproseed_control or config.getini("reproseed_control") or None
        if control and "{}" not in control:
            raise pytest.UsageError(
                "--reproseed-control needs {} where the test file goes, as in 'FIXED=1 pytest {}'."
            )
        defect = (option.reproseed_emit or _parsed(config, "reproseed_emit", kind_of_test)) == "defect"
        if defect and option.reproseed_xfail:
            raise pytest.UsageError(
                "A defect test passes while the bug is there, so it cannot be an xfail. Drop --reproseed-xfail."
            )
        try:
            allow = tuple(
                str(Origin.parse(text, "reproseed_allow")) for text in config.getini("reproseed_allow")
            )
            xfail = option.reproseed_xfail or _switch(config, "reproseed_xfail")
            tune = option.reproseed_tune or _switch(config, "reproseed_tune")
            real_time = option.reproseed_real_time or _switch(config, "reproseed_real_time")
            style = Style(_switch(config, "reproseed_standalone"), xfail and not defect, allow, defect)
            artifacts = not option.reproseed_no_artifacts and _switch(config, "reproseed_artifacts")
        except (ReproseedError, ValueError) as error:
            raise pytest.UsageError(f"A reproseed_* ini key is wrong: {error}") from None
        instances = option.reproseed_instances or _parsed(config, "reproseed_instances", count_or_auto)
        if option.reproseed_report_dir:
            report_dir = config.invocation_params.dir / Path(option.reproseed_report_dir).expanduser()
        else:
            report_dir = config.rootpath / Path(config.getini("reproseed_report_dir")).expanduser()
        return cls(
            report_dir,
            option.reproseed_force,
            tune,
            option.reproseed_resume,
            Speed(real_time, None if instances == "auto" else instances),
            control,
            option.reproseed_good or str(config.getini("reproseed_good")) or "auto",
            option.reproseed_bad,
            config.getini("reproseed_build") or None,
            option.reproseed_bisect,
            option.reproseed_shortest,
            style,
            Budget(option.reproseed_max_replays, option.reproseed_max_seconds),
            Budget(
                _parsed(config, "reproseed_max_replays", above_zero(int)),
                _parsed(config, "reproseed_max_seconds", above_zero(float)),
            ),
            artifacts,
            _parsed(config, "reproseed_keep_days", days) or 0,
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


def _parsed(config: pytest.Config, key: str, parse: Callable[[str], object]) -> Any:
    try:
        text = config.getini(key)
        return parse(text) if text else None
    except (argparse.ArgumentTypeError, TypeError) as error:
        raise pytest.UsageError(f"{key}: {error}") from None
