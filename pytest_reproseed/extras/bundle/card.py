"""EVIDENCE_CARD.md: a bundle for someone who has not installed anything."""

from collections.abc import Mapping

from pytest_reproseed.extras.bundle.format import ONLY_DAMAGE, Kind, Manifest, SourceIndex
from pytest_reproseed.extras.bundle.snapshot import Snapshot
from pytest_reproseed.extras.bundle.text import printable
from pytest_reproseed.extras.github.markdown import block, code

_KINDS = {
    Kind.COMMAND: "a captured command",
    Kind.RUN: "a failing browser test",
    Kind.CANDIDATE: "a failing test for an issue",
    Kind.AGENT_RUN: "a recorded agent run",
}
_MOST_NAMES = 50


def card(
    manifest: Manifest,
    facts: Mapping[str, str],
    sections: Mapping[str, str],
    environment: Snapshot,
    source: SourceIndex,
) -> str:
    facts = {"Subject": manifest.title, **facts, "Made": f"{manifest.created_at} by {manifest.created_by}"}
    changes = [f"left out: {name} ({why})" for name, why in source.left_out.items()]
    changes += [f"redacted: {name}" for name in source.redacted]
    if len(changes) > _MOST_NAMES:
        changes[_MOST_NAMES:] = ["and more: see snapshot.json"]
    size = sum(entry.size for entry in source.files.values())
    blocks = {
        "Why it cannot be replayed": manifest.obstacle or "",
        **sections,
        "Notes": "\n".join(manifest.notes),
        "Environment": "\n".join(environment.lines()),
        "Source": "\n".join([f"{len(source.files)} files, {size:,} bytes, in snapshot/", *changes]),
        "Not redacted": "\n".join(manifest.security_exceptions),
    }
    parts = [
        f"# Evidence card: {_KINDS[manifest.kind]}",
        "\n".join(f"- **{label}:** {code(printable(text), 2000)}" for label, text in facts.items()),
        *(
            f"## {heading}\n\n{block(text.rstrip(), most=50_000)}"
            for heading, text in blocks.items()
            if text.strip()
        ),
        "## Check it",
        "With pytest-reproseed installed, and this bundle's path for BUNDLE:",
        block("reproseed verify BUNDLE\nreproseed replay BUNDLE"),
        "`replay` runs a copy in a sandbox. Do not run the files in `snapshot/` yourself unless you trust their author.",
        f"{ONLY_DAMAGE} This card is its author's account, and only a replay is evidence.",
    ]
    return "\n\n".join(parts) + "\n"
