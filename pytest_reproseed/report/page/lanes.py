"""The timelines as rows of bars, on one scale."""

import re
from dataclasses import dataclass, field
from math import floor, log10

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.report.model import Report, RequestRecord, TimelineRecord
from pytest_reproseed.report.page.wording import duration

# In percent of the scale. A click takes too little time to be seen otherwise.
_THINNEST = 0.9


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
    """All of it in words, for a tooltip and for screen readers."""
    bars: list[Bar]
    badge: str = ""


@dataclass
class Lane:
    timeline: TimelineRecord
    left_out: list[str]
    """The failing replay's steps that this one does without."""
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
        return [(round(100 * ms / self.scale, 2), duration(ms) if ms else "0") for ms in moments]

    @property
    def caption(self) -> str:
        """What went on while the first response was held."""
        requests = self.timeline.requests
        held = next((one for one in requests if one.fault == "held" and one.answered_ms is not None), None)
        if not held or held.answered_ms is None:
            return ""
        during = range(
            held.answered_ms, self.timeline.ms + 1 if held.delivered_ms is None else held.delivered_ms
        )
        steps = list(dict.fromkeys(one.id for one in self.timeline.steps if one.began_ms in during))
        others = [one for one in requests if one is not held]
        sent = [_named(one) for one in others if one.began_ms in during and one.delivered_ms not in during]
        came = [_named(one) for one in others if one.delivered_ms in during]
        clauses = [
            f"{verb} {', '.join(names[:4])}{f' and {len(names) - 4} more' * (len(names) > 4)}"
            for verb, names in (
                (f"the test began step{'s' * (len(steps) > 1)}", steps),
                ("the page sent", sent),
                ("the page got the answer to", came),
            )
            if names
        ]
        return f"While the answer to {_named(held)} was held, {'; '.join(clauses)}." if clauses else ""


def lanes_of(report: Report) -> list[Lane]:
    scale = max([10, *map(_worth_drawing, report.timelines)])
    sources = {step.id: step.source for step in report.steps}
    lanes = []
    for timeline in report.timelines:
        lane = Lane(
            timeline, [one for one in report.timelines[0].step_ids if one not in timeline.step_ids], scale
        )
        for step in timeline.steps:
            source = sources.get(step.id, "")
            told = f"Step {step.id}, {source}: {_from_to(step.began_ms, step.ended_ms)}"
            bars = [lane.bar("step", step.began_ms, step.ended_ms)]
            lane.lines.append(Line("step", step.began_ms, step.id, _briefly(source), told, bars))
        lane.lines += [_request(lane, one) for one in timeline.requests]
        # Anomalies are of the one replay that was watched. An error reply has its line already.
        for one in report.anomalies if timeline.phase is Phase.ARTIFACTS else ():
            if one.kind != "http_error":
                told = f"{one.kind} at {duration(one.ms)}: {one.message[:300]}"
                bars = [lane.bar("wrong", one.ms, one.ms)]
                lane.lines.append(Line("anomaly", one.ms, one.kind, one.message[:120], told, bars))
        lane.lines.sort(key=lambda line: line.ms)
        lanes.append(lane)
    return lanes


def _worth_drawing(timeline: TimelineRecord) -> int:
    """A failing assertion waits out its timeout, and would squeeze the race into a corner."""
    moments = [one.began_ms for one in timeline.steps]
    moments += [
        one.ended_ms or one.delivered_ms or one.answered_ms or one.began_ms for one in timeline.requests
    ]
    return min(timeline.ms, round(1.4 * max(moments, default=0)) or timeline.ms)


def _request(lane: Lane, one: RequestRecord) -> Line:
    wrong = one.fault == "refused" or (one.status or 0) >= 400
    is_held = one.fault == "held" and one.answered_ms is not None
    bars = [
        lane.bar("wrong" if wrong else "request", one.began_ms, one.answered_ms if is_held else one.ended_ms)
    ]
    outcome = "refused by a fault" if one.fault == "refused" else str(one.status or "no answer")
    told = f"{one.method} {one.target[:300]}, {outcome}: {_from_to(one.began_ms, one.ended_ms)}"
    badge = "refused" if one.fault == "refused" else str(one.status) if wrong else ""
    if is_held and one.answered_ms is not None:
        bars.insert(0, lane.bar("held", one.answered_ms, one.delivered_ms))
        told += f", held {_from_to(one.answered_ms, one.delivered_ms)}"
        badge = badge or "held"
    return Line("request", one.began_ms, one.method, one.target[:120], told, bars, badge)


def _briefly(source: str) -> str:
    """There is room for few characters, and most lines begin alike."""
    return re.sub(r'locator\("([^"]*)"\)\.', r"\1 ", source.removeprefix("page."))


def _named(one: RequestRecord) -> str:
    return f"{one.method} {one.target[:80]}"


def _from_to(began: int, ended: int | None) -> str:
    return f"from {duration(began)} to {'the end' if ended is None else duration(ended)}"
