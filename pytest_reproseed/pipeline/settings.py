"""The options of one session, checked and with their precedence applied."""

from dataclasses import dataclass
from pathlib import Path

from pytest_reproseed.engine.ledger import Budget
from pytest_reproseed.subject.protocol import Style


@dataclass(frozen=True)
class Settings:
    report_dir: Path
    force: bool
    tune: bool
    resume: bool
    real_time: bool
    instances: int | None
    """None is `auto`."""
    control: str | None
    good: str
    """This is a revision, `auto` or `none`."""
    bad: str | None
    build: str | None
    bisect: bool
    shortest: bool
    style: Style
    flag_budget: Budget
    ini_budget: Budget
    artifacts: bool
    keep_days: float
    """0 keeps every run."""
    select: str = "marked"
    """With `failed` or `all`, tests without the marker are taken too."""
    starts_clean: bool = False
    """The user vouches that no test sees what an earlier one wrote to a server."""

    def budget(self, own: Budget) -> Budget:
        """Flags override the subject's own budget, and ini keys fill it in."""
        return Budget(
            self.flag_budget.max_replays or own.max_replays or self.ini_budget.max_replays,
            self.flag_budget.max_seconds or own.max_seconds or self.ini_budget.max_seconds,
        )
