"""The flags and ini keys, and reading them. Every pytest run loads this, so it imports little."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_reproseed.errors import ReproseedError

if TYPE_CHECKING:
    from pytest_reproseed.pipeline.settings import Settings


def above_zero(kind: type[float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        try:
            if 0 < (value := kind(text)) < float("inf"):
                return value
        except ValueError:
            pass
        wanted = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"must be {wanted} above 0, not {text!r}")

    return number


def count_or_auto(text: str) -> Any:
    return text if text == "auto" else above_zero(int)(text)


def days(text: str) -> float:
    return 0 if text == "0" else above_zero(float)(text)


def kind_of_test(text: str) -> str:
    if text not in ("regression", "defect"):
        raise argparse.ArgumentTypeError(f"must be regression or defect, not {text!r}")
    return text


def kind_of_selection(text: str) -> str:
    if text not in ("marked", "failed", "all"):
        raise argparse.ArgumentTypeError(f"must be marked, failed or all, not {text!r}")
    return text


def pytest_addoption(parser: pytest.Parser) -> None:
    flag = parser.getgroup("reproseed", "minimizing failing tests").addoption
    flag(
        "--reproseed-minimize",
        action="store_true",
        help="Minimize each selected scenario or marked test that fails, and write the short test next to it.",
    )
    text = "Which tests to take: marked (the default), failed (also any other that fails), or all (as if marked)."
    flag("--reproseed-select", metavar="KIND", type=kind_of_selection, help=text)
    parser.addini("reproseed_select", text, default="marked")

    flag("--reproseed-force", action="store_true", help="Replace an emitted test that was edited by hand.")

    text = "Where each run's folder goes (default: .reproseed/runs under the rootdir)."
    flag("--reproseed-report-dir", metavar="DIR", help=text)
    parser.addini("reproseed_report_dir", text, default=".reproseed/runs")

    text = "Emit the test with a strict xfail, so that it can be committed before the fix."
    flag("--reproseed-xfail", action="store_true", help=text)
    parser.addini("reproseed_xfail", text, "bool", default=False)

    text = "Also find how short the kept holds and waits can be."
    flag("--reproseed-tune", action="store_true", help=text)
    parser.addini("reproseed_tune", text, "bool", default=False)

    text = "A shell command that runs the test file {} against a build without the bug."
    flag("--reproseed-control", metavar="CMD", help=text)
    parser.addini("reproseed_control", text)

    text = "The git revision without the bug. auto (the default) looks for one, and none does not."
    flag("--reproseed-good", metavar="REV", help=text)
    parser.addini("reproseed_good", text, default="auto")
    parser.addini("reproseed_build", "A shell command to run once in another revision's folder.")

    text = "The test passes here and fails at this git revision: minimize it there."
    flag("--reproseed-bad", metavar="REV", help=text)
    flag(
        "--reproseed-bisect",
        action="store_true",
        help="Also name the first commit at which the short test fails.",
    )
    flag("--reproseed-repair", action="store_true", help="Apply a flaky test's proven repair to its file.")
    text = "With no control, emit the shortest failing steps, although they may stay red after the fix."
    flag("--reproseed-shortest", action="store_true", help=text)

    flag(
        "--reproseed-resume", action="store_true", help="Go on from the best steps of a run that ended early."
    )

    text = "Skip no time in the search, and sit out every timeout in the proof."
    flag("--reproseed-real-time", action="store_true", help=text)
    parser.addini("reproseed_real_time", text, "bool", default=False)

    text = "Copies of a launched app to replay on at once (default: auto, which needs target.isolated)."
    flag("--reproseed-instances", metavar="N", type=count_or_auto, help=text)
    parser.addini("reproseed_instances", text, default="auto")

    text = "Stop a run after this many replays."
    flag("--reproseed-max-replays", metavar="N", type=above_zero(int), help=text)
    parser.addini("reproseed_max_replays", text)

    text = "Stop a run after this many seconds."
    flag("--reproseed-max-seconds", metavar="S", type=above_zero(float), help=text)
    parser.addini("reproseed_max_seconds", text)

    text = "Write a test that fails until the bug is fixed (regression, the default) or passes until then (defect)."
    flag("--reproseed-emit", metavar="KIND", type=kind_of_test, help=text)
    parser.addini("reproseed_emit", text, default="regression")

    text = "Skip the extra replay that makes the trace, the screenshot and the HAR."
    flag("--reproseed-no-artifacts", action="store_true", help=text)
    parser.addini("reproseed_artifacts", "Make a trace, a screenshot and a HAR.", "bool", default=True)
    parser.addini("reproseed_keep_days", "Remove runs older than this. 0 keeps them all.", default="7")

    text = "File each verified failure as an issue there, once a bug. The token comes from GITHUB_TOKEN."
    flag("--reproseed-github", metavar="OWNER/REPO", help=text)
    text = "With --reproseed-github: close the issue of each emitted test that passes."
    flag("--reproseed-github-close", action="store_true", help=text)

    parser.addini("reproseed_allow", "Further origins that the gateway lets through, such as a CDN.", "args")
    text = "Emitted tests carry a copy of the fixtures, and so run without this plugin."
    parser.addini("reproseed_standalone", text, "bool", default=False)
    text = "Each test starts clean, although no fixture is seen to reset the app or its database."
    parser.addini("reproseed_starts_clean", text, "bool", default=False)


def read_settings(config: pytest.Config) -> "Settings":
    from pytest_reproseed.engine.ledger import Budget
    from pytest_reproseed.pipeline.settings import Settings
    from pytest_reproseed.runtime.origins import Origin
    from pytest_reproseed.subject.protocol import Style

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
        allow = tuple(str(Origin.parse(text, "reproseed_allow")) for text in config.getini("reproseed_allow"))
        xfail = option.reproseed_xfail or _switch(config, "reproseed_xfail")
        tune = option.reproseed_tune or _switch(config, "reproseed_tune")
        real_time = option.reproseed_real_time or _switch(config, "reproseed_real_time")
        style = Style(_switch(config, "reproseed_standalone"), xfail and not defect, allow, defect)
        artifacts = not option.reproseed_no_artifacts and _switch(config, "reproseed_artifacts")
        starts_clean = _switch(config, "reproseed_starts_clean")
    except (ReproseedError, ValueError) as error:
        raise pytest.UsageError(f"A reproseed_* ini key is wrong: {error}") from None
    instances = option.reproseed_instances or _parsed(config, "reproseed_instances", count_or_auto)
    if option.reproseed_report_dir:
        report_dir = config.invocation_params.dir / Path(option.reproseed_report_dir).expanduser()
    else:
        report_dir = config.rootpath / Path(config.getini("reproseed_report_dir")).expanduser()
    return Settings(
        report_dir,
        option.reproseed_force,
        tune,
        option.reproseed_resume,
        real_time,
        None if instances == "auto" else instances,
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
        option.reproseed_select or _parsed(config, "reproseed_select", kind_of_selection) or "marked",
        starts_clean,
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
