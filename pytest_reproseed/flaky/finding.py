"""What a fault showed, told apart by two controls under that same fault."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.evidence.report import Finding
from pytest_reproseed.flaky.stage import Fault, Stage, Trace, Treatment
from pytest_reproseed.runtime.faults import OVERTAKE_SECONDS, Hold, Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange

# Under a slow CPU it is the page, not the network, that needs time.
_CPU_REST_SECONDS = 1.0


class _InOrder(Hold):
    def keep(self, exchange: Exchange) -> None:
        exchanges = self.traffic.exchanges
        ahead = exchanges[: exchanges.index(exchange)]
        if any(one.pending for one in ahead):
            self.wait_for(lambda: not any(one.pending for one in ahead), self.ms)
            self.wait_for(lambda: False, OVERTAKE_SECONDS * 1000)


def before_replay(treatment: Treatment | None, network: Network) -> None:
    if treatment is Treatment.IN_ORDER:
        network.gateway.faults.append(_InOrder(Match("", seen=1), network.gateway.traffic, ms=4000))


def before_last_read(network: Network, faults: Sequence[Fault]) -> None:
    network.settle()
    if any(fault.cpu for fault in faults):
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
    """None if the fault is merely too harsh: the test waited for as long as it may, and would have passed."""

    def passes(treatment: Treatment) -> bool:
        return ledger.replay(Phase.PROVOKE, steps, using=stage.treated(treatment)).verdict is Verdict.PASSED

    if passes(Treatment.SETTLE):
        if failing.timed_out:
            return None
        text = f"The test reads too early, at {failing.where}: it passes if it waits there until the page is done."
        return Diagnosis(Finding.IMPATIENT_TEST, text)
    if any(fault.cpu for fault in faults):
        text = "A race in the page, or an action taken before it was ready: waiting before the last read does not help."
        return Diagnosis(Finding.APP_RACE, text)
    held = [one for one in failing.exchanges if any(_holds(fault, one) for fault in faults)]
    overtaken = any(
        other.began > one.began and _end(other) < _end(one) for one in held for other in failing.exchanges
    )
    if overtaken and passes(Treatment.IN_ORDER):
        text = "A race in the app: with the same delay, it passes if the responses keep their order."
        return Diagnosis(Finding.APP_RACE, text)
    if any(one.began < moment < _end(one) for one in held for moment in failing.actions):
        text = (
            "An action was taken while that response was pending. Either the app should cope with that, or the "
            "test should wait first: a replay cannot tell which."
        )
        return Diagnosis(Finding.ACTED_WHILE_PENDING, text)
    return Diagnosis(
        Finding.APP_RACE, "A race in the app: it fails although the test waited for the late response."
    )


def _holds(fault: Fault, exchange: Exchange) -> bool:
    return Match(fault.url or "", fault.method, exact=True).fits(exchange)


def _end(exchange: Exchange) -> float:
    return exchange.delivered or float("inf")
