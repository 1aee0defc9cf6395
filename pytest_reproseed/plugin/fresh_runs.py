"""Run test files in processes of their own while a minimization goes on, and tell what outlives those."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.browser.calls import Caps
from pytest_reproseed.builds.build import Build, Copy, walk
from pytest_reproseed.builds.repository import Repository
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import scratch_module
from pytest_reproseed.plugin.children import Child, browser_of, database_suffix, run_child
from pytest_reproseed.runtime.target import file_lock
from pytest_reproseed.subject.file_run import End, FileRun

# What runs write there is no state of the app's.
_NOT_STATE = frozenset({"node_modules", "test-results", ".hypothesis"})
_RESET = "Reset that state in a function-scoped fixture, or give a scenario a reset."


class FreshRuns:
    def __init__(
        self, item: pytest.Function, began: float, seconds: float, end_servers: Callable[[], bool]
    ) -> None:
        """The test's own run `began` at that time of day, and took so many `seconds`."""
        self.seconds = seconds
        self.repository = Repository.around(item.path.parent)
        self.home = self.repository.top if self.repository else item.config.rootpath.resolve()
        self._item = item
        self._began = began
        self._end_servers = end_servers
        self._takes_turns = False
        self._starts_beside_us = False

    def run(
        self, source: str, expected: Mapping[str, Any] | None = None, caps: Caps | None = None
    ) -> FileRun:
        """Run a test file in the user's tree."""
        return self.run_in(None, source, expected, caps).file_run()

    def run_in(
        self,
        build: Build | None,
        source: str,
        expected: Mapping[str, Any] | None = None,
        caps: Caps | None = None,
        *,
        seconds: float | None = None,
        command: Callable[[Path], str] | None = None,
    ) -> Child:
        """A child that meets this session's servers on a fixed port is run again, with those ended."""

        def attempt() -> Child:
            return self._attempt(build, source, expected, caps, seconds, command)

        if self._takes_turns:
            self._end_servers()
            return attempt()
        child = attempt()
        if (
            self._is_crowded(child.file_run(), source, elsewhere=bool(build or command))
            and self._end_servers()
        ):
            child = attempt()
            # Ports that still listen belong to somebody else, and taking turns would only cost time.
            self._takes_turns = not child.file_run().foreign_ports
            self._starts_beside_us = not self._takes_turns
        return child

    def _is_crowded(self, run: FileRun, source: str, *, elsewhere: bool) -> bool:
        if self._starts_beside_us or not (run.foreign_ports or run.end is End.FIXTURE_FAILED):
            return False
        if run.foreign_ports or not elsewhere:
            return True
        # An old revision's fixture may fail for reasons of its own. Today's tells whether we are in the way.
        self._starts_beside_us = self._attempt(None, source).file_run().end is not End.FIXTURE_FAILED
        return not self._starts_beside_us

    def _attempt(
        self,
        build: Build | None,
        source: str,
        expected: Mapping[str, Any] | None = None,
        caps: Caps | None = None,
        seconds: float | None = None,
        command: Callable[[Path], str] | None = None,
    ) -> Child:
        config, folder = self._item.config, self._item.path.parent
        with ExitStack() as stack:
            if hasattr(config, "workerinput") and config.option.basetemp:
                # Workers have ports and databases of their own, but their children all have the same.
                Path(config.option.basetemp).parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(
                    file_lock(Path(config.option.basetemp).with_name("reproseed-children.lock"))
                )
            path = stack.enter_context(scratch_module(build.place(folder) if build else folder, source))
            orders: dict[str, Any] = {
                "watch": {"since": self._began, "until": time.time()},
                "caps": caps and [caps.action, caps.expect],
                "database": database_suffix(config),
                **({"expect": expected} if expected else {}),
                **({} if command else {"file": str(path), "browser": browser_of(self._item)}),
            }
            limit = seconds or 300 + 5 * self.seconds
            return run_child(config, orders, limit, build, command(path) if command else None)

    def lasting_state(
        self,
        run: FileRun,
        short: str,
        whole: str,
        expected: Mapping[str, Any],
        *,
        is_reset: bool,
        writes: bool,
    ) -> str | None:
        """Return in words what earlier replays may have left to `run`, in which the short test failed.

        A new process clears neither files nor another process. `is_reset` says that a fixture may.
        """
        if run.foreign_ports and writes and not is_reset:
            return (
                f"The app on port {run.foreign_ports[0]} outlives the tests, and nothing resets it. {_RESET}"
            )
        outside = [path for path in run.leftovers if not Path(path).is_relative_to(self.home)]
        if outside and not is_reset:
            return f"The test reads {outside[0]}, which earlier replays wrote. {_RESET}"
        # Where a fixture resets, a file that the test's process never reads is most likely a log.
        if not (run.leftovers or not is_reset) or not (written := self._written()):
            return None
        named = next((name for name in written if str(self.home / name) in run.leftovers), written[0])
        with suppress(ReproseedError), Copy.of(self.home, self.repository) as copy:
            copy.show(dict.fromkeys(written))
            if self.run_in(copy.build, short, expected).file_run().as_expected:
                return None
            copy.show({})
            copy.show(dict.fromkeys(written))
            if self.run_in(copy.build, whole, expected).file_run().as_expected:
                return f"The shortest steps fail only with what earlier replays left in {named}. {_RESET}"
        return None if is_reset else f"The test needs {named}, which earlier replays wrote. {_RESET}"

    def _written(self) -> list[str]:
        """Return the project's files that have changed since the test began, apart from its code."""
        written = []
        for path in walk(self.home, _NOT_STATE):
            with suppress(OSError):
                if path.suffix != ".py" and os.path.isfile(path) and path.lstat().st_mtime >= self._began:
                    written.append(path.relative_to(self.home).as_posix())
        return sorted(written)
