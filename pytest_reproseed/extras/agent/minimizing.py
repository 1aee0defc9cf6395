"""Find a small set of inputs with which a live model still makes the agent fail in the same way."""

import json
import math
import shlex
import threading
import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_reproseed.engine.budget import Budget
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, ReplayError
from pytest_reproseed.engine.minimizer import Minimizer, Rules
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.engine.result import Status, Stop
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import disk, environment
from pytest_reproseed.extras.agent.assertions import Finding, Kind
from pytest_reproseed.extras.agent.dialects import Dialect
from pytest_reproseed.extras.agent.inputs import Input, InputKind, Inputs
from pytest_reproseed.extras.agent.matching import Matcher
from pytest_reproseed.extras.agent.model import Call
from pytest_reproseed.extras.agent.places import Places
from pytest_reproseed.extras.agent.proxy import Outlet, Request
from pytest_reproseed.extras.agent.recording import Recording
from pytest_reproseed.extras.agent.replay import (
    Performance,
    Verdict,
    recorded_tree,
    replay,
    runs_on_the_host,
    staged,
)
from pytest_reproseed.extras.agent.replies import error_of
from pytest_reproseed.extras.agent.spending import OutOfBudget, Purse, dollars
from pytest_reproseed.extras.agent.store import SAVED, Store
from pytest_reproseed.extras.agent.tap import Tap
from pytest_reproseed.extras.agent.upstream import Upstream
from pytest_reproseed.extras.agent.wording import counted
from pytest_reproseed.scrub.secret_names import is_secret_path

# One replay of the engine's is a vote of several runs already.
_RULES = Rules(baseline_runs=1, confirm_runs=1, verify_runs=1)
_BAD_REQUEST = (400, 413, 422)


@dataclass(frozen=True)
class Vote:
    """A candidate reproduces if `hits` of `runs` live runs fail."""

    hits: int
    runs: int


class _Gate:
    """Stands between one live run and the provider. Nothing that can cost money passes unpaid."""

    def __init__(self, purse: Purse, upstream: Upstream, places: Places, trim: Callable[[Any], None]) -> None:
        self.calls: list[Call] = []
        self.stop: Stop | None = None
        self.stopped = threading.Event()
        self.tap = Tap(upstream, places, self.calls.append)
        self._purse, self._trim = purse, trim

    def answer(self, request: Request, outlet: Outlet) -> None:
        try:
            if self.stop:
                return outlet.refuse(400, str(self.stop))
            if request.dialect:
                return self._paid(request, request.dialect, outlet)
            if request.is_a_question:
                return self.tap.answer(request, outlet)
            if not request.is_for_the_api:
                return outlet.refuse(404, "only calls to the model's API are passed on.")
            raise ReproseedError(f"The agent sent {request.method} {request.path}, whose cost is not known.")
        except (OutOfBudget, ReproseedError) as error:
            self.stop = Stop(
                Status.BUDGET_EXHAUSTED if isinstance(error, OutOfBudget) else Status.ERROR, str(error)
            )
            self.stopped.set()
            outlet.refuse(400, str(error))

    def _paid(self, request: Request, dialect: Dialect, outlet: Outlet) -> None:
        self._purse.price_of(body := request.body())
        self._trim(body)
        reservation = self._purse.most_for(dialect, body)
        self._purse.reserve(reservation)
        trimmed = replace(request, content=json.dumps(body).encode())
        self.tap.answer(trimmed, outlet, lambda reply: self._purse.settle(reservation, reply))


class Minimization:
    def __init__(
        self,
        store: Store,
        recording: Recording,
        purse: Purse,
        upstream: Upstream,
        vote: Vote,
        say: Callable[[str], None],
        *,
        trusted: bool,
    ) -> None:
        """The caller answers for the recording being the user's own or `trusted`: it spends their money."""
        store.require_own_commands(recording)
        self._trusted = trusted
        on_the_host = runs_on_the_host(store, recording, trusted=trusted)
        if recording.run.auth == "plan" and not (on_the_host or environment.has_login()):
            raise ReproseedError(
                f"{recording.id} uses the agent's own login, which the sandbox lacks. Give the agent its token "
                "in a variable, or add --trust to let a live model act on this machine."
            )
        self._store, self._recording, self._purse, self._upstream = store, recording, purse, upstream
        self._vote, self._say = vote, say
        self._tree = recorded_tree(recording)
        self._matcher = Matcher(store.settings)
        self._runs = 0
        for call in recording.model_calls:
            if dialect := Dialect.of(call.method, call.path):
                purse.most_for(dialect, json.loads(json.dumps(call.request)))
        self._failures = self._confirm()
        commands = [one.assertion.value for one in self._failures if one.assertion.kind is Kind.COMMAND]
        self._inputs = Inputs(
            recording, self._starting_files(), [shlex.join(recording.run.command), *commands]
        )

    def _confirm(self) -> list[Finding]:
        """An offline replay costs nothing, and says which failure to look for."""
        recording = self._recording
        assertions = self._store.entry_for(recording).assertions
        if not assertions:
            raise ReproseedError(
                f"{recording.id} has no assertion to fail. Give it one with `reproseed agent save`."
            )

        result = replay(self._store, recording, assertions, trusted=self._trusted)
        if result.verdict is not Verdict.FAILED:
            raise ReproseedError(
                f"There is no failure to minimize: the replay of {recording.id} is {result.verdict.value}. "
                f"See `reproseed agent run {recording.id}`."
            )
        return result.failures

    def _starting_files(self) -> list[str]:
        with staged(self._store, self._recording, self._tree, trusted=self._trusted) as stage:
            files = disk.stamps(stage.root)
        return [path for path in files if not is_secret_path(path) and SAVED not in path.split("/")]

    def run(self, kinds: Collection[InputKind]) -> dict[str, Any]:
        steps = [one for one in self._inputs.all if one.kind in kinds]
        if not steps:
            raise ReproseedError(
                f"{self._recording.id} has no such inputs to take away. Choose others with --inputs."
            )
        problem = Problem(len(steps))
        limits = Budget(max_seconds=math.inf).for_steps(len(steps))

        def attempt(kept: Steps, phase: Phase) -> Outcome:
            outcome, tally = self._hold_vote({one for at, one in enumerate(steps) if at not in kept})
            self._say(
                f"{phase.value}: {len(kept)} of {len(steps)} inputs, {tally}, {dollars(self._purse.spent)} spent"
            )
            return outcome

        result = Minimizer(
            problem, Ledger(problem.everything, attempt, limits, clock=time.monotonic), _RULES
        ).run()
        unseen = [one for one in steps if one.kind is not InputKind.FILES and one not in self._inputs.taken]
        return {
            "formatVersion": 1,
            "id": self._recording.id,
            "status": result.status.value,
            "message": self._message(result.status, result.message),
            "assertions": [str(one.assertion) for one in self._failures],
            "inputs": len(steps),
            "kept": [{"kind": steps[at].kind.value, "name": steps[at].name} for at in result.kept],
            "notInLiveRequests": [
                {"kind": one.kind.value, "name": one.name} for one in unseen if self._purse.calls
            ],
            "k": self._vote.runs,
            "m": self._vote.hits,
            "runs": self._runs,
            "calls": self._purse.calls,
            "budget": float(self._purse.budget),
            "spent": float(self._purse.spent),
        }

    def _message(self, status: Status, from_the_engine: str) -> str:
        rule = f"{self._vote.hits} of {counted(self._vote.runs, 'live run')}"
        if status is Status.VERIFIED:
            return (
                f"With these inputs the failure came in at least {rule}, and without any one of them it did not. "
                "That does not explain the failure, and a smaller set may exist."
            )
        if status is Status.NO_FAILURE:
            return f"With every input in place, the failure came in fewer than {rule}."
        if status is Status.UNSTABLE:
            return "The same inputs won one vote and lost the next. Try a higher --k."
        return from_the_engine

    def _hold_vote(self, gone: set[Input]) -> tuple[Outcome, str]:
        hits = runs = 0
        while hits < self._vote.hits <= hits + self._vote.runs - runs:
            hits, runs = hits + self._fails_without(gone), runs + 1
        outcome = Outcome.failed("the recorded failure") if hits >= self._vote.hits else Outcome.passed()
        return outcome, f"{hits} of {counted(runs, 'run')} failed"

    def _fails_without(self, gone: set[Input]) -> bool:
        def remove_files(root: Path) -> None:
            for one in (one for one in gone if one.kind is InputKind.FILES):
                (root / one.name).unlink(missing_ok=True)

        run = self._recording.run
        self._runs += 1
        with staged(
            self._store, self._recording, self._tree, trusted=self._trusted, live=True, change=remove_files
        ) as stage:
            gate = _Gate(
                self._purse,
                self._upstream,
                stage.places,
                lambda body: self._inputs.trim(body, gone, stage.places),
            )
            performance = Performance(stage, run, [one.assertion for one in self._failures])
            try:
                ended = performance.run(gate.answer, gate.stopped)
            finally:
                self._upstream.settle()
            if gate.stop:
                raise gate.stop
            answered = _answered(gate)
            found = performance.findings(answered, as_recorded=False)
        # A command fails just as well after an agent that never got going.
        finished = bool(answered) and ended.code == run.exit_code
        counts = finished or not any(one.assertion.kind is Kind.COMMAND for one in found)
        if counts and list(map(self._signature, found)) == list(map(self._signature, self._failures)):
            return True
        # Given more time it might have failed, so this does not show that an input is needed.
        if ended.code is None or any(one.ended and one.ended.code is None for one in found):
            raise ReplayError(
                f"A live run was stopped after {self._store.settings.timeout:g} seconds. Raise the setting `timeout`."
            )
        return False

    def _signature(self, finding: Finding) -> Hashable:
        if not (finding.failure and finding.ended):
            return bool(finding.failure)
        return finding.ended.code, self._matcher.text(finding.ended.output.strip().rpartition("\n")[2])


def _answered(gate: _Gate) -> list[Call]:
    """A run that the provider broke off is no evidence, for or against."""
    calls = sorted((call for call in gate.calls if call.asks_a_model), key=lambda call: call.number)
    if gate.tap.errors:
        raise ReplayError(f"A call could not be read: {gate.tap.errors[0]!r}")
    if calls and (error := error_of(calls[-1].reply)) and calls[-1].reply.status not in _BAD_REQUEST:
        raise ReplayError(f"The provider failed: {error}")
    return [call for call in calls if not error_of(call.reply)]
