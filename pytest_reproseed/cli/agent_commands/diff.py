"""Align two runs, and show their calls side by side."""

import argparse

from pytest_reproseed.cli.agent_commands import add_json, show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a run")
    parser.add_argument("b", metavar="B", help="another run")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.comparing import Comparison
    from pytest_reproseed.extras.agent.matching import Matcher
    from pytest_reproseed.extras.agent.store import Store

    store = Store.find()
    comparison = Comparison(store.open(arguments.a), store.open(arguments.b), Matcher(store.settings))
    if arguments.json:
        show_json(comparison.as_data())
    else:
        show(comparison.table())
    return 0
