"""Define and run the commands for bundles: capture, export, verify, replay and snapshot."""

import argparse
import json
import math
import re
import shlex
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.captured_command import NotStarted, capture
from pytest_reproseed.extras.bundle.checks import Check, State, checks_as_data, passed
from pytest_reproseed.extras.bundle.export import Export, Severity, scan
from pytest_reproseed.extras.bundle.format import ONLY_DAMAGE, is_bundle
from pytest_reproseed.extras.bundle.reading import read_bundle
from pytest_reproseed.extras.bundle.replay import ReplaySummary, replay_bundle, verify
from pytest_reproseed.extras.bundle.sanitizing import some
from pytest_reproseed.extras.bundle.snapshot import take_snapshot
from pytest_reproseed.extras.bundle.source import root_for, take_source
from pytest_reproseed.extras.bundle.workspace import Replayed, ReplayOptions, Verdict
from pytest_reproseed.extras.bundle.writing import Draft, check_destination
from pytest_reproseed.extras.sandbox.model import MIB, Limits
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.summary import printable
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.scrub.secret_names import is_secret_variable
from pytest_reproseed.scrub.secret_values import is_a_secret, notice_command, remember_secret

IF_MADE_UP = "If one is made up and the replay needs it, name its file with --include."


def add_capture_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The source is stored as it was before the command ran. Standard input and the values of variables "
        "are not stored, except for the project's own folders in PYTHONPATH. A command that is not found "
        "gives exit code 127 and no bundle."
    )
    parser.usage = "%(prog)s --output BUNDLE [options] -- COMMAND [ARGUMENT ...]"
    _add_bundle_arguments(parser, required=True)
    parser.add_argument(
        "words", metavar="COMMAND", nargs=argparse.REMAINDER, help="run unchanged, with no shell"
    )


def run_capture(arguments: argparse.Namespace) -> int:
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
            *_account(draft, path),
            sep="\n",
            file=sys.stderr,
        )
    return command.exit_code


def add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "For a run that was downloaded from CI, run this in the project, with the run's test in place. A "
        "run whose bug is fixed in this checkout is refused. With --check, a `high` finding is surely a "
        "secret and gives exit code 1, and a `low` one is for you to judge."
    )
    add = parser.add_argument
    add("folder", metavar="RUN_DIR", help="a run's folder; with --check, a bundle will do too")
    _add_bundle_arguments(parser, required=False)
    add("--include-trace", action="store_true", help="store trace.zip too, whose pictures are not masked")
    add("--check", action="store_true", help="write nothing; list secrets and absolute paths")
    add("--json", action="store_true", help="print the result as JSON")


def run_export(arguments: argparse.Namespace) -> int:
    folder = Path(arguments.folder)
    if arguments.check and is_bundle(folder):
        return _check(read_bundle(folder).files, None, arguments.json)
    if not (arguments.check or arguments.output):
        raise ReproseedError("Name the bundle with -o, as in -o bug.zip, or only scan the run with --check.")
    export = Export(folder, arguments.source)
    draft = export.draft(
        include_trace=arguments.include_trace, include=arguments.include, exclude=arguments.exclude
    )
    if arguments.check:
        return _check(export.unmasked(draft), export.root, arguments.json)
    path = Path(arguments.output)
    draft.write(path, force=arguments.force)
    if arguments.json:
        stored = {"leftOut": draft.source.left_out, "redacted": draft.source.redacted}
        print(json.dumps({"bundle": str(path), **redact(draft.manifest.as_data()), **stored}, indent=2))
    else:
        print(*_account(draft, path), sep="\n")
    return 0


def _check(files: dict[str, bytes], root: Path | None, as_json: bool) -> int:
    findings = sorted(scan(files, root), key=lambda finding: finding.severity is not Severity.HIGH)
    high = sum(finding.severity is Severity.HIGH for finding in findings)
    if as_json:
        print(json.dumps({"ok": not high, "findings": list(map(asdict, findings))}, indent=2))
    else:
        for finding in findings:
            print(finding.describe())
        print(
            f"{len(files)} files scanned: {high} high and {len(findings) - high} low findings. Nothing was written."
        )
        if high and root:
            print("An export masks these. It is better still to take them out at their source.")
    return 1 if high else 0


def _add_bundle_arguments(parser: argparse.ArgumentParser, *, required: bool) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="BUNDLE",
        required=required,
        help="a new folder, or a name that ends in .zip",
    )
    add("--force", action="store_true", help="replace a bundle of that name")
    add("--source", metavar="DIR", help="the project's root (default: the git checkout, if any)")
    for name, does in (
        ("include", "store files that git ignores, and one named by its exact path unmasked"),
        ("exclude", "leave files out"),
    ):
        add(
            f"--{name}",
            metavar="PATTERN",
            action="append",
            default=[],
            help=f"{does}; written as in .gitignore",
        )


def _account(draft: Draft, path: Path) -> Iterator[str]:
    source, manifest = draft.source, draft.manifest
    rows = [("Bundle", f"{path}, with {len(source.files)} source files")]
    for why in dict.fromkeys(source.left_out.values()):
        rows.append(
            ("Left out", f"{some([name for name, its in source.left_out.items() if its == why])} ({why})")
        )
    rows += [("Masked", f"a secret in {some(source.redacted)}. {IF_MADE_UP}")] if source.redacted else []
    rows += [("Unmasked", text) for text in manifest.security_exceptions]
    rows += [("Note", text) for text in manifest.notes]
    if manifest.obstacle:
        rows.append(("Warning", f"It cannot be replayed. {manifest.obstacle}"))
    else:
        rows.append(("Next", f"reproseed replay {shlex.quote(str(path))}"))
    for label, text in rows:
        yield printable(f"{label + ':':<10}{redact(text)}")


def add_verify_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each check is PASS, WARN, FAIL or UNKNOWN, and a FAIL gives exit code 1. Files that were left out "
        "or masked, and another platform or runtime version, only warn. Declared dependencies are UNKNOWN, "
        "because only a replay installs them. The JSON has `ok` and `checks`."
    )
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder or zip")
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")


def run_verify(arguments: argparse.Namespace) -> int:
    try:
        bundle = read_bundle(Path(arguments.bundle))
    except ReproseedError as error:
        if arguments.json:
            print(json.dumps(checks_as_data([Check("format", State.FAIL, str(error))]), indent=2))
        raise
    checks = verify(bundle, with_trials=True)
    if arguments.json:
        print(json.dumps(checks_as_data(checks), indent=2))
    else:
        print(*(check.line() for check in checks), ONLY_DAMAGE, sep="\n")
    return 0 if passed(checks) else 1


def add_replay_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It lists the files that the command created, changed and deleted in its copy. If the bundle or the "
        "checkout that you stand in changes meanwhile, the status is `error`. The JSON's main keys are "
        "status, reason, exitCode, files, checkoutUntouched, bundleUntouched, sandbox, checks, stdout and stderr."
    )
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help="a bundle's folder or zip")
    add("--timeout", metavar="SECONDS", type=_amount, default=300, help="for the command (default: 300)")
    add("--memory", metavar="MIB", type=_amount, default=2048, help="for the command (default: 2048)")
    add(
        "--env",
        metavar="NAME=VALUE",
        type=_variable,
        action="append",
        default=[],
        help="a variable for the command",
    )
    add("--no-install", action="store_true", help="install no dependencies, and so use no network")
    add("--json", action="store_true", help="print the result as JSON, with the whole output")


def _amount(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number <= 10_000_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 10000000")
    return number


def _variable(text: str) -> tuple[str, str]:
    if not re.match(r"\w+=", text):
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    name, _, value = text.partition("=")
    return name, value


def run_replay(arguments: argparse.Namespace) -> int:
    try:
        summary = replay_bundle(Path(arguments.bundle), _replay_options(arguments))
    except ReproseedError as error:
        if arguments.json:
            print(json.dumps(ReplaySummary(Replayed(Verdict.ERROR, str(error))).as_data(), indent=2))
        raise
    print(json.dumps(summary.as_data(), indent=2) if arguments.json else "\n".join(summary.lines()))
    return summary.exit_code


def _replay_options(arguments: argparse.Namespace) -> ReplayOptions:
    def say(text: str) -> None:
        # A log that grew meanwhile would count as a change to the checkout.
        if sys.stderr.isatty():
            print(printable(f"reproseed: {redact(text)}"), file=sys.stderr)

    for name, value in arguments.env:
        if is_secret_variable(name) or is_a_secret(name, value):
            remember_secret(value)
    limits = Limits(seconds=arguments.timeout, memory_bytes=int(arguments.memory * MIB))
    return ReplayOptions(limits=limits, install=not arguments.no_install, env=dict(arguments.env), say=say)


def add_snapshot_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print it as JSON, with the installed packages")
    parser.add_argument("-o", "--output", metavar="DIR", help="also write snapshot.json into this folder")


def run_snapshot(arguments: argparse.Namespace) -> int:
    snapshot = take_snapshot(Path.cwd())
    as_json = json.dumps(snapshot.as_data(), indent=2)
    if arguments.output:
        path = Path(arguments.output, "snapshot.json")
        try:
            write_atomically(path, as_json + "\n")
        except OSError as error:
            raise ReproseedError(
                f"{path} cannot be written ({error.strerror}). Choose another folder."
            ) from None
        print(f"reproseed: wrote {path}", file=sys.stderr)
    if arguments.json:
        print(as_json)
    else:
        names = textwrap.wrap(" ".join(snapshot.variables), 98, break_long_words=False)
        print(*map(printable, [*snapshot.lines(), "Variables", *(f"  {line}" for line in names)]), sep="\n")
    return 0
