"""Find a way to make the failure come: by itself, in new processes, under a fault, or only sometimes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, log

from pytest_reproseed.engine.baseline import Measurement, measure, require_agreement
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Limits
from pytest_reproseed.engine.outcome import Outcome, kind_of
from pytest_reproseed.engine.problem import Problem, Rules
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Misled, NotReliable, Status, Stop, Unstable
from pytest_reproseed.provoke.diagnosis import patience
from pytest_reproseed.provoke.provoker import Provoked, Provoker
from pytest_reproseed.provoke.suspects import Suspects, activities_of, raced_at
from pytest_reproseed.runtime.faults import Fault
from pytest_reproseed.subject.protocol import Flakiness, OwnRun, Replay, Target, blocked_hint
from pytest_reproseed.subject.replays import Replays, records_of

# Three values can count up by chance, and a flaky test can fail three times in a row.
_RUNS_FOR_A_LEAK = 5
_MOST_FALSE_LEADS = 3
_RESET = "Reset that state in a function-scoped fixture."
_NEW_PROCESSES = (
    "State outlived a replay in one process, so each replay ran in a pytest of its own. "
    "Resetting that state in a function-scoped fixture would be much faster."
)


class NeedsItsWaits(Unstable):
    """Under a fault, the short test fails for want of a wait that the long one had."""


@dataclass(frozen=True)
class Reproduction:
    """One way in which the failure comes, and the rules for minimizing it like that."""

    target: Target
    baseline: Measurement
    """This is how all the steps went with no fault of ours."""
    rules: Rules
    is_reliable: bool = True
    in_new_process: bool = False
    provoked: Provoked | None = None
    provoked_only: bool = False
    keeps_its_waits: bool = False
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @property
    def fails_by_itself(self) -> bool:
        """Return whether it comes every time, with no fault of ours."""
        return self.is_reliable and not self.provoked

    @property
    def faults(self) -> Mapping[int, Fault]:
        """Return the faults that we have added, by their steps."""
        return self.provoked.faults if self.provoked else {}

    @property
    def latest_hit(self) -> Outcome:
        return Measurement(tuple(failure.outcome for failure in self.target.failures), self.target.bug).latest

    def problem(self, own: Problem, *, has_good_build: bool) -> tuple[Problem, dict[int, str]]:
        """Return the subject's problem with our faults and pins, and the reason for each of those pins."""
        target, faults = self.target, self.faults
        pins = dict.fromkeys(target.waits if self.keeps_its_waits else (), "a wait")
        if has_good_build:
            pins |= target.good_build_pins
        elif own.faults or faults or self.baseline.sometimes_passes:
            pins |= target.same_build_pins
        if self.provoked and not has_good_build:
            later = set(self.provoked.after_a_broken_request()).intersection(target.start)
            pins |= dict.fromkeys(later, "it follows a broken request")
        pins |= {**target.pins, **dict.fromkeys(faults, "the fault")}
        problem = replace(own, pinned=own.pinned | set(pins))
        if faults:
            problem = replace(problem, size=max(faults) + 1, faults=frozenset(faults))
        return problem, {step: why for step, why in pins.items() if step not in own.pinned}


class Reproducer:
    def __init__(self, replays: Replays, flaky_limits: Limits) -> None:
        """`flaky_limits` take the place of the ledger's once the failure has turned out not to be reliable."""
        self._replays = replays
        self._ledger = replays.ledger
        self._listing = replays.subject.listing
        self._rules = self._listing.rules
        self._flaky_limits = flaky_limits
        own_run = self._listing.own_run
        self._own_failure = own_run if own_run and own_run.failed else None
        self._reliable_rules = self._rules
        self._passes_when_patient: bool | None = None
        self._next_fault: Callable[[], Provoked | None] = lambda: None
        self._false_leads = 0
        self._tried = ""
        """This says which faults were tried."""

    def reproduce(self) -> Reproduction | None:
        """Return None unless the failure comes every time by itself."""
        listing, rules = self._listing, self._rules
        if listing.flakiness is Flakiness.REFUSED:
            require_agreement(
                listing.problem, self._ledger, rules, self._replays.batch if listing.replay_at_once else None
            )
        else:
            if listing.flakiness is Flakiness.DECLARED:
                rules = replace(rules, may_be_flaky=True)
                self._measure(known_to_fail=False)
            else:
                rules = replace(rules, keep_steadying_steps=True, recheck_baseline=True)
            self._replay(up_to=rules.baseline_runs)
        if all(replay.hung for replay in self._baseline()):
            raise Stop(
                Status.NO_FAILURE,
                f"Each replay {self._baseline()[0].in_words}, and a hang cannot be minimized.",
            )
        self._reliable_rules = rules
        return self._reliably() or self._despite_lasting_state()

    def _reliably(self) -> Reproduction | None:
        own = self._listing.own_run
        if (target := self._steady()) and (not own or own.is_like(target)):
            return Reproduction(target, self._measured(), self._reliable_rules)
        return None

    def loses_a_race(self, reproduction: Reproduction) -> bool:
        """Return whether a test that has always failed passes if it lets the page come to rest. Ask only once."""
        failures = reproduction.target.failures
        is_open = self._passes_when_patient is None and self._listing.flakiness is not Flakiness.REFUSED
        if not is_open or reproduction.in_new_process:
            return False
        if not any(raced_at(replay, activity) for replay in failures for activity in activities_of(replay)):
            return False
        treatment = patience(reproduction.target.bug.signature)
        replay = self._replays.run(Phase.PROVOKE, reproduction.target.start, treatment=treatment)
        self._passes_when_patient = replay.outcome == Outcome.passed()
        return self._passes_when_patient

    def provoke(self) -> Reproduction:
        """Look for a fault that makes the failure reliable. With none, it is minimized by counting."""
        self._replays.pursue(None, self._replays.whole)
        if (target := self._target()) and self._leaks():
            raise Stop(Status.FLAKY_BASELINE, f"State leaks between replays: {target.growth}. {_RESET}")
        self._measure(known_to_fail=False)
        self._require_one_failure()
        self._measure(known_to_fail=bool(self._own_failure))
        if (measured := self._measured()).sometimes_passes or self._passes_when_patient:
            baseline, failures = self._baseline(), records_of(measured.hits)
            provoker = Provoker(self._replays, measured.rate, self._is_wanted)
            seconds = None if failures or self._own_failure else self._ledger.elapsed / len(baseline)
            suspects = Suspects(baseline, [replay in failures for replay in baseline])

            def next_fault() -> Provoked | None:
                self._replays.pursue(None, self._replays.whole)
                provoked = provoker.run(suspects, seconds_a_run=seconds)
                self._tried = provoker.account()
                return provoked

            self._next_fault = next_fault
            if provoked := next_fault():
                return self._unreliable(provoked)
            if steady := self._reliably():
                return steady
            # A failure that came and went under a fault may owe nothing to it.
            self._measure(known_to_fail=provoker.sporadic)
        if not self._measured().bug:
            rate = Rate(0, len(self._baseline()))
            raise Stop(
                Status.NO_FAILURE,
                f"Replays failed {rate}, and no fault brought out a failure. {self._tried}".strip(),
            )
        return self._unreliable(None)

    def after(self, setback: Unstable, failed: Reproduction) -> Reproduction:
        """Return the next way to try once one has not held up. If there is none, raise the setback."""
        if isinstance(setback, Misled):
            return failed
        if isinstance(setback, NeedsItsWaits):
            return replace(failed, keeps_its_waits=True)
        if isinstance(setback, NotReliable):
            self._replay(up_to=len(self._baseline()) + self._rules.baseline_runs - 1)
            return self._despite_lasting_state() or self.provoke()
        if failed.provoked and failed.baseline.bug:
            # A failure that is frequent anyway makes a useless fault look good, and the right one may be next.
            self._false_leads += 1
            if self._false_leads < _MOST_FALSE_LEADS and (provoked := self._next_fault()):
                return self._unreliable(provoked)
            self._tried += f" {self._false_leads} seemed to work, and then did not hold up. {setback}"
            return self._reliably() or self._unreliable(None)
        if self.can_use_new_processes(failed) and self._in_new_processes:
            return self._in_new_processes
        if failed.fails_by_itself and self._listing.flakiness is Flakiness.DECLARED:
            return self._unreliable(None)
        raise setback

    def can_use_new_processes(self, current: Reproduction) -> bool:
        return current.fails_by_itself and not current.in_new_process and bool(self._in_new_processes)

    # The baseline

    def _baseline(self) -> list[Replay]:
        return records_of(self._replays.baseline())

    def _measured(self) -> Measurement:
        return Measurement.of(self._replays.baseline(), kind_of)

    def _replay(self, up_to: int) -> None:
        while len(self._baseline()) < up_to:
            self._ledger.replay(Phase.BASELINE, self._replays.whole)

    def _measure(self, *, known_to_fail: bool) -> None:
        """A test that has never failed gets only a few replays before faults are tried."""
        self._ledger.limits, few = self._flaky_limits, self._rules.reliable_runs
        problem, rules = self._listing.problem, self._rules
        found = measure(problem, self._ledger, rules, self._replays.baseline(), kind_of, least=few, most=few)
        if known_to_fail or found.bug:
            measure(problem, self._ledger, rules, found.outcomes, kind_of, least=few)

    def _target(self) -> Target | None:
        """Return the most frequent failure of the baseline."""
        failures = records_of(self._measured().hits)
        return self._replays.subject.recognize(failures, self._baseline()) if failures else None

    def _steady(self) -> Target | None:
        """Return the failure, if every replay has failed in one and the same way."""
        target = self._target()
        return target if target and target.agreed and self._measured().reliable else None

    # State that outlives a replay

    def _leaks(self) -> bool:
        return self._measured().reliable and bool((target := self._target()) and target.growth)

    def _despite_lasting_state(self) -> Reproduction | None:
        # This comes before any new process, which would leave a gap in a count that is kept outside this one.
        while self._leaks() and (runs := len(self._baseline())) < _RUNS_FOR_A_LEAK:
            self._replay(up_to=runs + 1)
        own = self._own_failure
        return self._in_new_processes if own and (self._leaks() or self._no_longer_fails_like(own)) else None

    def _no_longer_fails_like(self, own: OwnRun) -> bool:
        latest = self._baseline()[-self._rules.baseline_runs :]
        alike = [replay for replay in latest if own.is_at(replay.outcome.signature)]
        if len(alike) < len(latest):
            return not alike
        return not own.is_like(self._replays.subject.recognize(latest, latest))

    @cached_property
    def _in_new_processes(self) -> Reproduction | None:
        """This is there if the whole test, in a new pytest each time, fails as it did at first."""
        # The gateway may be what changed the failure, and a new pytest would get round it.
        if not (own := self._own_failure) or any(replay.blocked for replay in self._baseline()):
            return None
        self._ledger.limits = self._flaky_limits
        failures: list[Replay] = []
        while len(failures) < _RUNS_FOR_A_LEAK:
            try:
                failures.append(self._replays.run(Phase.BASELINE, self._replays.whole, in_new_process=True))
            except Stop as stop:
                if stop.status is Status.ERROR:
                    return None
                raise
            if not own.is_at(failures[-1].outcome.signature):
                return None
        target = self._replays.subject.recognize(failures, self._baseline())
        if not (target.agreed and own.is_like(target)):
            return None
        baseline = Measurement(tuple(failure.outcome for failure in failures), target.bug)
        rules = replace(self._rules, keep_steadying_steps=True)
        return Reproduction(target, baseline, rules, in_new_process=True, notes=[_NEW_PROCESSES])

    # A failure that comes only sometimes

    def _require_one_failure(self) -> None:
        """End the run if replays cannot show the test's own failure, or never show the same one twice."""
        baseline, passes, own = self._baseline(), self._measured().sometimes_passes, self._own_failure
        missed = own and not any(own.is_at(replay.outcome.signature) for replay in baseline)
        if missed and (not passes or any(replay.blocked for replay in baseline)):
            raise self._unlike_its_own_run()
        if passes:
            return
        if not (target := self._target()):
            raise Stop(
                Status.NO_FAILURE, f"There is no failure to minimize: each replay {baseline[0].in_words}."
            )
        if self._steady() and self._listing.own_run and not self._listing.own_run.is_like(target):
            # A test that passed may have won a race which its quicker replays all lose.
            if own or not self.loses_a_race(Reproduction(target, self._measured(), self._rules)):
                raise self._unlike_its_own_run()
            return
        if target.never_repeats:
            told = "; ".join(replay.in_words for replay in baseline[:3])
            raise Stop(
                Status.FLAKY_BASELINE,
                f"The test is flaky, and no two replays failed with the same values: {told}.",
            )

    def _unlike_its_own_run(self) -> Stop:
        baseline = self._baseline()
        difference = f"The test {self._listing.own_run}, but each replay {baseline[-1].in_words}."
        if hint := blocked_hint([origin for replay in baseline for origin in replay.blocked]):
            return Stop(Status.ERROR, difference + hint)
        status = Status.FLAKY_BASELINE if self._measured().bug else Status.NO_FAILURE
        return Stop(status, f"{difference} Probably state leaks from one run into the next. {_RESET}")

    def _is_wanted(self, replay: Replay, faults: Sequence[Fault]) -> bool:
        """Return whether a failure under those faults is the one that the test has by itself."""
        signature = replay.outcome.signature
        if not (target := self._target()):
            return self._own_failure.is_at(signature) if self._own_failure else True
        reorders = any(fault.reorders for fault in faults)
        return kind_of(signature) == kind_of(target.bug.signature) and (
            reorders or target.has_values(signature)
        )

    def _unreliable(self, provoked: Provoked | None) -> Reproduction:
        measured, own, rules = self._measured(), self._own_failure, self._rules
        failures = provoked.failures if provoked else records_of(measured.hits)
        target = self._replays.subject.recognize(failures, self._baseline())
        others = Counter(replay.in_words for replay in records_of(measured.others))
        notes = [
            f"Another failure came {count} time(s), and was not pursued: it {text}."
            for text, count in others.most_common()
        ]
        if provoked:
            # So many replays hold a pass, for steps that fail no more often than the whole list.
            tries = min(30, max(2, ceil(log(0.01) / log(measured.rate.estimate))))
            rules = replace(rules, keep_steadying_steps=True, control_tries=tries)
        elif self._tried:
            notes.append(f"No fault made the failure reliable. {self._tried}")
        # Where replays failed by themselves, their values are the measure, and one run more may well differ.
        is_own = bool(own and (own.is_at(target.bug.signature) if measured.bug else own.is_like(target)))
        return Reproduction(
            target,
            measured,
            rules,
            is_reliable=bool(provoked),
            provoked=provoked,
            provoked_only=not (measured.bug or is_own),
            notes=notes,
            warnings=[f"In its own run the test {own}, which is not the failure that was minimized."]
            * bool(own and not is_own),
        )
