"""Courses as the report's timelines."""

import re
from collections.abc import Sequence

from pytest_reproseed.engine.ledger import Bug
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.report.model import RequestRecord, StretchRecord, TimelineRecord
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.course import Course, Courses

_MOST_REQUESTS = 200
_ASSET_TYPES = re.compile(r"image/|font/|text/css|.*script|application/(?:font|x-font|wasm)")
# A 304 has no type.
_ASSET_NAMES = re.compile(r"[^?]*\.(?:m?js|css|png|jpe?g|gif|svg|ico|webp|woff2?|ttf)(?:\?|$)")


def timelines_of(courses: Courses, kept: Steps, bug: Bug | None, ids: Sequence[str]) -> list[TimelineRecord]:
    if not (failing := courses.failing(kept, bug)):
        return []
    pair = [one for one in (failing, courses.passing(failing.steps)) if one]
    # A script that was held in one replay is of interest in the other too.
    faulted = {str(one) for course in pair for one in course.exchanges if one.faulted}
    return [_timeline(course, ids, faulted) for course in pair]


def _timeline(course: Course, ids: Sequence[str], faulted: set[str]) -> TimelineRecord:
    began = course.began

    def ms(moment: float) -> int:
        return round((moment - began) * 1000)

    def if_in_time(moment: float | None) -> int | None:
        return ms(moment) if moment and moment <= course.ended else None

    def stands_out(one: Exchange) -> bool:
        return str(one) in faulted or (one.status or 0) >= 400

    made = [one for one in course.exchanges if one.began <= course.ended]
    telling = [one for one in made if stands_out(one) or not _is_asset(one)]
    telling.sort(key=lambda one: (not stands_out(one), not one.is_write, -one.began))
    shown = sorted(telling[:_MOST_REQUESTS], key=lambda one: one.began)
    return TimelineRecord(
        outcome="passed" if course.outcome.verdict is Verdict.PASSED else "failed",
        phase=course.phase,
        step_ids=[ids[step] for step in course.steps],
        ms=ms(course.ended),
        steps=[
            StretchRecord(id=ids[one.step], began_ms=ms(one.began), ended_ms=ms(one.ended))
            for one in course.stretches
        ],
        requests=[
            RequestRecord(
                method=one.method,
                target=one.target,
                status=one.status,
                fault="refused" if one.refused else "held" if one.faulted else None,
                began_ms=ms(one.began),
                answered_ms=if_in_time(one.answered),
                delivered_ms=if_in_time(one.delivered),
                ended_ms=if_in_time(one.ended),
            )
            for one in shown
        ],
        other_requests=len(made) - len(shown),
    )


def _is_asset(one: Exchange) -> bool:
    return not one.is_write and bool(_ASSET_TYPES.match(one.content_type) or _ASSET_NAMES.match(one.target))
