"""A pytest plugin that puts another method in the place of ours, and leaves the replays as they are."""

from typing import NoReturn

import pytest

from benchmarks.peers import FINISHED, PEERS
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.scenario.subject import ScenarioSubject


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--peer", choices=sorted(PEERS), help="Minimize with this method.")
    parser.addoption("--only-replay", type=int, default=0, help="Replay all the steps this often instead.")


def pytest_configure(config: pytest.Config) -> None:
    def work(subject: ScenarioSubject, bench: object, ledger: Ledger) -> NoReturn:
        for _ in range(config.option.only_replay):
            ledger.replay(Phase.VERIFY, ledger.best)
        if config.option.peer:
            PEERS[config.option.peer](subject._problem(), ledger)
        # After a verified end a test would be written and run, and no peer is charged for that.
        raise Stop(Status.INTERRUPTED, FINISHED)

    patch = pytest.MonkeyPatch()
    patch.setattr(ScenarioSubject, "_work", work)
    config.add_cleanup(patch.undo)
