"""Run a copy of a bundle in the sandbox. Exits with 0 only if it reproduced."""

import argparse
import json
import math
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_reproseed.extras.bundle.outcome import Outcome
    from pytest_reproseed.extras.bundle.replayed import ReplayOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder or zip")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=_amount, default=300, help="for the command (default: 300)"
    )
    parser.add_argument(
        "--memory", metavar="MIB", type=_amount, default=2048, help="for the command (default: 2048)"
    )
    parser.add_argument(
        "--env",
        metavar="NAME=VALUE",
        type=_variable,
        action="append",
        default=[],
        help="a variable for the command",
    )
    parser.add_argument(
        "--no-install", action="store_true", help="install no dependencies, and so use no network"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON, with the whole output")


def _amount(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number <= 10_000_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 10000000")
    return number


def _variable(text: str) -> tuple[str, str]:
    if not re.match(r"\w+=", text):
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    name, _, value = text.partition("=")
    return name, value


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.errors import ReproseedError
    from pytest_reproseed.extras.bundle.outcome import Outcome
    from pytest_reproseed.extras.bundle.replayed import Replayed, Verdict

    try:
        outcome = _replay(Path(arguments.bundle), _options(arguments))
    except ReproseedError as error:
        if arguments.json:
            print(json.dumps(Outcome(Replayed(Verdict.ERROR, str(error))).as_data(), indent=2))
        raise
    print(json.dumps(outcome.as_data(), indent=2) if arguments.json else "\n".join(outcome.lines()))
    return outcome.exit_code


def _options(arguments: argparse.Namespace) -> "ReplayOptions":
    from pytest_reproseed.extras.bundle.replayed import ReplayOptions
    from pytest_reproseed.extras.sandbox.model import MIB, Limits
    from pytest_reproseed.report.summary import printable
    from pytest_reproseed.scrub.redaction import redact
    from pytest_reproseed.scrub.secret_names import is_secret_variable
    from pytest_reproseed.scrub.secret_values import remember_secret

    def say(text: str) -> None:
        # A log that grew meanwhile would count as a change to the checkout.
        if sys.stderr.isatty():
            print(printable(f"reproseed: {redact(text)}"), file=sys.stderr)

    for name, value in arguments.env:
        if is_secret_variable(name):
            remember_secret(value)
    limits = Limits(seconds=arguments.timeout, memory_bytes=int(arguments.memory * MIB))
    return ReplayOptions(limits=limits, install=not arguments.no_install, env=dict(arguments.env), say=say)


def _replay(path: Path, options: "ReplayOptions") -> "Outcome":
    from pytest_reproseed.cli.bundle_kinds import owner_of, verify
    from pytest_reproseed.errors import ReproseedError
    from pytest_reproseed.extras.bundle.checks import State
    from pytest_reproseed.extras.bundle.opened import read_bundle
    from pytest_reproseed.extras.bundle.outcome import Outcome
    from pytest_reproseed.extras.bundle.replayed import Replayed, Verdict
    from pytest_reproseed.extras.bundle.untouched import Checkout, is_untouched

    bundle = read_bundle(path)
    checks = verify(bundle, with_trials=False)
    if failed := next((check for check in checks if check.state is State.FAIL), None):
        return Outcome(
            Replayed(Verdict.ERROR, f"The {failed.name} check failed, so nothing was run."), checks
        )
    checkout = Checkout(Path.cwd())
    try:
        replayed = owner_of(bundle).replay(bundle, options)
    except ReproseedError as error:
        replayed = Replayed(Verdict.ERROR, str(error))
    changed = checkout.changed() if checkout.root else None
    return Outcome(replayed, checks, bundle.manifest, changed, is_untouched(bundle))
