"""A pytest plugin that puts another method in the place of ours, and leaves the replays as they are."""

from typing import NoReturn

import pytest

from benchmarks.peers import FINISHED, PEERS
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.pipeline.driver import Driver


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--peer", choices=sorted(PEERS), help="Minimize with this method.")
    parser.addoption("--only-replay", type=int, default=0, help="Replay all the steps this often instead.")


def pytest_configure(config: pytest.Config) -> None:
    def minimize(driver: Driver) -> NoReturn:
        replays = driver._replays
        for _ in range(config.option.only_replay):
            replays.run(Phase.VERIFY, replays.whole)
        if config.option.peer:
            if not (reproduction := driver._reproducer.reproduce()):
                raise Stop(Status.FLAKY_BASELINE, "A peer needs a failure that comes every time.")
            # With no target, a subject would take each subset for the whole list.
            replays.pursue(reproduction.target, replays.whole)
            PEERS[config.option.peer](replays.subject.listing.problem, replays.ledger)
        # After a verified end a test would be written and run, and no peer is charged for that.
        raise Stop(Status.INTERRUPTED, FINISHED)

    patch = pytest.MonkeyPatch()
    patch.setattr(Driver, "_minimize", minimize)
    config.add_cleanup(patch.undo)
