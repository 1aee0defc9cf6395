"""Too few records is also what a scenario gives that never tries to make them.

Left alone, the search would delete every step, and the emitted test could never pass.
"""

from collections.abc import Sequence
from urllib.parse import urlsplit

from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.evidence.volatile import normalize
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.model import Scenario
from pytest_reproseed.scenario.oracles import RecordCount
from pytest_reproseed.scenario.steps import Click, Fill

Write = tuple[str, str, int | None]


def is_shortfall(signature: object) -> bool:
    return isinstance(signature, Signature) and signature.code == "COUNT_MISMATCH"


class Shortfall:
    NOTE = (
        "Doing nothing also gives too few records, so the steps that enter the value are pinned, "
        "and a candidate counted only if it still tried to save."
    )

    def __init__(self, scenario: Scenario, baseline: Sequence[Exchange]) -> None:
        oracle = scenario.oracle
        assert isinstance(oracle, RecordCount)
        writes = _writes(baseline)
        to_the_list = [write for write in writes if write[1] == _path(oracle.request.path)]
        self._needed = (to_the_list or writes)[-oracle.expect :]
        steps = list(enumerate(scenario.steps))
        fills = [n for n, step in steps if isinstance(step, Fill) and step.value == str(oracle.match.value)]
        self.pinned = set(fills[-oracle.expect :])
        self.unsent = len(self._needed) < oracle.expect
        if self.unsent:
            # A click that sent nothing may be the bug itself, and then no request can vouch for it.
            self.pinned.update(
                n for n, step in steps if isinstance(step, Click) and n > min(self.pinned, default=-1)
            )

    def attempted(self, exchanges: Sequence[Exchange]) -> bool:
        writes = _writes(exchanges)
        return all(writes.count(write) >= self._needed.count(write) for write in self._needed)


def _writes(exchanges: Sequence[Exchange]) -> list[Write]:
    return [(one.method, _path(one.target), one.status) for one in exchanges if one.is_write]


def _path(target: str) -> str:
    return normalize(urlsplit(target).path)
