"""Runs in Markdown, for `GITHUB_STEP_SUMMARY`. Text that is not ours stands only in code blocks."""

import re
from collections.abc import Iterable, Sequence

from pytest_reproseed.report.model import Report
from pytest_reproseed.report.summary import groups_summary, printable, summary

# GitHub shows nothing of a step's summary that is larger.
MOST_BYTES = 1024 * 1024
_WIDTH = 110
_CUT = b"\nFurther runs are left out, for lack of room.\n"


def step_summary(
    runs: Sequence[tuple[Report, dict[str, str]]], room: int, flags: Sequence[str] = ()
) -> bytes:
    """Each report comes with its files, by label. The result has at most `room` bytes."""
    reports = [report for report, _ in runs]
    verified = sum(report.status.verified for report in reports)
    parts = [f"\n## reproseed: {verified} of {len(reports)} verified\n"]
    if groups := list(groups_summary(reports)):
        parts.append(_block(groups, "text"))
    for report, paths in runs:
        part = _block([printable(report.node_id), *summary(report, paths, _WIDTH, flags)], "text")
        if report.test_source:
            test = _block(report.test_source.splitlines(), "python")
            part += f"\n<details><summary>The test</summary>\n{test}\n</details>\n"
        parts.append(part)
    text = b""
    for part in parts:
        data = part.encode(errors="backslashreplace")
        if len(text) + len(data) + len(_CUT) > room:
            return text + _CUT if text else b""
        text += data
    return text


def _block(lines: Iterable[str], language: str) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n{fence}{language}\n{text}\n{fence}\n"
