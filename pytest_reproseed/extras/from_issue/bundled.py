"""Define a candidate's bundle, with its report and two commits' files, and judge its test afresh.

The report's models are also its published schema. A report says what to expect, and never what to run.

Beside the base commit's files in snapshot/, the bundle has candidate.py, candidate.patch, report.json, every
file's git id in trees.json, and the files that differ at the fix in fixed/. A replay checks that the files
make up the recorded trees and that the patch adds exactly the test. It reproduces if the claim and the
fingerprint are the same. A bundle for which `from-issue` exited with 1 is not replayed.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, RootModel

from pytest_reproseed.extras.bundle.checks import Check, State, machine_checks
from pytest_reproseed.extras.bundle.format import SOURCE, Record, SourceFile, objection_to
from pytest_reproseed.extras.bundle.reading import Bundle, Damaged
from pytest_reproseed.extras.bundle.sanitizing import some
from pytest_reproseed.extras.bundle.source import BINARY_SECRET, LOOKS_SECRET, notice_secrets, without_secrets
from pytest_reproseed.extras.bundle.workspace import Replayed, ReplayOptions, Verdict
from pytest_reproseed.extras.bundle.writing import Draft
from pytest_reproseed.extras.from_issue.candidate import FEWEST_RUNS, MOST_RUNS, Candidate, Claim, Reason
from pytest_reproseed.extras.from_issue.commit_tree import (
    TEST_PATH,
    CommitTree,
    Mode,
    TreeEntry,
    object_id,
    tree_id,
)
from pytest_reproseed.extras.from_issue.judging import CandidateAttempt, Ladder
from pytest_reproseed.extras.from_issue.runner import OWN_VARIABLES
from pytest_reproseed.scrub.secret_names import is_secret_path

REPORT, TEST, PATCH = "report.json", "candidate.py", "candidate.patch"
ObjectId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class IssueRecord(Record):
    url: str
    number: int
    title: str | None
    body_sha256: str | None


class CommitRecord(Record):
    revision: str = Field(description="As it was asked for.")
    commit: ObjectId
    tree: ObjectId
    installed: list[dict[str, Any]] = Field(
        description="The commands that ran with the network. Never replayed."
    )


class CandidateRecord(Record):
    path: str = Field(pattern=TEST_PATH)
    sha256: str
    expected_symptom: str
    rationale: str


class RejectionRecord(Record):
    reason: Reason
    detail: str


class RunRecord(Record):
    commit: ObjectId
    outcome: Literal["failed", "passed", "rejected"]
    ending: str
    exit_code: int | None
    fingerprint: str | None
    elapsed_ms: int
    output: str = Field(description="Its end.")


class AttemptRecord(Record):
    claim: Claim
    rejection: RejectionRecord | None


class CandidateReport(Record):
    format_version: Literal[1]
    claim: Claim
    rejection: RejectionRecord | None = Field(
        description="Why the claim is not the highest that was asked for."
    )
    issue: IssueRecord | None
    base: CommitRecord
    fixed: CommitRecord | None
    generator: str
    candidate: CandidateRecord | None
    failure: str | None
    fingerprint: str | None
    required_runs: int = Field(ge=FEWEST_RUNS, le=MOST_RUNS)
    runs: list[RunRecord]
    attempts: list[AttemptRecord]
    dependencies: Literal["installed", "not-installed"]
    sandbox: dict[str, Any] | None = Field(description="The back end, and the limits that were enforced.")
    artifacts: dict[str, str] = Field(description="SHA-256 by name in the bundle.")
    notes: list[str]
    limitations: list[str]

    def shortfall(self) -> str | None:
        """Return why this is no reproduction, or None if the test showed all that was asked of it."""
        if not self.claim.reproduces:
            return f"Its claim is {self.claim.value}, so there is no failure to reproduce."
        if self.rejection:
            return "Its test does not pass at the fixed commit, so its failure was not shown to be the bug."
        return None


def json_schema() -> dict[str, Any]:
    return CandidateReport.model_json_schema()


def facts(report: CandidateReport) -> dict[str, str]:
    """Sum the report up in a few lines, by label."""

    def tally(commit: CommitRecord, outcome: str) -> str:
        outcomes: list[str] = [run.outcome for run in report.runs if run.commit == commit.commit]
        return commit.commit + (
            f", {outcome} {outcomes.count(outcome)} of {len(outcomes)}" if outcomes else ""
        )

    found = {
        "Claim": report.claim.value,
        "Reason": report.rejection and f"{report.rejection.reason.value}: {report.rejection.detail}",
        "Base": tally(report.base, "failed"),
        "Fixed": report.fixed and tally(report.fixed, "passed"),
        "Failure": report.failure,
        "Test": report.candidate and report.candidate.path,
    }
    return {label: text for label, text in found.items() if text}


TREES = "trees.json"
FIXED = "fixed/"
"""It holds only the files that differ from the base's."""


class _Listed(Record):
    mode: Mode
    id: ObjectId
    link: str | None = None
    exact: bool = True
    """It is false if the file was redacted or left out."""


class _Trees(RootModel[dict[ObjectId, dict[str, _Listed]]]):
    """The entries are listed by tree id, and then by path."""


def pack(draft: Draft, base: CommitTree, fixed: CommitTree | None) -> None:
    trees: dict[str, dict[str, _Listed]] = {}
    for tree in filter(None, (base, fixed)):
        notice_secrets({path: entry.content or b"" for path, entry in tree.entries.items()})
        listed = trees[tree.id] = {}
        for path, entry in tree.entries.items():
            if tree is not base and base.entries.get(path) == entry:
                listed[path] = trees[base.id][path]
                continue
            content, why = _storable(path, entry)
            listed[path] = _Listed(mode=entry.mode, id=entry.id, exact=content == entry.content)
            if content is None:
                draft.source.left_out.setdefault(ascii(path)[1:-1], why)
            elif entry.mode is Mode.LINK:
                listed[path].link = content.decode()
            elif tree is base:
                draft.source.files[path] = SourceFile(content, entry.mode is Mode.EXECUTABLE)
            else:
                draft.add(FIXED + path, content)
            if content not in (None, entry.content) and path not in draft.source.redacted:
                draft.source.redacted.append(path)
    data = {
        identity: {path: file.model_dump(mode="json", exclude_defaults=True) for path, file in listed.items()}
        for identity, listed in trees.items()
    }
    draft.add_json(TREES, data)


def _storable(path: str, entry: TreeEntry) -> tuple[bytes | None, str]:
    if entry.content is None:
        return None, "a submodule"
    if objection_to(path) or (entry.mode is Mode.LINK and not entry.content.isascii()):
        return None, "its name is not portable"
    if is_secret_path(path):
        return None, LOOKS_SECRET
    return without_secrets(entry.content, path), BINARY_SECRET


def _unpack(
    bundle: Bundle, record: CommitRecord, base: CommitTree | None = None
) -> tuple[CommitTree, list[str]]:
    """Return the tree, and the paths whose content is not the commit's. With `base`, it is the fixed one."""
    entries, inexact = {}, []
    for path, listed in bundle.record(TREES, _Trees).root.get(record.tree, {}).items():
        known = base.entries.get(path) if base else None
        if known and (known.mode, known.id) == (listed.mode, listed.id):
            entries[path] = known
            continue
        content = bundle.files.get((FIXED if base else SOURCE) + path)
        if listed.mode is Mode.LINK:
            content = None if listed.link is None else listed.link.encode(errors="replace")
        if listed.mode is Mode.SUBMODULE or objection_to(path):
            content = None
        entries[path] = TreeEntry(listed.mode, listed.id, content)
        if listed.mode is not Mode.SUBMODULE and (
            content is None or object_id("blob", content, listed.id) != listed.id
        ):
            if listed.exact:
                raise Damaged(
                    f"{bundle.path}: {path[:200]!a} is not the file of commit {record.commit[:12]}."
                )
            inexact.append(path)
    if any(len(path) > 1024 for path in entries) or tree_id(entries, record.tree) != record.tree:
        raise Damaged(f"{bundle.path}: its files do not make up the tree of commit {record.commit[:12]}.")
    return CommitTree(record.commit, record.tree, entries), inexact


def replay(bundle: Bundle, options: ReplayOptions) -> Replayed:
    options.reserve(OWN_VARIABLES)
    report = bundle.record(REPORT, CandidateReport)
    if report.shortfall() or not report.candidate:
        return Replayed(Verdict.ERROR, report.shortfall() or "It holds no test.")
    path = report.candidate.path
    candidate, trees, inexact = _contents(bundle, report, report.candidate)
    install = options.install and report.dependencies == "installed"
    with Ladder.on(
        trees, path, report.required_runs, options.limits, install, options.say, options.env
    ) as ladder:
        attempt = ladder.climb(candidate)
    verdict, reason = _compare(attempt, report)
    if any(installation.problem for installation in ladder.installations):
        verdict = Verdict.ERROR
    notes = ladder.warnings
    notes += [f"Left out or redacted, and so not as in the commit: {some(inexact)}"] if inexact else []
    on_base = [judged.run for judged in attempt.runs if judged.commit == trees[0].commit]
    details = {
        "claim": attempt.claim.value,
        "recordedClaim": report.claim.value,
        "fingerprint": attempt.failure.fingerprint if attempt.failure else None,
        "trees": [tree.id for tree in trees],
    }
    execution, changes = (on_base[-1].execution, on_base[-1].changes) if on_base else (None, None)
    return Replayed(verdict, reason, execution, changes, notes, details)


def checks(bundle: Bundle) -> Iterator[Check]:
    """Check all that can be known without running anything."""
    try:
        report = bundle.record(REPORT, CandidateReport)
        if report.candidate:
            _, trees, _ = _contents(bundle, report, report.candidate)
            detail = f"{PATCH} adds only {report.candidate.path} to the tree {trees[0].id}"
            yield Check("candidate", State.PASS, detail)
    except Damaged as damage:
        yield Check("candidate", State.FAIL, str(damage))
    yield from machine_checks(bundle.environment, ["python"])


def _contents(
    bundle: Bundle, report: CandidateReport, record: CandidateRecord
) -> tuple[Candidate, list[CommitTree], list[str]]:
    """Return the test, the trees to run it on, and the files that are not as they were committed."""
    path = record.path
    candidate = Candidate.of(bundle.text(TEST), record.expected_symptom)
    # The patch is what a maintainer will apply, and so it must be what is run.
    if bundle.read(PATCH) != candidate.patch(path).encode():
        raise Damaged(f"{bundle.path}: {PATCH} does something else than add {TEST}. Do not apply it.")
    base, inexact = _unpack(bundle, report.base)
    trees = [base]
    if report.fixed and report.claim is Claim.DIFFERENTIAL:
        fixed, more = _unpack(bundle, report.fixed, base)
        trees, inexact = [base, fixed], sorted({*inexact, *more})
    if any(path in tree.entries for tree in trees):
        raise Damaged(f"{bundle.path}: {PATCH} would replace {path}. Do not apply it.")
    return candidate, trees, inexact


def _compare(attempt: CandidateAttempt, report: CandidateReport) -> tuple[Verdict, str]:
    if attempt.claim is not report.claim or not attempt.failure:
        why = f" {attempt.rejection.reason.value}: {attempt.rejection.detail}" if attempt.rejection else ""
        return Verdict.NOT_REPRODUCED, f"It reaches {attempt.claim.value}, not {report.claim.value}.{why}"
    if attempt.failure.fingerprint != report.fingerprint:
        return (
            Verdict.NOT_REPRODUCED,
            f"It fails with {attempt.failure.text}, but was recorded with {report.failure}",
        )
    return Verdict.REPRODUCED, f"It reaches {attempt.claim.value} again, with {attempt.failure.text}"
