"""The hooks that exist only under --reproseed-minimize."""

import json
from collections.abc import Callable, Generator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pytest

from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.marked.subject import MarkedSubject
from pytest_reproseed.plugin.children import HANDOVERS, ORDERS
from pytest_reproseed.plugin.ci import Ci
from pytest_reproseed.plugin.finishing import Finished, finish
from pytest_reproseed.plugin.handover import Handover
from pytest_reproseed.plugin.internals import wider_fixtures_kept
from pytest_reproseed.plugin.interrupts import CtrlC
from pytest_reproseed.plugin.job import Job
from pytest_reproseed.plugin.secrets import Secrets
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.plugin.workers import Workers
from pytest_reproseed.report.folder import folder_name, prune
from pytest_reproseed.report.summary import groups_summary, summary
from pytest_reproseed.scenario.collector import ScenarioModule
from pytest_reproseed.scenario.subject import ScenarioSubject
from pytest_reproseed.subject.contract import Ending, Subject


class Minimizing:
    def __init__(self, config: pytest.Config) -> None:
        self.finished: list[Finished] = []
        self._config = config
        self._settings = Settings.of(config)
        self._ctrl_c = CtrlC()
        self._ci = Ci(config)
        self._troubles: list[str] = []
        self._comparisons = Comparisons()
        config.pluginmanager.register(self._comparisons)
        config.pluginmanager.register(Secrets(config, self._subject_maker))
        self._workers = Workers(config)
        config.pluginmanager.register(self._workers)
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
                self._run_job(item, Ending(), _interrupted)
                raise
            (_, ending), self._own_run = self._own_run, None
            if not _was_skipped(ending):
                self._run_job(item, ending, partial(make_subject, ending))
            self._ctrl_c.check()
        return done

    def _run_job(self, item: pytest.Function, own_run: Ending, make_subject: Callable[[], Subject]) -> None:
        job = Job(item, self._settings, self._ctrl_c, own_run)
        self._handovers.append(job.run(make_subject, begun=self._workers.leave))
        self._workers.leave(self._handovers[-1])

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
        is_own = self._own_run and item is self._own_run[0]
        if self._own_run and is_own and call.when == "teardown" and not _was_skipped(self._own_run[1]):
            self._ci.announce(item, self._settings.report_dir / folder_name(item.nodeid))
        report = yield
        if self._own_run and is_own:
            # pytest-rerunfailures may run the item several times, and the last run is the one reported.
            ending = Ending(began=self._own_run[1].began) if call.when == "setup" else self._own_run[1]
            changes: dict[str, Any] = {call.when: call.excinfo and call.excinfo.value}
            self._own_run = (item, replace(ending, seconds=ending.seconds + call.duration, **changes))
        return report

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Its subclasses are how pytest and xdist stop for -x and for collection errors.
        self._ctrl_c.pressed |= excinfo.type is KeyboardInterrupt

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if self._workers.is_worker:
            self._workers.send(self._handovers)
        try:
            # The suite's fixtures end here at the latest.
            return (yield)
        finally:
            if not self._workers.is_worker:
                self._handovers += self._workers.gathered()
                self._finish()
                if self._ctrl_c.pressed:
                    session.exitstatus = pytest.ExitCode.INTERRUPTED

    def _finish(self) -> None:
        settings = self._settings
        self.finished = [
            finish(self._config, handover, self._ctrl_c, force=settings.force) for handover in self._handovers
        ]
        if ORDERS in self._config.stash:
            pairs = zip(self._handovers, self.finished, strict=True)
            data = [asdict(replace(handover, report=done.report.as_data())) for handover, done in pairs]
            (self._config.stash[ORDERS][1] / HANDOVERS).write_text(json.dumps(data))
        self._troubles = self._ci.tell(self.finished)
        if self.finished:
            prune(settings.report_dir, settings.keep_days)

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
        if groups := list(groups_summary([one.report for one in self.finished])):
            terminalreporter.write_sep("=", f"reproseed: {groups[0]}")
        for line in [*groups[1:], *self._troubles]:
            terminalreporter.write_line(line)


def _was_skipped(ending: Ending) -> bool:
    return any(
        isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
        for error in (ending.setup, ending.call)
    )


def _interrupted() -> Subject:
    raise KeyboardInterrupt
