"""Decide whether a result may be called verified, and what is written otherwise.

That takes a control, and no state that leaks between replays. An action that the app ignores looks just like
one that does not matter, so no replay on the buggy build can justify deleting it. With no control, the
shortest failing steps are only a lead, and the test keeps every action.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_reproseed.builds.copy import Copy, walk
from pytest_reproseed.builds.repository import Repository
from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Reason, Result, Status, Unstable, Why
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runner.child import Children
from pytest_reproseed.runner.messages import End, FileRun, Instructions
from pytest_reproseed.subject.protocol import Reset
from pytest_reproseed.subject.replays import Replays, records_of

_RUNS = 2
_ALL_KEPT = "The test fails as the original does, but it was not seen to pass, so no action was deleted."
_SHORTEST = (
    "These steps fail as the original does, but they were not seen to pass, and may stay red after the fix."
)
# What runs write there is no state of the app's.
_NOT_STATE = frozenset({"node_modules", "test-results", ".hypothesis"})
_RESET = "Reset that state in a function-scoped fixture, or give a scenario a reset."


def confirmed(replays: Replays, result: Result, *, emit_shortest: bool) -> Result:
    """Return the result if it has a control or needs none. Otherwise put the actions back."""
    target, shortest = replays.target, result.kept
    assert target
    if result.control is not ControlKind.NONE or not result.status.verified:
        return result
    if (replays.failure_of(shortest) or target.failures[0]).is_crash:
        return replace(result, control=ControlKind.CRASH)
    if emit_shortest:
        return replace(result, status=Status.UNCONFIRMED, message=_SHORTEST)
    kept = _first_that_fails(
        replays, [tuple(sorted({*steps, *shortest})) for steps in target.cautious], result
    )
    reasons = {**dict.fromkeys(kept, Reason(Why.CAUTION)), **result.reasons}
    return replace(
        result, status=Status.UNCONFIRMED, message=_ALL_KEPT, kept=kept, reasons=reasons, shortest=shortest
    )


def _first_that_fails(replays: Replays, lists: Sequence[Steps], result: Result) -> Steps:
    runs, enough = (result.rate.repeats(), any) if result.rate else (_RUNS, all)
    for steps in dict.fromkeys(lists):
        if steps == result.kept or enough(
            replays.shows_the_bug(replays.run(Phase.VERIFY, steps)) for _ in range(runs)
        ):
            return steps
    raise Unstable("With all of its actions, the test no longer failed in the same way.")


def despite_a_leak(result: Result, whole: Steps, leak: str) -> Result:
    """The search may have leant on what earlier replays left, so nothing that it found is used."""
    message = f"State leaks between replays, so a needed step can look needless, and none was deleted. {leak}"
    return Result(Status.UNCONFIRMED, f"{message} {_RESET}", whole, result.signature, rate=result.rate)


def lasting_state(
    item: pytest.Item,
    children: Children,
    replays: Replays,
    run: FileRun,
    short: str,
    whole: Callable[[], str],
) -> str | None:
    """Return in words what earlier replays may have left to `run`, which ran the `short` test in a new pytest.

    A new process clears neither files nor another process, though a fixture may.
    """
    target, exchanges = replays.target, records_of(replays.baseline())[0].exchanges
    assert target
    is_reset = target.reset is not Reset.NONE
    writes = bool(run.client_ports) or any(sent.is_write for sent in exchanges)
    if not run.as_expected:
        # A child may be unable to start beside this session. The check of the emitted file then has the say.
        has_run = run.end in (End.PASSED, End.FAILED)
        return (
            "The shortest steps do not fail in a pytest of their own."
            if has_run or (writes and not is_reset)
            else None
        )
    if run.foreign_ports and writes and not is_reset:
        return f"The app on port {run.foreign_ports[0]} outlives the tests, and nothing resets it."
    repository = Repository.around(item.path.parent)
    home = repository.top if repository else item.config.rootpath.resolve()
    outside = [path for path in run.leftovers if not Path(path).is_relative_to(home)]
    if outside and not is_reset:
        return f"The test reads {outside[0]}, which earlier replays wrote."
    # Where a fixture resets, a file that the test's process never reads is most likely a log.
    if (is_reset and not run.leftovers) or not (written := _written(home, since=children.own_run.began)):
        return None
    named = next((name for name in written if str(home / name) in run.leftovers), written[0])
    with suppress(ReproseedError), Copy.of(home, repository) as copy:

        def fails_without_them(source: str) -> bool:
            copy.show(dict.fromkeys(written))
            return children.run(source, Instructions(expected=target.expected), copy.build).as_expected

        if fails_without_them(short):
            return None
        if fails_without_them(whole()):
            return f"The shortest steps fail only with what earlier replays left in {named}."
    return None if is_reset else f"The test needs {named}, which earlier replays wrote."


def _written(home: Path, since: float) -> list[str]:
    """Return the project's files that have changed since that time of day, apart from its code."""
    written = []
    for path in walk(home, _NOT_STATE):
        with suppress(OSError):
            if path.suffix != ".py" and os.path.isfile(path) and path.lstat().st_mtime >= since:
                written.append(path.relative_to(home).as_posix())
    return sorted(written)
