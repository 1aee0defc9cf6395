"""Replay a marked test's candidates side by side, here and on xdist workers that have nothing else to do.

Such a worker has its own fixtures, and so its own database and ports. It is used only once the whole test has
failed there as it does here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter

from pytest_reproseed.browser.calls import Caps
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.outcome import Fact
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Stop
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.instrument import Place, Selection
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.record import Ending, ending_of, outcome_of
from pytest_reproseed.marked.replay import BodyRunner
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.runner.spare_workers import SpareWorkers
from pytest_reproseed.scrub.secret_values import learn_secret, learned_secrets
from pytest_reproseed.subject.protocol import Replay, ReplayOptions, Waiting

Limits = Callable[[ReplayOptions], tuple[Caps | None, float]]
"""This gives a replay's caps, and the seconds after which it counts as hung."""


@dataclass(frozen=True)
class Task:
    """A statement is given by its place in the outline. The numbers are text, since JSON has no infinity."""

    node_id: str
    statements: list[int]
    iterations: dict[int, list[int]]
    inlined: dict[int, str]
    waiting: Waiting
    caps: tuple[str, str, str] | None
    skips_sleeps: bool
    seconds: float

    @classmethod
    def read(cls, text: str) -> "Task":
        return _TASK.validate_json(text)


@dataclass(frozen=True)
class _Answer:
    trouble: str = ""
    """The replay could not be carried out, for this reason."""
    seconds: float = 0.0
    in_words: str = ""
    has_error: bool = False
    is_hasty: bool = False
    is_obstructed: bool = False
    statement: int | None = None
    iterations: list[tuple[int, int]] = field(default_factory=list)
    code: str = ""
    facts: list[tuple[str, Fact]] = field(default_factory=list)
    anomalies: list[str] = field(default_factory=list)
    crash: frozenset[str] | None = None
    secrets: list[str] = field(default_factory=list, repr=False)


_TASK, _ANSWER = TypeAdapter(Task), TypeAdapter(_Answer)


class ParallelReplays:
    def __init__(
        self,
        workers: SpareWorkers,
        node_id: str,
        table: StepTable,
        limits: Limits,
        replay_here: Callable[[Steps, ReplayOptions], Replay],
    ) -> None:
        self._workers = workers
        self._node_id = node_id
        self._table = table
        self._limits = limits
        self._replay_here = replay_here
        self._on_trial: dict[str, tuple[Steps, ReplayOptions]] = {}
        self._is_fit: dict[str, bool] = {}

    def lanes(self, options: ReplayOptions) -> int:
        """Return how many replays can run at once now. This starts the trial of each new worker."""
        assert options.target
        for worker in self._workers.names():
            if worker not in self._is_fit:
                self._is_fit[worker], self._on_trial[worker] = False, (options.target.start, options)
                self._send(worker, *self._on_trial[worker])
            elif worker in self._on_trial and self._workers.has_answered(worker):
                ending = self._receive(worker, *self._on_trial.pop(worker))
                self._is_fit[worker] = isinstance(ending, Replay) and options.target.bug.shown_by(
                    ending.outcome
                )
        return 1 + len(self._fit_workers())

    def run(self, asked: Sequence[tuple[Steps, ReplayOptions]]) -> list[Replay | ReplayError]:
        lanes: list[str | None] = [None, *self._fit_workers()]
        turns = [(lanes[place % len(lanes)], *ask) for place, ask in enumerate(asked)]
        for worker, steps, options in turns:
            if worker:
                self._send(worker, steps, options)
        try:
            here = [self._here(steps, options) for worker, steps, options in turns if not worker]
        except Stop:
            # Their answers would be taken for those to the next batch.
            self._is_fit = dict.fromkeys(self._is_fit, False)
            raise
        return [self._receive(worker, *ask) if worker else here.pop(0) for worker, *ask in turns]  # type: ignore[arg-type]

    def _fit_workers(self) -> list[str]:
        return [worker for worker in self._workers.names() if self._is_fit.get(worker)]

    def _here(self, steps: Steps, options: ReplayOptions) -> Replay | ReplayError:
        try:
            return self._replay_here(steps, options)
        except ReplayError as error:
            return error

    def _send(self, worker: str, steps: Steps, options: ReplayOptions) -> None:
        number = {statement: place for place, statement in enumerate(self._table.outline.statements)}
        selection = self._table.selection(steps, inlined=options.inlined)
        caps, seconds = self._limits(options)
        task = Task(
            self._node_id,
            [number[statement] for statement in selection.statements],
            {number[loop]: list(kept) for loop, kept in selection.iterations.items()},
            {number[statement]: text for statement, text in selection.inlined.items()},
            options.waiting,
            (str(caps.action), str(caps.expect), str(caps.idleness.quiet_ms))
            if caps and caps.idleness
            else None,
            bool(caps and caps.skips_sleeps),
            seconds,
        )
        self._workers.send(worker, _TASK.dump_json(task).decode())

    def _receive(self, worker: str, steps: Steps, options: ReplayOptions) -> Replay | ReplayError:
        if (text := self._workers.answer(worker)) is None:
            return ReplayError(f"The worker {worker} ended during a replay.")
        answer = _ANSWER.validate_json(text)
        for secret in answer.secrets:
            learn_secret(secret)
        if answer.trouble:
            return ReplayError(answer.trouble)
        outcome = outcome_of(_ending_in(answer, self._table.outline), self._table, steps, options)
        return Replay(
            outcome,
            replace(options, in_new_process=True),
            answer.seconds,
            answer.in_words,
            crash=answer.crash,
        )


def _ending_in(answer: _Answer, outline: Outline) -> Ending:
    statements, place = outline.statements, None
    if answer.statement is not None:
        rounds = tuple((statements[loop], number) for loop, number in answer.iterations)
        place = Place(statements[answer.statement], rounds)
    failure = Failure(answer.code, tuple(answer.facts), place, frozenset(answer.anomalies))
    return Ending(
        answer.has_error,
        answer.in_words,
        place,
        failure if answer.code else None,
        answer.is_hasty,
        answer.is_obstructed,
    )


def carry_out(task: Task, runner: BodyRunner) -> str:
    """Call this in the spare worker. It returns the answer."""
    statements = runner.outline.statements
    selection = Selection(
        frozenset(statements[number] for number in task.statements),
        {statements[loop]: kept for loop, kept in task.iterations.items()},
        inlined={statements[number]: text for number, text in task.inlined.items()},
    )
    caps = None
    if task.caps:
        action, expect, quiet_ms = map(float, task.caps)
        caps = Caps(action, expect, runner.idleness(quiet_ms), skips_sleeps=task.skips_sleeps)
    options = ReplayOptions(waiting=task.waiting)
    try:
        run = runner.run(selection, options, caps, task.seconds, is_candidate=True)
    except (ReplayError, Stop) as error:
        return answer_of_trouble(str(error))
    ending, failure = ending_of(run, options), run.failure or Failure("")
    answer = _Answer(
        seconds=run.seconds,
        in_words=ending.in_words,
        has_error=ending.has_error,
        is_hasty=ending.is_hasty,
        is_obstructed=ending.is_obstructed,
        statement=statements.index(run.place.statement) if run.place else None,
        iterations=[
            (statements.index(loop), number) for loop, number in (run.place.iterations if run.place else ())
        ],
        code=failure.code,
        facts=[(name, str(value).encode(errors="replace").decode()) for name, value in failure.facts],
        anomalies=sorted(failure.anomalies),
        crash=run.crash,
        secrets=list(learned_secrets()),
    )
    return _ANSWER.dump_json(answer).decode()


def answer_of_trouble(reason: str) -> str:
    return _ANSWER.dump_json(_Answer(reason or "It could not run.", secrets=list(learned_secrets()))).decode()
