"""The one stream that the terminal and the report read."""

from dataclasses import dataclass
from enum import Enum

from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps


class Phase(str, Enum):
    BASELINE = "baseline"
    CALIBRATE = "calibrate"
    CONTROL = "control"
    PROVOKE = "provoke"
    SEARCH = "search"
    PROOF = "proof"
    VERIFY = "verify"
    TUNE = "tune"
    ARTIFACTS = "artifacts"


class Pace(str, Enum):
    ALONE = "alone"
    """In real time, with nothing else going on."""
    PARALLEL = "parallel"
    SKIPPING = "skipping"


class Shortcut(str, Enum):
    """Why a candidate was answered without a replay."""

    CACHED = "cached"
    DEPENDENCY = "dependency"
    NO_FAULT = "no-fault"


@dataclass(frozen=True)
class Started:
    """A replay is about to run."""

    number: int
    phase: Phase
    steps: Steps


@dataclass(frozen=True)
class Replayed:
    number: int
    phase: Phase
    steps: Steps
    outcome: Outcome | None
    """None if the replay could not be carried out; `error` then says why."""
    seconds: float
    error: str = ""
    pace: Pace = Pace.ALONE


@dataclass(frozen=True)
class Evaluated:
    """A candidate was asked about, whether or not that took a replay."""

    phase: Phase
    steps: Steps
    shortcut: Shortcut | None


@dataclass(frozen=True)
class Moved:
    """The best list so far changed."""

    steps: Steps


Event = Started | Replayed | Evaluated | Moved
