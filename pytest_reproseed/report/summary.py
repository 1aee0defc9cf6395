"""Put a report into words, for the terminal and for the page."""

import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import ceil

from pytest_reproseed.engine.ledger import Budget, Limit
from pytest_reproseed.engine.outcome import Signature
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Status, Why
from pytest_reproseed.report.folder import REPAIR
from pytest_reproseed.report.model import (
    AnomalyRecord,
    BudgetRecord,
    RepairRecord,
    Report,
    SignatureRecord,
    StepRecord,
)
from pytest_reproseed.scrub.redaction import MASK, redact

_WHYS = {
    Why.NEEDED: "the bug needs it",
    Why.BREAKS: "{} breaks without it",
    Why.DEPENDENCY: "{} depends on it",
    Why.CONTROL: "the control needs it",
    Why.PINNED: "pinned",
    Why.STEADIES: "the failure is unreliable without it",
    Why.COUNTED: "the loop needs so many rounds",
    Why.CAUTION: "a correct app may need it",
}
_MODES = ("--", "--reproseed-minimize", "--reproseed-resume", "--reproseed-repair")
_LABEL = 10
_MOST_FILES = 10
_MOST_ROUNDS = 8
_MOST_ANOMALIES = 3
_SIGNATURE_WIDTH = 120
_LOOP_WIDTH = 80
_ROUND = re.compile(r"(\d+)\[\d+\]")


def summary(report: Report, paths: dict[str, str], width: int, flags: Sequence[str] = ()) -> Iterator[str]:
    """Yield the lines of the terminal's summary.

    `paths` are the files to point to, by label. A command that goes on from this run repeats its `flags`.
    """

    def entry(label: str, text: str) -> Iterator[str]:
        # Further lines are another program's output, which wrapping would spoil.
        first, *rest = text.splitlines() or [""]
        room = max(40, width - _LABEL)
        lines = textwrap.wrap(first, room, break_long_words=False, break_on_hyphens=False) + rest
        for number, line in enumerate(lines):
            yield f"{'' if number else label + ':':<{_LABEL}}{printable(line)}"

    def verbatim(label: str, text: str) -> str:
        """It is never wrapped, so that it can be pasted."""
        return f"{label + ':':<{_LABEL}}{printable(text)}"

    yield from entry("Status", report.status.value)
    if not report.status.verified:
        yield from entry("Why", report.message)
    if report.finding:
        yield from entry("Finding", f"{report.finding.value}. {report.finding_in_words}")
    if repair := report.repair:
        yield from entry("Repair", repair_in_words(repair))
        yield from map(printable, repair.diff.splitlines())
    if report.diff:
        yield from entry("Diff", "the test, with its deleted lines marked")
        yield from map(printable, report.diff.splitlines())
    if report.status.has_test:
        yield from entry("Control", f"{report.control.value}. {report.control.meaning}")
    if report.good_revision:
        yield from entry("Good", report.good_revision[:12])
    if report.first_bad_revision:
        yield from entry("Culprit", first_bad_in_words(report))
    if "Test" in paths:
        yield verbatim("Test", paths["Test"])
    if command := next_command(report, paths.get("Test"), flags):
        yield verbatim("Next", command)
    yield ""
    if report.status.verified:
        yield from entry("Claim", report.message)
    if report.signature:
        yield from entry("Failure", plain_signature(report.signature).spread_out(_SIGNATURE_WIDTH))
    if rate := report.baseline_rate:
        only = " The failure was seen only under the fault that we added." if report.provoked_only else ""
        yield from entry("Rate", f"By itself, the whole test failed {Rate(rate.failures, rate.runs)}.{only}")
    kept = kept_steps(report)
    removed = [step for step in report.steps if not step.kept]
    if report.status.has_test or removed:
        so_far = "" if report.status.has_test else " so far"
        yield from entry("Kept", f"{len(kept)} of {len(report.steps)} steps{so_far}")
        yield from _table(kept, width)
        # A run that ended early may have dropped them on a guess.
        known = " (it fails the same way without them)" if report.status.has_test else ""
        names = (step.id for step in _with_rounds_joined(removed))
        yield from entry("Removed", f"{', '.join(names)}{known}" if removed else "nothing")
    if lead := shortest_steps(report):
        yield from entry(
            "Shortest",
            f"These {len(lead)} steps fail the same way. They are a lead for debugging, and may fail on a correct app too.",
        )
        yield from _table([step.model_copy(update={"why": None}) for step in lead], width)
    for anomaly in report.anomalies[:_MOST_ANOMALIES]:
        yield from entry("Anomaly", _anomaly(anomaly))
    if (more := len(report.anomalies) - _MOST_ANOMALIES) > 0:
        yield from entry("Anomaly", f"{more} more are in the report.")
    for label, texts in (("Note", report.notes), ("Warning", report.warnings)):
        for text in texts:
            yield from entry(label, text)
    if report.blocked_origins:
        yield from entry("Blocked", f"{', '.join(report.blocked_origins)} (see reproseed_allow)")
    if (counts := report.counts).replay_executions:
        yield from entry(
            "Replays",
            f"{counts.replay_executions} in {report.elapsed_ms / 1000:.1f} s: baseline {counts.baseline_replays}, "
            f"search {counts.search_replays}, verify {counts.verify_replays}, other {counts.other_replays}",
        )
    yield from (verbatim(label, path) for label, path in paths.items() if label != "Test")


def flags_to_repeat(options: Sequence[str]) -> list[str]:
    """Return the user's options as a later command repeats them, without secrets and without our modes."""
    # The redactor must see an option together with its value.
    given = shlex.split(redact(shlex.join(options)))
    # It takes a space for the end of a secret, so nothing after a mask is shown.
    return ["".join(flag.partition(MASK)[:2]) for flag in given if flag not in _MODES]


def next_command(report: Report, test_path: str | None, flags: Sequence[str] = ()) -> str | None:
    if report.order_command:
        return report.order_command
    if command := repair_command(report, flags) or resume_command(report, flags):
        return command
    if report.repair and report.repair.applied:
        return shlex.join(["pytest", report.node_id])
    return shlex.join(["pytest", test_path]) if test_path else None


def repair_command(report: Report, flags: Sequence[str] = ()) -> str | None:
    can_apply = report.repair and not report.repair.applied and REPAIR in report.artifacts
    return shlex.join(["pytest", report.node_id, *flags, "--reproseed-repair"]) if can_apply else None


def resume_command(report: Report, flags: Sequence[str] = ()) -> str | None:
    if report.status not in (Status.BUDGET_EXHAUSTED, Status.INTERRUPTED):
        return None
    raised = [_raised(report.budget, len(report.input_step_ids))] if report.budget else []
    return shlex.join(
        ["pytest", report.node_id, *flags, "--reproseed-minimize", "--reproseed-resume", *raised]
    )


def _raised(budget: BudgetRecord, steps: int) -> str:
    """Return the flag that doubles the limit. Twice a tiny limit would not do, so the default is the least."""
    usual = Budget().for_steps(steps)
    least = usual.max_replays if budget.limit is Limit.REPLAYS else usual.max_seconds
    return f"--reproseed-max-{budget.limit.value}={ceil(max(2 * budget.value, least))}"


def table_of(reports: Sequence[Report]) -> Iterator[str]:
    """Yield a row for each run, under a heading."""
    rows = [("Test", "Status", "Steps", "Finding", "Time")]
    for report in reports:
        steps = (
            f"{len(report.input_step_ids)} to {len(report.kept_step_ids)}" if report.status.has_test else "-"
        )
        finding = report.finding.value if report.finding else "-"
        rows.append(
            (report.node_id, report.status.value, steps, finding, f"{report.elapsed_ms / 1000:.0f} s")
        )
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    for row in zip(*padded, strict=True):
        yield printable("  ".join(row).rstrip())


def repair_in_words(repair: RepairRecord) -> str:
    proof = f"With this edit the original test passed {repair.runs} of {repair.runs} under the fault, and without it."
    return proof + f" It was applied to {repair.path}." * repair.applied


def shortest_steps(report: Report) -> list[StepRecord]:
    """Return the shortest failing steps, if the test has more than those."""
    differs = report.status is Status.UNCONFIRMED and report.shortest_step_ids != report.kept_step_ids
    return steps_among(report, report.shortest_step_ids) if differs else []


def kept_steps(report: Report) -> list[StepRecord]:
    return steps_among(report, {step.id for step in report.steps if step.kept})


def steps_among(report: Report, ids: Collection[str]) -> list[StepRecord]:
    """Return those steps. A loop shows only the items of the rounds that are among them."""
    chosen = set(ids)
    rounds: dict[str | None, list[StepRecord]] = {}
    for step in report.steps:
        rounds.setdefault(loop_of(step.id), []).append(step)
    return [_cut(step, rounds.get(step.id, []), chosen) for step in report.steps if step.id in chosen]


def loop_of(step_id: str) -> str | None:
    """Return the id of the loop, if that step is a round of one, as `10[0]` is."""
    return found[1] if (found := _ROUND.fullmatch(step_id)) else None


def _cut(loop: StepRecord, rounds: list[StepRecord], chosen: set[str]) -> StepRecord:
    left = [step.source.partition(" = ") for step in rounds if step.id in chosen]
    if not left or len(left) == len(rounds):
        return loop
    name = left[0][0]
    source = f"for {name} in [{', '.join(item for _, _, item in left)}]:"
    if len(source) > _LOOP_WIDTH:
        source = f"for {name} in [...]:  # {len(left)} of {len(rounds)} rounds"
    return loop.model_copy(update={"source": source})


def first_bad_in_words(report: Report) -> str:
    files = report.first_bad_files
    more = f" and {len(files) - _MOST_FILES} more" if len(files) > _MOST_FILES else ""
    return f"{str(report.first_bad_revision)[:12]} {report.first_bad_subject} ({', '.join(files[:_MOST_FILES])}{more})"


def _anomaly(anomaly: AnomalyRecord) -> str:
    places = [
        f"after step {anomaly.step_id}" if anomaly.step_id else "before the first step",
        anomaly.selector,
        anomaly.source and f"at {anomaly.source}",
    ]
    message = anomaly.message.strip().partition("\n")[0][:200]
    return f"{anomaly.kind}: {message} ({', '.join(filter(None, places))})"


def plain_selector(selector: str) -> str:
    """Playwright spells `get_by_role` and its kin with a prefix that means nothing to a reader."""
    return re.sub(r"(^| >> )internal:", r"\1", selector)


def plain_signature(record: SignatureRecord) -> Signature:
    """Return the signature as it is shown. The record keeps the selector as Playwright spells it."""
    signature = record.signature()
    facts = (
        (name, plain_selector(str(fact)) if name == "locator" else fact) for name, fact in signature.facts
    )
    return replace(signature, facts=tuple(facts))


def why_in_words(step: StepRecord) -> str:
    why = _WHYS[step.why].format(step.because_of or "a later step") if step.why else ""
    return f"{why}: {step.pinned_as}" if why and step.pinned_as else why


def sharing(reports: Iterable[Report]) -> list[list[Report]]:
    """Return the groups of two or more runs whose failures have one fingerprint."""
    groups: dict[str, list[Report]] = {}
    for report in reports:
        if report.fingerprint:
            groups.setdefault(report.fingerprint, []).append(report)
    return [group for group in groups.values() if len(group) > 1]


def groups_summary(reports: Sequence[Report]) -> Iterator[str]:
    """Yield nothing unless some runs share a fingerprint. Each group begins with its shortest verified result."""
    if not (groups := sharing(reports)):
        return
    fingerprints = [report.fingerprint for report in reports if report.fingerprint]
    yield f"{len(fingerprints)} failures, {len(set(fingerprints))} distinct"
    for group in groups:
        first = group[0]
        failure = textwrap.shorten(str(plain_signature(first.signature)), 200) if first.signature else ""
        yield printable(f"{len(group)} share the fingerprint {str(first.fingerprint)[:12]}: {failure}")
        for run in sorted(group, key=lambda run: (not run.status.verified, len(run.kept_step_ids))):
            kept = f"{len(run.kept_step_ids)} of {len(run.steps)} steps"
            yield printable(f"  {run.node_id}  ({kept if run.status.verified else run.status.value})")


def _with_rounds_joined(steps: list[StepRecord]) -> Iterator[StepRecord]:
    for loop, group in groupby(steps, lambda step: loop_of(step.id)):
        first, *rest = group
        if loop and len(rest) >= _MOST_ROUNDS:
            why = Counter(step.why for step in rest).most_common(1)[0][0]
            yield first.model_copy(update={"id": f"{loop}[{len(rest) + 1} rounds]", "source": "", "why": why})
        else:
            yield from (first, *rest)


def _table(steps: list[StepRecord], width: int) -> Iterator[str]:
    steps = list(_with_rounds_joined(steps))
    whys = [why_in_words(step) for step in steps]
    id_width = max((len(step.id) for step in steps), default=0)
    longest = max((len(step.source) for step in steps), default=0)
    room = min(longest, max(40, width - id_width - max(map(len, whys), default=0) - 7))
    for step, why in zip(steps, whys, strict=True):
        source = step.source if len(step.source) <= room else step.source[: room - 3] + "..."
        yield printable(f"  {step.id:<{id_width}}  {source:<{room}}  {why}".rstrip())


def printable(line: str) -> str:
    """Text from an app must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\t" else repr(char)[1:-1] for char in line)
