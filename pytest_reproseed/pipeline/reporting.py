"""Put a result, its replays and the driver's remarks together as a report."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.engine.events import Evaluated, Pace, Phase, Replayed
from pytest_reproseed.engine.ledger import Ledger, Limit
from pytest_reproseed.engine.outcome import Bug, Signature, Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Counts, Reason, Result, Status, Why
from pytest_reproseed.report.model import (
    ActivityRecord,
    AnomalyRecord,
    BudgetRecord,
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
_MOST_ACTIVITIES = 20
_ASSET_TYPES = re.compile(r"image/|font/|text/css|.*script|application/(?:font|x-font|wasm)")
# A 304 has no type.
_ASSET_NAMES = re.compile(r"[^?]*\.(?:m?js|css|png|jpe?g|gif|svg|ico|webp|woff2?|ttf)(?:\?|$)")


@dataclass(frozen=True)
class Remarks:
    """This is what a stage has to say beside the result. The driver adds them up."""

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

    def __add__(self, later: "Remarks") -> "Remarks":
        merged = replace(self, **{name: value for name, value in vars(later).items() if value})
        return replace(merged, notes=self.notes + later.notes, warnings=self.warnings + later.warnings)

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
        budget=_budget(ledger) if result.status is Status.BUDGET_EXHAUSTED else None,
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


def _budget(ledger: Ledger) -> BudgetRecord | None:
    values = {Limit.REPLAYS: ledger.limits.max_replays, Limit.SECONDS: ledger.limits.max_seconds}
    return BudgetRecord(limit=ledger.reached, value=values[ledger.reached]) if ledger.reached else None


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
        yield f"{len(skipping)} replays skipped time to speed up the search. {claim}"
    elif skipping:
        yield "The failure did not come with time skipped, so the search ran in real time."
    if parallel := [event for event in ledger.replays if event.outcome and event.pace is Pace.PARALLEL]:
        aside = sum(event.set_aside for event in parallel)
        again = f" {aside} did not end as foreseen, so their lists were replayed alone." if aside else ""
        yield f"{len(parallel)} replays ran side by side.{again}"


def _phase(phase: Phase, *, skips_time: bool) -> Phase:
    """A proof with time skipped only guesses at the result, and so belongs to the search."""
    return Phase.SEARCH if skips_time and phase is Phase.PROOF else phase


def _replays(ledger: Ledger, ids: list[str]) -> Iterable[ReplayRecord]:
    bug = ledger.bug or Bug(None, lambda _: False)
    for event in ledger.events:
        if isinstance(event, Replayed):
            outcome = event.outcome
            yield ReplayRecord(
                number=event.number,
                phase=_phase(event.phase, skips_time=event.pace is Pace.SKIPPING),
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
    last_skipping = max((event.number for event in ledger.replays if event.pace is Pace.SKIPPING), default=0)
    # The proof asks about the same lists again and again.
    listed = {event.steps for event in ledger.events if isinstance(event, Replayed)}
    for event in ledger.events:
        if isinstance(event, Replayed):
            after = event.number
        elif isinstance(event, Evaluated) and event.shortcut and event.steps not in listed:
            listed.add(event.steps)
            step_ids = [ids[index] for index in event.steps]
            phase = _phase(event.phase, skips_time=after < last_skipping)
            yield UnreplayedRecord(after=after, phase=phase, step_ids=step_ids, why=event.shortcut)


def _timelines(ledger: Ledger, kept: Steps, ids: Sequence[str]) -> list[TimelineRecord]:
    """Return a failing replay in real time, of the kept steps if there is one, and the closest that passed."""
    newest_first = [
        (event, record)
        for event in reversed(ledger.replays)
        if (record := record_of(event.outcome)) and event.phase is not Phase.PROOF and not event.set_aside
        if record.options.waiting is not Waiting.SHORT
        if not record.options.in_new_process
        and (event.phase is Phase.CONTROL or not record.options.treatment)
    ]
    bug = ledger.bug or Bug(None, lambda _: True)
    failed = [
        (event, record)
        for event, record in newest_first
        if bug.shown_by(record.outcome) and not record.options.treatment
    ]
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
    # So is a timer that the test raced with.
    raced = {activity.name for activity in failing[1].activities if _is_raced(activity, failing[1])}
    return [
        _timeline(event, record, ids, faulted).model_copy(
            update={"activities": _activities(record, raced), "patient": bool(record.options.treatment)}
        )
        for event, record in both
    ]


def _is_raced(activity: Activity, replay: Replay) -> bool:
    """Return whether a step began, or the replay ended, while it was running."""
    moments = [*(span.began for span in replay.spans), replay.ended]
    return any(activity.began < moment < activity.ended for moment in moments)


def _activities(replay: Replay, raced: set[str]) -> list[ActivityRecord]:
    """If there are too many, those that a fault slowed come first, and then the latest."""
    faults = replay.options.faults.values()
    slowed = {activity for fault in faults for activity in replay.activities if activity.kind == fault.delays}
    telling = [
        activity
        for activity in replay.activities
        if activity.name in raced and activity.began <= replay.ended
    ]
    telling.sort(key=lambda activity: (activity not in slowed, -activity.began))
    return [
        ActivityRecord(
            kind="timer" if activity.kind == "timer" else "animation",
            name=activity.name,
            began_ms=max(0, _ms(replay, activity.began)),
            ended_ms=_if_in_time(replay, activity.ended),
            slowed=activity in slowed,
        )
        for activity in sorted(telling[:_MOST_ACTIVITIES], key=lambda activity: activity.began)
    ]


def _ms(replay: Replay, moment: float) -> int:
    return round((moment - replay.began) * 1000)


def _if_in_time(replay: Replay, moment: float | None) -> int | None:
    return _ms(replay, moment) if moment and moment <= replay.ended else None


def _timeline(event: Replayed, replay: Replay, ids: Sequence[str], faulted: set[str]) -> TimelineRecord:
    ms, if_in_time = partial(_ms, replay), partial(_if_in_time, replay)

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
                fault=_fault_on(sent),
                began_ms=ms(sent.began),
                forwarded_ms=if_in_time(sent.forwarded),
                answered_ms=if_in_time(sent.answered),
                delivered_ms=if_in_time(sent.delivered),
                ended_ms=if_in_time(sent.ended),
            )
            for sent in shown
        ],
        other_requests=len(made) - len(shown),
    )


def _fault_on(sent: Exchange) -> Literal["held", "held-request", "refused"] | None:
    if sent.refused:
        return "refused"
    if not sent.faulted:
        return None
    # A request that is held to the end of the replay is never forwarded.
    return "held-request" if sent.forwarded or not sent.answered else "held"


def _is_asset(sent: Exchange) -> bool:
    return not (sent.is_write or sent.is_message) and bool(
        _ASSET_TYPES.match(sent.content_type) or _ASSET_NAMES.match(sent.target)
    )
