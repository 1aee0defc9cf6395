"""Add a run and its assertions to REPRO.md, or change its entry there."""

import argparse
from dataclasses import replace

from pytest_reproseed.cli.agent_commands import add_id, show
from pytest_reproseed.runtime.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id(parser)
    parser.add_argument("--title", metavar="TEXT", help="what goes wrong in the run")
    parser.add_argument(
        "--assertion",
        metavar="KIND:VALUE",
        action="append",
        default=[],
        help="forbidden_path:GLOB, no_repeat:N, max_calls:N or command:CMD. Repeat it for several",
    )
    parser.add_argument(
        "--status",
        choices=["open", "fixed", "closed"],
        help="replay on the recorded files, on today's, or not at all",
    )


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.agent.manifest import Entry, Status
    from pytest_reproseed.agent.store import SAVED, Store
    from pytest_reproseed.agent.wording import counted
    from pytest_reproseed.evidence.redaction import redact_code

    store = Store.find()
    recording = store.open(arguments.id)
    earlier = store.entry_for(recording)
    given = Entry.of(recording.id, redact_code(arguments.title or earlier.title), arguments.assertion)
    if not given.title:
        raise ReproseedError(f'{recording.id} needs a title, as in --title "edits generated files".')
    if any(redact_code(text) != text for text in arguments.assertion):
        raise ReproseedError(
            "An assertion holds a secret, and REPRO.md is meant to be committed. Leave it out."
        )
    entry = replace(
        given,
        assertions=given.assertions or earlier.assertions,
        status=Status(arguments.status or earlier.status),
    )
    store.save(recording, entry)
    lines = [f"Saved {entry.id} as {entry.status.value}, with {counted(len(entry.assertions), 'assertion')}."]
    lines += [f"It no longer has {one}." for one in earlier.assertions if one not in entry.assertions]
    show([*lines, f"`pytest` now replays it. Read {SAVED}/{entry.id}/, then commit {SAVED}/ and REPRO.md."])
    return 0
