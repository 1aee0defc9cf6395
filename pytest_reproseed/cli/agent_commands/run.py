"""Replay a run in a throw-away worktree, with no key and no provider, and check its assertions."""

import argparse

from pytest_reproseed.cli.agent_commands import add_id, add_json, add_trust, say, show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id(parser)
    parser.add_argument(
        "--lenient", action="store_true", help="give a request that differs the next recorded reply"
    )
    parser.add_argument(
        "--current", action="store_true", help="start from today's files, not the recorded ones"
    )
    add_trust(parser)
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.manifest import Status
    from pytest_reproseed.extras.agent.replay import Verdict, replay
    from pytest_reproseed.extras.agent.store import Store

    store = Store.find()
    recording = store.open(arguments.id)
    entry = store.entry_for(recording)
    current = arguments.current or entry.status is Status.FIXED
    mode = "lenient" if arguments.lenient else "strict"
    say(f"replaying {recording.id} ({mode}, on {'the current' if current else 'the recorded'} files)")
    result = replay(
        store,
        recording,
        entry.assertions,
        lenient=arguments.lenient,
        trusted=arguments.trust,
        current=current,
    )
    if arguments.json:
        show_json(result.as_data())
    else:
        show(result.lines())
    return 0 if result.verdict is Verdict.PASSED else 1
