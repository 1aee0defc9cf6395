"""Put the pauses that may matter, and the slow responses, between a draft's actions.

A replay waits for nothing between steps. So a pause is kept if the page was at work during it, and
dropped if only the person was. Too many are better than too few: minimizing deletes the rest.
"""

import math
from collections.abc import Iterator

from pytest_reproseed.recording.draft import (
    SLOW_MS,
    Fetch,
    ScenarioDraft,
    StepData,
    TimedStep,
    begun_between,
    pattern_for,
)

_NAVIGATIONS = ("goto", "reload", "back")
# Anything longer is taken for a long poll or a stream.
_LONGEST_MS = 10_000
# Work that begins this long after all else has ended is the page's own, such as polling.
_AFTERMATH_MS = 1500
_MARGIN_MS = 200
_NOTICEABLE_MS = 100
_ASKED_FOR = ("document", "fetch", "xhr")


def paced(draft: ScenarioDraft) -> Iterator[StepData]:
    fetches = [request for request in draft.fetches if request.kind in (*_ASKED_FOR, "script")]
    held: list[Fetch] = []
    for action, following in zip(draft.actions, [*draft.actions[1:], None], strict=False):
        until = following.began if following else math.inf
        caused = begun_between(fetches, action.began, min(until, action.ended + _AFTERMATH_MS))
        for fetch in caused:
            if delay := _delay(draft, action, fetch, caused):
                held.append(fetch)
                yield delay
        yield from action.dialogs
        yield action.step
        if following and _repeats(action, following) and _turned_the_page(caused, following):
            # Without this, a replay would make the second click on the page that is leaving.
            element: StepData = {
                key: action.step[key] for key in ("selector", "frame", "page") if key in action.step
            }
            yield {"kind": "waitFor", **element}
        ms = (
            _pause(draft, action, following, fetches, held)
            if following
            else _last_pause(draft, action, fetches)
        )
        if ms and "wait" not in (action.step["kind"], following and following.step["kind"]):
            yield {"kind": "wait", "ms": _rounded(ms)}


def _repeats(action: TimedStep, following: TimedStep) -> bool:
    return action.step == following.step and action.step["kind"] == "click"


def _turned_the_page(caused: list[Fetch], following: TimedStep) -> bool:
    pages = [request for request in caused if request.kind == "document" and request.began < following.began]
    return bool(pages) and all(page.ended and page.ended <= following.began for page in pages)


def _delay(draft: ScenarioDraft, action: TimedStep, fetch: Fetch, caused: list[Fetch]) -> StepData | None:
    path = draft.path_of(fetch.url)
    # A goto waits for its own page, however slow.
    awaited = fetch.kind == "document" and action.step["kind"] in _NAVIGATIONS
    if not path or awaited or fetch.kind not in _ASKED_FOR or not SLOW_MS <= fetch.waited <= _LONGEST_MS:
        return None
    url = pattern_for(path.partition("#")[0])
    alike = [
        request
        for request in caused
        if request.method == fetch.method
        and pattern_for((draft.path_of(request.url) or "").partition("#")[0]) == url
    ]
    nth = [request is fetch for request in alike].index(True) + 1
    return {"kind": "delay", "method": fetch.method, "url": url, "nth": nth, "ms": _rounded(fetch.waited)}


def _pause(
    draft: ScenarioDraft, action: TimedStep, following: TimedStep, fetches: list[Fetch], held: list[Fetch]
) -> float:
    start, end = action.ended, following.began
    gap = end - start
    spans = [(fetch.began, fetch.ended or draft.ended, fetch) for fetch in fetches]
    during = [
        span for span in spans if span[0] < end and span[1] > start and span[1] - span[0] <= _LONGEST_MS
    ]
    timers = [(began, due) for began, due in draft.timers if began < end and due > start]
    if following.step["kind"] == "waitFor" and not timers:
        return 0
    if any(ended > end and began < start + _AFTERMATH_MS for began, ended, _ in during):
        # The person did not wait for the answer, and how long they did wait may be the bug.
        leaving = _repeats(action, following) and any(fetch.kind == "document" for _, _, fetch in during)
        return min(max(gap, 1), _LONGEST_MS) if gap >= _NOTICEABLE_MS or leaving else 0
    # In a replay the hold comes on top of the app's own slowness.
    extra = max(
        (fetch.waited for _, _, fetch in during if any(fetch is delayed for delayed in held)), default=0
    )
    finished = [(span[0], span[1]) for span in during if span[1] <= end]
    finished += [(began, due) for began, due in timers if due <= end]
    needed = _until_quiet(start, finished, [at for at in draft.moments if at <= end])
    needed += extra if needed else 0
    again = _repeats(action, following)
    if gap >= _NOTICEABLE_MS and any(due > end for _, due in timers):
        return min(gap, max(needed, 1000))
    return max(needed, min(gap, 1000) if again and gap >= 2 * _NOTICEABLE_MS else 0)


def _last_pause(draft: ScenarioDraft, action: TimedStep, fetches: list[Fetch]) -> float:
    """Return the last wait. A replay ends by awaiting requests and short timers, but no long one."""

    def cause(moment: float) -> float:
        answered = [
            fetch.began
            for fetch in fetches
            if fetch.began <= moment <= (fetch.ended or math.inf) + _MARGIN_MS
        ]
        return max(answered, default=moment)

    timers = [(began, due) for began, due in draft.timers if action.ended < due <= draft.ended]
    return _until_quiet(action.ended, timers, [cause(moment) for moment in draft.moments])


def _until_quiet(start: float, spans: list[tuple[float, float]], moments: list[float]) -> float:
    quiet = start
    for began, ended in sorted(spans):
        if began <= quiet + _AFTERMATH_MS and began <= start + _LONGEST_MS / 2:
            quiet = max(quiet, ended)
    # An error that is logged again and again must not make the pause as long as the visit.
    first = min((at for at in moments if at > start), default=start)
    quiet = max(quiet, first if first > start + _NOTICEABLE_MS else start)
    return quiet - start + _MARGIN_MS if quiet > start else 0


def _rounded(ms: float) -> int:
    return max(50, round(ms / 50) * 50)
