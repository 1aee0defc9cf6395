"""The method for an unreliable failure: measure, provoke, minimize and tune, or else count."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from math import ceil, log
from typing import Any

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Replay
from pytest_reproseed.engine.measurement import Measurement
from pytest_reproseed.engine.minimizer import Minimizer, Rules
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import ControlKind, Proven, Status, Stop, Unstable
from pytest_reproseed.flaky.finding import diagnose
from pytest_reproseed.flaky.provoker import Provoked, Provoker
from pytest_reproseed.flaky.stage import Fault, Pursue, Stage, Trace
from pytest_reproseed.flaky.suspects import Suspects
from pytest_reproseed.flaky.tuning import Timed, tune
from pytest_reproseed.subject.contract import Observations


class Pursuit:
    def __init__(
        self,
        ledger: Ledger,
        stage: Stage,
        pursue: Pursue,
        seen: Observations,
        rules: Rules,
        good_build: Replay | None,
    ) -> None:
        self.whole = ledger.best
        self.baseline = list(stage.traces)
        """The replays of the whole list with no fault of ours."""
        self._ledger = ledger
        self._stage = stage
        self._pursue = pursue
        self._seen = seen
        self._rules = rules
        self._good_build = good_build

    @property
    def measured(self) -> Measurement:
        return Measurement.of([trace.outcome for trace in self.baseline], self._stage.kind)

    def failures(self) -> list[Trace[Any]]:
        """Those of the most frequent kind."""
        bug = self.measured.bug
        return [trace for trace in self.baseline if bug and bug.shown_by(trace.outcome)]

    def replay(self, up_to: int, until: Callable[[], bool] = lambda: False) -> None:
        while len(self.baseline) < up_to and not until():
            self._ledger.replay(Phase.BASELINE, self.whole)
            self.baseline.append(self._stage.traces[-1])

    def measure(self, *, known_to_fail: bool) -> None:
        self.replay(self._rules.reliable_runs)
        if known_to_fail or self.failures():
            self.replay(self._rules.measure_runs, lambda: len(self.failures()) >= self._rules.baseline_runs)

    @property
    def sometimes_passes(self) -> bool:
        return any(trace.outcome.verdict is Verdict.PASSED for trace in self.baseline)

    def run(self, known: Callable[[Hashable], bool] | None = None) -> Proven:
        """Call `measure` first. `known` tells a failure that the test showed before any replay."""
        self._ledger.move_to(self.whole)
        self._ledger.bug = self.measured.bug
        account = ""
        if self.sometimes_passes:
            provoker = Provoker(
                self._ledger, self._stage, self.measured.rate, lambda *both: self._is_wanted(known, *both)
            )
            failures = self.failures()
            suspects = Suspects(self.baseline, [trace in failures for trace in self.baseline])
            seconds = None if failures or known else self._ledger.elapsed / len(self.baseline)
            if provoked := provoker.run(suspects, seconds_a_run=seconds):
                try:
                    return self._reduce_provoked(provoked, known is not None)
                except Unstable:
                    if not failures:
                        raise
                    self._ledger.move_to(self.whole)
            account = provoker.account()
            # A failure that came and went under a fault may owe nothing to it.
            self.measure(known_to_fail=provoker.sporadic)
        if not self.failures():
            rate = Rate(0, len(self.baseline))
            raise Stop(
                Status.NO_FAILURE,
                f"Replays failed {rate}, and no fault brought out a failure. {account}".strip(),
            )
        self._note_rate()
        if account:
            self._seen.notes.append(f"No fault made the failure reliable. {account}")
        problem, bug = self._pursue(self.failures(), provoked=False)
        rules = replace(self._rules, flaky=True, keep_steadying_steps=False)
        minimizer = Minimizer(problem, self._ledger, rules, self._good_build)
        return minimizer.reduce_flaky(bug, [trace.outcome for trace in self.baseline])

    def _is_wanted(
        self, known: Callable[[Hashable], bool] | None, trace: Trace[Any], faults: Sequence[Fault]
    ) -> bool:
        signature, stage = trace.outcome.signature, self._stage
        if not (seen := [one.outcome.signature for one in self.failures()]):
            return known(signature) if known else True
        # Which answer comes last decides the value, and a few replays do not show every order.
        reorders = any(fault.until for fault in faults)
        return stage.kind(signature) == stage.kind(seen[0]) and (
            reorders or stage.has_values(signature, seen)
        )

    def _reduce_provoked(self, provoked: Provoked, known: bool) -> Proven:
        ledger, stage, faults = self._ledger, self._stage, provoked.faults
        ledger.move_to((*self.whole, *faults))
        problem, bug = self._pursue(provoked.failures, provoked=True)
        problem = replace(
            problem, size=max(faults) + 1, pinned=problem.pinned | set(faults), faults=frozenset(faults)
        )
        tries = min(30, max(2, ceil(log(0.01) / log(self.measured.rate.estimate))))
        rules = replace(self._rules, flaky=False, keep_steadying_steps=True, control_tries=tries)
        proven = Minimizer(problem, ledger, rules, self._good_build).reduce(bug, provoked.failures[0].outcome)
        if proven.control is ControlKind.NONE:
            raise Unstable("Without the fault the test no longer passed, so the fault shows nothing.")

        self._note_rate()
        self._seen.provoked_only = not (known or self.failures())
        self._seen.pins.update(dict.fromkeys(faults, "the fault"))
        # Deleted steps can change what the fault shows, and it is the short test that gets read.
        failing = ledger.replay(Phase.PROVOKE, ledger.best)
        diagnosis = bug.shown_by(failing) and diagnose(
            ledger, stage, ledger.best, list(faults.values()), stage.traces[-1]
        )
        if not diagnosis or diagnosis.finding is not provoked.diagnosis.finding:
            self._seen.warn(f"The short test did not show what the long one did: {provoked.diagnosis.text}")
        diagnosis = diagnosis or provoked.diagnosis
        timed = {
            step: Timed(f"the hold on {fault.method} {fault.url}", fault.ms, True)
            for step, fault in faults.items()
            if fault.ms and not fault.until
        }
        if timed:
            self._seen.notes += tune(ledger, stage, timed, None, rules.verify_runs)
        when = " and ".join(str(stage.faults[step]) for step in faults)
        runs = rules.verify_runs
        self._seen.finding = diagnosis.finding
        self._seen.finding_in_words = f"When {when}, this fails {runs} of {runs}. {diagnosis.text}"
        return proven

    def _note_rate(self) -> None:
        measured = self.measured
        self._seen.rate = measured.rate
        others = Counter(self._stage.in_words(signature) for signature in measured.others.elements())
        for text, count in others.most_common():
            self._seen.notes.append(f"Another failure came {count} time(s), and was not pursued: {text}.")
