"""What the ledger records of a run. The counts and the report are made from these events."""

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
    """It ran in real time, with nothing else going on."""
    PARALLEL = "parallel"
    SKIPPING = "skipping"


class NoReplay(str, Enum):
    """Why a candidate was answered without a replay."""

    CACHED = "cached"
    DEPENDENCY = "dependency"
    NO_FAULT = "no-fault"


@dataclass(frozen=True)
class Replayed:
    number: int
    phase: Phase
    steps: Steps
    outcome: Outcome | None
    """It is None if the replay could not be carried out, and `error` then says why."""
    seconds: float
    error: str = ""
    pace: Pace = Pace.ALONE
    set_aside: bool = False
    """It ran in a batch that disagreed with what was expected, and so counts for nothing."""


@dataclass(frozen=True)
class Evaluated:
    """A candidate was asked about, whether or not that took a replay."""

    phase: Phase
    steps: Steps
    shortcut: NoReplay | None


Event = Replayed | Evaluated
