"""Store a minimized run, with its test and source, as a bundle."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from pytest_reproseed.cli.bundle_options import account, add_bundle_arguments
from pytest_reproseed.errors import ReproseedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="RUN_DIR", help="a run's folder; with --check, a bundle will do too"
    )
    add_bundle_arguments(parser, required=False)
    parser.add_argument(
        "--include-trace", action="store_true", help="store trace.zip too, whose pictures are not masked"
    )
    parser.add_argument("--check", action="store_true", help="write nothing; list secrets and absolute paths")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.bundle.exporting import Export
    from pytest_reproseed.extras.bundle.format import is_bundle
    from pytest_reproseed.extras.bundle.opened import read_bundle
    from pytest_reproseed.scrub.redaction import redact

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
        print(*account(draft, path), sep="\n")
    return 0


def _check(files: dict[str, bytes], root: Path | None, as_json: bool) -> int:
    from pytest_reproseed.extras.bundle.scan import Severity, scan

    findings = sorted(scan(files, root), key=lambda one: one.severity is not Severity.HIGH)
    high = sum(one.severity is Severity.HIGH for one in findings)
    if as_json:
        print(json.dumps({"ok": not high, "findings": list(map(asdict, findings))}, indent=2))
    else:
        for finding in findings:
            print(finding.describe())
        print(
            f"{len(files)} files scanned: {high} high and {len(findings) - high} low findings. Nothing was written."
        )
        if high and root:
            print(
                "An export masks these in text files, but not in a trace. Better take them out at their source."
            )
    return 1 if high else 0
