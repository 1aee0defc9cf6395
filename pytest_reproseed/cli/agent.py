"""Record a coding agent's run, replay it with no API key, and check what it did."""

import sys
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from pytest_reproseed.errors import ReproseedError

_INPUTS = ("context", "files", "tools")
_SHARED_HELP = {
    "id": "a run, as `reproseed agent list` names it",
    "a": "a run",
    "b": "another run",
    "--json": "print the result as JSON",
    "--trust": "replay outside the sandbox, with your network and your access to files",
    "--upstream": "default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, else the provider",
}
_DETAILS = {
    "record": """\
It exits with the agent's code. Piped input is recorded. After Ctrl-C or a
crash the recording is incomplete: its replay can fail an assertion, which is
how you keep an agent that loops, but it cannot pass.

Only the names are kept of ignored files, submodules, and uncommitted files
that look secret or are over 5 MiB. The other uncommitted files may come to
100 MiB.

--model sets ANTHROPIC_MODEL and OPENAI_MODEL, and replaces {model} in the
command. Otherwise claude, codex, aider and mini get it as a flag.
""",
    "run": """\
It exits with 0 only for a pass. A run saved as fixed always starts from
today's files. With --lenient, more or fewer calls still diverge.

List what shapes the agent's messages, such as ~/.codex/AGENTS.md, under
sandbox_folders in the settings. Text that depends on the machine, such as the
kernel version that mini-swe-agent sends, needs a normalize rule.

With --trust the agent still gets dummy keys and a new home. An agent other
than claude, codex or aider could use an address and a key that it finds in
the project's files.
""",
    "save": """\
On a run that is saved already, it replaces what you give.

A GLOB is one pattern as in .gitignore, with {a,b} and without !. One that
begins with ~/ watches the replay's home. On the recorded files, a change that
was seen only while recording counts too. On other files, it is enough to
write again a file that the recorded run changed.

A script may do nothing in a replay for lack of a secret or the network. So a
change that is gone on today's files counts as fixed only if a replay on the
recorded files still makes it.

no_repeat counts over the whole run, and max_calls includes retries.
""",
    "minimize": """\
It exits with 0 only for a verified set, and keeps its report in
.reproseed/agent-results/. The set does not explain the failure.

A command assertion counts as the same failure only with the same exit code
and last line of output. A run that the provider breaks off, or that runs out
of time without failing, is tried once more and then ends the search.

Each model needs an entry under prices in the settings, by the exact name in
its requests. Give the highest rate that can apply. cache_read defaults to the
input price, and cache_write to twice that. Requests with images, documents,
the provider's own tools, fallback models, compaction or a conversation that
the provider keeps are refused, since their cost has no bound.
""",
    "export": """\
A run with a command assertion is first replayed in the sandbox, so that
`reproseed replay BUNDLE` can require the same exit code and last line of
output. If that replay diverges, there is no sandbox, or REPROSEED_TRUST=1 is
set, a failing command makes that replay's status `error`.
""",
    "import": """\
The run gets a new name if its own is taken. If this repository lacks its
commit, replays use the bundle's files. Your settings apply, not its author's,
so it gets what copy and sandbox_folders name, and no other ignored file.

`save` marks a bundle's command assertions with the line `- Origin: imported`
in REPRO.md. A new recording of that name then counts as imported too, and
--trust is refused, until you replace those commands or delete the line.
""",
    "verify": """\
It checks the recording, the commit, the starting files, the sandbox and the
agent's program, and compares the platform, runtimes, lockfiles and the
agent's version with the recorded ones. For a run, the JSON has canReplay (no
check is a FAIL), environmentIdentical, and trustworthy (every check is a
PASS).
""",
    "fix": """\
It exits with 0 only for a fix. The failure is first confirmed in two replays.
What the coding agent says, and its exit code, count for nothing. Each attempt
builds on the last, and is told why that was refused. The brief is also in the
file $REPROSEED_BRIEF.

These files are part of the check:

- test files, such as tests/, *.spec.ts, conftest.py and snapshots
- what a command assertion executes or compares, also through shell scripts,
  make targets and npm scripts
- recipes, tool settings and expected results, by their names, such as
  Makefile, pyproject.toml and expected.txt
- the file that holds the failing assert
- any changed file with which the commands pass when it is empty, and fail
  when it only exits with 1
- a data file that the check names, or that the commands read although no
  other code names it. The subject of a lone grep or test is not.

The worktree is kept. .reproseed/agent-results/ID/fix-*/ has session.json, and
each attempt's brief, output and patch. Read the patch, apply it, and save the
run with --status fixed.
""",
}


def add_arguments(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, shared: str, summary: str) -> ArgumentParser:
        """Add a command, with those of the shared arguments that `shared` names."""
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.formatter_class, added.epilog = RawDescriptionHelpFormatter, _DETAILS.get(name)
        added.set_defaults(subcommand=name)
        for word in shared.split():
            if word in ("--json", "--trust"):
                added.add_argument(word, action="store_true", help=_SHARED_HELP[word])
            else:
                added.add_argument(
                    word, metavar="URL" if word == "--upstream" else word.upper(), help=_SHARED_HELP[word]
                )
        return added

    command("init", "", "Write REPRO.md and the settings into this folder. It overwrites nothing.")

    record = command(
        "record", "--upstream", "Run an agent through a local proxy, and keep its calls to the model."
    )
    record.usage = "%(prog)s [--name ID] [--upstream URL] [--model M] [--auth plan|credits] -- COMMAND..."
    add = record.add_argument
    add("--name", metavar="ID", help="default: a random one")
    add("--model", metavar="M", help="the model to tell the agent to use")
    add("--auth", choices=["plan", "credits"], help="hide the API keys from the agent, or require one")
    add("words", metavar="COMMAND", nargs=REMAINDER, help="the agent and its arguments")

    summary = "Replay a run in a throw-away worktree, with no key and no provider, and check its assertions."
    add = command("run", "id --trust --json", summary).add_argument
    add("--lenient", action="store_true", help="give a request that differs the next recorded reply")
    add("--current", action="store_true", help="start from today's files, not the recorded ones")

    summary = "Add a run and its assertions to REPRO.md, or change its entry there."
    add = command("save", "id", summary).add_argument
    add("--title", metavar="TEXT", help="what goes wrong in the run")
    add(
        "--assertion",
        metavar="KIND:VALUE",
        action="append",
        default=[],
        help="forbidden_path:GLOB, no_repeat:N, max_calls:N or command:CMD. Repeat it for several",
    )
    add(
        "--status",
        choices=["open", "fixed", "closed"],
        help="replay on the recorded files, on today's, or not at all",
    )

    summary = "Replay the runs in REPRO.md, as pytest does, and exit with 1 unless all pass."
    add = command("test", "--trust --json", summary).add_argument
    add("ids", metavar="ID", nargs="*", help="default: all that are not closed")

    command("list", "--json", "List the recorded runs, oldest first.")
    command("inspect", "id --json", "Show what the agent and its model said and did, call by call.")
    command("diff", "a b --json", "Align two runs, and show their calls side by side.")
    command("explain", "a b --json", "Say where two runs first part, and how they differ afterwards.")

    summary = "Take inputs away while a live model still makes the run fail. This costs money."
    add = command("minimize", "id --upstream --trust --json", summary).add_argument
    add("--budget", metavar="DOLLARS", type=_amount, required=True, help="the most that it may spend")
    add("--inputs", metavar="KINDS", type=_kinds, default=_INPUTS, help=f"default: {','.join(_INPUTS)}")
    add("--k", type=_positive, default=3, help="live runs of each candidate, at most (3)")
    add("--m", type=_positive, help="how many of them must fail (2, or 1 if K is 1)")

    summary = "Write a run, its assertions and its starting files as a bundle."
    add = command("export", "id", summary).add_argument
    add("-o", "--output", metavar="BUNDLE", help="a folder, or a .zip. Default: ID.zip")
    add("--check", action="store_true", help="only look for secrets and absolute paths")
    add("--force", action="store_true", help="replace a bundle of that name")
    add(
        "--include",
        metavar="PATH",
        action="append",
        default=[],
        help="store this committed file unmasked, since its secret is made up",
    )

    summary = "Add the run in a bundle to this project. It then executes only in the sandbox."
    add = command("import", "--json", summary).add_argument
    add("bundle", metavar="BUNDLE", help="what `reproseed agent export` wrote")
    add("--trust", action="store_true", help="treat the run as one of your own")

    summary = "Check that a run is whole and that this machine can replay it, without running it."
    add = command("verify", "--json", summary).add_argument
    add("id", metavar="ID", help="a run, or a bundle that is not imported yet")

    summary = "Have a coding agent change a worktree until the run's replay passes. It commits nothing."
    fix = command("fix", "id --trust --json", summary)
    fix.add_argument("--max-attempts", metavar="N", type=_positive, default=3, help="default: 3")
    fix.add_argument(
        "--may-change",
        metavar="PATH",
        action="append",
        default=[],
        help="a file that is code to be fixed, although it looks like part of a check. Repeat it for several",
    )
    add = fix.add_mutually_exclusive_group().add_argument
    add("--agent", metavar="NAME", help="claude-code (the default), codex or aider")
    add("--agent-command", metavar="CMD", help="a shell command, which gets the brief on standard input")


def run(arguments: Namespace) -> int:
    if sys.platform == "win32":
        raise ReproseedError("Agent runs need a POSIX system. Use WSL 2.")
    # `reproseed --help` loads this module, and must not wait for these.
    from pytest_reproseed.cli.agent_commands import COMMANDS
    from pytest_reproseed.extras.agent.display import for_terminal

    try:
        return COMMANDS[arguments.subcommand](arguments)
    except ReproseedError as error:
        raise ReproseedError(for_terminal(str(error))) from None
    except BrokenPipeError:
        return 1
    except OSError as error:
        cause = f"{error.filename or 'A file'} cannot be used: {error.strerror}."
        raise ReproseedError(for_terminal(cause)) from None


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ArgumentTypeError(f"give a whole number above 0, not {text!r}")
    return int(text)


def _amount(text: str) -> Decimal:
    with suppress(InvalidOperation):
        if 0 < (amount := Decimal(text.removeprefix("$"))) < 10**9:
            return amount
    raise ArgumentTypeError(f"give an amount above 0, such as 5.00, not {text!r}")


def _kinds(text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    if not set(kinds).issubset(_INPUTS):
        raise ArgumentTypeError(f"choose from {','.join(_INPUTS)}, not {text!r}")
    return kinds
