"""Draw the timelines as rows of bars, on one scale."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import floor, log10

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.report.model import ActivityRecord, Report, RequestRecord, TimelineRecord
from pytest_reproseed.report.page.wording import duration, listed
from pytest_reproseed.runtime.traffic import MESSAGE_METHODS

# This is in percent of the scale. A click takes too little time to be seen otherwise.
_THINNEST = 0.9
_MOST_NAMED = 4
# The gateway passes on an answer that it does not hold in less than this.
_PASSING_MS = 30
_WAYS = {MESSAGE_METHODS["in"]: "to the page", MESSAGE_METHODS["out"]: "from the page"}
_KEYS = {
    "step": "step",
    "request": "request",
    "message": "WebSocket message",
    "activity": "timer or animation",
    "held": "held back or slowed by reproseed",
    "wrong": "error",
}


@dataclass(frozen=True)
class Bar:
    kind: str
    left: float
    width: float


@dataclass(frozen=True)
class Line:
    kind: str
    ms: int
    name: str
    text: str
    told: str
    """This is all of it in words, for a tooltip and for screen readers."""
    bars: list[Bar]
    badge: str = ""


@dataclass(frozen=True)
class _Wait:
    """In this time something was outstanding that the test could race with."""

    words: str
    began: int
    ended: int | None
    request: RequestRecord | None = None

    def covers(self, moment: int | None) -> bool:
        return moment is not None and self.began <= moment and (self.ended is None or moment < self.ended)


@dataclass
class Lane:
    timeline: TimelineRecord
    left_out: list[str]
    """This replay does without these steps of the failing one."""
    scale: int
    lines: list[Line] = field(default_factory=list)

    def bar(self, kind: str, began: int, ended: int | None) -> Bar:
        ended = min(self.scale, self.timeline.ms if ended is None else ended)
        width = max(_THINNEST, 100 * (ended - began) / self.scale)
        return Bar(kind, round(min(100 * began / self.scale, 100 - width), 2), round(width, 2))

    @property
    def holds(self) -> list[Bar]:
        return [bar for line in self.lines for bar in line.bars if bar.kind == "held"]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        unit = 10 ** max(0, floor(log10(self.scale / 4)))
        apart = next(unit * times for times in (1, 2, 5, 10) if self.scale / (unit * times) <= 4)
        moments = range(0, round(self.scale * 0.9), apart)
        # Seconds are shorter to write, and a phone has little room between two ticks.
        names = [f"{ms / 1000:g} s" if apart >= 100 else duration(ms) for ms in moments]
        return [
            (round(100 * ms / self.scale, 2), name if ms else "0")
            for ms, name in zip(moments, names, strict=True)
        ]

    @property
    def caption(self) -> str:
        """Say what went on during the wait that tells most about the race."""
        requests, activities = self.timeline.requests, self.timeline.activities
        # A fault picks single requests, but delays every message or timer, and then the last one matters most.
        held = [request for request in requests if request.method not in _WAYS]
        held += [request for request in reversed(requests) if request.method in _WAYS]
        waits = [wait for request in held for wait in _holds_on(request)]
        waits += [
            _Wait(f"{activity.name} was running", activity.began_ms, activity.ended_ms)
            for activity in sorted(activities, key=lambda activity: (not activity.slowed, -activity.began_ms))
        ]
        for wait in waits:
            if clauses := list(self._during(wait)):
                return f"While {wait.words}, {'; '.join(clauses)}."
        return ""

    def _during(self, wait: _Wait) -> Iterator[str]:
        steps = self.timeline.steps
        begun = list(dict.fromkeys(step.id for step in steps if wait.covers(step.began_ms)))
        others = [request for request in self.timeline.requests if request is not wait.request]
        came = [
            request
            for request in others
            if request.method != MESSAGE_METHODS["out"] and wait.covers(request.delivered_ms)
        ]
        sent = [
            request
            for request in others
            if request.method != MESSAGE_METHODS["in"]
            and wait.covers(request.began_ms)
            and request not in came
        ]
        for verb, names in (
            (f"the test began step{'s' * (len(begun) > 1)}", begun),
            ("the page sent", [_named(request) for request in sent]),
            ("the page got", [_answer_to(request) for request in came]),
        ):
            if names:
                yield f"{verb} {listed(list(dict.fromkeys(names)), _MOST_NAMED)}"
        if steps and wait.covers(steps[-1].ended_ms):
            yield "the last step ended"


def lanes_of(report: Report) -> list[Lane]:
    scale = max([10, *map(_worth_drawing, report.timelines)])
    sources = {step.id: step.source for step in report.steps}
    lanes = []
    for timeline in report.timelines:
        left_out = [name for name in report.timelines[0].step_ids if name not in timeline.step_ids]
        lane = Lane(timeline, left_out, scale)
        for step in timeline.steps:
            source = sources.get(step.id, "")
            told = f"Step {step.id}, {source}: {_from_to(step.began_ms, step.ended_ms)}"
            bars = [lane.bar("step", step.began_ms, step.ended_ms)]
            lane.lines.append(Line("step", step.began_ms, step.id, _briefly(source), told, bars))
        lane.lines += [
            (_message if request.method in _WAYS else _request)(lane, request)
            for request in timeline.requests
        ]
        lane.lines += [_activity(lane, activity) for activity in timeline.activities]
        # Anomalies are of the one replay that was watched. An error reply has its line already.
        for anomaly in report.anomalies if timeline.phase is Phase.ARTIFACTS else ():
            if anomaly.kind != "http_error":
                told = f"{anomaly.kind} at {duration(anomaly.ms)}: {anomaly.message[:300]}"
                bars = [lane.bar("wrong", anomaly.ms, anomaly.ms)]
                lane.lines.append(
                    Line("anomaly", anomaly.ms, anomaly.kind, anomaly.message[:120], told, bars)
                )
        lane.lines.sort(key=lambda line: line.ms)
        lanes.append(lane)
    return lanes


def legend_of(lanes: list[Lane]) -> dict[str, str]:
    """Return the meaning of each kind of bar that is drawn."""
    drawn = {bar.kind for lane in lanes for line in lane.lines for bar in line.bars}
    return {kind: meaning for kind, meaning in _KEYS.items() if kind in drawn}


def _worth_drawing(timeline: TimelineRecord) -> int:
    """A failing assertion waits out its timeout, and would squeeze the race into a corner."""
    moments = [step.began_ms for step in timeline.steps]
    moments += [
        request.ended_ms
        or request.delivered_ms
        or request.answered_ms
        or request.forwarded_ms
        or request.began_ms
        for request in timeline.requests
    ]
    moments += [activity.ended_ms or activity.began_ms for activity in timeline.activities]
    return min(timeline.ms, round(1.4 * max(moments, default=0)) or timeline.ms)


def _holds_on(request: RequestRecord) -> Iterator[_Wait]:
    answered, delivered = request.answered_ms, request.delivered_ms
    if request.fault == "held-request":
        words = f"{_named(request)} was held before the app saw it"
        yield _Wait(words, request.began_ms, request.forwarded_ms, request)
    if answered is None:
        return
    # A second fault may hold the answer to a request that was held.
    is_late = delivered is None or delivered - answered > _PASSING_MS
    if request.fault == "held" or (request.fault == "held-request" and is_late):
        yield _Wait(f"{_answer_to(request)} was held", answered, delivered, request)


def _request(lane: Lane, request: RequestRecord) -> Line:
    is_refused, holds = request.fault == "refused", list(_holds_on(request))
    is_wrong = is_refused or (request.status or 0) >= 400
    bars = [lane.bar("held", hold.began, hold.ended) for hold in holds]
    began = request.forwarded_ms if request.fault == "held-request" else request.began_ms
    if began is not None:
        ended = request.answered_ms if holds else request.ended_ms
        bars.append(lane.bar("wrong" if is_wrong else "request", began, ended))
    outcome = "refused by reproseed" if is_refused else str(request.status or "no answer")
    told = (
        f"{request.method} {request.target[:300]}, {outcome}: {_from_to(request.began_ms, request.ended_ms)}"
    )
    told += "".join(f"; {hold.words}, {_from_to(hold.began, hold.ended)}" for hold in holds)
    badge = "refused" if is_refused else str(request.status) if is_wrong else "held" if holds else ""
    return Line("request", request.began_ms, request.method, request.target[:120], told, bars, badge)


def _message(lane: Lane, message: RequestRecord) -> Line:
    holds, way = list(_holds_on(message)), _WAYS[message.method]
    bars = [lane.bar("held", hold.began, hold.ended) for hold in holds]
    bars.append(lane.bar("message", message.began_ms, message.began_ms))
    told = f"A WebSocket message {way} on {message.target[:300]}, at {duration(message.began_ms)}"
    told += "".join(f", held {_from_to(hold.began, hold.ended)}" for hold in holds)
    text = f"{way}, {message.target[:120]}"
    return Line("message", message.began_ms, "message", text, told, bars, "held" if holds else "")


def _activity(lane: Lane, activity: ActivityRecord) -> Line:
    badge = "slowed" if activity.slowed else ""
    bars = [lane.bar("held" if activity.slowed else "activity", activity.began_ms, activity.ended_ms)]
    text = activity.name.removeprefix(f"the {activity.kind} ")[:120]
    told = f"The {activity.kind} {text}{', slowed' * activity.slowed}: "
    told += _from_to(activity.began_ms, activity.ended_ms)
    return Line("activity", activity.began_ms, activity.kind, text, told, bars, badge)


def _briefly(source: str) -> str:
    """There is room for few characters, and most lines begin alike."""
    return re.sub(r'locator\("([^"]*)"\)\.', r"\1 ", source.removeprefix("page."))


def _named(request: RequestRecord) -> str:
    if request.method in _WAYS:
        return f"a WebSocket message on {request.target[:80]}"
    return f"{request.method} {request.target[:80]}"


def _answer_to(request: RequestRecord) -> str:
    """A message has no answer, and is itself what arrives."""
    return _named(request) if request.method in _WAYS else f"the answer to {_named(request)}"


def _from_to(began: int, ended: int | None) -> str:
    return f"from {duration(began)} to {'the end' if ended is None else duration(ended)}"
