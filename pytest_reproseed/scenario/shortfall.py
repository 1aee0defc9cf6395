"""Too few records is also what a scenario gives that never tries to make them.

Left alone, the search would delete every step, and the emitted test could never pass.
"""

from collections.abc import Sequence
from urllib.parse import urlsplit

from pytest_reproseed.evidence.volatile import normalize
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.base_step import Role
from pytest_reproseed.scenario.model import Scenario
from pytest_reproseed.scenario.oracles import RecordCount
from pytest_reproseed.scenario.secrets import revealed

Write = tuple[str, str, int | None]


class Shortfall:
    NOTE = (
        "Doing nothing also gives too few records, so the steps that enter the value are pinned, "
        "and a candidate counted only if it still tried to save."
    )

    def __init__(self, scenario: Scenario, baseline: Sequence[Exchange]) -> None:
        oracle = scenario.oracle
        assert isinstance(oracle, RecordCount)
        writes = writes_in(baseline)
        to_the_list = [write for write in writes if write[1] == path_of(oracle.request.path)]
        self.needed = (to_the_list or writes)[-oracle.expect :]
        steps = list(enumerate(scenario.steps))
        fills = [n for n, step in steps if str(oracle.match.value) in map(revealed, step.values())]
        self.pinned = set(fills[-oracle.expect :])
        self.unsent = len(self.needed) < oracle.expect
        if self.unsent:
            # A click that sent nothing may be the bug itself, and then no request can vouch for it.
            self.pinned.update(
                n
                for n, step in steps
                if step.role in (Role.TRIGGER, Role.CHOICE, Role.ANSWER) and n > min(self.pinned, default=-1)
            )


def writes_in(exchanges: Sequence[Exchange]) -> list[Write]:
    return [(one.method, path_of(one.target), one.status) for one in exchanges if one.is_write]


def path_of(target: str) -> str:
    return normalize(urlsplit(target).path)
