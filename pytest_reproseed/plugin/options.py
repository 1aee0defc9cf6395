"""Flags and ini keys."""

import argparse
from collections.abc import Callable

import pytest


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


def pytest_addoption(parser: pytest.Parser) -> None:
    flag = parser.getgroup("reproseed", "minimizing failing tests").addoption
    flag(
        "--reproseed-minimize",
        action="store_true",
        help="Minimize each selected scenario or marked test that fails, and write the short test next to it.",
    )
    flag("--reproseed-force", action="store_true", help="Replace an emitted test that was edited by hand.")

    text = "Where each run's folder goes (default: .reproseed/runs under the rootdir)."
    flag("--reproseed-report-dir", metavar="DIR", help=text)
    parser.addini("reproseed_report_dir", text, default=".reproseed/runs")

    text = "Emit the test with a strict xfail, so that it can be committed before the fix."
    flag("--reproseed-xfail", action="store_true", help=text)
    parser.addini("reproseed_xfail", text, "bool", default=False)

    text = "Also find how short a scenario's delays and waits can be."
    flag("--reproseed-tune", action="store_true", help=text)
    parser.addini("reproseed_tune", text, "bool", default=False)

    text = "A shell command that runs the test file {} against a build without the bug."
    flag("--reproseed-control", metavar="CMD", help=text)
    parser.addini("reproseed_control", text)

    text = "Stop a run after this many replays."
    flag("--reproseed-max-replays", metavar="N", type=above_zero(int), help=text)
    parser.addini("reproseed_max_replays", text)

    text = "Stop a run after this many seconds."
    flag("--reproseed-max-seconds", metavar="S", type=above_zero(float), help=text)
    parser.addini("reproseed_max_seconds", text)

    parser.addini("reproseed_allow", "Further origins that the gateway lets through, such as a CDN.", "args")
    parser.addini("reproseed_standalone", "Emitted tests carry their own fixtures.", "bool", default=True)
