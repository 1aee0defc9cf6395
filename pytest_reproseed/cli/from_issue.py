"""Define and run `reproseed from-issue`."""

import argparse
import json
import math
import shlex
import sys
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.writing import check_destination
from pytest_reproseed.extras.from_issue.bundled import PATCH, CandidateReport, facts
from pytest_reproseed.extras.from_issue.candidate import FEWEST_RUNS, MOST_RUNS
from pytest_reproseed.extras.from_issue.commit_tree import Clone
from pytest_reproseed.extras.from_issue.generators import PROVIDERS, CommandGenerator, Generator, GivenFile
from pytest_reproseed.extras.from_issue.reproduction import Pinned, Reproduction, default_place
from pytest_reproseed.extras.from_issue.request import LinkedIssue
from pytest_reproseed.extras.github.api import Unanswered
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox.box import check
from pytest_reproseed.extras.sandbox.model import MIB, Limits
from pytest_reproseed.files import keep_out_of_git
from pytest_reproseed.report.folder import REPORT
from pytest_reproseed.report.summary import printable
from pytest_reproseed.scrub.redaction import redact

_DETAILS = """\
Without --repo, git fetches the source from GITHUB_SERVER_URL, or else from
the issue's host. A URL that is not on github.com needs GITHUB_API_URL.

The reasons for a rejection:

  syntax_error          Python cannot read the test
  policy_violation      the test or its symptom breaks a rule
  install_failed        the dependencies could not be installed
  import_error          a module or name is missing, even if that is the symptom
  collection_error      the file or a conftest.py did not load, or has no test
  setup_error           a fixture, setUp or tearDown failed
  skipped               the test is skipped or marked xfail
  timeout               a run took too long
  resource_limit        a run used too much memory or disk
  crash                 pytest ended abnormally
  passes_on_base        the test does not fail
  unrelated_failure     it fails without the symptom, or on its own NameError
  fails_in_own_code     its own code raised, and no --fixed-commit was given
  caused_by_sandbox     it needs the network, or a place to write
  inconsistent_failure  a later run passed, or failed in another way
  project_not_used      it neither calls the project nor reads a value of it
  installed_copy        it imported an installed copy instead of the commit
  source_changed        the run changed a file of the commit
  not_passing_on_fix    a run at the fix failed, or could not be judged
  invalid_reply         the generator's reply has the wrong form
  generator_failed      the generator or API failed, which ends the attempts

A generator runs on this machine without a shell. It gets a fixed PATH and
LANG, the variables of --pass-env, and one JSON object on standard input. The
issue and the source in it are a stranger's text, so treat them as data:

  protocol_version      1
  issue                 url, number, title and body (20,000 characters), or null
  source                commit, up to 500 paths, and files with path, content
                        and truncated (96,000 characters, most relevant first)
  test                  path, function and rules
  attempt               its number, from 1
  feedback              the last three attempts: attempt, claim, reason, detail,
                        test_content, expected_symptom and output

Within 300 seconds it must print at most 64 KiB of JSON, with exactly the
strings test_content, expected_symptom and rationale. The attempt with the
highest claim is reported. A provider's request is never retried.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class, parser.epilog = argparse.RawDescriptionHelpFormatter, _DETAILS
    add = parser.add_argument
    add("url", metavar="URL", nargs="?", help="the issue; optional with --repo")
    add("--repo", metavar="PATH", help="read commits from this local clone, and fetch nothing")
    add("--commit", metavar="REV", default="HEAD", help="the commit with the bug (default: HEAD)")
    add("--fixed-commit", metavar="REV", help="a commit at which the test must pass")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--candidate-file", metavar="FILE", help="a test that you have; needs --expected-symptom")
    source("--generator-command", metavar="CMD", help="a program that you trust, which writes the test")
    source("--provider", choices=["openai", "anthropic"], help="send the issue and source to this model API")
    add("--expected-symptom", metavar="TEXT", help="the assertion's message, or the exception")
    add("--rationale", metavar="TEXT", help="why the test captures the issue, for the report")
    add(
        "--pass-env",
        metavar="NAME",
        action="append",
        help="a variable that the generator may see; repeatable",
    )
    add("--model", help="the provider's model")
    add("--attempts", metavar="N", type=int, default=1, help="how often a generator may try (default: 1)")
    add("--runs", metavar="N", type=int, default=3, help="runs at each commit, 2 to 10 (default: 3)")
    add("--timeout", metavar="SECONDS", type=float, default=60, help="for each run (default: 60)")
    add("--no-install", action="store_true", help="install no dependencies")
    add("-o", "--output", metavar="BUNDLE", help="a folder or a .zip (default: under .reproseed/issues)")
    add("--force", action="store_true", help="replace a bundle at --output")
    add("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace) -> int:
    _check_options(arguments)
    generator = _generator(arguments)
    if problem := check().problem:
        raise ReproseedError(problem)
    inquiry = _inquiry(arguments, generator)
    place = Path(arguments.output) if arguments.output else default_place(inquiry.issue, inquiry.base.tree)
    check_destination(place, force=arguments.force)
    report, draft = inquiry.attempt()
    place = place if arguments.output else default_place(inquiry.issue, inquiry.base.tree)
    draft.write(place, force=arguments.force)
    if not arguments.output:
        keep_out_of_git(place.parent.parent)
    for text in draft.manifest.security_exceptions:
        _say(f"Not redacted: {text}")
    _show(report, draft.sections.get("Sandbox", ""), place, arguments.json)
    return 1 if report.shortfall() else 0


def _check_options(arguments: argparse.Namespace) -> None:
    if not (arguments.url or arguments.repo):
        raise ReproseedError("Give the URL of an issue, or --repo PATH for a local clone.")
    if not FEWEST_RUNS <= arguments.runs <= MOST_RUNS:
        raise ReproseedError(f"--runs must be from {FEWEST_RUNS} to {MOST_RUNS}.")
    if arguments.attempts < 1 or not 0 < arguments.timeout < math.inf:
        raise ReproseedError("--attempts and --timeout must be more than 0.")
    if arguments.candidate_file is not None and arguments.expected_symptom is None:
        raise ReproseedError(
            "--candidate-file needs --expected-symptom: the assertion's message, or the exception."
        )
    for option, owner in (
        ("expected_symptom", "candidate_file"),
        ("rationale", "candidate_file"),
        ("pass_env", "generator_command"),
        ("model", "provider"),
    ):
        if getattr(arguments, option) is not None and getattr(arguments, owner) is None:
            raise ReproseedError(f"--{option} goes with --{owner} only.".replace("_", "-"))


def _generator(arguments: argparse.Namespace) -> Generator:
    if arguments.provider:
        return PROVIDERS[arguments.provider](arguments.model)
    if arguments.generator_command is not None:
        return CommandGenerator(arguments.generator_command, arguments.pass_env or ())
    return GivenFile(Path(arguments.candidate_file), arguments.expected_symptom, arguments.rationale or "")


def _inquiry(arguments: argparse.Namespace, generator: Generator) -> Reproduction:
    given = arguments.candidate_file is not None
    issue = LinkedIssue.at(arguments.url) if arguments.url else None
    notes = [] if issue or given else ["There was no URL, so the test was written without an issue."]
    try:
        issue = issue and issue.read()
    except Unanswered as error:
        if not (given and arguments.repo):
            raise
        notes.append(f"The issue was not read: {error}")
    with Scratch() as empty:
        clone = Clone(empty, issue.remote) if issue and not arguments.repo else Clone(Path(arguments.repo))
        base = Pinned(arguments.commit, clone.tree(arguments.commit))
        fix = arguments.fixed_commit
        fixed = None if fix is None else Pinned(fix, clone.tree(fix))
    if fixed and fixed.tree.id == base.tree.id:
        raise ReproseedError(
            f"--fixed-commit {fix} has the same files as {base.revision}. Name the commit with the bug with --commit."
        )
    limits = Limits(seconds=arguments.timeout, output_bytes=MIB)
    attempts = 1 if given else arguments.attempts
    return Reproduction(
        issue, base, fixed, generator, arguments.runs, attempts, limits, not arguments.no_install, _say, notes
    )


def _say(text: str) -> None:
    print(printable(redact(text)), file=sys.stderr, flush=True)


def _show(report: CandidateReport, sandbox: str, place: Path, as_json: bool) -> None:
    zipped = place.suffix.lower() == ".zip"
    paths = {
        "patch": None if zipped or not report.candidate else str(place / PATCH),
        "report": None if zipped else str(place / REPORT),
        "bundle": str(place),
    }
    if as_json:
        print(json.dumps({**report.as_data(), **paths}, indent=2))
        return
    rows = [*facts(report).items(), *(("note", note) for note in report.notes)]
    rows += [("sandbox", sandbox.partition("\n")[0]), *((label, path or "") for label, path in paths.items())]
    rows += [] if report.shortfall() else [("replay", f"reproseed replay {shlex.quote(str(place))}")]
    for label, text in rows:
        if text:
            print(printable(f"{label.lower():<8} {text}"))
