"""How much a run may spend."""

from dataclasses import dataclass

# Telling a rare failure from none takes about this many times the replays.
_FLAKY_FACTOR = 10


@dataclass(frozen=True)
class Limits:
    max_replays: int
    max_seconds: float


@dataclass(frozen=True)
class Budget:
    """Limits for one run. One that is left out grows with the number of steps."""

    max_replays: int | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("max_replays", self.max_replays), ("max_seconds", self.max_seconds)):
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value!r}")

    def for_steps(self, count: int, *, flaky: bool = False) -> Limits:
        factor = _FLAKY_FACTOR if flaky else 1
        return Limits(
            self.max_replays or (60 + 10 * count) * factor,
            self.max_seconds or (300 + 30 * count) * factor,
        )
