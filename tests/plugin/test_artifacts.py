"""How often the extra replay is tried."""

import time
from types import SimpleNamespace

import pytest
from pytest_reproseed.subject.contract import Observations

from pytest_reproseed.browser.artifacts import ArtifactRecorder
from pytest_reproseed.engine.ledger import Ledger, Limits
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Counts, Result, Status
from pytest_reproseed.pipeline.artifacts import Artifacts


@pytest.mark.parametrize(
    ("rate", "fails_at", "tries", "picture"),
    [(Rate(3, 8), 3, 3, b"3"), (Rate(3, 8), 5, 5, b"5"), (Rate(3, 8), 6, 5, None), (None, 2, 1, None)],
)
def test_a_flaky_result_gets_five_tries_and_the_files_are_of_the_last(
    tmp_path, rate, fails_at, tries, picture
):
    def observed(gatherer):
        watched.append(gatherer)
        gatherer.screenshot = str(len(watched)).encode()
        return lambda *_: Outcome.failed("bug") if len(watched) == fails_at else Outcome.passed()

    watched, subject = [], SimpleNamespace(seen=Observations(), observed=observed)
    ledger = Ledger((0,), None, Limits(100, 100), time.monotonic)
    ledger.bug = Bug("bug")
    status = Status.VERIFIED_FLAKY if rate else Status.VERIFIED
    result = Result(status, "", (0,), "bug", Counts.of([]), rate=rate)
    Artifacts(subject, ledger, tmp_path, ArtifactRecorder()).make(result)
    assert len(watched) == tries
    assert [path.read_bytes() for path in tmp_path.glob("*.png")] == ([picture] if picture else [])
    assert ["The verdict stands" in text for text in subject.seen.warnings] == ([] if picture else [True])
