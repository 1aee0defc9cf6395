"""Have a coding agent change a worktree until the run's replay passes. Commits nothing."""

import argparse
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_reproseed.cli import agent_commands as shared
from pytest_reproseed.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_id(parser)
    parser.add_argument("--max-attempts", metavar="N", type=shared.positive, default=3, help="default: 3")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--agent", metavar="NAME", help="claude-code (the default), codex or aider")
    who.add_argument(
        "--agent-command", metavar="CMD", help="a shell command, which gets the brief on standard input"
    )
    parser.add_argument(
        "--may-change",
        metavar="PATH",
        action="append",
        default=[],
        help="a file that is code to be fixed, although it looks like part of a check. Repeat it for several",
    )
    shared.add_trust(parser)
    shared.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.fixing import Ending, Fix, command_of
    from pytest_reproseed.extras.agent.store import Store

    store = Store.find()
    recording = store.open(arguments.id)
    shared.require_trust(
        recording, arguments, "a coding agent would read it and run its code on this machine"
    )
    # An unset variable in a script must not start the default agent, which costs money.
    if any(given is not None and not given.strip() for given in (arguments.agent, arguments.agent_command)):
        raise ReproseedError("The agent's name or command is empty. Give one, or leave the flag out.")
    root = store.root_for(recording)
    may_change = [os.path.relpath(Path(path).resolve(), root) for path in arguments.may_change]
    fix = Fix(store, recording, shared.say, trusted=arguments.trust, may_change=may_change)
    session = fix.run(
        arguments.agent_command or command_of(arguments.agent or "claude-code"), arguments.max_attempts
    )
    ending = Ending(session["status"])
    if arguments.json:
        shared.show_json(session)
    else:
        lines = _fixed(session, store.root, root) if ending is Ending.FIXED else _not_fixed(session)
        shared.show([*lines, f"Worktree: {session['worktree']}", f"Record:   {session['record']}"])
    return {Ending.FIXED: 0, Ending.NOT_FIXED: 1, Ending.INTERRUPTED: 130}[ending]


def _not_fixed(session: dict[str, Any]) -> Iterator[str]:
    yield "Not fixed."
    for last in session["attempts"][-1:]:
        if checks := last["mayWeakenACheck"]:
            yield f"Counted as part of a check: {', '.join(checks)}. If one is the code to fix, give --may-change PATH."


def _fixed(session: dict[str, Any], top: Path, root: Path) -> Iterator[str]:
    from pytest_reproseed.extras.agent.wording import counted

    last = session["attempts"][-1]
    yield f"Fix verified by two replays, after {counted(len(session['attempts']), 'attempt')}."
    yield f"Changed:  {', '.join(last['changedFiles'])} (+{last['added']} -{last['removed']})"
    if checks := last["mayWeakenACheck"]:
        yield f"Checks:   {', '.join(checks)} changed too. The fix passes without that, and the old code still fails."
    below = [f"--directory={root.relative_to(top)}"] * (root != top)
    yield f"Apply it: {shlex.join(['git', '-C', str(top), 'apply', *below, last['patch']])}"
    yield f"Keep it:  reproseed agent save {session['id']} --status fixed"
