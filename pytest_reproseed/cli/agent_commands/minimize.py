"""Take inputs away while a live model still makes the run fail. This costs money."""

import argparse
import json
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from pytest_reproseed.cli import agent_commands as shared
from pytest_reproseed.errors import ReproseedError

_KINDS = ("context", "files", "tools")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_id(parser)
    parser.add_argument(
        "--budget", metavar="DOLLARS", type=_amount, required=True, help="the most that it may spend"
    )
    parser.add_argument(
        "--inputs", metavar="KINDS", type=_kinds, default=_KINDS, help=f"default: {','.join(_KINDS)}"
    )
    parser.add_argument(
        "--k", type=shared.positive, default=3, help="live runs of each candidate, at most (3)"
    )
    parser.add_argument("--m", type=shared.positive, help="how many of them must fail (2, or 1 if K is 1)")
    shared.add_upstream(parser)
    shared.add_trust(parser)
    shared.add_json(parser)


def _amount(text: str) -> Decimal:
    try:
        if 0 < (amount := Decimal(text.removeprefix("$"))) < 10**9:
            return amount
    except InvalidOperation:
        pass
    raise argparse.ArgumentTypeError(f"give an amount above 0, such as 5.00, not {text!r}")


def _kinds(text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    if not set(kinds).issubset(_KINDS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(_KINDS)}, not {text!r}")
    return kinds


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.engine.result import Status
    from pytest_reproseed.extras.agent.inputs import InputKind
    from pytest_reproseed.extras.agent.minimizing import Minimization, Vote
    from pytest_reproseed.extras.agent.spending import Purse
    from pytest_reproseed.extras.agent.steering import require_upstream
    from pytest_reproseed.extras.agent.store import Store
    from pytest_reproseed.extras.agent.upstream import Upstream
    from pytest_reproseed.files import write_atomically
    from pytest_reproseed.scrub.redaction import redact

    vote = Vote(arguments.m or min(2, arguments.k), arguments.k)
    if vote.hits > vote.runs:
        raise ReproseedError(
            f"--m {vote.hits} of --k {vote.runs} runs can never fail. Give an --m of at most --k."
        )
    store = Store.find()
    recording = store.open(arguments.id)
    shared.require_trust(recording, arguments, "minimizing runs it on this machine with your API key")
    require_upstream(
        recording.run.command, store.root_for(recording) / recording.run.folder, arguments.upstream
    )
    purse = Purse(arguments.budget, store.settings, store.settings_path)
    minimization = Minimization(
        store, recording, purse, Upstream(arguments.upstream), vote, shared.say, trusted=arguments.trust
    )
    report = minimization.run([InputKind(kind) for kind in arguments.inputs])
    path = store.results(recording.id, "minimize") / "report.json"
    write_atomically(path, json.dumps(redact(report), indent=2) + "\n")
    status = Status(report["status"])
    if arguments.json:
        shared.show_json(report)
    else:
        shared.show([*_lines(report, verified=status.verified), f"Report: {path}"])
    return 0 if status.verified else 130 if status is Status.INTERRUPTED else 1


def _lines(report: dict[str, Any], *, verified: bool) -> Iterator[str]:
    from pytest_reproseed.extras.agent.spending import dollars
    from pytest_reproseed.extras.agent.wording import counted, one_line

    size = f"{len(report['kept'])} of {counted(report['inputs'], 'input')}"
    if verified or len(report["kept"]) < report["inputs"]:
        yield f"Minimal reproducing set: {size}" if verified else f"Smallest so far, not verified: {size}"
        yield from (f"  {one['kind']:<9}{one_line(one['name'])}" for one in report["kept"])
    yield report["message"] if verified else f"{report['status']}: {report['message']}"
    if verified and not report["kept"]:
        yield "It needs none of these inputs. Check that the assertion can pass at all."
    if unseen := report["notInLiveRequests"]:
        yield f"warning: {counted(len(unseen), 'input')} never came in a live request, and could not be tried."
    work = f"{counted(report['calls'], 'call')} in {counted(report['runs'], 'run')}"
    yield f"Spent at most ${report['spent']:.4f} of {dollars(Decimal(str(report['budget'])))}, on {work}."
