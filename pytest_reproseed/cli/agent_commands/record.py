"""Run an agent through a local proxy, and keep its calls to the model."""

import argparse
from pathlib import Path

from pytest_reproseed.cli.agent_commands import add_upstream, say
from pytest_reproseed.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--name ID] [--upstream URL] [--model M] [--auth plan|credits] -- COMMAND..."
    parser.add_argument("--name", metavar="ID", help="default: a random one")
    add_upstream(parser)
    parser.add_argument("--model", metavar="M", help="the model to tell the agent to use")
    parser.add_argument(
        "--auth", choices=["plan", "credits"], help="hide the API keys from the agent, or require one"
    )
    parser.add_argument(
        "words", metavar="COMMAND", nargs=argparse.REMAINDER, help="the agent and its arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.recorder import Auth, Recorder
    from pytest_reproseed.extras.agent.replies import error_of
    from pytest_reproseed.extras.agent.steering import require_upstream
    from pytest_reproseed.extras.agent.store import Store
    from pytest_reproseed.extras.agent.upstream import Upstream
    from pytest_reproseed.extras.agent.wording import counted, one_line

    if not (command := arguments.words[arguments.words[:1] == ["--"] :]):
        raise ReproseedError(
            'Name the agent after --, as in: reproseed agent record -- claude --print "fix the bug"'
        )
    require_upstream(command, Path.cwd(), arguments.upstream)
    recorder = Recorder(
        Store.find(), command, arguments.model, Auth(arguments.auth) if arguments.auth else None
    )
    recording, code = recorder.record(arguments.name, Upstream(arguments.upstream), say)
    calls = recording.model_calls
    if calls and (error := error_of(calls[-1].reply)):
        say(f"the last call failed: {one_line(error, 300)}")
    ending = "was stopped" if recording.run.exit_code is None else f"exited with {code}"
    say(f"the agent {ending} after {counted(len(calls), 'call')}")
    say(f"recorded {recording.id}. Replay it with: reproseed agent run {recording.id}")
    return code
