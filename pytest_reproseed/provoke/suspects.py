"""Gather clues from the replays of the whole test, and put in order the faults that each kind then offers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.runtime.clues import Clues, NamedRequest
from pytest_reproseed.runtime.faults import KINDS, Suspect, all_delaying
from pytest_reproseed.runtime.traffic import Exchange, arrival
from pytest_reproseed.scrub.volatile import is_volatile_part, normalize
from pytest_reproseed.subject.protocol import Replay

_RACED_TURN = 30
_LEAST_HOLD_MS = 300
_UNTIL_CAP_MS = 2500
# Requests to one path that follow each other this closely come from one burst of input.
_BURST_SECONDS = 0.5
_MOST_RACED, _MOST_OBSERVED, _MOST_GUESSED, _MOST_HELD, _MOST_OF_A_KIND = 4, 4, 6, 24, 4
_NOT_HELD = ("image/", "audio/", "video/", "text/event-stream")
_LOOKS = re.compile(r"text/css|font/|application/(x-)?font|.*\.(css|woff2?|ttf|otf)$")
_SCRIPT = re.compile(r".*(javascript|ecmascript|\.m?js$)")
_PART = re.compile(r"[^/?&=]+")


def as_activity(exchange: Exchange) -> Activity:
    if exchange.is_message:
        way = "from" if exchange.method == "WS-IN" else "to"
        return Activity(
            "message", f"a WebSocket message {way} {exchange.target}", exchange.began, arrival(exchange)
        )
    return Activity("request", f"the request {exchange}", exchange.began, arrival(exchange))


def activities_of(replay: Replay) -> list[Activity]:
    return [*map(as_activity, replay.exchanges), *replay.activities]


def raced_at(replay: Replay, activity: Activity) -> float | None:
    """Return the last moment at which the test acted or read while that was under way."""
    # What an action sets off is under way at its end, and is no race of that action's.
    moments = [*(began for began, _ in replay.actions), *(read.moment for read in replay.reads)]
    waited = replay.reads[-1].moment if replay.reads and replay.failed_waiting else None
    return max((at for at in moments if activity.began < at < activity.ended and at != waited), default=None)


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
        holdable = sorted(self._holdable(), key=lambda request: not self._is(_SCRIPT, request))
        looks = [request for request in holdable if self._is(_LOOKS, request)]
        requests = list({str(request): request for request in holdable if request not in looks}.values())
        observed = self._observed()[:_MOST_OBSERVED]
        least_timeout_ms = min(replay.least_timeout_ms for replay in replays)
        self._clues = Clues(
            patience_ms=min(_UNTIL_CAP_MS, max(_LEAST_HOLD_MS, least_timeout_ms / 2)),
            has_pages=bool(self._replay.exchanges or self._replay.actions),
            exchanges=self._replay.exchanges,
            activities={activity.kind for replay in replays for activity in replay.activities},
            early={str(named) for named, sent in self._run.items() if sent.began < self._replay.body_began},
            repeated={str(request) for run in self._runs for request in run if request.nth > 1},
            errors=list(self._errors()),
            stale=[pair for pair in observed if _share_a_path(*pair)],
            overtakings=[*observed, *islice(self._guessed(), _MOST_GUESSED)],
            requests=requests[:_MOST_HELD],
            writes=[request for request in holdable if self._run[request].is_write][:_MOST_OF_A_KIND],
            styles_and_fonts=looks[:_MOST_OF_A_KIND],
        )
        self.left_out = len(requests[_MOST_HELD:])

    def __iter__(self) -> Iterator[Suspect]:
        turns = [(_RACED_TURN, suspect) for suspect in self.raced()]
        turns += [turn for kind in KINDS.values() for turn in kind.suspects(self._clues)]
        return iter(dict.fromkeys(suspect for _, suspect in sorted(turns, key=lambda turn: turn[0])))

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

    def _raced_in(self, replay: Replay, run: dict[NamedRequest, Exchange]) -> dict[Suspect, float]:
        found: dict[Suspect, float] = {}
        for request, exchange in run.items():
            if not exchange.navigates and (moment := raced_at(replay, as_activity(exchange))):
                found[all_delaying(self._clues, [request])] = moment
        raced = {activity: at for activity in replay.activities if (at := raced_at(replay, activity))}
        # A library may end its animation by a timer or by the browser's event, whichever comes first.
        kinds = {
            other.kind
            for activity in raced
            for other in replay.activities
            if other.began < activity.ended and activity.began < other.ended
        }
        if raced:
            found[all_delaying(self._clues, kinds)] = max(raced.values())
        return found

    def _errors(self) -> Iterator[tuple[NamedRequest, int]]:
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
                yield request, status

    def _is(self, kind: re.Pattern[str], request: NamedRequest) -> bool:
        return bool(kind.match(self._run[request].content_type) or kind.match(request.url.partition("?")[0]))

    def _named(self, replay: Replay) -> Iterator[tuple[NamedRequest, Exchange]]:
        seen: Counter[tuple[str, str]] = Counter()
        for exchange in replay.exchanges:
            key = (exchange.method, _PART.sub(self._masked, exchange.target))
            seen[key] += 1
            # One that never arrived is often the very reason why that replay failed.
            if not (
                exchange.is_message or exchange.content_type.startswith(_NOT_HELD) or "favicon" in key[1]
            ):
                yield NamedRequest(*key, seen[key]), exchange

    def _masked(self, found: re.Match[str]) -> str:
        """A part is volatile if no other replay had it, or if it is a token that this process may have made."""
        part = found[0]
        return "*" if is_volatile_part(part) or self._parts[part] < self._enough else part

    def _observed(self) -> list[tuple[NamedRequest, NamedRequest]]:
        """Return the overtakings, by how much more often they came in failing replays than in passing ones."""
        scores: dict[tuple[NamedRequest, NamedRequest], float] = {}
        for run, failed in zip(self._runs, self._failed, strict=True):
            share = (1 if failed else -1) / self._failed.count(failed)
            logic = {request: sent for request, sent in run.items() if not _LOOKS.match(sent.content_type)}
            for (first, a), (second, b) in combinations(logic.items(), 2):
                if arrival(b) < arrival(a):
                    scores[first, second] = scores.get((first, second), 0) + share
        suspicious = [pair for pair, score in scores.items() if score > 1e-9]
        # Parallel loads overtake each other all the time. Two answers from one path usually share a place.
        return sorted(suspicious, key=lambda pair: (not _share_a_path(*pair), -scores[pair]))

    def _guessed(self) -> Iterator[tuple[NamedRequest, NamedRequest]]:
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

    def _holdable(self) -> list[NamedRequest]:
        """Return the latest first, since they are the closest to the failure."""
        loads = self._replay.loads
        return [
            request
            for request, exchange in reversed(self._run.items())
            if not (exchange.navigates and any(start <= exchange.began <= end for start, end in loads))
        ]


def _share_a_path(first: NamedRequest, second: NamedRequest) -> bool:
    """/search?q=a and /search?q=ab do, and so do /users/1 and /users/2."""
    return (
        len({(request.method, normalize(request.url.partition("?")[0])) for request in (first, second)}) == 1
    )
