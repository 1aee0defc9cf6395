"""The engine, wired to a fake replay and a fake clock."""

from collections import Counter
from collections.abc import Callable, Iterable
from random import Random

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Limits, Reply
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.reduction import Shortcuts, reduce_steps
from pytest_reproseed.engine.result import Counts, Result, Why

BUG = Outcome.failed("bug")
PASS = Outcome.passed()

App = Callable[[Steps], Outcome]


class Rig:
    """Each replay takes one second."""

    def __init__(
        self,
        problem: Problem | int,
        app: App,
        *,
        good_build: App | None = None,
        max_replays: int = 5000,
        max_seconds: float = 1e9,
        **rules,
    ) -> None:
        self.problem = Problem(problem) if isinstance(problem, int) else problem
        self.rules = Rules(**rules)
        self.calls: list[tuple[Phase, Steps]] = []
        self.ledger = Ledger(
            self.problem.everything,
            self._recorded(app),
            Limits(max_replays, max_seconds),
            clock=lambda: len(self.calls),
        )
        self._good_build = self._recorded(good_build) if good_build else None

    def _recorded(self, app: App) -> Callable[[Steps, Phase], Outcome]:
        def replay(steps: Steps, phase: Phase) -> Outcome:
            self.calls.append((phase, steps))
            return app(steps)

        return replay

    def having_seen(self, *outcomes: Outcome) -> "Rig":
        """Enter replays of the whole list that were made before the run."""
        for outcome in outcomes:
            self.ledger.enter(Phase.BASELINE, self.problem.everything, Reply(outcome, 1))
        return self

    def run(self, **shortcuts) -> Result:
        return self.ledger.conclude(
            lambda: reduce_steps(
                self.problem, self.ledger, self.rules, self._good_build, Shortcuts(**shortcuts)
            )
        )

    @property
    def counts(self) -> Counts:
        return Counts.of(self.ledger.events)

    def replayed(self, *phases: Phase) -> list[Steps]:
        return [steps for phase, steps in self.calls if not phases or phase in phases]


def replays_of(rig: Rig) -> int:
    """Run it, and return what that cost."""
    rig.run()
    return rig.counts.replays


def needs(*needed: int, at: int | None = None) -> App:
    return lambda steps: Outcome.failed("bug", at) if set(needed) <= set(steps) else PASS


def with_parents(parents: dict[int, int], app: App) -> App:
    """A step whose parent is missing breaks."""

    def replay(steps: Steps) -> Outcome:
        orphans = [step for step in steps if step in parents and parents[step] not in steps]
        return Outcome.broken(at=orphans[0]) if orphans else app(steps)

    return replay


def scripted(script: dict[Steps, Iterable[Outcome | BaseException]], app: App) -> App:
    """The first replays of the lists in `script` go as written there, and all others as `app` says."""
    turns = {steps: list(outcomes) for steps, outcomes in script.items()}
    played: Counter[Steps] = Counter()

    def replay(steps: Steps) -> Outcome:
        played[steps] += 1
        if played[steps] > len(turns.get(steps, ())):
            return app(steps)
        turn = turns[steps][played[steps] - 1]
        if isinstance(turn, BaseException):
            raise turn
        return turn

    return replay


def requires(parents: dict[int, int]) -> dict[int, frozenset[int]]:
    return {step: frozenset({parent}) for step, parent in parents.items()}


def whys(result: Result) -> dict[int, Why]:
    return {step: reason.why for step, reason in result.reasons.items()}


def sometimes(rate: float, app: App, seed: int = 0) -> App:
    """Each failure of `app` comes with this chance, and is otherwise a pass."""
    random = Random(seed)

    def replay(steps: Steps) -> Outcome:
        outcome = app(steps)
        return PASS if outcome.verdict is Verdict.FAILED and random.random() >= rate else outcome

    return replay
