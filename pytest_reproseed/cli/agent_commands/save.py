"""Add a run and its assertions to REPRO.md, or change its entry there."""

import argparse
from dataclasses import replace

from pytest_reproseed.cli.agent_commands import add_id, show
from pytest_reproseed.errors import ReproseedError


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
    from pytest_reproseed.extras.agent.assertions import Kind
    from pytest_reproseed.extras.agent.disk import stamps
    from pytest_reproseed.extras.agent.manifest import Entry, Status
    from pytest_reproseed.extras.agent.store import SAVED, Store
    from pytest_reproseed.extras.agent.wording import counted
    from pytest_reproseed.scrub.redaction import redact_code

    store = Store.find()
    recording = store.open(arguments.id)
    earlier = store.entry_for(recording)
    # A replay runs in another folder, where a pattern that names this one would match nothing.
    texts = [
        text.replace(f"forbidden_path:{store.root}/", "forbidden_path:/") for text in arguments.assertion
    ]
    given = Entry.of(recording.id, redact_code(arguments.title or earlier.title), texts)
    if any(str(store.root) + "/" in one.value for one in given.assertions):
        raise ReproseedError(
            f"An assertion names {store.root}, and a replay runs elsewhere. Give a relative path."
        )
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
    files = [*stamps(store.root_for(recording)), *recording.run.changed]
    for one in given.assertions:
        if one.kind is Kind.FORBIDDEN_PATH and not any(one.forbids(path, recording.run) for path in files):
            lines.append(f"warning: no file in the project matches {one.value}. Check its spelling.")
    show([*lines, f"`pytest` now replays it. Read {SAVED}/{entry.id}/, then commit {SAVED}/ and REPRO.md."])
    return 0
