"""The hooks that exist only under --reproseed-minimize."""

import os
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.evidence.folder import our_files, prune
from pytest_reproseed.evidence.report import Report
from pytest_reproseed.evidence.summary import summary
from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.marked.subject import MarkedSubject
from pytest_reproseed.plugin.export import export
from pytest_reproseed.plugin.internals import wider_fixtures_kept
from pytest_reproseed.plugin.interrupts import CtrlC
from pytest_reproseed.plugin.job import Handover, Job
from pytest_reproseed.plugin.progress import Progress
from pytest_reproseed.plugin.resume import UNFINISHED
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.scenario.collector import ScenarioModule
from pytest_reproseed.scenario.subject import MINIMIZED_NAME, ScenarioSubject
from pytest_reproseed.subject.contract import Ending, Subject
from pytest_reproseed.subject.standalone import MARK


@dataclass(frozen=True)
class Finished:
    report: Report
    paths: dict[str, Path]


class Minimizing:
    def __init__(self, config: pytest.Config) -> None:
        self.finished: list[Finished] = []
        self._config = config
        self._settings = Settings.of(config)
        self._ctrl_c = CtrlC()
        self._comparisons = Comparisons()
        config.pluginmanager.register(self._comparisons)
        self._handovers: list[Handover] = []
        self._own_run: tuple[pytest.Item, Ending] | None = None

    # Innermost, so that pytest-timeout's timer is set by now and the test's warning filters apply.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, Any]:
        make_subject = self._subject_maker(item)
        if not make_subject or not isinstance(item, pytest.Function) or self._config.option.setuponly:
            return (yield)
        self._own_run = (item, Ending())
        with self._ctrl_c.watched(), wider_fixtures_kept(item, nextitem):
            try:
                done = yield
            except KeyboardInterrupt:
                self._handovers.append(Job(item, self._settings, self._ctrl_c).run(_interrupted))
                raise
            (_, ending), self._own_run = self._own_run, None
            if not any(
                isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
                for error in (ending.setup, ending.call)
            ):
                self._handovers.append(
                    Job(item, self._settings, self._ctrl_c).run(partial(make_subject, ending))
                )
            self._ctrl_c.check()
        return done

    def _subject_maker(self, item: pytest.Item) -> Callable[[Ending], Subject] | None:
        if isinstance(item.parent, ScenarioModule):
            return partial(ScenarioSubject, item.parent.file, item)
        if isinstance(item, pytest.Function) and item.get_closest_marker("reproseed"):
            return partial(MarkedSubject, item, self._comparisons)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._own_run and item is self._own_run[0]:
            # pytest-rerunfailures may run the item several times, and the last run is the one reported.
            ending = Ending() if call.when == "setup" else self._own_run[1]
            changes: dict[str, Any] = {call.when: call.excinfo and call.excinfo.value}
            self._own_run = (item, replace(ending, seconds=ending.seconds + call.duration, **changes))
        return report

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Its subclasses are how pytest and xdist stop for -x and for collection errors.
        self._ctrl_c.pressed |= excinfo.type is KeyboardInterrupt

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = getattr(node, "workeroutput", {}).pop("reproseed", [])
        self._handovers += [Handover(**data) for data in sent]

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if output := getattr(self._config, "workeroutput", None) is not None:
            vars(self._config)["workeroutput"]["reproseed"] = [asdict(one) for one in self._handovers]
        try:
            # The suite's fixtures end here at the latest.
            return (yield)
        finally:
            if not output:
                self.finished = [self._finish(handover) for handover in self._handovers]
                prune(self._settings.report_dir, self._settings.keep_days if self.finished else 0)
                if self._ctrl_c.pressed:
                    session.exitstatus = pytest.ExitCode.INTERRUPTED

    def _finish(self, handover: Handover) -> Finished:
        report, folder = Report.model_validate(handover.report), Path(handover.folder)
        paths: dict[str, Path] = {}
        if report.status.verified:
            try:
                if not handover.survives_ctrl_c:
                    self._ctrl_c.check()
                if not handover.rehearsed:
                    Progress(self._config, report.node_id).say(
                        f"running the test emitted for {report.node_id}"
                    )
                if test := export(self._config, handover, report, force=self._settings.force):
                    report.test_path = Path(os.path.relpath(test, self._config.rootpath)).as_posix()
                    report.test_source = (handover.source or "").partition(MARK)[0].rstrip() + "\n"
                    paths["Test"] = test
                    if MINIMIZED_NAME in handover.files:
                        paths["Scenario"] = folder / MINIMIZED_NAME
            except KeyboardInterrupt:
                self._ctrl_c.pressed = True
                report.status, report.message = Status.INTERRUPTED, UNFINISHED
        # The job has reported a folder that cannot be written.
        with suppress(OSError):
            report.artifacts = [path.name for path in our_files(folder)]
            report.write(folder)
            paths["Report"] = folder / "report.json"
        return Finished(Report.model_validate(report.as_data()), paths)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._config.option.collectonly:
            return
        start, width = self._config.invocation_params.dir, self._config.get_terminal_writer().fullwidth
        if not self.finished:
            terminalreporter.write_line(
                "reproseed: nothing to minimize. No scenario or test marked `reproseed` ran."
            )
        for one in self.finished:
            verified = one.report.status.verified
            terminalreporter.write_sep("=", "reproseed", green=verified, yellow=not verified)
            terminalreporter.write_line(one.report.node_id, bold=True)
            shown = {
                label: str(path.relative_to(start) if path.is_relative_to(start) else path)
                for label, path in one.paths.items()
            }
            for line in summary(one.report, shown, width):
                terminalreporter.write_line(line)


def _interrupted() -> Subject:
    raise KeyboardInterrupt
