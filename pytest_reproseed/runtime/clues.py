"""What the replays of a whole test have shown. From this each kind of fault tells when it is worth a try."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pytest_reproseed.runtime.traffic import Exchange


@dataclass(frozen=True)
class NamedRequest:
    """An exchange, named so that it can be found again in another replay."""

    method: str
    url: str
    nth: int

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


@dataclass(frozen=True)
class Clues:
    """Each list has the likeliest first, and is no longer than there is time to try."""

    patience_ms: float
    """A longer delay might only outlast the test's own timeouts."""
    has_pages: bool
    exchanges: Sequence[Exchange]
    """These are all that one replay had, a failing one if there was any."""
    activities: Collection[str]
    """The pages had these kinds of activity, such as "timer"."""
    early: Collection[str]
    """A fixture makes these requests, such as "GET /a"."""
    repeated: Collection[str]
    """These come more than once in a replay."""
    errors: Sequence[tuple[NamedRequest, int]]
    """Each got that status in a failing replay, and in none that passed."""
    stale: Sequence[tuple[NamedRequest, NamedRequest]]
    """In failing replays the second overtook the first, and they share a path."""
    overtakings: Sequence[tuple[NamedRequest, NamedRequest]]
    """The second overtook the first, or could."""
    requests: Sequence[NamedRequest]
    """These are for scripts and data."""
    writes: Sequence[NamedRequest]
    styles_and_fonts: Sequence[NamedRequest]
    """These are for styles and fonts."""
