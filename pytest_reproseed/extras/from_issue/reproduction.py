"""Ask for candidates until one holds, and write the best down as a report and a bundle."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_reproseed.extras.bundle.format import Kind, sha256
from pytest_reproseed.extras.bundle.snapshot import take_snapshot
from pytest_reproseed.extras.bundle.writing import Draft
from pytest_reproseed.extras.from_issue.bundled import (
    PATCH,
    REPORT,
    TEST,
    AttemptRecord,
    CandidateRecord,
    CandidateReport,
    CommitRecord,
    IssueRecord,
    RejectionRecord,
    RunRecord,
    facts,
    pack,
)
from pytest_reproseed.extras.from_issue.candidate import Claim, Reason, Rejected
from pytest_reproseed.extras.from_issue.commit_tree import CommitTree, Mode, place_for_test
from pytest_reproseed.extras.from_issue.generators import Generator, GivenFile
from pytest_reproseed.extras.from_issue.judging import CandidateAttempt, JudgedRun, Ladder
from pytest_reproseed.extras.from_issue.request import LinkedIssue, after, first_request
from pytest_reproseed.extras.from_issue.runner import CommitRunner
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox.model import Limits
from pytest_reproseed.scrub.redaction import redact, redact_code, redact_known

# No other test would fare better.
_FINAL = (Reason.GENERATOR_FAILED, Reason.INSTALL_FAILED)
_LIMITATIONS = [
    "The claim is about this test at these commits. Whether the test captures the issue is for a person to judge.",
    "The result is read from inside the test's process, where hostile code could forge it.",
]


@dataclass(frozen=True)
class Pinned:
    revision: str
    tree: CommitTree


@dataclass
class Reproduction:
    issue: LinkedIssue | None
    base: Pinned
    fixed: Pinned | None
    generator: Generator
    runs: int
    most_attempts: int
    limits: Limits
    install: bool
    say: Callable[[str], None]
    notes: list[str] = field(default_factory=list)

    def attempt(self) -> tuple[CandidateReport, Draft]:
        trees = [pinned.tree for pinned in (self.base, self.fixed) if pinned]
        path = place_for_test(self.issue.number if self.issue else None, trees)
        with Ladder.on(trees, path, self.runs, self.limits, self.install, self.say) as ladder:
            attempts = self._attempts(ladder)
        best = max(
            reversed(attempts), key=lambda attempt: (attempt.claim.rung, attempt.candidate is not None)
        )
        self.notes += ladder.warnings
        if any(entry.mode is Mode.SUBMODULE for entry in self.base.tree.entries.values()):
            self.notes.append("Submodules are not fetched, so their files were missing in the runs.")
        if best.claim.reproduces and not best.runs[0].run.seen.called:
            self.notes.append("The test reads values of the project, but calls no Python function of it.")
        files = {TEST: best.candidate.content, PATCH: best.candidate.patch(path)} if best.candidate else {}
        report = self._report(ladder, best, attempts, files)
        return report, self._draft(report, best, files)

    def _attempts(self, ladder: Ladder) -> list[CandidateAttempt]:
        given = isinstance(self.generator, GivenFile)
        request = {} if given else first_request(self.issue, self.base.tree, ladder.path)
        attempts: list[CandidateAttempt] = []
        for number in range(1, self.most_attempts + 1):
            if not given:
                # Before anything is paid for: without its dependencies no test can be judged.
                if problem := ladder.base.prepare():
                    return [CandidateAttempt(None, rejection=Rejected(Reason.INSTALL_FAILED, problem))]
                self.say(f"Asking for a test (attempt {number} of {self.most_attempts})")
            try:
                candidate = self.generator.propose(after(request, attempts))
                if any(redact_known(text) != text for text in (candidate.content, candidate.symptom)):
                    raise Rejected(Reason.POLICY_VIOLATION, "The test has one of your credentials in it.")
                attempts.append(ladder.climb(candidate))
            except Rejected as rejection:
                attempts.append(CandidateAttempt(None, rejection=rejection))
            why = attempts[-1].rejection
            if not why or why.reason in _FINAL or (ladder.fixed and ladder.fixed.installation.problem):
                break
            if number < self.most_attempts:
                self.say(f"{why.reason.value}: {why.detail}")
        return attempts

    def _report(
        self, ladder: Ladder, best: CandidateAttempt, attempts: list[CandidateAttempt], files: dict[str, str]
    ) -> CandidateReport:
        issue, candidate = self.issue, best.candidate
        unproven = [] if best.claim is Claim.DIFFERENTIAL else ["The test was not shown to pass on a fix."]
        return CandidateReport(
            format_version=1,
            claim=best.claim,
            rejection=_rejection(best),
            issue=IssueRecord(
                url=issue.url,
                number=issue.number,
                title=_clean(issue.title) if issue.title else None,
                body_sha256=None if issue.body is None else sha256(issue.body),
            )
            if issue
            else None,
            base=_commit(self.base, ladder.base),
            fixed=_commit(self.fixed, ladder.fixed) if self.fixed and ladder.fixed else None,
            generator=self.generator.name,
            candidate=CandidateRecord(
                path=ladder.path,
                sha256=sha256(candidate.content),
                expected_symptom=candidate.symptom,
                rationale=_clean(candidate.rationale)[:4000],
            )
            if candidate
            else None,
            failure=best.failure.text if best.failure else None,
            fingerprint=best.failure.fingerprint if best.failure else None,
            required_runs=self.runs,
            runs=[_run(judged) for judged in best.runs],
            attempts=[
                AttemptRecord(claim=attempt.claim, rejection=_rejection(attempt)) for attempt in attempts
            ],
            dependencies="installed" if self.install else "not-installed",
            sandbox=best.runs[0].run.execution.boundary.to_json() if best.runs else None,
            artifacts={name: sha256(text) for name, text in files.items()},
            notes=[_clean(note) for note in self.notes],
            limitations=_LIMITATIONS + unproven,
        )

    def _draft(self, report: CandidateReport, best: CandidateAttempt, files: dict[str, str]) -> Draft:
        with Scratch() as nowhere:
            environment = take_snapshot(nowhere, nowhere).model_copy(update={"git": None})
        title = report.issue.url if report.issue else f"commit {report.base.commit}"
        draft = Draft(Kind.CANDIDATE, title, environment)
        pack(draft, self.base.tree, self.fixed.tree if self.fixed else None)
        for name, text in files.items():
            draft.add(name, text)
        draft.add_json(REPORT, report.as_data())
        draft.facts = facts(report)
        draft.manifest.notes = list(report.notes)
        draft.manifest.obstacle = report.shortfall()
        if best.candidate:
            draft.sections["Test"] = best.candidate.content
            # It is not refused: the test of a parser of tokens needs one.
            if redact_code(best.candidate.content) != best.candidate.content:
                draft.manifest.security_exceptions.append(
                    f"{TEST} has what looks like a secret, as it was run."
                )
        if best.runs:
            first = best.runs[0].run.execution
            draft.add_output(first.stdout, first.stderr)
            draft.sections["Sandbox"] = "\n".join(first.boundary.lines())
        draft.sections["Limitations"] = "\n".join(report.limitations)
        return draft


def default_place(issue: LinkedIssue | None, base: CommitTree) -> Path:
    """Choose a new folder each time, since a test that a model wrote cannot be had again."""
    stem = f"{f'issue-{issue.number}' if issue else 'commit'}-{base.commit[:7]}"
    place, number = Path(".reproseed/issues", stem), 1
    while place.exists():
        number += 1
        place = place.with_name(f"{stem}-{number}")
    return place


def _commit(pinned: Pinned, runner: CommitRunner) -> CommitRecord:
    tree = pinned.tree
    return CommitRecord(
        revision=pinned.revision, commit=tree.commit, tree=tree.id, installed=runner.installation.to_json()
    )


def _rejection(attempt: CandidateAttempt) -> RejectionRecord | None:
    why = attempt.rejection
    return RejectionRecord(reason=why.reason, detail=_clean(why.detail)) if why else None


def _run(judged: JudgedRun) -> RunRecord:
    execution = judged.run.execution
    return RunRecord(
        commit=judged.commit,
        outcome=judged.outcome,
        ending=execution.ending.value,
        exit_code=execution.exit_code,
        fingerprint=judged.failure.fingerprint if judged.failure else None,
        elapsed_ms=round(execution.seconds * 1000),
        output=_clean(execution.stdout + execution.stderr)[-4000:],
    )


def _clean(text: str) -> str:
    return str(redact(text)).encode(errors="backslashreplace").decode()
