"""Record a coding agent's run, replay it with no API key, and check what it did."""

import argparse
import sys
from importlib import import_module

from pytest_reproseed.errors import ReproseedError

_NAMES = "init record run save test list inspect diff explain minimize export import verify fix"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _NAMES.split():
        module = import_module(
            f"pytest_reproseed.cli.agent_commands.{'import_' if name == 'import' else name}"
        )
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run_agent_command=module.run)


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.wording import printable

    if sys.platform == "win32":
        raise ReproseedError("Agent runs need a POSIX system. Use WSL 2.")
    try:
        return int(arguments.run_agent_command(arguments))
    except ReproseedError as error:
        raise ReproseedError(printable(str(error))) from None
    except BrokenPipeError:
        return 1
    except OSError as error:
        raise ReproseedError(
            printable(f"{error.filename or 'A file'} cannot be used: {error.strerror}.")
        ) from None
