"""Put a result, its events and what the subject saw together as a report."""

from collections.abc import Iterable

from pytest_reproseed.engine.events import Evaluated, Replayed
from pytest_reproseed.engine.ledger import Bug, Ledger
from pytest_reproseed.engine.outcome import Signature
from pytest_reproseed.engine.result import Reason, Result, Why
from pytest_reproseed.report.model import (
    CountsRecord,
    RateRecord,
    ReplayRecord,
    Report,
    SignatureRecord,
    StepRecord,
    UnreplayedRecord,
)
from pytest_reproseed.scrub.volatile import fingerprint
from pytest_reproseed.subject.contract import Subject
from pytest_reproseed.subject.timeline import timelines_of


def report_of(node_id: str, subject: Subject, result: Result, ledger: Ledger | None) -> Report:
    seen, counts, signature = subject.seen, result.counts, result.signature
    ids = [step.id for step in subject.steps]
    # A fault of ours is a step of the run only if the result has it.
    listed = [index for index, step in enumerate(subject.steps) if not step.added or index in result.kept]
    listed.sort(key=lambda index: not subject.steps[index].added)
    shortest = result.kept if result.shortest is None else result.shortest
    return Report(
        node_id=node_id,
        status=result.status,
        message=result.message,
        input_step_ids=[step.id for step in subject.steps if not step.added],
        kept_step_ids=[ids[index] for index in listed if index in result.kept],
        shortest_step_ids=[ids[index] for index in listed if index in shortest],
        signature=SignatureRecord.of(signature),
        fingerprint=(
            fingerprint(route=seen.route, type_=signature.code, message=signature.message, seam=seen.seam)
            if isinstance(signature, Signature)
            else None
        ),
        route=seen.route or None,
        seam=seen.seam or None,
        control=result.control,
        provoked_only=seen.provoked_only,
        finding=seen.finding,
        finding_in_words=seen.finding_in_words,
        baseline_rate=RateRecord.of(seen.rate),
        result_rate=RateRecord.of(result.rate),
        counts=CountsRecord(
            replay_executions=counts.replays,
            baseline_replays=counts.baseline,
            search_replays=counts.search,
            verify_replays=counts.verify,
            other_replays=counts.other,
            candidate_evaluations=counts.candidates,
            cache_hits=counts.cache_hits,
        ),
        notes=seen.notes,
        warnings=seen.warnings,
        blocked_origins=sorted(seen.blocked),
        diff=seen.diff,
        setup=seen.setup,
        steps=[_step(subject, result, index) for index in listed],
        replays=list(_replays(ledger, ids)) if ledger else [],
        unreplayed=list(_unreplayed(ledger, ids)) if ledger else [],
        timelines=timelines_of(seen.courses, result.kept, ledger.bug, ids) if ledger else [],
    )


def _step(subject: Subject, result: Result, index: int) -> StepRecord:
    label, reason = subject.steps[index], result.reasons.get(index)
    return StepRecord(
        id=label.id,
        source=label.source,
        kept=index in result.kept,
        why=reason.why if reason else None,
        pinned_as=subject.seen.pins.get(index) if reason == Reason(Why.PINNED) else None,
        because_of=subject.steps[reason.other].id if reason and reason.other is not None else None,
    )


def _replays(ledger: Ledger, ids: list[str]) -> Iterable[ReplayRecord]:
    bug = ledger.bug or Bug(None, lambda _: False)
    for event in ledger.events:
        if isinstance(event, Replayed):
            outcome = event.outcome
            yield ReplayRecord(
                number=event.number,
                phase=event.phase,
                pace=event.pace,
                step_ids=[ids[index] for index in event.steps],
                outcome=outcome.verdict.value if outcome else "error",
                reproduced=bool(outcome and bug.shown_by(outcome)),
                signature=SignatureRecord.of(outcome and outcome.signature),
                at=ids[outcome.index] if outcome and outcome.index is not None else None,
                detail=outcome.detail if outcome else event.error,
                ms=round(event.seconds * 1000),
            )


def _unreplayed(ledger: Ledger, ids: list[str]) -> Iterable[UnreplayedRecord]:
    after = 0
    # The proof asks about the same lists again and again.
    listed = {event.steps for event in ledger.events if isinstance(event, Replayed)}
    for event in ledger.events:
        if isinstance(event, Replayed):
            after = event.number
        elif isinstance(event, Evaluated) and event.shortcut and event.steps not in listed:
            listed.add(event.steps)
            step_ids = [ids[index] for index in event.steps]
            yield UnreplayedRecord(after=after, phase=event.phase, step_ids=step_ids, why=event.shortcut)
