"""Read the arguments of `reproseed`, and run the subcommand that they name."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from pytest_reproseed.errors import ReproseedError

# Both are in the order of `--help`. A module of the main job has its help for a docstring.
_MAIN_MODULES = ("minimize", "record", "import_", "init", "doctor", "schema")
# These load the extras, so each is imported only for its own command.
_EXTRAS = {
    "report": ("report", "Print a run as an issue in Markdown, or file it on GitHub."),
    "capture": (
        "bundles",
        "Run a command, and store it with its output and source as a bundle. Exits as the command does.",
    ),
    "export": ("bundles", "Store a minimized run, with its test and source, as a bundle."),
    "verify": (
        "bundles",
        "Check that a bundle is whole, and that this machine can replay it. Runs nothing of it.",
    ),
    "replay": ("bundles", "Run a copy of a bundle in the sandbox. Exits with 0 only if it reproduced."),
    "snapshot": (
        "bundles",
        "Print this environment: git state, platform, runtimes, lockfile hashes and the names of variables.",
    ),
    "from-issue": (
        "from_issue",
        "Check, in a sandbox, that a test for an issue fails at one commit and passes at its fix.",
    ),
    "agent": ("agent", "Record a coding agent's run, replay it with no API key, and check what it did."),
}


@dataclass(frozen=True)
class Subcommand:
    """Its module has `add_arguments` and `run`, or for one of several `add_NAME_arguments` and `run_NAME`."""

    name: str
    module: str
    help: str | None

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        module = import_module(f"{__name__}.{self.module}")
        own = f"_{self.name}" if hasattr(module, f"run_{self.name}") else ""
        getattr(module, f"add{own}_arguments")(parser)
        parser.set_defaults(run=getattr(module, f"run{own}"))


def subcommands() -> dict[str, Subcommand]:
    rows = {
        module.rstrip("_"): (module, import_module(f"{__name__}.{module}").__doc__)
        for module in _MAIN_MODULES
    }
    return {name: Subcommand(name, *row) for name, row in {**rows, **_EXTRAS}.items()}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse's own code, 2, is how `minimize` says that nothing reproduced.
        self.exit(1, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="reproseed", description="Turn a long, failing browser test into a short one.")
    parser.add_argument("--version", action="version", version=f"reproseed {version('pytest-reproseed')}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    chosen = next(
        (word for word in (sys.argv[1:] if argv is None else argv) if not word.startswith("-")), None
    )
    for name, subcommand in subcommands().items():
        command = commands.add_parser(
            name, help=subcommand.help, description=subcommand.help, allow_abbrev=False
        )
        if name == chosen:
            subcommand.add_arguments(command)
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
