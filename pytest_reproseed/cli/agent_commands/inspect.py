"""Show what the agent and its model said and did, call by call."""

import argparse

from pytest_reproseed.cli.agent_commands import add_id, add_json, show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id(parser)
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent import timeline
    from pytest_reproseed.extras.agent.matching import Matcher
    from pytest_reproseed.extras.agent.store import Store

    store = Store.find()
    recording = store.open(arguments.id)
    entry = store.entry_for(recording)
    assertions = list(map(str, entry.assertions))
    if arguments.json:
        show_json(
            timeline.as_data(recording, Matcher(store.settings))
            | {"title": entry.title, "assertions": assertions}
        )
    else:
        head = [f"{entry.id}: {entry.title}" if entry.title else entry.id, *timeline.heading(recording)]
        show([*head, *(f"asserts:  {one}" for one in assertions), "", *timeline.lines(recording)])
    return 0
