"""Any method on the fake scenarios of `simulated.py`."""

import time
from dataclasses import dataclass
from random import Random

from benchmarks.peers import Method
from benchmarks.simulated import Family, Scenario, scenarios
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Limits
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.reduction import reduce_steps


@dataclass(frozen=True)
class Solved:
    replays: int
    exact: bool
    engine_seconds: float


def ours(problem: Problem, ledger: Ledger) -> None:
    result = reduce_steps(problem, ledger, Rules())
    assert result.status.verified, result.message


def solve(method: Method, scenario: Scenario) -> Solved:
    luck, replay_seconds = Random(0), []

    def replay(steps: Steps, phase: Phase) -> Outcome:
        began = time.perf_counter()
        outcome = scenario.outcome(list(steps), rate=1, random=luck)
        replay_seconds.append(time.perf_counter() - began)
        return outcome

    told = scenario.parents if scenario.family is Family.DECLARED else {}
    problem = Problem(scenario.size, {step: frozenset([parent]) for step, parent in told.items()})
    ledger = Ledger(problem.everything, replay, Limits(10**9, float("inf")), time.perf_counter)
    method(problem, ledger)
    exact = list(ledger.best) == scenario.needed
    return Solved(len(replay_seconds), exact, ledger.elapsed - sum(replay_seconds))


def solve_family(method: Method, family: Family, size: int, repeats: int) -> list[Solved]:
    """Every method meets the same scenarios, 14 for each repeat."""
    return [solve(method, scenario) for scenario in scenarios(family, size, repeats, Random(0))]
