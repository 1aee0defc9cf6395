"""Controls: evidence that a list of steps can pass, so that its failure is the bug and not the list."""

from collections.abc import Callable
from typing import Protocol

from pytest_reproseed.engine.batch import Wish
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Replay
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import ControlKind, Status, Stop


class Control(Protocol):
    kind: ControlKind

    def admits(self, steps: Steps) -> bool:
        """Whether the control could hold at all. Costs no replay."""

    def holds(self, steps: Steps, runs: int = 1) -> bool: ...

    def wavers(self, steps: Steps, runs: int) -> bool:
        """Whether a control that did not hold passes in any of `runs` replays, the earlier ones included."""


class _Passes:
    """Which replays of each list passed."""

    def __init__(self, replay: Callable[[Steps], Outcome]) -> None:
        self._replay = replay
        self._passes: dict[Steps, list[bool]] = {}

    def count(self, steps: Steps) -> int:
        return len(self._passes.get(steps, ()))

    def always(self, steps: Steps, runs: int) -> bool:
        return not self._gives(False, steps, runs)

    def ever(self, steps: Steps, runs: int) -> bool:
        return self._gives(True, steps, runs)

    def _gives(self, wanted: bool, steps: Steps, runs: int) -> bool:
        passes = self._passes.setdefault(steps, [])
        while len(passes) < runs and wanted not in passes:
            passes.append(self._replay(steps).verdict is Verdict.PASSED)
        return wanted in passes


class WithoutFault:
    """The steps pass when their faults are left out. With several `tries`, one pass among them will do."""

    def __init__(self, problem: Problem, ledger: Ledger, tries: int = 1, using: Replay | None = None) -> None:
        self.kind = ControlKind.SOMETIMES if tries > 1 else ControlKind.WITHOUT_FAULT
        self._faults = problem.faults
        self._tries = tries
        self._passes = _Passes(lambda steps: ledger.replay(Phase.CONTROL, steps, using))

    def admits(self, steps: Steps) -> bool:
        return not self._faults.isdisjoint(steps)

    def calm(self, steps: Steps) -> Steps:
        # A step may name a fault in its dependencies, but it does not need one in order to run.
        return tuple(step for step in steps if step not in self._faults)

    def wishes(self, steps: Steps, runs: int) -> list[Wish]:
        """The replays that `holds` is going to ask for, if they pass."""
        missing = (runs if self._tries == 1 else 1) - self._passes.count(self.calm(steps))
        return (
            [Wish(Phase.CONTROL, self.calm(steps), Outcome.passed().__eq__)] * missing
            if self.admits(steps)
            else []
        )

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        if self._tries > 1:
            return self._passes.ever(self.calm(steps), self._tries)
        return self._passes.always(self.calm(steps), runs)

    def wavers(self, steps: Steps, runs: int) -> bool:
        return self._tries == 1 and self._passes.ever(self.calm(steps), runs)


class OnGoodBuild:
    """The steps, faults included, pass on a build that does not have the bug."""

    kind = ControlKind.GOOD_BUILD

    def __init__(self, replay: Replay, ledger: Ledger) -> None:
        self._replay = replay
        self._ledger = ledger
        self._passes = _Passes(self._run)
        self._complaint = ""

    def _run(self, steps: Steps) -> Outcome:
        outcome = self._ledger.replay(Phase.CONTROL, steps, using=self._replay)
        self._complaint = outcome.detail
        return outcome

    def admits(self, steps: Steps) -> bool:
        return True

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        return self._passes.always(steps, runs)

    def wavers(self, steps: Steps, runs: int) -> bool:
        return self._passes.ever(steps, runs)

    def require(self, steps: Steps) -> None:
        if not self.holds(steps):
            message = "The test must pass on the good build before any step is deleted, and it did not."
            raise Stop(Status.ERROR, f"{message}\n{self._complaint}".rstrip())
