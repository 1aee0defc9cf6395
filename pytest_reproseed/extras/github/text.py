"""Read a run's folder, and word its report as an issue."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from pydantic import ValidationError

from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.markdown import IssueTally, block, code, heading, plain, prose
from pytest_reproseed.report.folder import REPORT, our_files
from pytest_reproseed.report.model import AnomalyRecord, Report, StepRecord
from pytest_reproseed.report.summary import plain_selector
from pytest_reproseed.scrub.redaction import redact

# GitHub takes 65,536 characters. The rest is room for what maintainers add.
_MOST = 56_000
_ARTIFACTS = {
    "report.html": "the result, a timeline and every candidate",
    "report.json": "the same as data",
    "trace.zip": "for `playwright show-trace`",
    "failure.png": "the page at the failure",
    "network.har": "the requests",
    "minimized.scenario.json": "the kept steps as a scenario",
}
# They say where a test failed, and a title has room only for how.
_NOT_IN_A_TITLE = ("statement", "locator", "origin")
_MOST_FILES = 20
NOT_SEEN_TO_PASS = (
    "The test fails as the original does, but it was not seen to pass, so it may still fail after the fix."
)


@dataclass(frozen=True)
class Sighting:
    """It stands for one run, whose report is redacted already."""

    report: Report
    when: datetime
    folder_name: str
    companions: tuple[str, ...] = ()
    """The runs of this bug with these ids are filed with it, and count as one with it."""

    @property
    def run_id(self) -> str:
        """It is the same for a run's folder wherever that is copied, and whenever it is filed."""
        report = self.report
        began = self.when.timestamp() if report.started_at else None
        return hashlib.sha256(ascii((report.node_id, began, report.elapsed_ms)).encode()).hexdigest()[:16]

    @property
    def run_ids(self) -> list[str]:
        return [self.run_id, *self.companions]

    @property
    def fingerprint(self) -> str | None:
        """It is None unless the run ended with a test for a bug that is still there."""
        digest = "" if self.report.passes_here else self.report.fingerprint or ""
        return digest if self.report.status.has_test and re.fullmatch("[0-9a-f]{64}", digest) else None

    def tally(self, filer: str = "") -> IssueTally:
        browser = self.report.environment and self.report.environment.browser
        browsers: list[str] = [name for name in ("chromium", "firefox", "webkit") if name == browser]
        return IssueTally(
            first=self.when, last=self.when, browsers=browsers, filer=filer, runs=self.run_ids[:100]
        )

    def title(self) -> str:
        report = self.report
        if not report.signature:
            return plain(f"{report.status.value}: {report.node_id}", 200)
        facts = [
            (name, value) for name, value in report.signature.facts.items() if name not in _NOT_IN_A_TITLE
        ]
        where = f" at {report.route[:60]}" if report.route else ""
        values = ", ".join(f"{name}: {value}" for name, value in facts)
        return plain(f"{report.signature.code}{where}{f' ({values})' if values else ''}", 200)

    def body(self, filer: str = "") -> str:
        if not self.fingerprint:
            report = self.report
            said = f"{code(report.node_id)} ended as `{report.status.value}`, so there is nothing to file."
            return f"{said}\n\n{block(report.message)}\n"
        rows = 400
        while True:
            text = "\n\n".join([heading(self.fingerprint, self.tally(filer)), *self._sections(rows)]) + "\n"
            # Some servers count in UTF-16.
            if len(text.encode("utf-16-le")) <= 2 * _MOST or rows == 1:
                return text
            rows = max(1, rows * 3 // 4)

    def news(self) -> str:
        """Return what a later run adds in its comment: a doubt, or the revisions that it has found."""
        facts = [*_doubt(self.report), *_revisions(self.report)]
        return "".join(f"\n- {label}: {text}" for label, text in facts)

    def _sections(self, rows: int) -> Iterator[str]:
        """Yield the parts of the body. `rows` bounds the length of each."""
        report = self.report
        yield "## Failure"
        if report.signature:
            yield block(report.signature.signature().spread_out(100), most=3000)
        yield "\n".join(f"- {label}: {text}" for label, text in _facts(report, rows // 20))
        yield "## Steps"
        yield _numbered(report, _kept(report), rows)
        yield from _shortest_steps(report, rows)
        yield "## Test"
        yield from _test(report, 100 * rows)
        replies = [anomaly for anomaly in report.anomalies if anomaly.kind == "http_error"]
        yield "## Error replies"
        yield from _anomalies(report, replies, rows // 20 + 1) if replies else ["None was recorded."]
        if errors := [anomaly for anomaly in report.anomalies if anomaly.kind != "http_error"]:
            yield "## Errors in the page"
            yield from _anomalies(report, errors, rows // 20 + 1)
        yield "## Environment"
        yield _environment(report)
        yield "## Artifacts"
        yield f"They are in the run's folder, {code(self.folder_name)}, and are not attached.{ci_run()}"
        names = list(dict.fromkeys([*report.artifacts, "report.json"]))[:20]
        yield "\n".join(
            f"- {code(name, 80)}: {_ARTIFACTS[name]}" if name in _ARTIFACTS else f"- {code(name, 80)}"
            for name in names
        )


def ci_run() -> str:
    """Return a sentence that links to the workflow run that we are in, if any."""
    server, name, run = (
        os.environ.get(f"GITHUB_{key}", "") for key in ("SERVER_URL", "REPOSITORY", "RUN_ID")
    )
    url = f"{server}/{name}/actions/runs/{run}"
    known = server and name and run and re.fullmatch(r"https?://[\w.:/-]{1,300}", url)
    return f" See the [workflow run]({url})." if known else ""


def _kept(report: Report) -> list[StepRecord]:
    return [step for step in report.steps if step.kept]


def _facts(report: Report, warnings: int) -> Iterator[tuple[str, str]]:
    yield from _doubt(report)
    yield "Found by", code(report.node_id)
    if report.route:
        yield "Page", code(report.route)
    if report.seam:
        yield "Acted on last", code(plain_selector(report.seam))
    yield "Claim", f"{len(_kept(report))} of {len(report.steps)} steps are left. {prose(report.message)}"
    if report.status is not Status.UNCONFIRMED:
        yield "Control", f"`{report.control.value}`. {report.control.meaning}"
    yield from _revisions(report)
    if rate := report.baseline_rate:
        only = " It was seen only under the fault that we added." if report.provoked_only else ""
        yield "Rate", f"The whole failed {Rate(rate.failures, rate.runs)} by itself.{only}"
    if report.finding:
        yield "Finding", f"`{report.finding.value}`. {prose(report.finding_in_words or '')}"
    for warning in report.warnings[:warnings]:
        yield "Warning", prose(warning)


def _doubt(report: Report) -> Iterator[tuple[str, str]]:
    if report.status is Status.UNCONFIRMED:
        yield "Status", f"`{report.status.value}`. {NOT_SEEN_TO_PASS}"


def _revisions(report: Report) -> Iterator[tuple[str, str]]:
    if report.good_revision:
        yield "Good revision", code(report.good_revision, 64)
    if report.first_bad_revision:
        subject = f", {code(report.first_bad_subject)}" if report.first_bad_subject else ""
        yield "First bad commit", code(report.first_bad_revision, 64) + subject
        if files := report.first_bad_files:
            more = f" and {len(files) - _MOST_FILES} more" if len(files) > _MOST_FILES else ""
            yield "It changed", ", ".join(code(name, 150) for name in files[:_MOST_FILES]) + more


def _shortest_steps(report: Report, rows: int) -> Iterator[str]:
    shortest = [step for step in report.steps if step.id in report.shortest_step_ids]
    if report.status is not Status.UNCONFIRMED or not shortest or shortest == _kept(report):
        return
    yield "## Shortest failing steps"
    yield (
        "These alone fail in the same way, so they are a lead for debugging. They may also fail without the bug, "
        "which is why the test keeps more."
    )
    yield _numbered(report, shortest, rows)


def _numbered(report: Report, steps: list[StepRecord], rows: int) -> str:
    texts = [f"{code(source)} (setup)" for source in report.setup] + [code(step.source) for step in steps]
    numbered = [f"{number}. {text}" for number, text in enumerate(texts, 1)]
    return "\n".join(numbered[:rows]) + _more(len(numbered) - rows)


def _test(report: Report, most: int) -> Iterator[str]:
    path = f", as {code(report.test_path)}" if report.test_path else ""
    if not report.test_source:
        yield f"It was written into the project{path}. Its text is not in this report."
        return
    cut = " It is too long to be shown in full." if len(report.test_source) > most else ""
    yield f"As shown, it needs pytest-reproseed, and belongs in the project{path}.{cut}"
    yield block(report.test_source, "python", most)


def _anomalies(report: Report, anomalies: list[AnomalyRecord], most: int) -> Iterator[str]:
    numbers = {step.id: number for number, step in enumerate(_kept(report), len(report.setup) + 1)}
    # A page that polls repeats one error, which would crowd out the others.
    distinct = list({(anomaly.message, anomaly.body): anomaly for anomaly in reversed(anomalies)}.values())[
        ::-1
    ]
    for anomaly in distinct[:most]:
        after = f", after step {numbers[anomaly.step_id]}" if anomaly.step_id in numbers else ""
        after += f" on {code(anomaly.selector)}" if anomaly.selector else ""
        if anomaly.kind == "http_error":
            yield f"The reply was {code(anomaly.message)}{after}."
            yield from [block(anomaly.body, most=600)] if anomaly.body else []
        else:
            yield f"A `{anomaly.kind}`{f' from {code(anomaly.source)}' if anomaly.source else ''}{after}:"
            yield block(anomaly.message, most=600)
    if more := _more(len(distinct) - most):
        yield more.strip()


def _more(count: int) -> str:
    return f"\n\n{count} more are in `report.json`." if count > 0 else ""


def _environment(report: Report) -> str:
    if not (used := report.environment):
        return "It was not recorded."
    rows = {
        "Browser": " ".join(filter(None, [used.browser, used.browser_version])),
        "Playwright": used.playwright,
        "pytest": used.pytest,
        "pytest-reproseed": used.reproseed,
        "Python": used.python,
        "Platform": used.platform,
    }
    return "\n".join(f"- {label}: {code(text, 100)}" for label, text in rows.items() if text)


def sighting_of(report: Report, folder: Path, otherwise: datetime) -> Sighting:
    """Make a sighting of a run. `otherwise` is the time, if the report gives none."""
    when = report.started_at or otherwise
    when = when.replace(microsecond=0, tzinfo=when.tzinfo or timezone.utc)
    # Again, since this process may know secrets that the run did not, such as the token.
    return Sighting(Report.model_validate(report.as_data()), when, redact(folder.resolve().name))


def read_run(given: Path) -> tuple[Report, Path, datetime]:
    """Return a run's report, its folder and when it was written, given the folder or a file of ours in it."""
    path = given if given.is_file() else given / REPORT
    try:
        if given.is_file() and given in our_files(given.parent):
            path = given.with_name(REPORT)
        written = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        if any(given.glob("*/report.json")):
            raise ReproseedError(
                f"{given} holds runs and is not one. Name one, or all with {given / '*'}."
            ) from None
        raise ReproseedError(
            f"{path}: no such file. Name a run's folder, which is under .reproseed/runs by default."
        ) from None
    except OSError as error:
        raise ReproseedError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ReproseedError(f"{path} is not JSON ({error}). Minimize again to write it anew.") from None
    version = data.get("formatVersion") if isinstance(data, dict) else None
    if isinstance(version, int) and version > 1:
        raise ReproseedError(f"{path} has format version {version}. Upgrade pytest-reproseed to read it.")
    try:
        return Report.model_validate(data), path.parent, written
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the whole"
        raise ReproseedError(f"{path} is not a report of ours ({where}: {first['msg']}).") from None
