"""Find state that outlives a replay. What an earlier one left behind can stand in for a step that was deleted.

A new pytest clears its processes, and a copy of the project its files. Any other store is doubted, unless it is
known to be reset as a whole.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, reduce
from itertools import pairwise
from operator import and_, or_
from pathlib import Path

import pytest

from pytest_reproseed.builds.copy import Build, Copy, walk
from pytest_reproseed.builds.good_build import GoodBuild
from pytest_reproseed.builds.repository import Repository
from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runner.child import Children, ports_of_others
from pytest_reproseed.runner.messages import End, ExpectedException, FileRun, Instructions, port_of
from pytest_reproseed.runtime.origins import is_listening, is_loopback
from pytest_reproseed.runtime.traffic import MESSAGE_METHODS
from pytest_reproseed.scrub.volatile import normalize
from pytest_reproseed.subject.protocol import Replay, Target
from pytest_reproseed.subject.replays import Replays, records_of

# What runs write there is no state of the app's.
_NOT_STATE = frozenset({"node_modules", "test-results", ".hypothesis"})
_ASSETS = ("image/", "font/", "audio/", "video/", "text/css", "text/javascript", "application/javascript")
# A reply of random length gets longer twice, and never shorter, once in 40,000 times.
_RUNS_FOR_GROWTH = 8
_WORD = "your word in reproseed_starts_clean"


@dataclass(frozen=True)
class Files:
    short: str
    whole: Callable[[], str]


class _Needs(Enum):
    NEITHER = auto()
    SHORT = auto()
    WHOLE = auto()
    """The whole test needs them too, or nothing could be tried."""


@dataclass(frozen=True)
class Leak:
    evidence: str
    is_shown: bool = True
    """Otherwise it could only not be ruled out."""


def despite_a_leak(result: Result, whole: Steps, leak: Leak, target: Target) -> Result:
    """The search may have leant on what earlier replays left, so nothing that it found is used."""
    is_marked = isinstance(target.expected, ExpectedException)
    reset = "a function-scoped fixture" if is_marked else "the scenario's reset"
    verdict, advice = "State leaks between replays", f"Clear it in {reset}."
    if not leak.is_shown:
        verdict = "State may leak between replays"
        advice = f"If {reset} clears all that the test writes, set reproseed_starts_clean = true."
    message = f"{verdict}, so a needed step can look needless, and none was deleted."
    return Result(
        Status.UNCONFIRMED, f"{message} {leak.evidence} {advice}", whole, result.signature, rate=result.rate
    )


class LeakCheck:
    def __init__(
        self,
        item: pytest.Item,
        children: Children,
        replays: Replays,
        good_build: GoodBuild | None,
        *,
        starts_clean: bool,
    ) -> None:
        assert replays.target
        self.notes: list[str] = []
        """These name a reset on which the result rests."""
        self._children = children
        self._replays = replays
        self._target = replays.target
        self._listing = replays.subject.listing
        self._good_build = good_build
        self._starts_clean = starts_clean or self._listing.starts_clean
        self._repository = Repository.around(item.path.parent)
        self._home = self._repository.top if self._repository else item.config.rootpath.resolve()

    def is_needed(self, result: Result) -> bool:
        if set(self._target.cautious[0]).issubset(result.kept) and not self._replays.inlined:
            return False
        return not self._is_reset or (result.control is not ControlKind.NONE and bool(self._written_here()))

    @property
    def _is_reset(self) -> bool:
        """Return whether a scenario has a reset that nothing has disproved so far."""
        return self._target.is_surely_reset and not self._growing

    def find(self, result: Result, run: FileRun, files: Files) -> Leak | None:
        """Say what earlier replays may have left to `run`, which ran the short test in a new pytest."""
        if self._is_reset:
            has_read_one = run.leftovers or (self._good_build and self._good_build.leftovers)
            return self._in_the_project(run, files, set()) if run.as_expected and has_read_one else None
        written_to = self._ports_written_to(result)
        apps = {*ports_of_others(written_to, os.getpid()), *set(run.client_ports) & set(run.foreign_ports)}
        # A deleted step may have filled an app that the pages only read.
        if not apps.issuperset(run.foreign_ports) and self._listing.past_the_browser().steps_talk:
            apps.update(run.foreign_ports)
        if not run.as_expected:
            # A child may be unable to start beside this session. The check of the emitted file then has the say.
            is_telling = run.end in (End.PASSED, End.FAILED) or not all(map(self._reset_of_app, apps))
            return Leak("The shortest steps do not fail in a pytest of their own.") if is_telling else None
        own_apps = written_to - apps
        for store, reset in self._stores_outside(run, apps, own_apps):
            if not reset:
                why = self._growing or "nothing shows that all of it is reset"
                return Leak(f"{store}, and {why}.", is_shown=bool(self._growing))
            self.notes = self.notes or [f"{store}. The result rests on its reset by {reset}."]
        return self._in_the_project(run, files, own_apps)

    # Apps, servers and files elsewhere

    def _ports_written_to(self, result: Result) -> set[int]:
        """Even a GET may write, but one that the short test still sends stands in for nothing."""
        whole = [replay for replay in self._baseline() if self._replays.shows_the_bug(replay)]
        whole = whole or self._baseline()
        short = reduce(
            or_, map(_reads_of, self._replays.failures_of(result.kept)), Counter[tuple[int, str]]()
        )
        dropped = reduce(and_, map(_reads_of, whole)) - short
        sent = [exchange for replay in whole for exchange in replay.exchanges]
        talks = any(exchange.method == MESSAGE_METHODS["out"] for exchange in sent)
        servers = (exchange.server for exchange in sent if exchange.is_write or talks)
        written = {port for host, port in filter(None, servers) if is_loopback(host)}
        # A scenario's `reset: none` says that reading changes nothing.
        is_marked = isinstance(self._target.expected, ExpectedException)
        return written | ports_of_others((port for port, _ in dropped if is_marked), os.getpid())

    def _stores_outside(
        self, run: FileRun, apps: set[int], own_apps: set[int]
    ) -> Iterator[tuple[str, str | None]]:
        """Yield each in words, and what resets it."""
        for port in sorted(apps):
            yield f"The app on port {port} outlives the tests", self._reset_of_app(port)
        if run.has_an_unheard_app and (own_apps or self._listing.past_the_browser().steps_talk):
            yield "The app runs where its files cannot be watched", self._reset_behind(own_apps)
        for server in filter(_outlives_the_test, run.servers):
            reset = self._reset_of(server, own_apps) or self._reset_of_app(port_of(server))
            yield f"The server {server} outlives the tests", reset
        control = self._good_build
        folders = [self._home, *([control.tree.folder] if control else [])]
        for path in sorted({*run.leftovers, *(control.leftovers if control else ())}):
            if not any(map(Path(path).is_relative_to, folders)):
                yield f"The file {path} outlives the tests", self._reset_of(path, own_apps)

    def _reset_of_app(self, port: int | None) -> str | None:
        if self._starts_clean:
            return _WORD
        reset = self._listing.past_the_browser().resets.get(port or 0)
        return None if reset and self._growing else reset

    def _reset_behind(self, own_apps: set[int]) -> str | None:
        """An app that resets itself clears the stores that it uses."""
        if self._starts_clean or self._is_reset:
            return _WORD if self._starts_clean else "the scenario"
        called = self._listing.past_the_browser().ports
        own_apps = own_apps | (called - ports_of_others(called, os.getpid()))
        resets = [self._reset_of_app(port) for port in own_apps]
        return resets[0] if resets and all(resets) else None

    def _reset_of(self, store: str, own_apps: set[int]) -> str | None:
        return "Django" if store.endswith(self._listing.emptied) else self._reset_behind(own_apps)

    @cached_property
    def _growing(self) -> str | None:
        """A reply that gets longer with each replay of the same steps shows that a reset leaves something."""
        if self._starts_clean:
            return None
        sizes = [*map(_sizes_of, self._baseline())]
        first = sizes[:3] if len(sizes) >= 3 else []
        suspects = [name for name in sizes[0] if first and _rises(size.get(name, 0) for size in first)]
        while suspects := [name for name in suspects if _never_falls(name, sizes)]:
            if len(sizes) >= _RUNS_FOR_GROWTH:
                return f"its answer to GET {suspects[0]} grows from one replay to the next"
            sizes.append(_sizes_of(self._replays.run(Phase.BASELINE, self._replays.whole)))
        return None

    def _baseline(self) -> list[Replay]:
        return records_of(self._replays.baseline())

    # Files of the project

    def _in_the_project(self, run: FileRun, files: Files, own_apps: set[int]) -> Leak | None:
        written = self._written_here()

        def fails(source: str, build: Build) -> bool:
            return self._children.run(source, Instructions(expected=self._target.expected), build).as_expected

        def named() -> str:
            return next((name for name in written if str(self._home / name) in run.leftovers), written[0])

        # Files can show that a reset is too small, whatever was said of it.
        needs = self._who_needs(written, Build(self._home, self._home), files, fails)
        if needs is _Needs.SHORT:
            return Leak(f"The shortest steps fail only with what earlier replays left in {named()}.")
        # An action that the bug ignores is missed only by the control, and there too a file can stand in for it.
        if needs is _Needs.NEITHER and (control := self._good_build):
            written = sorted({*written, *self._written(control.tree.folder, control.in_use_since)})
            needs = self._who_needs(written, control.tree, files, control.passes_in)
        if needs is _Needs.SHORT:
            return Leak(f"The control passes only with what earlier replays left in {named()}.")
        if needs is _Needs.WHOLE:
            store = f"The test needs {named()}, which earlier replays wrote"
            if not (reset := self._reset_behind(own_apps)):
                return Leak(f"{store}.", is_shown=False)
            self.notes = self.notes or [f"{store}. The result rests on its reset by {reset}."]
        return None

    def _who_needs(
        self, written: Sequence[str], tree: Build, files: Files, ends_well: Callable[[str, Build], bool]
    ) -> _Needs:
        """Run the tests in a copy of that tree which lacks the written files."""
        if not written:
            return _Needs.NEITHER
        with suppress(ReproseedError), Copy.of(tree.folder, self._repository) as copy:

            def does_without_them(source: str) -> bool:
                copy.show(dict.fromkeys(written))
                return ends_well(source, replace(tree, folder=copy.build.folder))

            if does_without_them(files.short):
                return _Needs.NEITHER
            if does_without_them(files.whole()):
                return _Needs.SHORT
        return _Needs.WHOLE

    def _written_here(self) -> list[str]:
        return self._written(self._home, since=self._children.own_run.began)

    def _written(self, folder: Path, since: float) -> list[str]:
        """Return the files that have changed since that time of day, apart from code and Django's databases."""
        written = []
        for path in walk(folder, _NOT_STATE):
            with suppress(OSError):
                is_data = not path.as_posix().endswith((".py", *self._listing.emptied))
                if is_data and os.path.isfile(path) and path.lstat().st_mtime >= since:
                    written.append(path.relative_to(folder).as_posix())
        return sorted(written)


def _reads_of(replay: Replay) -> Counter[tuple[int, str]]:
    return Counter(
        (sent.server[1], normalize(sent.target))
        for sent in replay.exchanges
        if sent.server and is_loopback(sent.server[0]) and not sent.content_type.startswith(_ASSETS)
    )


def _sizes_of(replay: Replay) -> dict[str, int]:
    """Return the length of the first whole answer to each GET."""
    answered = (sent for sent in reversed(replay.exchanges) if sent.method == "GET" and sent.size)
    return {sent.target: sent.size for sent in answered}


def _rises(sizes: Iterable[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(sizes))


def _never_falls(name: str, sizes: Sequence[dict[str, int]]) -> bool:
    """A list may stop growing once it fills its page."""
    seen = [size[name] for size in sizes if name in size]
    return seen == sorted(seen)


def _outlives_the_test(server: str) -> bool:
    """A fixture may have started it. Of a server elsewhere, or one that is known by its driver, nothing says so."""
    if os.path.isabs(path := server.partition(", database ")[0]):
        return os.path.exists(path)
    return not (port := port_of(server)) or is_listening("localhost", port)
