"""A subject with no browser. A test says how each replay goes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_reproseed.engine.ledger import Limits
from pytest_reproseed.engine.outcome import Bug, Outcome, Signature
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.provoke.diagnosis import keep_in_order
from pytest_reproseed.runner.messages import ExpectedValue
from pytest_reproseed.runtime.faults import Fault, HeldResponse
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.protocol import (
    Flakiness,
    Listing,
    Replay,
    StepLabel,
    Target,
    Treatment,
    WaitPoint,
    Written,
)
from pytest_reproseed.subject.replays import Replays


def failure(code: str) -> Outcome:
    return Outcome.failed(Signature(code))


PASSED, FAILED, BROKEN = Outcome.passed(), failure("wrong"), Outcome.broken()
LAST_READ = WaitPoint("line 9", 9)


def exchange(request: str, began: float, delivered: float | None, **more) -> Exchange:
    method, _, target = request.rpartition(" ")
    return Exchange(method or "GET", target, began=began, delivered=delivered, **more)


def replay(*exchanges: Exchange, outcome: Outcome = PASSED, **changes) -> Replay:
    return replace(Replay(outcome, exchanges=exchanges, reads=[LAST_READ]), **changes)


@dataclass
class Asked:
    steps: Steps
    faults: list[Fault]
    treatment: Treatment | None

    @property
    def in_order(self) -> bool:
        return bool(self.treatment) and self.treatment.before_replay is keep_in_order

    def holds(self, url: str) -> bool:
        return any(isinstance(fault, HeldResponse) and fault.url == url for fault in self.faults)


class FakeSubject:
    """It is declared flaky, and each replay takes a second."""

    def __init__(self, world: Callable[[Asked], Replay], size: int = 1, waits: Steps = ()) -> None:
        self.listing = Listing(Problem(size), None, Flakiness.DECLARED)
        self.asked: list[Asked] = []
        self.now = 0.0
        self._world = world
        self._waits = frozenset(waits)

    def replays(self, max_replays: int = 2000) -> Replays:
        return Replays(self, Limits(max_replays, 1e9), clock=lambda: self.now)

    def labels(self, times):
        return [StepLabel(f"step-{step}", "pass") for step in self.listing.problem.everything]

    def replay(self, steps, options):
        self.now += 1
        self.asked.append(Asked(steps, list(options.faults.values()), options.treatment))
        played = self._world(self.asked[-1])
        return replace(played, options=options, in_words=f"ended as {played.outcome.in_words()}")

    def recognize(self, failures, baseline):
        whole = self.listing.problem.everything
        signatures = {failed.outcome.signature for failed in failures}
        return Target(
            Bug(failures[0].outcome.signature),
            failures,
            ExpectedValue([]),
            signatures.__contains__,
            agreed=len(signatures) == 1,
            start=whole,
            cautious=[whole],
            waits=self._waits,
        )

    def write(self, steps, options):
        return Written(f"steps = {steps}\n")

    def file_names(self):
        yield "test_fake_minimized.py"
