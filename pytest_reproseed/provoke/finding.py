"""What a fault showed, told apart by controls under that same fault."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.provoke.stage import Fault, Read, Stage, Trace, Treatment, arrival
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runtime.faults import OVERTAKE_SECONDS, Hold, Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange

# Under a slow CPU it is the page, not the network, that needs time.
_CPU_REST_SECONDS = 1.0
# A request that the server has left open for longer is taken for a long poll, which nothing queues behind.
_ANSWER_SECONDS = 1.5
_MOST_READS = 4


class _InOrder(Hold):
    def keep(self, exchange: Exchange) -> None:
        exchanges = self.traffic.exchanges
        ahead = exchanges[: exchanges.index(exchange)]

        def is_next() -> bool:
            now = time.monotonic()
            return not any(one.pending and (one.held or now - one.began < _ANSWER_SECONDS) for one in ahead)

        if not is_next():
            self.wait_for(is_next, self.ms)
            self.wait_for(lambda: False, OVERTAKE_SECONDS * 1000)


def before_replay(treatment: Treatment | None, network: Network) -> None:
    if treatment is Treatment.IN_ORDER:
        network.gateway.faults.append(_InOrder(Match("", seen=1), network.gateway.traffic, ms=4000))


def before_read(network: Network, faults: Sequence[Fault]) -> None:
    network.settle()
    if any(fault.cpu for fault in faults):
        # Speeding up at once would decide a race that is still on, and make it look like mere slowness.
        time.sleep(_CPU_REST_SECONDS)
        network.throttle(1)
        time.sleep(_CPU_REST_SECONDS)
        network.settle()


@dataclass(frozen=True)
class Diagnosis:
    finding: Finding
    text: str


def diagnose(
    ledger: Ledger, stage: Stage, steps: Steps, faults: Sequence[Fault], failing: Trace[Any]
) -> Diagnosis | None:
    """None if the fault is merely too harsh: it took more time than the test allows, and showed nothing else."""

    def under(treatment: Treatment, read: Read) -> Verdict:
        replay = stage.treated(treatment, failing, read)
        verdict = ledger.replay(Phase.PROVOKE, steps, using=replay).verdict
        # Another flaky failure may have got in the way.
        return (
            ledger.replay(Phase.PROVOKE, steps, using=replay).verdict
            if verdict is Verdict.BROKEN
            else verdict
        )

    if not failing.reads:
        return None
    held = [one for fault in faults for one in fault.held_in(failing.exchanges)]
    slow = any(fault.cpu for fault in faults)
    acted = [action[1] for action in failing.actions if slow or _came_while_pending(action, held, failing)]
    *earlier, last = failing.reads
    # A wait before an action would calm that action too, and so put the blame on the wrong line.
    hasty = [
        read
        for read in reversed(earlier)
        if read.moment > max(acted, default=0) and (slow or any(read.moment < arrival(one) for one in held))
    ]
    settled = under(Treatment.SETTLE, last)
    if settled is Verdict.PASSED:
        return None if failing.timed_out else _impatient(last)
    for read in dict.fromkeys([*hasty[: _MOST_READS - 1], *hasty[-1:]]):
        if under(Treatment.SETTLE, read) is Verdict.PASSED:
            return _impatient(read)
    if settled is Verdict.BROKEN:
        return None
    if slow:
        text = "A race in the page, or an action taken before it was ready: waiting before the last read does not help."
        return Diagnosis(Finding.APP_RACE, text)
    overtaken = any(
        other.began > one.began and arrival(other) < arrival(one)
        for one in held
        for other in failing.exchanges
    )
    if overtaken and under(Treatment.IN_ORDER, last) is Verdict.PASSED:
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


def _came_while_pending(action: tuple[float, float], held: Sequence[Exchange], trace: Trace[Any]) -> bool:
    """A click returns after the request that it causes has begun, and that request does not count."""
    began, ended = action
    previous = max((other for other, _ in trace.actions if other < began), default=began)

    def has_another_cause(request: Exchange) -> bool:
        return request.began < began or any(
            (previous if other.navigates else began) < arrival(other) < request.began
            for other in trace.exchanges
        )

    return any(one.began < ended < arrival(one) and has_another_cause(one) for one in held)
