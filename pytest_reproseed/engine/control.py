"""Controls: evidence that a list of steps can pass, so that its failure is the bug and not the list.

A new kind of control needs a member of `ControlKind`, and a class that follows `Control`.
"""

from collections.abc import Callable
from enum import Enum
from typing import Protocol

from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Steps

ControlReplay = Callable[[Steps], Outcome]

_TRIES_A_FAILURE = 4


class ControlKind(str, Enum):
    WITHOUT_FAULT = "passes-without-fault"
    SOMETIMES = "passes-sometimes"
    PATIENT = "passes-when-patient"
    GOOD_BUILD = "passes-on-good-build"
    CRASH = "crash"
    NONE = "none"

    @property
    def meaning(self) -> str:
        return {
            ControlKind.WITHOUT_FAULT: "The same steps pass without their faults.",
            ControlKind.SOMETIMES: "The same steps, with no fault added, passed at least once.",
            ControlKind.PATIENT: "The same steps pass under the same fault if the page may come to rest between them.",
            ControlKind.GOOD_BUILD: "The same steps pass on the good build.",
            ControlKind.CRASH: "The app crashed, and the test asserts only that it does not.",
            ControlKind.NONE: (
                "This test was not seen to pass. That takes a build without the bug: an older revision, the fix, "
                "or --reproseed-control."
            ),
        }[self]


class Control(Protocol):
    kind: ControlKind

    def admits(self, steps: Steps) -> bool:
        """Return whether the control could hold at all. That costs no replay."""

    def holds(self, steps: Steps, runs: int = 1) -> bool: ...

    def wavers(self, steps: Steps, runs: int) -> bool:
        """Return whether a control that did not hold will not fail `runs` times, the earlier ones included."""


class NoGoodBuild(Exception):
    """The whole list does not pass on what was given as the good build. The message says how it ended."""


def find_controls(
    whole: Steps,
    faults: frozenset[int],
    fault_tries: int,
    here: ControlReplay,
    good_build: ControlReplay | None,
    patient: ControlReplay | None = None,
) -> list[Control]:
    """Return the controls that hold for the whole list, the strongest last."""
    controls: list[Control] = []
    without_fault = WithoutFault(faults, here, fault_tries)
    if patient and (when_patient := Passing(ControlKind.PATIENT, patient)).holds(whole):
        controls.append(when_patient)
    elif fault_tries and without_fault.admits(whole) and without_fault.holds(whole):
        controls.append(without_fault)
    if good_build:
        if not (on_good_build := Passing(ControlKind.GOOD_BUILD, good_build)).holds(whole):
            raise NoGoodBuild(on_good_build.passes.last_detail)
        controls.append(on_good_build)
    return controls


class _Passes:
    """Remembers which replays of each list passed."""

    def __init__(self, replay: ControlReplay) -> None:
        self.last_detail = ""
        self._replay = replay
        self._passes: dict[Steps, list[bool]] = {}

    def count(self, steps: Steps) -> int:
        return len(self._passes.get(steps, ()))

    def always(self, steps: Steps, runs: int) -> bool:
        return not self._gives(False, steps, runs)

    def ever(self, steps: Steps, runs: int) -> bool:
        return self._gives(True, steps, runs)

    def seldom_fails(self, steps: Steps, failures: int) -> bool:
        """A list that has lost a wait races with a correct app, and so fails again soon. A hiccup does not come back."""
        passes = self._passes.setdefault(steps, [])
        while passes.count(False) < failures and len(passes) < _TRIES_A_FAILURE * failures:
            passes.append(self._passes_once(steps))
        return passes.count(False) < failures

    def _gives(self, wanted: bool, steps: Steps, runs: int) -> bool:
        passes = self._passes.setdefault(steps, [])
        while len(passes) < runs and wanted not in passes:
            passes.append(self._passes_once(steps))
        return wanted in passes

    def _passes_once(self, steps: Steps) -> bool:
        outcome = self._replay(steps)
        self.last_detail = outcome.detail
        return outcome.verdict is Verdict.PASSED


class WithoutFault:
    """The steps pass when their faults are left out. With several `tries`, one pass among them will do."""

    def __init__(self, faults: frozenset[int], replay: ControlReplay, tries: int = 1) -> None:
        self.kind = ControlKind.SOMETIMES if tries > 1 else ControlKind.WITHOUT_FAULT
        self._faults = faults
        self._tries = tries
        self._passes = _Passes(replay)

    def admits(self, steps: Steps) -> bool:
        return not self._faults.isdisjoint(steps)

    def without_faults(self, steps: Steps) -> Steps:
        # A step may name a fault in its dependencies, but it does not need one in order to run.
        return tuple(step for step in steps if step not in self._faults)

    def replays_needed(self, steps: Steps, runs: int) -> int:
        """Return how many replays `holds` is going to ask for, if they pass."""
        wanted = runs if self._tries == 1 else 1
        return wanted - self._passes.count(self.without_faults(steps)) if self.admits(steps) else 0

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        if self._tries > 1:
            return self._passes.ever(self.without_faults(steps), self._tries)
        return self._passes.always(self.without_faults(steps), runs)

    def wavers(self, steps: Steps, runs: int) -> bool:
        return self._tries == 1 and self._passes.seldom_fails(self.without_faults(steps), runs)


class Passing:
    """The steps, faults included, pass every time that they are replayed in another way, such as on a good build."""

    def __init__(self, kind: ControlKind, replay: ControlReplay) -> None:
        self.kind = kind
        self.passes = _Passes(replay)

    def admits(self, steps: Steps) -> bool:
        return True

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        return self.passes.always(steps, runs)

    def wavers(self, steps: Steps, runs: int) -> bool:
        return self.passes.seldom_fails(steps, runs)


class SameCrash:
    """A test that asserts only that nothing crashes needs no pass, as long as its crash is that of the whole list."""

    kind = ControlKind.CRASH

    def __init__(self, is_the_same: Callable[[Steps], bool]) -> None:
        """`is_the_same` judges the replays that were made anyway."""
        self._is_the_same = is_the_same

    def admits(self, steps: Steps) -> bool:
        return True

    def holds(self, steps: Steps, runs: int = 1) -> bool:
        return self._is_the_same(steps)

    def wavers(self, steps: Steps, runs: int) -> bool:
        return False
