"""Check that a bundle is whole, and that this machine can replay it. Runs nothing of it."""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder or zip")
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.cli.bundle_kinds import verify
    from pytest_reproseed.errors import ReproseedError
    from pytest_reproseed.extras.bundle.checks import Check, State, checks_as_data, passed
    from pytest_reproseed.extras.bundle.format import ONLY_DAMAGE
    from pytest_reproseed.extras.bundle.opened import read_bundle

    try:
        bundle = read_bundle(Path(arguments.bundle))
    except ReproseedError as error:
        if arguments.json:
            print(json.dumps(checks_as_data([Check("format", State.FAIL, str(error))]), indent=2))
        raise
    checks = verify(bundle, with_trials=True)
    if arguments.json:
        print(json.dumps(checks_as_data(checks), indent=2))
    else:
        print(*(check.line() for check in checks), ONLY_DAMAGE, sep="\n")
    return 0 if passed(checks) else 1
