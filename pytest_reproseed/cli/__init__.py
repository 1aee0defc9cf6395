"""The `reproseed` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from types import ModuleType
from typing import NoReturn

from pytest_reproseed.errors import ReproseedError

# In the order of `--help`.
_MODULES = (
    *("minimize", "record", "import_", "init", "doctor", "schema", "report"),
    *("capture", "export", "verify", "replay", "snapshot", "from_issue", "agent"),
)


def subcommands() -> dict[str, ModuleType]:
    return {name.rstrip("_").replace("_", "-"): import_module(f"{__name__}.{name}") for name in _MODULES}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse's own code, 2, is how `minimize` says that nothing reproduced.
        self.exit(1, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="reproseed", description="Turn a long, failing browser test into a short one.")
    parser.add_argument("--version", action="version", version=f"reproseed {version('pytest-reproseed')}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, module in subcommands().items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments, rest = parser.parse_known_args(argv)
    if rest and arguments.command != "minimize":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.rest = [word for word in rest if word != "--"]
    try:
        return int(arguments.run(arguments))
    except ReproseedError as error:
        print(f"reproseed: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # As with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
