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
from pytest_reproseed.provoke.finding import Diagnosis, diagnose
from pytest_reproseed.provoke.provoker import Provoked, Provoker, streak_beyond_luck
from pytest_reproseed.provoke.stage import Fault, Pursue, Stage, Trace
from pytest_reproseed.provoke.suspects import Suspects
from pytest_reproseed.provoke.tuning import Timed, hurried, passes_once, tune
from pytest_reproseed.report.model import Finding
from pytest_reproseed.subject.contract import Observations

# Ever more the test's own doing. None is a fault that is merely too harsh.
_BLAME = (Finding.APP_RACE, Finding.ACTED_WHILE_PENDING, Finding.IMPATIENT_TEST, None)


class Pursuit:
    def __init__(
        self,
        ledger: Ledger,
        stage: Stage,
        pursue: Pursue,
        seen: Observations,
        rules: Rules,
    ) -> None:
        self.whole = ledger.best
        self.baseline = list(stage.traces)
        """The replays of the whole list with no fault of ours."""
        self._ledger = ledger
        self._stage = stage
        self._pursue = pursue
        self._seen = seen
        self._rules = rules
        self._good_build: Replay | None = None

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

    @property
    def control_tries(self) -> int:
        """So many replays hold a pass, for steps that fail no more often than the whole list."""
        return min(30, max(2, ceil(log(0.01) / log(self.measured.rate.estimate))))

    def run(self, good_build: Replay | None, known: Callable[[Hashable], bool] | None = None) -> Proven:
        """Call `measure` first. `known` tells a failure that the test showed before any replay."""
        self._good_build = good_build
        self._ledger.move_to(self.whole)
        self._ledger.bug = self.measured.bug
        account = setback = ""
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
                except Unstable as unstable:
                    if not failures:
                        raise
                    setback = f" The last seemed to work, and then did not hold up. {unstable}"
                    self._ledger.move_to(self.whole)
            account = f"{provoker.account()}{setback}"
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
        problem, bug = self._pursue(self.failures())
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
        ledger, stage, faults, rules = self._ledger, self._stage, provoked.faults, self._rules
        first = provoked.diagnosis
        proven = self._reduce_under(provoked, set())
        self._rule_out_luck(len(provoked.failures) + rules.verify_runs)
        diagnosis = self._diagnose_result(provoked)
        # Without one of its waits a test fails under the fault on a mended app too.
        if _blame(diagnosis) > _blame(first) and (waits := stage.waits(provoked.failures[0])) - {
            *ledger.best
        }:
            proven = self._reduce_under(provoked, waits)
            diagnosis = self._diagnose_result(provoked)
        if not diagnosis or (
            diagnosis.finding is Finding.IMPATIENT_TEST and _blame(diagnosis) > _blame(first)
        ):
            raise Unstable(
                f"Under the fault, the short test fails for another reason than the long one: {first.text}"
            )
        if diagnosis.finding is not first.finding:
            self._seen.warn(f"The short test did not show what the long one did: {first.text}")

        self._note_rate()
        self._seen.provoked_only = not (known or self.failures())
        timed = {
            step: Timed(f"the hold on {fault.method} {fault.url}", fault.ms, True)
            for step, fault in faults.items()
            if fault.ms and not fault.until
        }
        if timed:
            self._seen.notes += tune(ledger, stage, timed, self._passes_on_good_build, rules.verify_runs)
        when = " and ".join(str(stage.faults[step]) for step in faults)
        runs = rules.verify_runs
        self._seen.finding = diagnosis.finding
        self._seen.finding_in_words = f"When {when}, this fails {runs} of {runs}. {diagnosis.text}"
        return proven

    def _reduce_under(self, provoked: Provoked, waits: set[int]) -> Proven:
        ledger, faults = self._ledger, provoked.faults
        ledger.move_to((*self.whole, *faults))
        problem, bug = self._pursue(provoked.failures)
        pins = dict.fromkeys(waits - problem.pinned, "a wait") | dict.fromkeys(faults, "the fault")
        self._seen.pins.update(pins)
        problem = replace(
            problem, size=max(faults) + 1, pinned=problem.pinned | set(pins), faults=frozenset(faults)
        )
        rules = replace(self._rules, flaky=False, keep_steadying_steps=True, control_tries=self.control_tries)
        proven = Minimizer(problem, ledger, rules, self._good_build).reduce(bug, provoked.failures[0].outcome)
        if proven.control is ControlKind.NONE:
            raise Unstable("Without the fault the test no longer passed, so the fault shows nothing.")
        ledger.reserve = 0
        return proven

    def _rule_out_luck(self, streak: int) -> None:
        """A failure that is frequent anyway can come many times in a row under a fault that does nothing."""
        ledger, wanted, misses = self._ledger, streak_beyond_luck(self.measured.rate), 0
        assert ledger.bug
        while streak < wanted:
            if ledger.bug.shown_by(ledger.replay(Phase.PROVOKE, ledger.best, hurried(self._stage))):
                streak += 1
            elif (misses := misses + 1) > 1:
                raise Unstable("Under the fault, the failure still did not come every time.")
            else:
                streak = 0

    def _diagnose_result(self, provoked: Provoked) -> Diagnosis | None:
        """Deleted steps can change what the fault shows, and it is the short test that gets read."""
        ledger, faults = self._ledger, list(provoked.faults.values())
        assert ledger.bug
        for _ in range(2):
            shown = ledger.bug.shown_by(ledger.replay(Phase.PROVOKE, ledger.best))
            trace = self._stage.traces[-1]
            if shown and all(fault.came_about(trace.exchanges) for fault in faults):
                return diagnose(ledger, self._stage, ledger.best, faults, trace)
        return None

    def _passes_on_good_build(self) -> bool:
        return not self._good_build or passes_once(self._ledger, self._ledger.best, 1, self._good_build)

    def _note_rate(self) -> None:
        measured = self.measured
        self._seen.rate = measured.rate
        others = Counter(self._stage.in_words(signature) for signature in measured.others.elements())
        for text, count in others.most_common():
            self._seen.notes.append(f"Another failure came {count} time(s), and was not pursued: {text}.")


def _blame(diagnosis: Diagnosis | None) -> int:
    return _BLAME.index(diagnosis.finding if diagnosis else None)
