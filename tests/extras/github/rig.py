"""Reports to file, and a Markdown parser that is not ours to read them with."""

import json
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

from markdown_it import MarkdownIt

from pytest_reproseed.extras.github.text import sighting_of
from pytest_reproseed.report.model import Report
from tests.extras.github.fake import TIP
from tests.project import ROOT

SAMPLE = ROOT / "tests" / "samples" / "v1"
DATA = json.loads((SAMPLE / "report.json").read_text())
FINGERPRINT = DATA["fingerprint"]
ON_MAIN = {"commit": TIP, "clean": True, "branches": ["main"]}
_RUNS = count()


def sighting(day=1, **changes):
    """Each is another run, unless `elapsedMs` is given."""
    when = datetime(2026, 3, day, 12, tzinfo=timezone.utc)
    changes = {"startedAt": when, "elapsedMs": next(_RUNS), "checkout": ON_MAIN, **changes}
    return sighting_of(Report.model_validate(DATA | changes), Path("runs", "save"), when)


def parts(markdown, *kinds):
    """The text of each block or inline element of those kinds."""
    blocks = MarkdownIt().enable("table").parse(markdown)
    every = [token for block in blocks for token in [block, *(block.children or ())]]
    return [token.content for token in every if token.type in kinds]


def headings(markdown):
    blocks = MarkdownIt().parse(markdown)
    return [blocks[place + 1].content for place, token in enumerate(blocks) if token.type == "heading_open"]
