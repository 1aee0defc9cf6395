"""Search git's history: for a revision on which a test passes, and for the first on which it fails."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from pytest_reproseed.builds.repository import Repository


class AtRevision(Enum):
    """How a test ended on a revision."""

    PASSES = auto()
    FAILS = auto()
    """It failed at the same statement as it does today."""
    CANNOT_RUN = auto()


Probe = Callable[[str], AtRevision]
"""Runs the test on a commit. It may raise to end the search."""


def find_good(repository: Repository, tip: str, probe: Probe) -> str | None:
    """Look at `tip`, at its merge base with the default branch, and then back in strides that double."""
    if probe(tip) is AtRevision.PASSES:
        return tip
    if (base := repository.merge_base(tip)) and base != tip:
        if (verdict := probe(base)) is AtRevision.PASSES:
            return base
        # If the test cannot run there, then the branch itself brought the feature, and perhaps had it right.
        tip = base if verdict is AtRevision.FAILS else tip
    line = repository.first_parents(tip)
    place, failing = 0, True
    while place < len(line) - 1:
        newer, place = place, min(2 * place or 1, len(line) - 1)
        if (verdict := probe(line[place])) is AtRevision.PASSES:
            return line[place]
        if (
            failing
            and verdict is AtRevision.CANNOT_RUN
            and (good := _between(line[newer + 1 : place], probe))
        ):
            return good
        failing = verdict is AtRevision.FAILS
    return None


def _between(commits: list[str], probe: Probe) -> str | None:
    """A stride may have passed over all the time from a feature's arrival to its breaking."""
    while commits:
        middle = len(commits) // 2
        if (verdict := probe(commits[middle])) is AtRevision.PASSES:
            return commits[middle]
        commits = commits[middle + 1 :] if verdict is AtRevision.FAILS else commits[:middle]
    return None


@dataclass(frozen=True)
class Bisected:
    bad: str
    skipped: list[str]
    """Older commits on which the test cannot run. If there are any, one of them may be the first bad one."""


def bisect(repository: Repository, good: str, bad: str, probe: Probe) -> Bisected:
    goods, skipped = [good], set[str]()
    while True:
        suspects = [commit for commit in repository.suspects(bad, goods) if commit != bad]
        if not (untried := [commit for commit in suspects if commit not in skipped]):
            return Bisected(bad, suspects)
        verdict = probe(untried[0])
        if verdict is AtRevision.PASSES:
            goods.append(untried[0])
        elif verdict is AtRevision.FAILS:
            bad = untried[0]
        else:
            skipped.add(untried[0])
