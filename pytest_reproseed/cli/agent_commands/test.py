"""Replay the runs in REPRO.md, as pytest does, and exit with 1 unless all pass."""

import argparse
from collections import Counter
from typing import Any

from pytest_reproseed.cli.agent_commands import add_json, add_trust, show, show_json
from pytest_reproseed.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="default: all that are not closed")
    add_trust(parser)
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.manifest import Status, is_ours
    from pytest_reproseed.extras.agent.replay import replay
    from pytest_reproseed.extras.agent.store import Store
    from pytest_reproseed.extras.agent.wording import indented

    store = Store.find()
    if not is_ours(store.manifest_path):
        raise ReproseedError(f"No run is saved in {store.project}. Save one with `reproseed agent save`.")
    entries = store.entries()
    if unknown := [run_id for run_id in arguments.ids if run_id not in entries]:
        raise ReproseedError(f'{store.manifest_path} has no run "{unknown[0]}". See `reproseed agent list`.')
    results: list[dict[str, Any]] = []
    for entry in [entries[run_id] for run_id in arguments.ids or entries]:
        data, lines = {"id": entry.id, "verdict": "skipped"}, []
        if arguments.ids or entry.status is not Status.CLOSED:
            try:
                recording, current = store.open(entry.id), entry.status is Status.FIXED
                result = replay(store, recording, entry.assertions, trusted=arguments.trust, current=current)
                data, lines = result.as_data(), result.lines()
            except ReproseedError as error:
                data, lines = {"id": entry.id, "verdict": "error", "error": str(error)}, [str(error)]
        results.append(data)
        if not arguments.json:
            show([f"{data['verdict'].upper()} {entry.id}: {entry.title}", *map(indented, lines)])
    counts = Counter(data["verdict"] for data in results)
    passed = counts.keys() <= {"passed", "skipped"}
    if arguments.json:
        show_json({"ok": passed, "runs": results})
    else:
        show(
            [", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "REPRO.md lists no run."]
        )
    return 0 if passed else 1
