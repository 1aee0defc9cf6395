"""The hooks that exist only under --reproseed-github."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from datetime import datetime, timezone
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.api import Api, Refused
from pytest_reproseed.extras.github.checkout import Checkout
from pytest_reproseed.extras.github.passes import Passes
from pytest_reproseed.extras.github.repository import Repository, repository_name
from pytest_reproseed.extras.github.runs import sighting_of
from pytest_reproseed.extras.github.text import Sighting
from pytest_reproseed.extras.github.tracker import Filed, Tracker

if TYPE_CHECKING:
    from pytest_reproseed.plugin.finishing import Finished

_Errand = tuple[str, Callable[[Tracker], Filed]]
"""What it is about, and the work."""


def _file(sightings: list[Sighting], tracker: Tracker) -> Filed:
    return tracker.file(*sightings)


class Filing:
    """Register it before `Minimizing`, whose results must be on disk before anything is sent."""

    def __init__(self, config: pytest.Config) -> None:
        if config.option.reproseed_github is None:
            raise pytest.UsageError("--reproseed-github-close needs --reproseed-github OWNER/REPO.")
        try:
            self._name = repository_name(config.option.reproseed_github)
        except ReproseedError as error:
            raise pytest.UsageError(f"--reproseed-github: {error}") from None
        self._config = config
        # Before the tests, which may change files, as writing an emitted test does.
        self._checkout = None if hasattr(config, "workerinput") else Checkout.at(config.rootpath)
        self._lines: list[tuple[str, bool]] = []
        """Each with whether it tells of an error."""
        self._interrupted = False
        self._passes = Passes()
        if config.option.reproseed_github_close:
            config.pluginmanager.register(self._passes)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted |= excinfo.type is KeyboardInterrupt

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        yield
        if hasattr(self._config, "workerinput") or self._config.option.collectonly:
            return
        minimizing = self._config.pluginmanager.get_plugin("reproseed-minimizing")
        finished: list[Finished] = minimizing.finished if minimizing else []
        try:
            if self._interrupted or any(one.report.status is Status.INTERRUPTED for one in finished):
                raise KeyboardInterrupt
            self._run([*self._filings(finished), *self._closings(finished)])
        except KeyboardInterrupt:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
            self._lines.append(("Interrupted, so nothing more was sent.", True))

    def _filings(self, finished: "list[Finished]") -> list[_Errand]:
        bugs: dict[str | None, list[Sighting]] = {}
        for one in finished:
            if one.report.status.has_test and not one.report.passes_here:
                sighting = sighting_of(one.report, one.folder, datetime.now(timezone.utc))
                bugs.setdefault(sighting.fingerprint, []).append(sighting)
        return [(same[0].report.node_id, partial(_file, same)) for same in bugs.values()]

    def _closings(self, finished: "list[Finished]") -> list[_Errand]:
        errands: list[_Errand] = []
        failing = {
            one.report.fingerprint: one.report.node_id for one in finished if not one.report.passes_here
        }
        for fingerprint, files in self._passes.by_bug().items():
            objections = [f"{name} {why}" for name, file in files.items() if (why := file.objection())]
            if fingerprint in failing:
                objections.append(f"{failing[fingerprint]} shows the same bug")
            if not (tests := [name for name, file in files.items() if not file.defect]):
                objections.append(f"{min(files)} is a defect test, and can fail for reasons other than a fix")
            if objections:
                self._lines.append((f"Not closed: {objections[0]}.", False))
                continue
            browsers = {browser for name in tests for browser in files[name].browsers}
            close = partial(Tracker.close, fingerprint=fingerprint, tests=tests, browsers=browsers)
            errands.append((tests[0], close))
        for name, file in self._passes.files.items():
            if not (file.fingerprint or file.objection()):
                self._lines.append((f"Not closed: {name} has no fingerprint in its docstring.", False))
        return errands

    def _run(self, errands: list[_Errand]) -> None:
        if not errands:
            return
        try:
            with closing(Api.from_environment(self._wait)) as api:
                tracker = Tracker(Repository(api, self._name), self._checkout)
                while errands:
                    about, work = errands[0]
                    try:
                        self._lines.append((f"{about}: {work(tracker).in_words()}", False))
                    except Refused as error:
                        if error.holds_for_all:
                            raise
                        self._lines.append((f"{about}: Not done. {error}", True))
                    del errands[0]
        except ReproseedError as error:
            self._lines.append((f"{', '.join(about for about, _ in errands)}: Not done. {error}", True))

    def _wait(self, seconds: float) -> None:
        if seconds > 5 and (terminal := self._config.pluginmanager.get_plugin("terminalreporter")):
            terminal.write_line(f"reproseed: waiting {seconds:.0f} s for GitHub's rate limit")
            terminal.flush()
        time.sleep(seconds)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        option = self._config.option
        if option.collectonly:
            return
        if not self._lines:
            asked = option.reproseed_minimize or option.reproseed_github_close
            hint = "" if asked else " Add --reproseed-minimize or --reproseed-github-close."
            terminalreporter.write_line(f"reproseed: nothing to send to {self._name}.{hint}")
            return
        failed = any(is_error for _, is_error in self._lines)
        terminalreporter.write_sep("=", f"reproseed: issues of {self._name}", red=failed)
        for line, is_error in self._lines:
            terminalreporter.write_line(line, red=is_error)
        if failed and option.reproseed_minimize:
            terminalreporter.write_line(
                f"The results are kept. To file one later: reproseed report RUN_DIR --github {self._name}"
            )
