"""Find state that outlives a replay. What an earlier one left behind can stand in for a step that was deleted."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path

import pytest

from pytest_reproseed.builds.copy import Build, Copy, walk
from pytest_reproseed.builds.good_build import GoodBuild
from pytest_reproseed.builds.repository import Repository
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runner.child import Children, ports_of_others
from pytest_reproseed.runner.messages import End, ExpectedException, FileRun, Instructions
from pytest_reproseed.runtime.origins import is_listening, is_loopback
from pytest_reproseed.runtime.traffic import MESSAGE_METHODS, Exchange
from pytest_reproseed.subject.protocol import Replay, Reset, Target
from pytest_reproseed.subject.replays import Replays, records_of

# What runs write there is no state of the app's.
_NOT_STATE = frozenset({"node_modules", "test-results", ".hypothesis"})
_RESET_IN_A_FIXTURE = (
    "Reset that state in a function-scoped fixture. If each test starts clean already, "
    "set reproseed_starts_clean = true."
)


@dataclass(frozen=True)
class Files:
    short: str
    whole: Callable[[], str]


@dataclass(frozen=True)
class LastingState:
    leak: str = ""
    """This says what earlier replays may have left."""
    notes: Sequence[str] = ()


def may_rest_on_a_leak(replays: Replays, result: Result) -> bool:
    target = replays.target
    assert target
    has_every_action = set(target.cautious[0]).issubset(result.kept) and not replays.inlined
    return not (target.is_surely_reset or has_every_action)


def despite_a_leak(result: Result, whole: Steps, leak: str, target: Target) -> Result:
    """The search may have leant on what earlier replays left, so nothing that it found is used."""
    message = f"State leaks between replays, so a needed step can look needless, and none was deleted. {leak}"
    is_marked = isinstance(target.expected, ExpectedException)
    advice = _RESET_IN_A_FIXTURE if is_marked else "Give the scenario a reset."
    return Result(Status.UNCONFIRMED, f"{message} {advice}", whole, result.signature, rate=result.rate)


def lasting_state(
    item: pytest.Item,
    children: Children,
    replays: Replays,
    run: FileRun,
    files: Files,
    good_build: GoodBuild | None,
    find_reset: Callable[[], Reset | None],
) -> LastingState:
    """Find what earlier replays may have left to `run`, which ran the short test in a new pytest.

    A new process clears neither files nor another process, though a fixture may.
    """
    written_to = _servers_written_to(records_of(replays.baseline())[0])
    writes = bool(run.client_ports or written_to)
    if not run.as_expected:
        # A child may be unable to start beside this session. The check of the emitted file then has the say.
        is_telling = run.end in (End.PASSED, End.FAILED) or (writes and not find_reset())
        return LastingState("The shortest steps do not fail in a pytest of their own." * is_telling)
    repository = Repository.around(item.path.parent)
    home = repository.top if repository else item.config.rootpath.resolve()
    notes: list[str] = []
    for store, is_cleared_by in _stores_outside(run, written_to, home):
        if not ((reset := find_reset()) and is_cleared_by(reset)):
            return LastingState(f"{store} outlives the tests, and nothing was seen to reset it.")
        notes = notes or [f"{store} outlives the tests. The result rests on its reset by {reset.name}."]
    written = _written(home, since=children.own_run.began)

    def fails(source: str, build: Build) -> bool:
        assert replays.target
        return children.run(source, Instructions(expected=replays.target.expected), build).as_expected

    def passes(source: str, build: Build) -> bool:
        return children.run(source, None, build).end is End.PASSED

    def named(names: Sequence[str]) -> str:
        return next((name for name in names if str(home / name) in run.leftovers), names[0])

    # A fixture may reset too little, which files can show.
    needs = _who_needs(written, Build(home, home), repository, files, fails)
    if needs is _Needs.SHORT:
        return LastingState(
            f"The shortest steps fail only with what earlier replays left in {named(written)}."
        )
    tree = good_build.tree if good_build else None
    if good_build and tree:
        written = sorted({*written, *_written(tree.folder, good_build.in_use_since)})
    if not written or find_reset():
        return LastingState(notes=notes)
    if needs is _Needs.WHOLE:
        return LastingState(f"The test needs {named(written)}, which earlier replays wrote.")
    # An action that the bug ignores is missed only by the control, and there too a file can stand in for it.
    if tree:
        is_in_doubt = _who_needs(written, tree, repository, files, passes) is not _Needs.NEITHER
    else:
        # A command decides where the control runs, so no copy can tell. The app may be in another process.
        has_data = any(not name.endswith(".log") for name in written)
        is_in_doubt = bool(run.leftovers or (good_build and writes and has_data))
    return LastingState(
        f"The control may rest on what earlier replays left in {named(written)}." * is_in_doubt
    )


def _servers_written_to(replay: Replay) -> set[tuple[str, int]]:
    """A message through a WebSocket can write too, and so can a link that the test follows."""
    talks = any(sent.method == MESSAGE_METHODS["out"] for sent in replay.exchanges)

    def follows_a_link(sent: Exchange) -> bool:
        is_opened = any(began <= sent.began <= ended for began, ended in replay.loads)
        return sent.navigates and not is_opened and any(began <= sent.began for began, _ in replay.actions)

    return {
        sent.server
        for sent in replay.exchanges
        if sent.server and (sent.is_write or talks or follows_a_link(sent))
    }


def _stores_outside(
    run: FileRun, written_to: Collection[tuple[str, int]], home: Path
) -> Iterator[tuple[str, Callable[[Reset], bool]]]:
    """Yield each in words, and how to tell whether a reset clears it."""
    ports = ports_of_others((port for host, port in written_to if is_loopback(host)), os.getpid())
    for port in sorted(ports.union(run.foreign_ports if written_to or run.client_ports else ())):
        yield f"The app on port {port}", lambda reset: reset.only_databases is None
    for server in filter(_outlives_the_test, run.servers):
        yield f"The server {server}", partial(Reset.clears, server=server)
    if outside := [path for path in run.leftovers if not Path(path).is_relative_to(home)]:
        yield f"The file {outside[0]}", lambda reset: True


class _Needs(Enum):
    NEITHER = auto()
    SHORT = auto()
    WHOLE = auto()
    """The whole test needs them too, or nothing could be tried."""


def _who_needs(
    written: Sequence[str],
    tree: Build,
    repository: Repository | None,
    files: Files,
    ends_well: Callable[[str, Build], bool],
) -> _Needs:
    """Run the tests in a copy of that tree which lacks the written files."""
    if not written:
        return _Needs.NEITHER
    with suppress(ReproseedError), Copy.of(tree.folder, repository) as copy:

        def does_without_them(source: str) -> bool:
            copy.show(dict.fromkeys(written))
            return ends_well(source, Build(tree.home, copy.build.folder))

        if does_without_them(files.short):
            return _Needs.NEITHER
        if does_without_them(files.whole()):
            return _Needs.SHORT
    return _Needs.WHOLE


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
