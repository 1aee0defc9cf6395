"""One module for each command under `reproseed agent`, and the flags and output that they share."""

import argparse
import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pytest_reproseed.errors import ReproseedError

if TYPE_CHECKING:
    from pytest_reproseed.extras.agent.recording import Recording


def add_id(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a run, as `reproseed agent list` names it")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust", action="store_true", help="replay on this machine, outside the sandbox")


def add_upstream(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--upstream", metavar="URL", help="default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, else the provider"
    )


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"give a whole number above 0, not {text!r}")
    return int(text)


def require_trust(recording: "Recording", arguments: argparse.Namespace, why: str) -> None:
    if recording.run.imported and not arguments.trust:
        raise ReproseedError(
            f"{recording.id} was imported, and {why}. Read it with `reproseed agent inspect`, and if you trust it add --trust."
        )


def say(line: str) -> None:
    """Progress. Standard output is the agent's, or the result's."""
    from pytest_reproseed.extras.agent.wording import printable

    print(printable(f"reproseed: {line}"), file=sys.stderr, flush=True)


def show(lines: Iterable[str]) -> None:
    from pytest_reproseed.extras.agent.wording import printable

    print(printable("\n".join(lines)), flush=True)


def show_json(data: Any) -> None:
    from pytest_reproseed.scrub.redaction import redact

    print(json.dumps(redact(data), indent=2))
