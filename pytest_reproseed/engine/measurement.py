"""Replay the whole list until it is clear how often it fails, and in which way."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Bug, Ledger
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.rate import Rate

Group = Callable[[Hashable], Hashable]
"""Gives equal values for signatures that are the same failure."""


@dataclass(frozen=True)
class Measurement:
    outcomes: tuple[Outcome, ...]
    bug: Bug | None
    """The most frequent failure. None if nothing failed."""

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
    def rate(self) -> Rate:
        """Broken replays are left out: they never gave the failure its chance."""
        return Rate(len(self.hits), sum(outcome.verdict is not Verdict.BROKEN for outcome in self.outcomes))

    @property
    def reliable(self) -> bool:
        return 0 < len(self.hits) == len(self.outcomes)

    @property
    def latest(self) -> Outcome:
        """The hit that came at the latest step, and so the only one that is safe to truncate at."""
        return max(self.hits, key=lambda hit: float("inf") if hit.index is None else hit.index)

    @property
    def others(self) -> Counter[Hashable]:
        """The signatures that are not the bug, and how often each came."""
        failures = (outcome for outcome in self.outcomes if outcome.verdict is Verdict.FAILED)
        return Counter(failure.signature for failure in failures if failure not in self.hits)


def measure(
    ledger: Ledger, seen: Sequence[Outcome], group: Group | None, *, hits: int, in_a_row: int, most: int
) -> Measurement:
    """Stop at `hits` hits and a miss, at `in_a_row` hits and no miss, or at `most` replays."""
    found = Measurement.of(seen, group)
    while True:
        ledger.bug = found.bug
        runs, rate = len(found.outcomes), found.rate
        never_runs = runs >= hits and not rate.runs
        if runs >= most or never_runs or rate.hits >= (in_a_row if rate.hits == rate.runs else hits):
            return found
        found = Measurement.of([*found.outcomes, ledger.replay(Phase.BASELINE, ledger.best)], group)
