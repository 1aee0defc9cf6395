"""Put a result, its replays and the driver's remarks together as a report."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_reproseed.engine.events import Evaluated, Pace, Phase, Replayed
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.outcome import Bug, Signature, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Counts, Reason, Result, Why
from pytest_reproseed.report.model import (
    AnomalyRecord,
    CountsRecord,
    Finding,
    RateRecord,
    RepairRecord,
    ReplayRecord,
    Report,
    RequestRecord,
    SignatureRecord,
    StepRecord,
    StretchRecord,
    TimelineRecord,
    UnreplayedRecord,
)
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.volatile import fingerprint
from pytest_reproseed.subject.protocol import Replay, StepLabel, Waiting
from pytest_reproseed.subject.replays import Replays, record_of, records_of

_MOST_REQUESTS = 200
_ASSET_TYPES = re.compile(r"image/|font/|text/css|.*script|application/(?:font|x-font|wasm)")
# A 304 has no type.
_ASSET_NAMES = re.compile(r"[^?]*\.(?:m?js|css|png|jpe?g|gif|svg|ico|webp|woff2?|ttf)(?:\?|$)")


@dataclass
class Remarks:
    """What the driver has to say beside the result. Only the driver fills it in."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pins: dict[int, str] = field(default_factory=dict)
    """These steps were pinned by us and not by the user, each for that reason."""
    rate: Rate | None = None
    """If the failure is not reliable by itself, all the steps failed so often."""
    provoked_only: bool = False
    finding: Finding | None = None
    finding_in_words: str | None = None
    repair: RepairRecord | None = None
    diff: str | None = None
    anomalies: list[AnomalyRecord] = field(default_factory=list)

    def finding_for_the_test(self) -> str | None:
        only = " The failure was seen only under this fault." if self.provoked_only else ""
        return self.finding_in_words and self.finding_in_words + only


def report_of(node_id: str, replays: Replays, result: Result, remarks: Remarks) -> Report:
    ledger, labels, signature = replays.ledger, replays.labels(), result.signature
    ids, counts, scene = [label.id for label in labels], Counts.of(ledger.events), replays.scene_of(result)
    route, seam = (scene.route, scene.seam) if scene else ("", "")
    # A fault of ours is a step of the run only if the result has it, and then it comes first.
    kept, shortest = set(result.kept), set(result.fewest)
    listed = [*(step for step in replays.faults if step in kept), *replays.whole]
    records = records_of([event.outcome for event in ledger.replays if event.outcome])
    baseline_warnings = (warning for replay in records_of(replays.baseline()) for warning in replay.warnings)
    return Report(
        node_id=node_id,
        status=result.status,
        message=result.message,
        input_step_ids=[ids[step] for step in replays.whole],
        kept_step_ids=[ids[step] for step in listed if step in kept],
        shortest_step_ids=[ids[step] for step in listed if step in shortest],
        signature=SignatureRecord.of(signature),
        fingerprint=(
            fingerprint(route=route, type_=signature.code, message=signature.message, seam=seam)
            if isinstance(signature, Signature)
            else None
        ),
        route=route or None,
        seam=seam or None,
        control=result.control,
        provoked_only=remarks.provoked_only,
        finding=remarks.finding,
        finding_in_words=remarks.finding_in_words,
        repair=remarks.repair,
        baseline_rate=RateRecord.of(remarks.rate),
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
        notes=[*remarks.notes, *_shortcuts_taken(ledger, result)],
        warnings=list(dict.fromkeys([*baseline_warnings, *remarks.warnings])),
        anomalies=remarks.anomalies,
        blocked_origins=sorted({origin for record in records for origin in record.blocked}),
        diff=remarks.diff,
        setup=list(replays.subject.listing.setup),
        steps=[
            _step(labels, step, step in kept, result.reasons.get(step), remarks.pins.get(step))
            for step in listed
        ],
        replays=list(_replays(ledger, ids)),
        unreplayed=list(_unreplayed(ledger, ids)),
        timelines=_timelines(ledger, result.kept, ids),
    )


def _step(
    labels: Sequence[StepLabel], step: int, kept: bool, reason: Reason | None, pin: str | None
) -> StepRecord:
    return StepRecord(
        id=labels[step].id,
        source=labels[step].source,
        kept=kept,
        why=reason.why if reason else None,
        pinned_as=pin if reason == Reason(Why.PINNED) else None,
        because_of=labels[reason.other].id if reason and reason.other is not None else None,
    )


def _shortcuts_taken(ledger: Ledger, result: Result) -> Iterator[str]:
    skipping = [event for event in ledger.replays if event.outcome and event.pace is Pace.SKIPPING]
    if len(skipping) > 1:
        claim = (
            "The proof and the verification ran in real time."
            if result.status.has_test
            else "The steps kept so far may not have been seen to fail in real time."
        )
        yield f"{len(skipping)} replays of the search skipped time. {claim}"
    elif skipping:
        yield "The failure did not come with time skipped, so the search ran in real time."
    if parallel := [event for event in ledger.replays if event.outcome and event.pace is Pace.PARALLEL]:
        aside = sum(event.set_aside for event in parallel)
        again = f" Some disagreed, so {aside} were set aside and their lists replayed alone." if aside else ""
        yield f"{len(parallel)} replays ran side by side, on copies of the app.{again}"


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


def _timelines(ledger: Ledger, kept: Steps, ids: Sequence[str]) -> list[TimelineRecord]:
    """Return a failing replay in real time, of the kept steps if there is one, and the closest that passed."""
    newest_first = [
        (event, record)
        for event in reversed(ledger.replays)
        if (record := record_of(event.outcome)) and event.phase is not Phase.PROOF and not event.set_aside
        if record.options.waiting is not Waiting.SHORT
        if not (record.options.treatment or record.options.in_new_process)
    ]
    bug = ledger.bug or Bug(None, lambda _: True)
    failed = [(event, record) for event, record in newest_first if bug.shown_by(record.outcome)]
    if not (failing := max(failed, key=lambda pair: pair[0].steps == kept, default=None)):
        return []
    steps = set(failing[0].steps)
    passed = [
        (event, record)
        for event, record in newest_first
        if record.outcome.verdict is Verdict.PASSED
        and (set(event.steps) == steps or (event.phase is Phase.CONTROL and set(event.steps) < steps))
    ]
    both = [failing, *filter(None, [max(passed, key=lambda pair: len(pair[0].steps), default=None)])]
    # A script that was held in one replay is of interest in the other too.
    faulted = {str(sent) for _, record in both for sent in record.exchanges if sent.faulted}
    return [_timeline(event, record, ids, faulted) for event, record in both]


def _timeline(event: Replayed, replay: Replay, ids: Sequence[str], faulted: set[str]) -> TimelineRecord:
    began = replay.began

    def ms(moment: float) -> int:
        return round((moment - began) * 1000)

    def if_in_time(moment: float | None) -> int | None:
        return ms(moment) if moment and moment <= replay.ended else None

    def stands_out(sent: Exchange) -> bool:
        return str(sent) in faulted or (sent.status or 0) >= 400

    made = [sent for sent in replay.exchanges if sent.began <= replay.ended]
    telling = [sent for sent in made if stands_out(sent) or not _is_asset(sent)]
    telling.sort(key=lambda sent: (not stands_out(sent), not sent.is_write, -sent.began))
    # A talkative socket must not crowd out the requests.
    messages = [sent for sent in telling if sent.is_message][: _MOST_REQUESTS // 4]
    requests = [sent for sent in telling if not sent.is_message][: _MOST_REQUESTS - len(messages)]
    shown = sorted(requests + messages, key=lambda sent: sent.began)
    return TimelineRecord(
        outcome="passed" if replay.outcome.verdict is Verdict.PASSED else "failed",
        phase=event.phase,
        step_ids=[ids[step] for step in event.steps],
        ms=ms(replay.ended),
        steps=[
            StretchRecord(id=ids[span.step], began_ms=ms(span.began), ended_ms=ms(span.ended))
            for span in replay.spans
        ],
        requests=[
            RequestRecord(
                method=sent.method,
                target=sent.target,
                # A message has the status of its socket's handshake, or it would be shown as unanswered.
                status=101 if sent.is_message else sent.status,
                fault="refused" if sent.refused else "held" if sent.faulted else None,
                began_ms=ms(sent.began),
                answered_ms=if_in_time(sent.answered),
                delivered_ms=if_in_time(sent.delivered),
                ended_ms=if_in_time(sent.ended),
            )
            for sent in shown
        ],
        other_requests=len(made) - len(shown),
    )


def _is_asset(sent: Exchange) -> bool:
    return not (sent.is_write or sent.is_message) and bool(
        _ASSET_TYPES.match(sent.content_type) or _ASSET_NAMES.match(sent.target)
    )
