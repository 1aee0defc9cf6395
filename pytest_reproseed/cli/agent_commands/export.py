"""Write a run, its assertions and its starting files as a bundle."""

import argparse
from pathlib import Path

from pytest_reproseed.cli.agent_commands import add_id, show
from pytest_reproseed.cli.bundles import IF_MADE_UP
from pytest_reproseed.errors import ReproseedError

_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id(parser)
    parser.add_argument("-o", "--output", metavar="BUNDLE", help="a folder, or a .zip. Default: ID.zip")
    parser.add_argument("--check", action="store_true", help="only look for secrets and absolute paths")
    parser.add_argument("--force", action="store_true", help="replace a bundle of that name")
    parser.add_argument(
        "--include",
        metavar="PATH",
        action="append",
        default=[],
        help="store this committed file unmasked, since its secret is made up",
    )


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.sharing import draft_of, real_paths
    from pytest_reproseed.extras.agent.store import Store
    from pytest_reproseed.extras.bundle.export import Severity, scan
    from pytest_reproseed.extras.bundle.format import SOURCE
    from pytest_reproseed.extras.bundle.text import some

    store = Store.find()
    recording = store.open(arguments.id)
    draft = draft_of(store, recording, arguments.include)
    asked_for = {SOURCE + name for name in draft.source.asked_for}
    files = {name: content for name, content in draft.files().items() if name not in asked_for}
    findings = list(scan(files, store.root, real_paths(recording)))
    serious = [one for one in findings if one.severity is Severity.HIGH]
    if arguments.check:
        show([one.describe() for one in findings] or ["No secret and no absolute path was found."])
        return 1 if serious else 0
    if serious:
        raise ReproseedError(
            f"No bundle was written, since it would hold a secret. See --check.\n{serious[0].describe()}"
        )
    path = Path(arguments.output or f"{arguments.id}.zip")
    draft.write(path, force=arguments.force)
    lines = [
        f"Wrote {path}. It holds the prompts, the tool output and the project's files: read it before you share it."
    ]
    lines += (
        [f"Masked a secret in {some(draft.source.redacted)}. {IF_MADE_UP}"] if draft.source.redacted else []
    )
    lines += [f"Unmasked: {text}" for text in draft.manifest.security_exceptions]
    if findings:
        # What may be a secret comes before the paths.
        findings.sort(key=lambda one: one.what == "absolute path")
        lines += ["These are in it as they were:", *(one.describe() for one in findings[:_SHOWN])]
        lines += [f"--check lists all {len(findings)}."] * (len(findings) > _SHOWN)
    show(lines)
    return 0
