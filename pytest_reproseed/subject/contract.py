"""What the plugin asks of a subject, and what it offers in return."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pytest

from pytest_reproseed.browser.calls import Caps
from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.engine.ledger import Ledger, Replay
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Result
from pytest_reproseed.report.model import Finding
from pytest_reproseed.subject.course import Courses
from pytest_reproseed.subject.file_run import FileRun


@dataclass(frozen=True)
class StepLabel:
    id: str
    source: str
    added: bool = False
    """A fault of ours, which the input did not have."""


@dataclass(frozen=True)
class Ending:
    """How each stage of one run of an item ended."""

    setup: BaseException | None = None
    call: BaseException | None = None
    teardown: BaseException | None = None
    seconds: float = 0.0
    browser_died: bool = False
    began: float = field(default_factory=time.time)
    """The time of day."""


@dataclass
class Observations:
    """What a subject learns on the way, for the report."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    blocked: set[str] = field(default_factory=set)
    pins: dict[int, str] = field(default_factory=dict)
    """Why we pinned a step that the user did not."""
    setup: list[str] = field(default_factory=list)
    route: str = ""
    seam: str = ""
    provoked_only: bool = False
    finding: Finding | None = None
    finding_in_words: str | None = None
    rate: Rate | None = None
    diff: str | None = None
    has_browser: bool = True
    courses: Courses = field(default_factory=Courses)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


@dataclass(frozen=True)
class Style:
    """How a test is to be written."""

    standalone: bool = False
    xfail: bool = False
    allow: tuple[str, ...] = ()
    defect: bool = False
    """The test asserts the bug, and so passes until that is fixed."""


@dataclass(frozen=True)
class Speed:
    real_time: bool = False
    instances: int | None = None
    """None is `auto`."""


class OtherProcesses(Protocol):
    def run(
        self, source: str, expected: Mapping[str, Any] | None = None, caps: Caps | None = None
    ) -> FileRun:
        """Run a test file in a new pytest. `expected` is as from `Subject.expectation`."""

    def lasting_state(
        self,
        run: FileRun,
        short: str,
        whole: str,
        expected: Mapping[str, Any],
        *,
        is_reset: bool,
        writes: bool,
    ) -> str | None:
        """Return in words what earlier replays may have left to that run of the short test."""


class GoodBuildSource(Protocol):
    def given(self, source_of: Callable[[Steps], str], whole: Steps) -> Replay | None:
        """Return replays on the good build that the user named, if there is one."""

    def found(
        self,
        source_of: Callable[[Steps], str],
        whole: Steps,
        expected: Mapping[str, Any],
        budget_seconds: float,
    ) -> Replay | None:
        """Return those, or else replays on a revision from git on which the whole test passes."""


class Workbench(Protocol):
    @property
    def processes(self) -> OtherProcesses: ...

    @property
    def good_builds(self) -> GoodBuildSource: ...

    style: Style
    shortest: bool
    tune: bool
    speed: Speed
    observer: Observer | None
    """For a replay of the likely result that is to give the artifacts, if any are wanted."""
    stack: ExitStack
    """Closed when the minimization ends, however it does."""

    def fixture_values(self) -> dict[str, Any]:
        """Of the test's fixtures that outlive it."""

    def own_fixtures(self) -> set[str]:
        """The test's fixtures that come from the user's files and not from a plugin."""

    def may_reset(self) -> bool:
        """Whether any code of the user's or of another plugin runs anew for each replay."""

    def rehearse(self, result: Result) -> None:
        """Start running the test that this result would give."""

    def shared_pages_rebuilt(self) -> AbstractContextManager[None]:
        """Inside, no context is left from before, when contexts did not go through the gateway."""

    def rerun(self, prepare: Callable[[pytest.Function], None], seconds: float | None) -> Ending:
        """Run a fresh copy of the item, with fresh function fixtures. `prepare` sees it first."""

    def time_limit(self) -> AbstractContextManager[None]:
        """For replays that do not go through `rerun`. Raises Overdue."""

    def open_ledger(self, steps: Steps, replay: Replay, own: Budget) -> Ledger:
        """`own` is the subject's budget, which flags override and ini keys fill in."""

    def allow_for_flakiness(self, ledger: Ledger) -> None:
        """Raise the limits that nobody has set."""

    def end_servers(self) -> bool:
        """End the wider fixtures that may hold a port or state, and return whether there were any."""


class Subject(Protocol):
    steps: list[StepLabel]
    seen: Observations

    def file_names(self) -> Iterator[str]:
        """Names for the emitted test, the plainest first."""

    def minimize(self, bench: Workbench) -> Result: ...

    def observed(self, observer: Observer) -> Replay:
        """Replays in real time that are watched. Good after `minimize`, until the bench's stack is closed."""

    def source(self, result: Result, style: Style) -> str:
        """The emitted test."""

    def expectation(self) -> dict[str, Any]:
        """Plain data from which another process can tell whether the emitted test failed as it must."""

    def files(self, result: Result, folder: Path) -> Mapping[str, str]:
        """Further files for the run's folder, by name."""


def error_text(error: BaseException) -> str:
    """pytest's own failures are written for people already."""
    if isinstance(error, pytest.fail.Exception):
        return error.msg or ""
    return f"{type(error).__name__}: {error}"
