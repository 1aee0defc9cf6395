"""Add the run in a bundle to this project. It then executes only in the sandbox."""

import argparse
from pathlib import Path

from pytest_reproseed.cli.agent_commands import add_json, say, show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="what `reproseed agent export` wrote")
    parser.add_argument("--trust", action="store_true", help="treat the run as one of your own")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.sharing import take_in
    from pytest_reproseed.extras.agent.store import Store
    from pytest_reproseed.extras.bundle.reading import open_bundle

    recording, warnings = take_in(Store.find(), open_bundle(Path(arguments.bundle)), trusted=arguments.trust)
    for warning in warnings:
        say(f"warning: {warning}")
    where = "like one of your own" if arguments.trust else "only in the sandbox"
    if arguments.json:
        show_json({"id": recording.id, "trusted": arguments.trust})
    else:
        show([f"Imported {recording.id}. It executes {where}: reproseed agent run {recording.id}"])
    return 0
