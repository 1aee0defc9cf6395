"""Which faults to try, the likeliest first."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

from pytest_reproseed.provoke.stage import Fault, Trace, arrival
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.volatile import normalize

_SLOWDOWNS = (6, 16)
_HOLD_MS = 1000
_LEAST_HOLD_MS = 300
_UNTIL_CAP_MS = 2500
# Requests to one path that follow each other this closely come from one burst of input.
_BURST_SECONDS = 0.5
_MOST_OBSERVED, _MOST_GUESSED, _MOST_HELD, _MOST_PAIRS = 4, 6, 24, 6
_NOT_LOGIC = ("image/", "font/", "audio/", "video/", "text/css", "text/event-stream")
_PART = re.compile(r"[^/?&=]+")


@dataclass(frozen=True)
class Request:
    """An exchange, named so that it can be found again in another replay."""

    method: str
    url: str
    nth: int

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


class Suspects:
    def __init__(self, traces: Sequence[Trace[Any]], failed: Sequence[bool]) -> None:
        self._failed = failed
        self._parts = Counter(
            part
            for trace in traces
            for part in {part for one in trace.exchanges for part in _PART.findall(one.target)}
        )
        self._enough = min(2, len(traces))
        self._runs = [dict(self._named(trace)) for trace in traces]
        # What is requested only after the failure has no part in it.
        fullest = max(range(len(traces)), key=lambda run: (failed[run], len(self._runs[run])))
        self._trace, self._run = traces[fullest], self._runs[fullest]
        least_timeout_ms = min(trace.least_timeout_ms for trace in traces)
        self._patience_ms = min(_UNTIL_CAP_MS, max(_LEAST_HOLD_MS, least_timeout_ms / 2))
        self.left_out = 0

    def __iter__(self) -> Iterator[tuple[Fault, ...]]:
        races = dict.fromkeys([*self._observed()[:_MOST_OBSERVED], *islice(self._guessed(), _MOST_GUESSED)])
        yield from ((self._hold(held, until),) for held, until in races)
        holds = list(dict.fromkeys(self._hold(request) for request in self._holdable()))
        self.left_out = max(0, len(holds) - _MOST_HELD)
        yield from ((hold,) for hold in holds[:_MOST_HELD])
        if self._trace.exchanges or self._trace.actions:
            early = any(one.began < self._trace.body_began for one in self._trace.exchanges)
            yield from ((Fault(cpu=slowdown, early=early),) for slowdown in _SLOWDOWNS)
        # Shorter, so that two holds in a row still fit into one of the test's timeouts.
        shorter = [replace(hold, ms=min(hold.ms or 0, round(self._patience_ms / 2))) for hold in holds]
        nearest = sorted(combinations(range(len(shorter))[:_MOST_HELD], 2), key=lambda pair: pair[1])
        yield from ((shorter[a], shorter[b]) for a, b in nearest[:_MOST_PAIRS])

    def _named(self, trace: Trace[Any]) -> Iterator[tuple[Request, Exchange]]:
        seen: Counter[tuple[str, str]] = Counter()
        for exchange in trace.exchanges:
            key = (exchange.method, _PART.sub(self._masked, exchange.target))
            seen[key] += 1
            # One that never arrived is often the very reason why that replay failed.
            if not exchange.content_type.startswith(_NOT_LOGIC) and "favicon" not in key[1]:
                yield Request(*key, seen[key]), exchange

    def _masked(self, found: re.Match[str]) -> str:
        """A part is volatile if no other replay had it, or if it is a token that this process may have made."""
        part = found[0]
        is_token = normalize(part) != part or bool(re.fullmatch(r"(?=.*\d)[\w%-]{20,}", part))
        return "*" if is_token or self._parts[part] < self._enough else part

    def _observed(self) -> list[tuple[Request, Request]]:
        """Overtakings, by how much more often they came in failing replays than in passing ones."""
        scores: dict[tuple[Request, Request], float] = {}
        for run, failed in zip(self._runs, self._failed, strict=True):
            share = (1 if failed else -1) / self._failed.count(failed)
            for (first, a), (second, b) in combinations(run.items(), 2):
                if arrival(b) < arrival(a):
                    scores[first, second] = scores.get((first, second), 0) + share
        suspicious = [pair for pair, score in scores.items() if score > 1e-9]
        # Parallel loads overtake each other all the time. Two answers from one path usually share a place.
        return sorted(suspicious, key=lambda pair: (not _share_a_path(*pair), -scores[pair]))

    def _guessed(self) -> Iterator[tuple[Request, Request]]:
        """A timed hold can hide a stale answer, since the test may be over before it comes."""
        requests = [request for request, exchange in self._run.items() if not exchange.navigates]
        for place in reversed(range(len(requests))):
            last = held = requests[place]
            for later in requests[place + 1 :]:
                if _share_a_path(held, later):
                    if last is not held and self._run[later].began - self._run[last].began > _BURST_SECONDS:
                        break
                    last = later
            if last is not held:
                yield held, last

    def _holdable(self) -> list[Request]:
        """The latest first: they are the closest to the failure."""
        loads = self._trace.awaited_loads
        return [
            request
            for request, exchange in reversed(self._run.items())
            if not (exchange.navigates and any(start <= exchange.began <= end for start, end in loads))
        ]

    def _hold(self, request: Request, until: Request | None = None) -> Fault:
        repeated = any(other.nth > 1 and str(other) == str(request) for run in self._runs for other in run)
        early = any(
            str(other) == str(request) and exchange.began < self._trace.body_began
            for other, exchange in self._run.items()
        )
        ms = round(self._patience_ms if until else min(self._patience_ms, _HOLD_MS))
        nth = request.nth if until and repeated else None
        return Fault(request.method, request.url, nth, str(until) if until else None, ms, early=early)


def _share_a_path(one: Request, other: Request) -> bool:
    """/search?q=a and /search?q=ab do, and so do /users/1 and /users/2."""
    first, second = (normalize(request.url.partition("?")[0]) for request in (one, other))
    return (one.method, first) == (other.method, second)
