"""The public `minimize`: the engine, for any steps and any way to replay them."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Budget, Ledger, Misuse
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.engine.reduction import reduce_steps
from pytest_reproseed.engine.result import Status, Stop

Step = TypeVar("Step", bound=Hashable)


class BudgetSpent(Exception):
    """A replay function raises this to end the run, once a budget of its own is spent."""


@dataclass(frozen=True)
class Minimized(Generic[Step]):
    """What `minimize` found. `kept` is the best list so far unless the status is a verified one."""

    status: Status
    kept: list[Step]
    replays: int
    signature: Hashable
    message: str
    rate: Rate | None = None
    """How often `kept` failed in fresh replays, if the status is `verified-flaky`."""


def minimize(
    steps: Iterable[Step],
    replay: Callable[[list[Step]], Outcome],
    *,
    depends_on: Mapping[Step, Iterable[Step]] | None = None,
    flaky: bool = False,
    budget: Budget | None = None,
    baseline_runs: int = Rules.baseline_runs,
    confirm_runs: int = Rules.confirm_runs,
    verify_runs: int = Rules.verify_runs,
) -> Minimized[Step]:
    """Delete steps for as long as `replay` fails with the signature that the whole list gives.

    `replay` gets a subsequence of `steps` and must run it from a clean state. If it raises, it is
    called once more, and a second exception ends the run with the status `error`. If it returns
    anything but an `Outcome`, that is a `TypeError`. If it raises `BudgetSpent`, the run ends at once
    with the status `budget-exhausted` and that message.

    The whole list must fail `baseline_runs` times, and the result `verify_runs` times. The proof replays
    the result without each of its steps `confirm_runs` times.

    With `flaky`, the failure need not come every time. The most frequent one is pursued, and a step
    stays only after so many replays without it have missed that luck is unlikely.
    """
    given = list(steps)
    places: dict[Hashable, list[int]] = {}
    for index, step in enumerate(given):
        places.setdefault(step, []).append(index)

    def replay_indexes(chosen: Steps, phase: Phase) -> Outcome:
        try:
            outcome = _checked(replay([given[index] for index in chosen]))
        except BudgetSpent as spent:
            raise Stop(Status.BUDGET_EXHAUSTED, str(spent) or "The budget ran out.") from None
        # Of equal steps the last is the safe guess: nothing that ran is dropped because of it.
        at = max(set(places.get(outcome.at, ())).intersection(chosen), default=None)
        return replace(outcome, at=None if outcome.at is None else at)

    problem = _problem(len(given), depends_on or {}, places)
    limits = (budget or Budget()).for_steps(len(given), flaky=flaky)
    ledger = Ledger(problem.everything, replay_indexes, limits, clock=time.monotonic)
    rules = Rules(baseline_runs, confirm_runs, verify_runs, may_be_flaky=flaky)
    result = ledger.conclude(lambda: reduce_steps(problem, ledger, rules))
    kept = [given[index] for index in result.kept]
    return Minimized(result.status, kept, len(ledger.replays), result.signature, result.message, result.rate)


def _checked(outcome: object) -> Outcome:
    if not isinstance(outcome, Outcome):
        raise Misuse(f"replay must return an Outcome, not {outcome!r}")
    try:
        hash(outcome)
    except TypeError:
        raise Misuse(f"the signature and `at` of an Outcome must be hashable: {outcome!r}") from None
    return outcome


def _problem(
    size: int, depends_on: Mapping[Step, Iterable[Step]], places: Mapping[Hashable, list[int]]
) -> Problem:
    requires: dict[int, frozenset[int]] = {}
    blocks: dict[int, tuple[frozenset[int], ...]] = {}
    for step, parents in depends_on.items():
        if isinstance(parents, str) or not isinstance(parents, Iterable):
            raise TypeError(f"depends_on[{step!r}] must be a list of steps: write [{parents!r}]")
        named = list(parents)
        for name in (step, *named):
            if name not in places:
                raise ValueError(f"depends_on names {name!r}, which is not a step")
        for index in places[step]:
            choices = [[at for at in places[parent] if at < index] or places[parent][:1] for parent in named]
            requires[index] = frozenset(choice[0] for choice in choices if len(choice) == 1)
            # Of equal steps any earlier one will do, which is the rule for the members of a block.
            if groups := tuple(frozenset(choice) for choice in choices if len(choice) > 1):
                blocks[index] = groups
    return Problem(size, requires, blocks)
