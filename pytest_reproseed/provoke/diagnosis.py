"""What a fault showed, told apart by controls under that same fault."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.provoke.faults import Provocation, arrival
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runtime.faults import OVERTAKE_SECONDS, Hold, Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.protocol import Read, Replay, Treatment
from pytest_reproseed.subject.replays import Replays

# Under a slow CPU it is the page, not the network, that needs time.
_CPU_REST_SECONDS = 1.0
# A request that the server has left open for longer is taken for a long poll, which nothing queues behind.
_ANSWER_SECONDS = 1.5
_MOST_READS = 4


@dataclass(frozen=True)
class Diagnosis:
    finding: Finding
    text: str


def diagnose(
    replays: Replays, steps: Steps, faults: Sequence[Provocation], failing: Replay
) -> Diagnosis | None:
    """Return None if the fault is merely too harsh: it took more time than the test allows, and no more."""
    slow = any(fault.slows_the_page for fault in faults)

    def held_in(replay: Replay) -> list[Exchange]:
        return [exchange for fault in faults for exchange in fault.held_in(replay.exchanges)]

    def waiting_before(read: Read, *, in_order: bool = False) -> Verdict:
        before_replay = keep_in_order if in_order else _leave_alone
        treatment = Treatment(
            failing.outcome.signature, read, before_replay, partial(_come_to_rest, slow=slow)
        )
        # Another flaky failure may get in the way, so there is a second try.
        for _ in range(2):
            replay = replays.run(Phase.PROVOKE, steps, treatment=treatment)
            too_soon = any(late.began < replay.failed_at < arrival(late) for late in held_in(replay))
            if replay.outcome.verdict is Verdict.PASSED or (
                replay.outcome.verdict is Verdict.FAILED and not too_soon
            ):
                return replay.outcome.verdict
        return Verdict.BROKEN

    if not failing.reads:
        return None
    held = held_in(failing)
    acted = [action[1] for action in failing.actions if slow or _came_while_pending(action, held, failing)]
    *earlier, last = failing.reads
    # A wait before an action would calm that action too, and so put the blame on the wrong line.
    hasty = [
        read
        for read in reversed(earlier)
        if read.moment > max(acted, default=0) and (slow or any(read.moment < arrival(late) for late in held))
    ]
    settled = waiting_before(last)
    if settled is Verdict.PASSED:
        return None if failing.timed_out else _impatient(last)
    for read in dict.fromkeys([*hasty[: _MOST_READS - 1], *hasty[-1:]]):
        if waiting_before(read) is Verdict.PASSED:
            return _impatient(read)
    if settled is Verdict.BROKEN:
        return None
    if slow:
        text = "A race in the page, or an action taken before it was ready: waiting before the last read does not help."
        return Diagnosis(Finding.APP_RACE, text)
    overtaken = any(
        other.began > late.began and arrival(other) < arrival(late)
        for late in held
        for other in failing.exchanges
    )
    if overtaken and waiting_before(last, in_order=True) is Verdict.PASSED:
        text = "A race in the app: with the same delay, it passes if the responses keep their order."
        return Diagnosis(Finding.APP_RACE, text)
    if acted:
        text = (
            "An action was taken while that response was pending. Either the app should cope with that, or the "
            "test should wait first: a replay cannot tell which."
        )
        return Diagnosis(Finding.ACTED_WHILE_PENDING, text)
    text = (
        "It fails although the test waited for the late response. That is a race in the app, unless the app or "
        "the test sets a time limit on purpose."
    )
    return Diagnosis(Finding.APP_RACE, text)


def _impatient(read: Read) -> Diagnosis:
    text = f"The test reads too early, at {read.where}: it gets through if it waits there until the page is done."
    return Diagnosis(Finding.IMPATIENT_TEST, text)


def _came_while_pending(action: tuple[float, float], held: Sequence[Exchange], replay: Replay) -> bool:
    """A click returns after the request that it causes has begun, and that request does not count."""
    began, ended = action
    previous = max((other for other, _ in replay.actions if other < began), default=began)

    def has_another_cause(request: Exchange) -> bool:
        return request.began < began or any(
            (previous if other.navigates else began) < arrival(other) < request.began
            for other in replay.exchanges
        )

    return any(late.began < ended < arrival(late) and has_another_cause(late) for late in held)


def _come_to_rest(network: Network, *, slow: bool) -> None:
    network.settle()
    if slow:
        # Speeding up at once would decide a race that is still on, and make it look like mere slowness.
        time.sleep(_CPU_REST_SECONDS)
        network.throttle(1)
        time.sleep(_CPU_REST_SECONDS)
        network.settle()


def _leave_alone(network: Network) -> None:
    pass


def keep_in_order(network: Network) -> None:
    """Make later responses queue behind a held one."""
    network.gateway.faults.append(_InOrder(Match("", seen=1), network.gateway.traffic, ms=4000))


class _InOrder(Hold):
    def keep(self, exchange: Exchange) -> None:
        exchanges = self.traffic.exchanges
        ahead = exchanges[: exchanges.index(exchange)]

        def is_next() -> bool:
            now = time.monotonic()
            return not any(
                sent.pending and (sent.held or now - sent.began < _ANSWER_SECONDS) for sent in ahead
            )

        if not is_next():
            self.wait_for(is_next, self.ms)
            self.wait_for(lambda: False, OVERTAKE_SECONDS * 1000)
