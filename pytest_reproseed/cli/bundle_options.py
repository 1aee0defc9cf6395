"""What `capture` and `export` have in common: the choice of source, and the account of what was stored."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_reproseed.extras.bundle.draft import Draft

IF_MADE_UP = "If one is made up and the replay needs it, name its file with --include."


def add_bundle_arguments(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="BUNDLE",
        required=required,
        help="a new folder, or a name that ends in .zip",
    )
    parser.add_argument("--force", action="store_true", help="replace a bundle of that name")
    parser.add_argument(
        "--source", metavar="DIR", help="the project's root (default: the git checkout, if any)"
    )
    for name, does in (
        ("include", "store files that git ignores, and one named by its exact path unmasked"),
        ("exclude", "leave files out"),
    ):
        parser.add_argument(
            f"--{name}",
            metavar="PATTERN",
            action="append",
            default=[],
            help=f"{does}; written as in .gitignore",
        )


def account(draft: "Draft", path: Path) -> Iterator[str]:
    from shlex import quote

    from pytest_reproseed.extras.bundle.text import some
    from pytest_reproseed.report.summary import printable
    from pytest_reproseed.scrub.redaction import redact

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
        rows.append(("Next", f"reproseed replay {quote(str(path))}"))
    for label, text in rows:
        yield printable(f"{label + ':':<10}{redact(text)}")
