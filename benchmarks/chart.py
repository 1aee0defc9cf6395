"""The races against the peers as an SVG bar chart."""

from collections.abc import Sequence
from html import escape

from benchmarks.results import OURS, Row

TITLE = "Seconds for the whole command. Each workload has its own scale."
WIDTH, MARGIN, LEFT, LONGEST, LINE = 760, 16, 150, 340, 24
# It has its own background, since a page's theme need not be the one that the browser prefers.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
.paper { fill: #ffffff } .ours { fill: #0969da } .peer { fill: #8c959f } .stopped { fill-opacity: 0.5 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .paper { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #768390 }
}
"""


def chart(rows: Sequence[Row]) -> str:
    y = MARGIN + 12
    shapes = [_text(MARGIN, y, TITLE)]
    for row in (row for row in rows if row.charted):
        y += LINE + 12
        shapes.append(_text(MARGIN, y, row.title, "title"))
        longest = max(run.seconds for run in row.runs)
        for run in row.runs:
            y += LINE
            length = max(1, round(LONGEST * run.seconds / longest))
            kind = "ours" if run.name == OURS else "peer stopped" if run.stopped else "peer"
            label = f"{'stopped at ' if run.stopped else ''}{run.seconds:.1f} s"
            if run.name != OURS:
                label += f" ({row.ratio_in_words(run)})"
            shapes += [
                _text(MARGIN, y, run.name),
                f'<rect class="{kind}" x="{LEFT}" y="{y - 13}" width="{length}" height="17" rx="2"/>',
                _text(LEFT + length + 8, y, label),
            ]
    size = f'width="{WIDTH}" height="{y + MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} viewBox="0 0 {WIDTH} {y + MARGIN}">',
            f"<title>{TITLE}</title>",
            f"<style>{STYLE}</style>",
            f'<rect class="paper" {size} rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, words: str, kind: str = "label") -> str:
    return f'<text class="{kind}" x="{x}" y="{y}">{escape(words)}</text>'
