"""`report.json` of a candidate's bundle. These models are also its published schema."""

from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_reproseed.extras.bundle.snapshot import Record
from pytest_reproseed.extras.from_issue.layout import TEST_PATH
from pytest_reproseed.extras.from_issue.model import FEWEST_RUNS, MOST_RUNS, Claim, Reason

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
