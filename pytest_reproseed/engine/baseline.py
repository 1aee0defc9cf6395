"""Replay the whole list until it is clear whether it fails, how often, and in which way."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Batch, Ledger, Request
from pytest_reproseed.engine.outcome import Bug, Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Rules
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Status, Stop

Group = Callable[[Hashable], Hashable]
"""Gives equal values for signatures that are the same failure."""


@dataclass(frozen=True)
class Measurement:
    outcomes: tuple[Outcome, ...]
    bug: Bug | None
    """This is the most frequent failure, or None if nothing failed."""

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], group: Group | None = None) -> "Measurement":
        groups: dict[Hashable, Counter[Hashable]] = {}
        for outcome in outcomes:
            if outcome.verdict is Verdict.FAILED:
                key = group(outcome.signature) if group else outcome.signature
                groups.setdefault(key, Counter())[outcome.signature] += 1
        if not groups:
            return cls(tuple(outcomes), None)
        signatures = max(groups.values(), key=Counter.total)
        # Only what the whole list showed: a new value at the same place may be another failure.
        accepts = signatures.__contains__ if len(signatures) > 1 else None
        return cls(tuple(outcomes), Bug(signatures.most_common(1)[0][0], accepts))

    @property
    def hits(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if self.bug and self.bug.shown_by(outcome)]

    @property
    def others(self) -> list[Outcome]:
        """Return the failures that are not the bug."""
        failures = (outcome for outcome in self.outcomes if outcome.verdict is Verdict.FAILED)
        return [failure for failure in failures if failure not in self.hits]

    @property
    def rate(self) -> Rate:
        """Broken replays are left out, since they never gave the failure its chance."""
        return Rate(len(self.hits), sum(outcome.verdict is not Verdict.BROKEN for outcome in self.outcomes))

    @property
    def reliable(self) -> bool:
        return 0 < len(self.hits) == len(self.outcomes)

    @property
    def sometimes_passes(self) -> bool:
        return Outcome.passed() in self.outcomes

    @property
    def latest(self) -> Outcome:
        """Return the hit that came at the latest step, which is the only one that is safe to truncate at."""
        return max(self.hits, key=lambda hit: float("inf") if hit.index is None else hit.index)

    def require_a_failure(self) -> Bug:
        if self.bug:
            return self.bug
        if broken := [outcome for outcome in self.outcomes if outcome.verdict is Verdict.BROKEN]:
            raise Stop(Status.NO_FAILURE, f"There is no failure to minimize, because {broken[0].in_words()}")
        passed = f"All {len(self.outcomes)} baseline replays passed"
        raise Stop(Status.NO_FAILURE, f"{passed}, so there is no failure to minimize.")


def require_agreement(
    problem: Problem, ledger: Ledger, rules: Rules, batch: Batch | None = None
) -> Measurement:
    """Make the baseline replays that the ledger still lacks. They must all fail in the same way."""
    whole, outcomes = problem.everything, ledger.outcomes(Phase.BASELINE)
    if outcomes and outcomes[0].verdict is Verdict.FAILED:
        requests = [Request(Phase.BASELINE, whole, outcomes[0].__eq__)] * (
            rules.baseline_runs - len(outcomes)
        )
        if problem.faults:
            without_faults = tuple(step for step in whole if step not in problem.faults)
            requests.append(Request(Phase.CONTROL, without_faults, Outcome.passed().__eq__))
        ledger.prefetch(batch, requests)
    while len(outcomes) < rules.baseline_runs and {outcome.verdict for outcome in outcomes} != {
        Verdict.BROKEN
    }:
        outcomes.append(ledger.replay(Phase.BASELINE, whole))
    found = Measurement.of(outcomes)
    ledger.bug = found.require_a_failure()
    if not found.reliable:
        told = "; ".join(map(Outcome.in_words, outcomes))
        raise Stop(Status.FLAKY_BASELINE, f"The {len(outcomes)} baseline replays disagreed: {told}.")
    return found


def measure(
    problem: Problem,
    ledger: Ledger,
    rules: Rules,
    seen: Sequence[Outcome] = (),
    group: Group | None = None,
    *,
    least: int = 0,
    most: int | None = None,
) -> Measurement:
    """Add baseline replays to those `seen`, until there is a usable rate or it is clear that nothing fails."""
    found = Measurement.of(seen, group)
    while True:
        ledger.bug = found.bug
        runs, rate = len(found.outcomes), found.rate
        never_runs = runs >= rules.baseline_runs and not rate.runs
        enough = max(rules.baseline_runs, rules.reliable_runs if rate.hits == rate.runs else 0)
        if runs >= (most or rules.measure_runs) or never_runs or (runs >= least and rate.hits >= enough):
            return found
        found = Measurement.of([*found.outcomes, ledger.replay(Phase.BASELINE, problem.everything)], group)
