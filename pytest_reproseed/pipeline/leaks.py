"""Find state that outlives a replay. What an earlier one left behind can stand in for a step that was deleted."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_reproseed.builds.copy import Copy, walk
from pytest_reproseed.builds.repository import Repository
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runner.child import Children
from pytest_reproseed.runner.messages import End, FileRun, Instructions
from pytest_reproseed.runtime.origins import is_listening, is_loopback
from pytest_reproseed.subject.protocol import Reset
from pytest_reproseed.subject.replays import Replays, records_of

# What runs write there is no state of the app's.
_NOT_STATE = frozenset({"node_modules", "test-results", ".hypothesis"})
_RESET = "Reset that state in a function-scoped fixture, or give a scenario a reset."


def may_rest_on_a_leak(replays: Replays, result: Result) -> bool:
    target = replays.target
    assert target
    has_every_action = set(target.cautious[0]).issubset(result.kept) and not replays.inlined
    return not (target.reset is Reset.SURE or has_every_action)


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
    if not is_reset and (server := next(filter(_outlives_the_test, run.servers), None)):
        return f"The test uses the server {server}, which outlives the tests, and nothing resets it."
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


def _outlives_the_test(server: str) -> bool:
    """A fixture may have started it. Of a server elsewhere, or one that is known by its driver, nothing says so."""
    host, _, port = server.rpartition(":")
    if os.path.isabs(server):
        return os.path.exists(server)
    return not is_loopback(host) or is_listening(host, int(port))


def _written(home: Path, since: float) -> list[str]:
    """Return the project's files that have changed since that time of day, apart from its code."""
    written = []
    for path in walk(home, _NOT_STATE):
        with suppress(OSError):
            if path.suffix != ".py" and os.path.isfile(path) and path.lstat().st_mtime >= since:
                written.append(path.relative_to(home).as_posix())
    return sorted(written)
