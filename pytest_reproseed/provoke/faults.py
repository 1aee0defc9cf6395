"""The kinds of fault that provoking tries, and which of them to try first.

A new kind is a class here and its turn in `Suspects.__iter__`. None breaks a request, since that would make
a different bug.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import ClassVar

from pytest_reproseed.runtime.faults import Match
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.volatile import is_volatile_part, normalize
from pytest_reproseed.subject.protocol import Fault, Replay, Timed

_SLOWDOWNS = (6, 16)
_HOLD_MS = 1000
_LEAST_HOLD_MS = 300
_UNTIL_CAP_MS = 2500
# Requests to one path that follow each other this closely come from one burst of input.
_BURST_SECONDS = 0.5
_MOST_OBSERVED, _MOST_GUESSED, _MOST_HELD, _MOST_PAIRS = 4, 6, 24, 6
_NOT_LOGIC = ("image/", "font/", "audio/", "video/", "text/css", "text/event-stream")
_PART = re.compile(r"[^/?&=]+")


def arrival(exchange: Exchange) -> float:
    return exchange.delivered or float("inf")


class Provocation(Fault):
    """A fault, with what provoking needs to know of it. `str` says what it does."""

    noun: ClassVar[str]
    slows_the_page: ClassVar[bool] = False

    @property
    def reorders(self) -> bool:
        return False

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        return []

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        """Return whether a replay went as this fault's words say."""
        return True


@dataclass(frozen=True)
class HeldResponse(Provocation):
    noun = "held response(s)"

    method: str
    url: str
    nth: int | None = None
    until: str | None = None
    ms: float = _HOLD_MS

    def call(self) -> tuple[str, dict[str, object]]:
        options = {
            "method": self.method,
            "url": self.url,
            "nth": self.nth,
            "until": self.until,
            "ms": self.ms,
        }
        return "delay", {name: value for name, value in options.items() if value is not None}

    def timed(self) -> Timed | None:
        return None if self.until else Timed(f"the hold on {self.method} {self.url}", self.ms, is_hold=True)

    @property
    def reorders(self) -> bool:
        return bool(self.until)

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        match = Match(self.url, self.method, exact=True, nth=self.nth)
        return [exchange for exchange in exchanges if match.picks(exchange)]

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        held = self.held_in(exchanges)
        if not self.until:
            return bool(held)
        # A hold also ends if nothing overtakes it.
        method, _, url = self.until.partition(" ")
        awaited = Match(url, method, exact=True)
        return any(
            awaited.fits(other) and late.began < arrival(other) < arrival(late)
            for late in held
            for other in exchanges
        )

    def __str__(self) -> str:
        answer = f"the answer to {self.method} {self.url}" + (f" (request {self.nth})" if self.nth else "")
        return (
            f"{answer} arrives after the one to {self.until}"
            if self.until
            else f"{answer} is {self.ms:g} ms late"
        )


@dataclass(frozen=True)
class SlowCpu(Provocation):
    noun = "slow CPU(s)"
    slows_the_page = True

    times: float

    def call(self) -> tuple[str, dict[str, object]]:
        return "throttle", {"cpu": self.times}

    def __str__(self) -> str:
        return f"the CPU is {self.times:g} times slower"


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

    def __iter__(self) -> Iterator[tuple[Provocation, ...]]:
        races = dict.fromkeys([*self._observed()[:_MOST_OBSERVED], *islice(self._guessed(), _MOST_GUESSED)])
        yield from ((self._hold(held, until),) for held, until in races)
        holds = list(dict.fromkeys(self._hold(request) for request in self._holdable()))
        self.left_out = max(0, len(holds) - _MOST_HELD)
        yield from ((hold,) for hold in holds[:_MOST_HELD])
        if self._replay.exchanges or self._replay.actions:
            early = any(sent.began < self._replay.body_began for sent in self._replay.exchanges)
            yield from ((SlowCpu(slowdown, early=early),) for slowdown in _SLOWDOWNS)
        # Shorter, so that two holds in a row still fit into one of the test's timeouts.
        shorter = [replace(hold, ms=min(hold.ms, round(self._patience_ms / 2))) for hold in holds]
        nearest = sorted(combinations(range(len(shorter))[:_MOST_HELD], 2), key=lambda pair: pair[1])
        yield from ((shorter[a], shorter[b]) for a, b in nearest[:_MOST_PAIRS])

    def _named(self, replay: Replay) -> Iterator[tuple[_NamedRequest, Exchange]]:
        seen: Counter[tuple[str, str]] = Counter()
        for exchange in replay.exchanges:
            key = (exchange.method, _PART.sub(self._masked, exchange.target))
            seen[key] += 1
            # One that never arrived is often the very reason why that replay failed.
            if not exchange.content_type.startswith(_NOT_LOGIC) and "favicon" not in key[1]:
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
            for (first, a), (second, b) in combinations(run.items(), 2):
                if arrival(b) < arrival(a):
                    scores[first, second] = scores.get((first, second), 0) + share
        suspicious = [pair for pair, score in scores.items() if score > 1e-9]
        # Parallel loads overtake each other all the time. Two answers from one path usually share a place.
        return sorted(suspicious, key=lambda pair: (not _share_a_path(*pair), -scores[pair]))

    def _guessed(self) -> Iterator[tuple[_NamedRequest, _NamedRequest]]:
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

    def _holdable(self) -> list[_NamedRequest]:
        """Return the latest first, since they are the closest to the failure."""
        loads = self._replay.loads
        return [
            request
            for request, exchange in reversed(self._run.items())
            if not (exchange.navigates and any(start <= exchange.began <= end for start, end in loads))
        ]

    def _hold(self, request: _NamedRequest, until: _NamedRequest | None = None) -> HeldResponse:
        repeated = any(other.nth > 1 and str(other) == str(request) for run in self._runs for other in run)
        early = any(
            str(other) == str(request) and exchange.began < self._replay.body_began
            for other, exchange in self._run.items()
        )
        ms = round(self._patience_ms if until else min(self._patience_ms, _HOLD_MS))
        nth = request.nth if until and repeated else None
        return HeldResponse(request.method, request.url, nth, str(until) if until else None, ms, early=early)


def _share_a_path(first: _NamedRequest, second: _NamedRequest) -> bool:
    """/search?q=a and /search?q=ab do, and so do /users/1 and /users/2."""
    return (
        len({(request.method, normalize(request.url.partition("?")[0])) for request in (first, second)}) == 1
    )
