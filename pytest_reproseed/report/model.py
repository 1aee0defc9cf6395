"""These models define `report.json`, and are its published schema."""

import json
import platform
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import NoReplay, Pace, Phase
from pytest_reproseed.engine.ledger import Limit
from pytest_reproseed.engine.outcome import Fact, Signature
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Status, Why
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.comparison import as_read
from pytest_reproseed.scrub.redaction import redact


class _Record(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)


class Finding(str, Enum):
    ORDER_DEPENDENT = "order-dependent"
    APP_RACE = "app-race"
    ACTED_WHILE_PENDING = "acted-while-pending"
    IMPATIENT_TEST = "impatient-test"
    ERROR_REPLY = "error-reply"
    UNDECIDED = "undecided"


class RateRecord(_Record):
    """This says how often a failure came, with its exact 95% interval."""

    failures: int
    runs: int
    low: float
    high: float

    @classmethod
    def of(cls, rate: Rate | None) -> "RateRecord | None":
        if not rate:
            return None
        low, high = rate.interval()
        return cls(failures=rate.hits, runs=rate.runs, low=low, high=high)


class SignatureRecord(_Record):
    code: str
    facts: dict[str, Fact]

    @classmethod
    def of(cls, signature: object) -> "SignatureRecord | None":
        if not isinstance(signature, Signature):
            return None
        return cls(code=signature.code, facts=as_read(signature.facts))

    def signature(self) -> Signature:
        return Signature(self.code, tuple(self.facts.items()))


class StepRecord(_Record):
    id: str
    source: str
    kept: bool
    why: Why | None = Field(
        default=None, description="Why a kept step stays. Null unless the proof finished."
    )
    pinned_as: str | None = Field(default=None, description="Why we pinned it, if the user did not.")
    because_of: str | None = Field(
        default=None, description="The step that breaks without it or depends on it."
    )


class ReplayRecord(_Record):
    number: int
    phase: Phase
    pace: Pace = Pace.ALONE
    step_ids: list[str]
    outcome: Literal["passed", "failed", "broken", "error"]
    reproduced: bool
    signature: SignatureRecord | None
    at: str | None
    detail: str
    ms: int


class UnreplayedRecord(_Record):
    """This candidate was ruled out without any replay."""

    after: int = Field(description="The number of the replay before it.")
    phase: Phase
    step_ids: list[str]
    why: NoReplay


class StretchRecord(_Record):
    id: str
    began_ms: int
    ended_ms: int


class RequestRecord(_Record):
    """This is a request or a WebSocket message. A moment is null if the replay ended before it came."""

    method: str = Field(description="A message has WS-IN if it goes to the page, and otherwise WS-OUT.")
    target: str
    status: int | None = None
    fault: Literal["held", "held-request", "refused"] | None = None
    began_ms: int
    forwarded_ms: int | None = Field(default=None, description="When a held request went on to the app.")
    answered_ms: int | None = Field(default=None, description="When the app answered.")
    delivered_ms: int | None = Field(default=None, description="When the browser was given that answer.")
    ended_ms: int | None = None


class ActivityRecord(_Record):
    """The test went on while this timer or animation of the page was running."""

    kind: Literal["timer", "animation"]
    name: str
    began_ms: int
    ended_ms: int | None = Field(default=None, description="Null if the replay ended first.")
    slowed: bool = Field(default=False, description="A fault of ours made it take longer.")


class TimelineRecord(_Record):
    """This is one replay in real time, in milliseconds since it began."""

    outcome: Literal["failed", "passed"]
    phase: Phase
    step_ids: list[str]
    ms: int
    steps: list[StretchRecord]
    requests: list[RequestRecord]
    other_requests: int = Field(default=0, description="Those left out, such as images that came on time.")
    activities: list[ActivityRecord] = []
    patient: bool = Field(default=False, description="The page could come to rest between the steps.")


class BudgetRecord(_Record):
    """This limit ended the run."""

    limit: Limit
    value: float


class CountsRecord(_Record):
    replay_executions: int = 0
    baseline_replays: int = 0
    search_replays: int = 0
    verify_replays: int = 0
    other_replays: int = 0
    candidate_evaluations: int = 0
    cache_hits: int = 0
    export_runs: int = 0


class AnomalyRecord(_Record):
    """This went wrong in the page during the result's last replay."""

    kind: Literal["console.error", "pageerror", "http_error"]
    message: str
    step_id: str | None = Field(default=None, description="The step that it followed.")
    selector: str | None = Field(default=None, description="The selector acted on last before it.")
    page_url: str | None = None
    source: str | None = Field(default=None, description="The script's URL, line and column.")
    method: str | None = None
    url: str | None = None
    status: int | None = None
    body: str | None = Field(default=None, description="The start of an error reply.")
    ms: int = Field(default=0, description="Since that replay began.")


class RepairRecord(_Record):
    """This edit of the original test was seen to pass under the fault, and without it."""

    path: str = Field(description="The test's file, relative to pytest's rootdir.")
    diff: str
    runs: int = Field(description="So many runs under the fault passed, and none failed.")
    applied: bool = False


class EnvironmentRecord(_Record):
    browser: str | None = None
    browser_version: str | None = None
    playwright: str = ""
    pytest: str = ""
    reproseed: str = ""
    python: str = ""
    platform: str = ""


class CheckoutRecord(_Record):
    """The session began in this state of the project."""

    commit: str | None = None
    clean: bool | None = Field(default=None, description="No tracked file was changed. Null without git.")
    branches: list[str] | None = Field(
        default=None, description="The commit was known under these names. Null if nothing told."
    )
    default_branch: str | None = Field(default=None, description="The remote's, as the clone knew it.")
    doubt: str | None = Field(
        default=None, description="Why the files may not be that branch's on the server."
    )


class Report(_Record):
    """This describes one run of pytest-reproseed on one scenario or marked test."""

    format_version: Literal[1] = 1
    node_id: str
    status: Status
    message: str = Field(description="The claim if verified, and otherwise what stopped the run.")
    budget: BudgetRecord | None = Field(default=None, description="The limit that ran out, if one did.")
    input_step_ids: list[str] = []
    kept_step_ids: list[str] = Field(default=[], description="The best so far if the run ended early.")
    shortest_step_ids: list[str] = Field(
        default=[], description="The fewest steps that failed the same way. If unconfirmed, more are kept."
    )
    signature: SignatureRecord | None = None
    fingerprint: str | None = None
    route: str | None = Field(default=None, description="The page's path at the failure.")
    seam: str | None = Field(default=None, description="The selector acted on last.")
    control: ControlKind = ControlKind.NONE
    good_revision: str | None = Field(default=None, description="The commit on which the kept steps passed.")
    first_bad_revision: str | None = Field(default=None, description="The first commit at which they fail.")
    first_bad_subject: str | None = None
    first_bad_files: list[str] = Field(default=[], description="The files that that commit changed.")
    passes_here: bool = Field(
        default=False, description="The bug is fixed here, and was minimized in another version."
    )
    polluted_by: list[str] = Field(
        default=[], description="The node ids of the tests, or imported modules, after which it fails."
    )
    order_command: str | None = Field(default=None, description="The pytest command that shows that.")
    provoked_only: bool = False
    finding: Finding | None = None
    finding_in_words: str | None = None
    repair: RepairRecord | None = None
    baseline_rate: RateRecord | None = Field(default=None, description="Of the whole, with no fault of ours.")
    result_rate: RateRecord | None = Field(default=None, description="Of the kept steps, if verified-flaky.")
    counts: CountsRecord = Field(default_factory=CountsRecord)
    started_at: datetime | None = None
    elapsed_ms: int = 0
    environment: EnvironmentRecord | None = None
    checkout: CheckoutRecord | None = None
    test_path: str | None = Field(default=None, description="Relative to pytest's rootdir.")
    test_source: str | None = Field(default=None, description="The emitted test, without its support code.")
    artifacts: list[str] = Field(default=[], description="Names of files in the run's folder.")
    anomalies: list[AnomalyRecord] = []
    notes: list[str] = Field(default=[], description="How the run was made, and what it saw on the way.")
    warnings: list[str] = []
    blocked_origins: list[str] = []
    diff: str | None = Field(default=None, description="A marked test's body, with the deleted lines marked.")
    setup: list[str] = Field(default=[], description="A scenario's `setup`, which runs before the steps.")
    steps: list[StepRecord] = []
    replays: list[ReplayRecord] = []
    unreplayed: list[UnreplayedRecord] = []
    timelines: list[TimelineRecord] = Field(default=[], description="A failing replay, then a passing one.")

    @property
    def was_seen_to_pass(self) -> bool:
        return self.status.verified and self.control is not ControlKind.CRASH

    def as_data(self) -> dict[str, Any]:
        data: dict[str, Any] = redact(self.model_dump(mode="json", by_alias=True))
        return data

    def redacted(self) -> "Report":
        return Report.model_validate(self.as_data())

    def write(self, folder: Path) -> None:
        write_atomically(folder / "report.json", json.dumps(self.as_data(), indent=1) + "\n")


@dataclass(frozen=True)
class Finished:
    """All the files of this run are written."""

    report: Report
    paths: dict[str, Path]
    """These are the files to point the user to, by label."""
    folder: Path


def environment_of(browser: str | None, browser_version: str | None) -> EnvironmentRecord:
    return EnvironmentRecord(
        browser=browser,
        browser_version=browser_version,
        playwright=_version("playwright"),
        pytest=_version("pytest"),
        reproseed=_version("pytest-reproseed"),
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
    )


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""
