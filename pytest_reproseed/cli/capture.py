"""Run a command, and store it with its output and source as a bundle. Exits as the command does."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

from pytest_reproseed.cli.bundle_options import account, add_bundle_arguments
from pytest_reproseed.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --output BUNDLE [options] -- COMMAND [ARGUMENT ...]"
    add_bundle_arguments(parser, required=True)
    parser.add_argument(
        "words", metavar="COMMAND", nargs=argparse.REMAINDER, help="run unchanged, with no shell"
    )


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.bundle.capturing import NotStarted, capture
    from pytest_reproseed.extras.bundle.draft import check_destination
    from pytest_reproseed.extras.bundle.source import root_for, take_source
    from pytest_reproseed.scrub.secret_values import notice_command

    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not (words and words[0]):
        raise ReproseedError("There is no command. Put it after `--`: reproseed capture -o bug.zip -- pytest")
    path = Path(arguments.output)
    check_destination(path, force=arguments.force)
    # The project's files may hold what the command is given, so this comes before they are read.
    notice_command(words)
    root = root_for(Path.cwd(), arguments.source)
    source = take_source(root, include=arguments.include, exclude=arguments.exclude)
    try:
        draft, command = capture(words, root, source)
    except NotStarted as error:
        print(f"reproseed: {error}", file=sys.stderr)
        return error.exit_code
    draft.write(path, force=arguments.force)
    with suppress(OSError):
        print(
            f"\nreproseed: captured exit code {command.exit_code}",
            *account(draft, path),
            sep="\n",
            file=sys.stderr,
        )
    return command.exit_code
