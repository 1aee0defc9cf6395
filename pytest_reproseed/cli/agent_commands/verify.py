"""Check that a run is whole and that this machine can replay it, without running it."""

import argparse
import os

from pytest_reproseed.cli.agent_commands import add_json, show, show_json
from pytest_reproseed.cli.bundles import run_verify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a run, or a bundle that is not imported yet")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.readiness import as_data, verdict_of, verify
    from pytest_reproseed.extras.agent.store import Store
    from pytest_reproseed.extras.bundle.checks import passed

    store = Store.find()
    if arguments.id not in store.folders() and os.path.exists(arguments.id):
        return run_verify(argparse.Namespace(bundle=arguments.id, json=arguments.json))
    checks = verify(store, arguments.id)
    if arguments.json:
        show_json(as_data(arguments.id, checks))
    else:
        show([*(check.line() for check in checks), f"{arguments.id}: {verdict_of(checks)}"])
    return 0 if passed(checks) else 1
