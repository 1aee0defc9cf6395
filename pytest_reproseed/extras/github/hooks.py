"""File and close issues at the end of a pytest session. These hooks exist only under --reproseed-github.

Filing comes after the test and the run's folder are written. An interrupted session sends nothing. An issue
stays open if a test in its file failed, was skipped, was not selected or passed only on a rerun, if another
test shows the same bug, or if only a defect test ran. This works under pytest-xdist.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.api import Api, Refused, RepositoryIssues, repository_name
from pytest_reproseed.extras.github.text import Sighting, sighting_of
from pytest_reproseed.extras.github.tracker import Filed, IssueTracker
from pytest_reproseed.report.checkout import checkout_at
from pytest_reproseed.runner.endings import shows_a_failure
from pytest_reproseed.subject.emitted import bug_of

if TYPE_CHECKING:
    from pytest_reproseed.report.model import Finished

_Errand = tuple[str, Callable[[IssueTracker], Filed]]
"""An errand pairs what it is about with the work."""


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
        # Before the tests, which may change files, as writing an emitted test does. `Minimizing` asks by itself.
        asks = not (hasattr(config, "workerinput") or config.option.reproseed_minimize)
        self._checkout = checkout_at(config.rootpath) if asks else None
        self._lines: list[tuple[str, bool]] = []
        """Each line comes with whether it tells of an error."""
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
        self._checkout = minimizing.checkout if minimizing else self._checkout
        try:
            if self._interrupted or any(run.report.status is Status.INTERRUPTED for run in finished):
                raise KeyboardInterrupt
            self._run([*self._filings(finished), *self._closings(finished)])
        except KeyboardInterrupt:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
            self._lines.append(("Interrupted, so nothing more was sent.", True))

    def _filings(self, finished: "list[Finished]") -> list[_Errand]:
        def errand(same: list[Sighting]) -> _Errand:
            return same[0].report.node_id, lambda tracker: tracker.file(*same)

        bugs: dict[str | None, list[Sighting]] = {}
        for run in finished:
            if run.report.status.has_test and not run.report.passes_here:
                sighting = sighting_of(run.report, run.folder, datetime.now(timezone.utc))
                bugs.setdefault(sighting.fingerprint, []).append(sighting)
        return [errand(same) for same in bugs.values()]

    def _closings(self, finished: "list[Finished]") -> list[_Errand]:
        errands: list[_Errand] = []
        failing = {
            run.report.fingerprint: run.report.node_id for run in finished if not run.report.passes_here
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
            close = partial(IssueTracker.close, fingerprint=fingerprint, tests=tests, browsers=browsers)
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
                tracker = IssueTracker(RepositoryIssues(api, self._name), self._checkout)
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


# On a test's report, which xdist carries from a worker with all of its attributes.
_NOTE = "reproseed_emitted"


@dataclass
class EmittedFile:
    fingerprint: str | None
    defect: bool
    size: int
    """It has so many tests, whether or not they were selected."""
    browsers: set[str] = field(default_factory=set)
    passed: set[tuple[str, str]] = field(default_factory=set)
    """It pairs node ids with each stage that went through."""
    doubt: str = ""

    @property
    def passes(self) -> int:
        return sum(stage == "call" and (node, "teardown") in self.passed for node, stage in self.passed)

    def objection(self) -> str | None:
        """Say why this file keeps its bug's issue open."""
        if self.defect:
            return "is a defect test, and passes while the bug is there" if self.passes else None
        if self.doubt or self.passes >= self.size:
            return self.doubt or None
        return f"has {self.size} tests, of which {self.passes} ran"


class Passes:
    """This pytest plugin notes which emitted tests have shown in this session that their bug is gone."""

    def __init__(self) -> None:
        self.files: dict[str, EmittedFile] = {}
        self._collected: defaultdict[Path, set[str]] = defaultdict(set)

    # Innermost, since --lf hides tests in this hook. A node id on the command line is applied after it.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        for node in report.result:
            if isinstance(node, pytest.Function):
                self._collected[node.path].add(node.nodeid)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, pytest.Function):
            return report
        bug = bug_of(getattr(item.module, "__doc__", None) or "")
        if bug or item.path.name.endswith("_minimized.py"):
            browser = item.callspec.params.get("browser_name") if hasattr(item, "callspec") else None
            note = {
                "fingerprint": bug and bug[0],
                "defect": bool(bug and bug[1]),
                "size": len(self._collected[item.path]),
                "browser": str(browser or ""),
            }
            setattr(report, _NOTE, note)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        name = report.nodeid.partition("::")[0]
        note: dict[str, Any] | None = getattr(report, _NOTE, None)
        if not note:
            # So xdist reports a worker that has crashed.
            if name in self.files and report.failed:
                self.files[name].doubt = "still fails"
            return
        file = self.files.setdefault(name, EmittedFile(note["fingerprint"], note["defect"], note["size"]))
        file.browsers.update(filter(None, [note["browser"]]))
        # Only here is the report as every plugin has left it.
        doubt = "still fails" if shows_a_failure(report) else "was skipped" if report.skipped else ""
        # It stays, so that a test which passes only when it is retried closes nothing.
        file.doubt = file.doubt or doubt
        if not doubt:
            file.passed.add((report.nodeid, str(report.when)))

    def by_bug(self) -> dict[str, dict[str, EmittedFile]]:
        bugs: defaultdict[str, dict[str, EmittedFile]] = defaultdict(dict)
        for name, file in sorted(self.files.items()):
            if file.fingerprint:
                bugs[file.fingerprint][name] = file
        return bugs
