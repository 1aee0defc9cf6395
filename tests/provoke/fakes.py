"""A stage with no browser. A test says how each replay goes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pytest_reproseed.provoke.stage import Trace

from pytest_reproseed.engine.ledger import Ledger, Limits
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.protocol import Fault, Read, Treatment

PASSED, FAILED, BROKEN = Outcome.passed(), Outcome.failed("wrong"), Outcome.broken()
LAST_READ = Read("line 9", 9)


def exchange(request: str, began: float, delivered: float | None, **more) -> Exchange:
    method, _, target = request.rpartition(" ")
    return Exchange(method or "GET", target, began=began, delivered=delivered, **more)


def trace(*exchanges: Exchange, outcome: Outcome = PASSED, **changes) -> Trace:
    return replace(Trace(None, outcome, exchanges, [], [], [LAST_READ], 5000), **changes)


@dataclass
class Asked:
    steps: tuple[int, ...]
    faults: list[Fault]
    treatment: Treatment | None = None
    read: Read | None = None


@dataclass
class FakeStage:
    world: Callable[[Asked], Trace]
    size: int = 1
    waiting: set[int] = field(default_factory=set)
    traces: list[Trace] = field(default_factory=list)
    faults: dict[int, Fault] = field(default_factory=dict)
    asked: list[Asked] = field(default_factory=list)
    now: float = 0.0
    """Each replay takes a second."""

    def ledger(self, max_replays: int = 2000) -> Ledger:
        return Ledger(tuple(range(self.size)), self, Limits(max_replays, 1e9), lambda: self.now)

    def _play(self, steps, treatment=None, read=None) -> Trace:
        self.now += 1
        faults = [self.faults[step] for step in steps if step in self.faults]
        self.asked.append(Asked(steps, faults, treatment, read))
        return self.world(self.asked[-1])

    def __call__(self, steps, phase):
        self.traces.append(self._play(steps))
        return self.traces[-1].outcome

    def add(self, fault):
        self.faults[step := self.size + len(self.faults)] = fault
        return step

    def retime(self, step, ms):
        self.faults[step] = replace(self.faults[step], ms=ms)

    def treated(self, treatment, failing, read):
        return lambda steps, phase: self._play(steps, treatment, read).outcome

    def waits(self, failing):
        return self.waiting

    def kind(self, signature):
        return signature

    def has_values(self, signature, seen):
        return signature in seen

    def in_words(self, signature):
        return str(signature)
