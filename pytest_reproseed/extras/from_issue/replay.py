"""Judge a bundle's candidate afresh. Its report says what to expect, and never what to run."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

from pytest_reproseed.extras.bundle.checks import Check, State, machine_checks
from pytest_reproseed.extras.bundle.opened import Bundle, Damaged
from pytest_reproseed.extras.bundle.replayed import Replayed, ReplayOptions, Verdict
from pytest_reproseed.extras.bundle.text import some
from pytest_reproseed.extras.from_issue.bench import Bench
from pytest_reproseed.extras.from_issue.inquiry import PATCH, REPORT, TEST
from pytest_reproseed.extras.from_issue.ladder import Attempt, Ladder
from pytest_reproseed.extras.from_issue.model import Candidate, Claim
from pytest_reproseed.extras.from_issue.packing import unpack
from pytest_reproseed.extras.from_issue.report import CandidateRecord, CandidateReport
from pytest_reproseed.extras.from_issue.tree import Tree


def replay(bundle: Bundle, options: ReplayOptions) -> Replayed:
    report = bundle.record(REPORT, CandidateReport)
    if report.shortfall() or not report.candidate:
        return Replayed(Verdict.ERROR, report.shortfall() or "It holds no test.")
    path = report.candidate.path
    candidate, trees, inexact = _contents(bundle, report, report.candidate)
    install = options.install and report.dependencies == "installed"
    with ExitStack() as stack:
        benches = [
            stack.enter_context(closing(Bench(tree, options.limits, install, options.say))) for tree in trees
        ]
        ladder = Ladder(
            benches[0], benches[1] if benches[1:] else None, path, report.required_runs, options.say
        )
        attempt = ladder.climb(candidate)
    verdict, reason = _compare(attempt, report)
    if any(bench.installation.problem for bench in benches):
        verdict = Verdict.ERROR
    notes = [bench.installation.warning for bench in benches if bench.installation.warning]
    notes += [f"Left out or redacted, and so not as in the commit: {some(inexact)}"] if inexact else []
    on_base = [trial.run for trial in attempt.trials if trial.commit == trees[0].commit]
    details = {
        "claim": attempt.claim.value,
        "recordedClaim": report.claim.value,
        "fingerprint": attempt.failure.fingerprint if attempt.failure else None,
        "trees": [tree.id for tree in trees],
    }
    execution, changes = (on_base[-1].execution, on_base[-1].changes) if on_base else (None, None)
    return Replayed(verdict, reason, execution, changes, notes, details)


def checks(bundle: Bundle) -> Iterator[Check]:
    """For `reproseed verify`: all that can be known without running anything."""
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
) -> tuple[Candidate, list[Tree], list[str]]:
    """The test, the trees to run it on, and the files that are not as they were committed."""
    path = record.path
    candidate = Candidate.of(bundle.text(TEST), record.expected_symptom)
    # The patch is what a maintainer will apply, and so it must be what is run.
    if bundle.read(PATCH) != candidate.patch(path).encode():
        raise Damaged(f"{bundle.path}: {PATCH} does something else than add {TEST}. Do not apply it.")
    base, inexact = unpack(bundle, report.base)
    trees = [base]
    if report.fixed and report.claim is Claim.DIFFERENTIAL:
        fixed, more = unpack(bundle, report.fixed, base)
        trees, inexact = [base, fixed], sorted({*inexact, *more})
    if any(path in tree.entries for tree in trees):
        raise Damaged(f"{bundle.path}: {PATCH} would replace {path}. Do not apply it.")
    return candidate, trees, inexact


def _compare(attempt: Attempt, report: CandidateReport) -> tuple[Verdict, str]:
    if attempt.claim is not report.claim or not attempt.failure:
        why = f" {attempt.rejection.reason.value}: {attempt.rejection.detail}" if attempt.rejection else ""
        return Verdict.NOT_REPRODUCED, f"It reaches {attempt.claim.value}, not {report.claim.value}.{why}"
    if attempt.failure.fingerprint != report.fingerprint:
        return (
            Verdict.NOT_REPRODUCED,
            f"It fails with {attempt.failure.text}, but was recorded with {report.failure}",
        )
    return Verdict.REPRODUCED, f"It reaches {attempt.claim.value} again, with {attempt.failure.text}"
