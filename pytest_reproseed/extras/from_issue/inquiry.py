"""One use of `from-issue`: ask for candidates until one holds, and write down the best."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from pytest_reproseed.extras.bundle.draft import Draft
from pytest_reproseed.extras.bundle.format import Kind
from pytest_reproseed.extras.bundle.snapshot import take_snapshot
from pytest_reproseed.extras.from_issue.bench import Bench
from pytest_reproseed.extras.from_issue.generators import Generator, GivenFile
from pytest_reproseed.extras.from_issue.issue import Issue
from pytest_reproseed.extras.from_issue.ladder import Attempt, Ladder, Trial
from pytest_reproseed.extras.from_issue.layout import place_for_test
from pytest_reproseed.extras.from_issue.model import Claim, Reason, Rejected
from pytest_reproseed.extras.from_issue.packing import pack
from pytest_reproseed.extras.from_issue.report import (
    AttemptRecord,
    CandidateRecord,
    CandidateReport,
    CommitRecord,
    IssueRecord,
    RejectionRecord,
    RunRecord,
)
from pytest_reproseed.extras.from_issue.request import after, first_request
from pytest_reproseed.extras.from_issue.tree import Mode, Tree
from pytest_reproseed.extras.sandbox.model import Limits
from pytest_reproseed.extras.sandbox.scratch import Scratch
from pytest_reproseed.scrub.redaction import redact, redact_code, redact_known

REPORT, TEST, PATCH = "report.json", "candidate.py", "candidate.patch"
# No other test would fare better.
_FINAL = (Reason.GENERATOR_FAILED, Reason.INSTALL_FAILED)
_LIMITATIONS = [
    "The claim is about this test at these commits. Whether the test captures the issue is for a person to judge.",
    "The result is read from inside the test's process, where hostile code could forge it.",
]


@dataclass(frozen=True)
class Pinned:
    revision: str
    tree: Tree


@dataclass
class Inquiry:
    issue: Issue | None
    base: Pinned
    fixed: Pinned | None
    generator: Generator
    runs: int
    most_attempts: int
    limits: Limits
    install: bool
    say: Callable[[str], None]
    notes: list[str] = field(default_factory=list)

    def conduct(self) -> tuple[CandidateReport, Draft]:
        trees = [one.tree for one in (self.base, self.fixed) if one]
        path = place_for_test(self.issue.number if self.issue else None, trees)
        with ExitStack() as stack:
            benches = [
                stack.enter_context(closing(Bench(tree, self.limits, self.install, self.say)))
                for tree in trees
            ]
            ladder = Ladder(benches[0], benches[1] if self.fixed else None, path, self.runs, self.say)
            attempts = self._attempts(ladder)
        best = max(reversed(attempts), key=lambda one: (one.claim.rung, one.candidate is not None))
        self.notes += [bench.installation.warning for bench in benches if bench.installation.warning]
        if any(entry.mode is Mode.SUBMODULE for entry in self.base.tree.entries.values()):
            self.notes.append("Submodules are not fetched, so their files were missing in the runs.")
        if best.claim.reproduces and not best.trials[0].run.seen.called:
            self.notes.append("The test reads values of the project, but calls no Python function of it.")
        files = {TEST: best.candidate.content, PATCH: best.candidate.patch(path)} if best.candidate else {}
        report = self._report(ladder, best, attempts, files)
        return report, self._draft(report, best, files)

    def _attempts(self, ladder: Ladder) -> list[Attempt]:
        given = isinstance(self.generator, GivenFile)
        request = {} if given else first_request(self.issue, self.base.tree, ladder.path)
        attempts: list[Attempt] = []
        for number in range(1, self.most_attempts + 1):
            if not given:
                # Before anything is paid for: without its dependencies no test can be judged.
                if problem := ladder.base.prepare():
                    return [Attempt(None, rejection=Rejected(Reason.INSTALL_FAILED, problem))]
                self.say(f"Asking for a test (attempt {number} of {self.most_attempts})")
            try:
                candidate = self.generator.propose(after(request, attempts))
                if any(redact_known(text) != text for text in (candidate.content, candidate.symptom)):
                    raise Rejected(Reason.POLICY_VIOLATION, "The test has one of your credentials in it.")
                attempts.append(ladder.climb(candidate))
            except Rejected as rejection:
                attempts.append(Attempt(None, rejection=rejection))
            why = attempts[-1].rejection
            if not why or why.reason in _FINAL or (ladder.fixed and ladder.fixed.installation.problem):
                break
            if number < self.most_attempts:
                self.say(f"{why.reason.value}: {why.detail}")
        return attempts

    def _report(
        self, ladder: Ladder, best: Attempt, attempts: list[Attempt], files: dict[str, str]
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
                body_sha256=None if issue.body is None else _sha256(issue.body),
            )
            if issue
            else None,
            base=_commit(self.base, ladder.base),
            fixed=_commit(self.fixed, ladder.fixed) if self.fixed and ladder.fixed else None,
            generator=self.generator.name,
            candidate=CandidateRecord(
                path=ladder.path,
                sha256=_sha256(candidate.content),
                expected_symptom=candidate.symptom,
                rationale=_clean(candidate.rationale)[:4000],
            )
            if candidate
            else None,
            failure=best.failure.text if best.failure else None,
            fingerprint=best.failure.fingerprint if best.failure else None,
            required_runs=self.runs,
            runs=[_run(trial) for trial in best.trials],
            attempts=[AttemptRecord(claim=one.claim, rejection=_rejection(one)) for one in attempts],
            dependencies="installed" if self.install else "not-installed",
            sandbox=best.trials[0].run.execution.boundary.to_json() if best.trials else None,
            artifacts={name: _sha256(text) for name, text in files.items()},
            notes=[_clean(note) for note in self.notes],
            limitations=_LIMITATIONS + unproven,
        )

    def _draft(self, report: CandidateReport, best: Attempt, files: dict[str, str]) -> Draft:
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
        if best.trials:
            first = best.trials[0].run.execution
            draft.add_output(first.stdout, first.stderr)
            draft.sections["Sandbox"] = "\n".join(first.boundary.lines())
        draft.sections["Limitations"] = "\n".join(report.limitations)
        return draft


def facts(report: CandidateReport) -> dict[str, str]:
    """The report in a few lines, by label."""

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


def default_place(issue: Issue | None, base: Tree) -> Path:
    """A new one each time, since a test that a model wrote cannot be had again."""
    stem = f"{f'issue-{issue.number}' if issue else 'commit'}-{base.commit[:7]}"
    place, number = Path(".reproseed/issues", stem), 1
    while place.exists():
        number += 1
        place = place.with_name(f"{stem}-{number}")
    return place


def _commit(pinned: Pinned, bench: Bench) -> CommitRecord:
    tree = pinned.tree
    return CommitRecord(
        revision=pinned.revision, commit=tree.commit, tree=tree.id, installed=bench.installation.to_json()
    )


def _rejection(attempt: Attempt) -> RejectionRecord | None:
    why = attempt.rejection
    return RejectionRecord(reason=why.reason, detail=_clean(why.detail)) if why else None


def _run(trial: Trial) -> RunRecord:
    execution = trial.run.execution
    return RunRecord(
        commit=trial.commit,
        outcome=trial.outcome,
        ending=execution.ending.value,
        exit_code=execution.exit_code,
        fingerprint=trial.failure.fingerprint if trial.failure else None,
        elapsed_ms=round(execution.seconds * 1000),
        output=_clean(execution.stdout + execution.stderr)[-4000:],
    )


def _clean(text: str) -> str:
    return str(redact(text)).encode(errors="backslashreplace").decode()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
