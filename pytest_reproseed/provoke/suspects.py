"""Which faults to try, and in which order, going by what the replays of the whole test have shown."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.provoke.faults import (
    HOLD_MS,
    HeldMessages,
    HeldRequest,
    HeldResponse,
    Provocation,
    RepeatedError,
    SlowAnimations,
    SlowCpu,
    StretchedTimers,
    arrival,
    as_activity,
)
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.volatile import is_volatile_part, normalize
from pytest_reproseed.subject.protocol import Replay

Suspect = tuple[Provocation, ...]

_SLOWDOWNS = (6, 16)
_LEAST_HOLD_MS = 300
_UNTIL_CAP_MS = 2500
_PAGE_MS = 700
# Requests to one path that follow each other this closely come from one burst of input.
_BURST_SECONDS = 0.5
_MOST_RACED, _MOST_OBSERVED, _MOST_GUESSED, _MOST_HELD, _MOST_OF_A_KIND, _MOST_PAIRS = 4, 4, 6, 24, 4, 6
_NOT_HELD = ("image/", "audio/", "video/", "text/event-stream")
_LOOKS = re.compile(r"text/css|font/|application/(x-)?font|.*\.(css|woff2?|ttf|otf)$")
_SCRIPT = re.compile(r".*(javascript|ecmascript|\.m?js$)")
_PART = re.compile(r"[^/?&=]+")


def raced_at(replay: Replay, activity: Activity) -> float | None:
    """Return the last moment at which the test acted or read while that was under way."""
    # What an action sets off is under way at its end, and is no race of that action's.
    moments = [*(began for began, _ in replay.actions), *(read.moment for read in replay.reads)]
    waited = replay.reads[-1].moment if replay.reads and replay.failed_waiting else None
    return max((at for at in moments if activity.began < at < activity.ended and at != waited), default=None)


@dataclass(frozen=True)
class _NamedRequest:
    """An exchange, named so that it can be found again in another replay."""

    method: str
    url: str
    nth: int

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


class Suspects:
    def __init__(self, replays: Sequence[Replay], failed: Sequence[bool]) -> None:
        self._replays = replays
        self._failed = failed
        self._parts = Counter(
            part
            for replay in replays
            for part in {part for sent in replay.exchanges for part in _PART.findall(sent.target)}
        )
        self._enough = min(2, len(replays))
        self._runs = [dict(self._named(replay)) for replay in replays]
        # What is requested only after the failure has no part in it.
        fullest = max(range(len(replays)), key=lambda run: (failed[run], len(self._runs[run])))
        self._replay, self._run = replays[fullest], self._runs[fullest]
        least_timeout_ms = min(replay.least_timeout_ms for replay in replays)
        self._patience_ms = min(_UNTIL_CAP_MS, max(_LEAST_HOLD_MS, least_timeout_ms / 2))
        self.left_out = 0

    def __iter__(self) -> Iterator[Suspect]:
        observed = self._observed()[:_MOST_OBSERVED]
        stale = [(self._hold(*pair),) for pair in observed if _share_a_path(*pair)]
        overtakings = [(self._hold(*pair),) for pair in [*observed, *islice(self._guessed(), _MOST_GUESSED)]]
        requests = sorted(self._holdable(), key=lambda request: not self._is(_SCRIPT, request))
        holds = list(
            dict.fromkeys(self._hold(request) for request in requests if not self._is(_LOOKS, request))
        )
        self.left_out = max(0, len(holds) - _MOST_HELD)
        writes = [self._hold_before(request) for request in requests if self._run[request].is_write]
        looks = [self._hold(request) for request in requests if self._is(_LOOKS, request)]
        # Shorter, so that two holds in a row still fit into one of the test's timeouts.
        shorter = [
            replace(hold, ms=min(hold.ms, round(self._patience_ms / 2))) for hold in holds[:_MOST_HELD]
        ]
        pairs = sorted(combinations(range(len(shorter)), 2), key=lambda pair: pair[1])[:_MOST_PAIRS]
        has_pages = bool(self._replay.exchanges or self._replay.actions)
        kinds = {activity.kind for replay in self._replays for activity in replay.activities}
        yield from dict.fromkeys(
            chain(
                self._errors(),
                stale,
                self.raced(),
                overtakings,
                ((hold,) for hold in holds[:_MOST_HELD]),
                ((hold,) for hold in self._held_messages(self._replay.exchanges)),
                ((hold,) for hold in writes[:_MOST_OF_A_KIND]),
                filter(None, [self._on_pages(kinds)]),
                ((hold,) for hold in looks[:_MOST_OF_A_KIND]),
                ((SlowCpu(slowdown, early=self._is_early()),) for slowdown in _SLOWDOWNS if has_pages),
                ((shorter[first], shorter[second]) for first, second in pairs),
            )
        )

    def raced(self) -> list[Suspect]:
        """Return faults for what was under way when a failing replay went on, by how much more often than in others."""
        scores: dict[Suspect, tuple[float, float]] = {}
        for replay, run, failed in zip(self._replays, self._runs, self._failed, strict=True):
            share = (1 if failed else -1) / self._failed.count(failed)
            for suspect, moment in self._raced_in(replay, run).items():
                score, nearest = scores.get(suspect, (0, float("-inf")))
                scores[suspect] = (score + share, max(nearest, moment - replay.ended) if failed else nearest)
        seen_failing = [suspect for suspect, (_, nearest) in scores.items() if nearest > float("-inf")]
        return sorted(
            seen_failing, key=lambda suspect: (round(scores[suspect][0], 1), scores[suspect][1]), reverse=True
        )[:_MOST_RACED]

    def _raced_in(self, replay: Replay, run: dict[_NamedRequest, Exchange]) -> dict[Suspect, float]:
        found: dict[Suspect, float] = {}
        for request, exchange in run.items():
            if not exchange.navigates and (moment := raced_at(replay, as_activity(exchange))):
                found[self._hold(request),] = moment
        raced = {activity: at for activity in replay.activities if (at := raced_at(replay, activity))}
        # A library may end its animation by a timer or by the browser's event, whichever comes first.
        kinds = {
            other.kind
            for activity in raced
            for other in replay.activities
            if other.began < activity.ended and activity.began < other.ended
        }
        if raced:
            found[self._on_pages(kinds)] = max(raced.values())
        return found

    def _errors(self) -> Iterator[Suspect]:
        """An error that was never seen would be another bug, and is not tried."""
        replies = [
            {
                (request, sent.status)
                for request, sent in run.items()
                if (sent.status or 0) >= 400 and not sent.refused
            }
            for run in self._runs
        ]
        passing = {
            reply for seen, failed in zip(replies, self._failed, strict=True) if not failed for reply in seen
        }
        failing = Counter(
            reply for seen, failed in zip(replies, self._failed, strict=True) if failed for reply in seen
        )
        for (request, status), _ in failing.most_common() if not all(self._failed) else ():
            if status and (request, status) not in passing:
                nth = request.nth if self._is_repeated(request) else None
                yield (
                    RepeatedError(request.method, request.url, nth, status, early=self._is_early(request)),
                )

    def _held_messages(self, exchanges: Sequence[Exchange]) -> Iterator[HeldMessages]:
        methods, ms = {exchange.method for exchange in exchanges}, round(min(self._patience_ms, HOLD_MS))
        if "WS-IN" in methods:
            yield HeldMessages("in", ms, early=self._is_early())
        if "WS-OUT" in methods:
            yield HeldMessages("out", ms, early=self._is_early())

    def _on_pages(self, kinds: Collection[str]) -> Suspect:
        ms, early = round(min(self._patience_ms, _PAGE_MS)), self._is_early()
        faults = {"timer": StretchedTimers(ms, early=early), "animation": SlowAnimations(ms, early=early)}
        return tuple(fault for kind, fault in faults.items() if kind in kinds)

    def _is(self, kind: re.Pattern[str], request: _NamedRequest) -> bool:
        return bool(kind.match(self._run[request].content_type) or kind.match(request.url.partition("?")[0]))

    def _is_early(self, request: _NamedRequest | None = None) -> bool:
        """Return whether a fixture makes that request, or any."""
        return any(
            exchange.began < self._replay.body_began and (not request or str(other) == str(request))
            for other, exchange in self._run.items()
        )

    def _is_repeated(self, request: _NamedRequest) -> bool:
        return any(other.nth > 1 and str(other) == str(request) for run in self._runs for other in run)

    def _named(self, replay: Replay) -> Iterator[tuple[_NamedRequest, Exchange]]:
        seen: Counter[tuple[str, str]] = Counter()
        for exchange in replay.exchanges:
            key = (exchange.method, _PART.sub(self._masked, exchange.target))
            seen[key] += 1
            # One that never arrived is often the very reason why that replay failed.
            if not (
                exchange.is_message or exchange.content_type.startswith(_NOT_HELD) or "favicon" in key[1]
            ):
                yield _NamedRequest(*key, seen[key]), exchange

    def _masked(self, found: re.Match[str]) -> str:
        """A part is volatile if no other replay had it, or if it is a token that this process may have made."""
        part = found[0]
        return "*" if is_volatile_part(part) or self._parts[part] < self._enough else part

    def _observed(self) -> list[tuple[_NamedRequest, _NamedRequest]]:
        """Return the overtakings, by how much more often they came in failing replays than in passing ones."""
        scores: dict[tuple[_NamedRequest, _NamedRequest], float] = {}
        for run, failed in zip(self._runs, self._failed, strict=True):
            share = (1 if failed else -1) / self._failed.count(failed)
            logic = {request: sent for request, sent in run.items() if not _LOOKS.match(sent.content_type)}
            for (first, a), (second, b) in combinations(logic.items(), 2):
                if arrival(b) < arrival(a):
                    scores[first, second] = scores.get((first, second), 0) + share
        suspicious = [pair for pair, score in scores.items() if score > 1e-9]
        # Parallel loads overtake each other all the time. Two answers from one path usually share a place.
        return sorted(suspicious, key=lambda pair: (not _share_a_path(*pair), -scores[pair]))

    def _guessed(self) -> Iterator[tuple[_NamedRequest, _NamedRequest]]:
        """A timed hold can hide a stale answer, since the test may be over before it comes."""
        requests = [
            request
            for request, exchange in self._run.items()
            if not (exchange.navigates or self._is(_LOOKS, request))
        ]
        for place in reversed(range(len(requests))):
            last = held = requests[place]
            for later in requests[place + 1 :]:
                if _share_a_path(held, later):
                    if last is not held and self._run[later].began - self._run[last].began > _BURST_SECONDS:
                        break
                    last = later
            if last is not held:
                yield held, last

    def _holdable(self) -> list[_NamedRequest]:
        """Return the latest first, since they are the closest to the failure."""
        loads = self._replay.loads
        return [
            request
            for request, exchange in reversed(self._run.items())
            if not (exchange.navigates and any(start <= exchange.began <= end for start, end in loads))
        ]

    def _hold(self, request: _NamedRequest, until: _NamedRequest | None = None) -> HeldResponse:
        ms = round(self._patience_ms if until else min(self._patience_ms, HOLD_MS))
        nth = request.nth if until and self._is_repeated(request) else None
        return HeldResponse(
            request.method, request.url, nth, str(until) if until else None, ms, early=self._is_early(request)
        )

    def _hold_before(self, request: _NamedRequest) -> HeldRequest:
        hold = self._hold(request)
        return HeldRequest(hold.method, hold.url, ms=hold.ms, early=hold.early)


def _share_a_path(first: _NamedRequest, second: _NamedRequest) -> bool:
    """/search?q=a and /search?q=ab do, and so do /users/1 and /users/2."""
    return (
        len({(request.method, normalize(request.url.partition("?")[0])) for request in (first, second)}) == 1
    )
