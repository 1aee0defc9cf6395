"""Controls: evidence that a list of steps can pass, so that its failure is the bug and not the list."""

from typing import Protocol

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Replay
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import ControlKind, Status, Stop


class Control(Protocol):
    kind: ControlKind

    def admits(self, steps: Steps) -> bool:
        """Whether the control could hold at all. Costs no replay."""

    def holds(self, steps: Steps, runs: int = 1) -> bool: ...


class WithoutFault:
    """The steps pass when their faults are left out."""

    kind = ControlKind.WITHOUT_FAULT

    def __init__(self, problem: Problem, ledger: Ledger) -> None:
        self._faults = problem.faults
        self._ledger = ledger
        self._passes: dict[Steps, list[bool]] = {}

    def admits(self, steps: Steps) -> bool:
        return not self._faults.isdisjoint(steps)

    def calm(self, steps: Steps) -> Steps:
        # A step may name a fault in its dependencies, but it does not need one in order to run.
        return tuple(step for step in steps if step not in self._faults)

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        calm = self.calm(steps)
        passes = self._passes.setdefault(calm, [])
        while len(passes) < runs and all(passes):
            passes.append(self._ledger.replay(Phase.CONTROL, calm).verdict is Verdict.PASSED)
        return all(passes)


class OnGoodBuild:
    """The steps, faults included, pass on a build that does not have the bug."""

    kind = ControlKind.GOOD_BUILD

    def __init__(self, replay: Replay, ledger: Ledger) -> None:
        self._replay = replay
        self._ledger = ledger
        self._passes: dict[Steps, list[bool]] = {}
        self._complaint = ""

    def admits(self, steps: Steps) -> bool:
        return True

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        passes = self._passes.setdefault(steps, [])
        while len(passes) < runs and all(passes):
            outcome = self._ledger.replay(Phase.CONTROL, steps, using=self._replay)
            passes.append(outcome.verdict is Verdict.PASSED)
            self._complaint = outcome.detail
        return all(passes)

    def require(self, steps: Steps) -> None:
        if not self.holds(steps):
            message = "The control command must pass before any step is deleted, and it did not."
            raise Stop(Status.ERROR, f"{message}\n{self._complaint}".rstrip())
