"""How often the extra replay is tried."""

from types import SimpleNamespace

import pytest

from pytest_reproseed.engine.ledger import Limits
from pytest_reproseed.engine.outcome import Bug, Outcome
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.pipeline.artifacts import make_artifacts
from pytest_reproseed.subject.protocol import Flakiness, Listing, Replay
from pytest_reproseed.subject.replays import Replays


@pytest.mark.parametrize(
    ("rate", "fails_at", "tries", "picture"),
    [(Rate(3, 8), 3, 3, b"3"), (Rate(3, 8), 5, 5, b"5"), (Rate(3, 8), 6, 5, None), (None, 2, 1, None)],
)
def test_a_flaky_result_gets_five_tries_and_the_files_are_of_the_last(
    tmp_path, rate, fails_at, tries, picture
):
    recorders = []

    def replay(steps, options):
        recorders.append(options.artifacts)
        options.artifacts.screenshot = str(len(recorders)).encode()
        return Replay(Outcome.failed("bug") if len(recorders) == fails_at else Outcome.passed(), options)

    listing = Listing(Problem(1), Replay(Outcome.failed("bug")), Flakiness.POSSIBLE)
    subject = SimpleNamespace(listing=listing, replay=replay, labels=lambda times: [])
    replays = Replays(subject, Limits(100, 100))
    replays.ledger.bug = Bug("bug")
    status = Status.VERIFIED_FLAKY if rate else Status.VERIFIED
    artifacts = make_artifacts(replays, Result(status, "", (0,), "bug", rate=rate), tmp_path)
    assert len(recorders) == tries
    assert [path.read_bytes() for path in tmp_path.glob("*.png")] == ([picture] if picture else [])
    assert ["The verdict stands" in text for text in artifacts.warnings] == ([] if picture else [True])
