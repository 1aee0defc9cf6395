"""The hooks that exist only under --reproseed-minimize."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.pipeline.export import PendingExport, export
from pytest_reproseed.pipeline.file_check import EmittedTest
from pytest_reproseed.plugin.ci import Ci
from pytest_reproseed.plugin.helping import Helping
from pytest_reproseed.plugin.job import Job
from pytest_reproseed.plugin.options import read_settings
from pytest_reproseed.plugin.order import History
from pytest_reproseed.plugin.secrets import Secrets
from pytest_reproseed.plugin.workers import Workers
from pytest_reproseed.report.checkout import checkout_at
from pytest_reproseed.report.folder import FAILED_STATE, REPAIR, folder_name, prune
from pytest_reproseed.report.model import Finished
from pytest_reproseed.report.patch import apply_patches
from pytest_reproseed.report.summary import flags_to_repeat, groups_summary, summary, table_of
from pytest_reproseed.runner.child import instructions_of, options_given
from pytest_reproseed.runner.endings import Endings
from pytest_reproseed.runner.internals import wider_fixtures_kept
from pytest_reproseed.runner.interrupts import CtrlC
from pytest_reproseed.runner.item import ItemRun, ItemRunner
from pytest_reproseed.runner.spare_workers import Lender
from pytest_reproseed.scenario.collector import ScenarioModule


class Minimizing:
    def __init__(self, config: pytest.Config) -> None:
        self.finished: list[Finished] = []
        self._config = config
        self._settings = read_settings(config)
        self._ci = Ci(config)
        self._troubles: list[str] = []
        self._comparisons = Comparisons()
        config.pluginmanager.register(self._comparisons)
        config.pluginmanager.register(Secrets(config, self._may_be_minimized))
        self._history = History()
        config.pluginmanager.register(self._history)
        self._workers = Workers(config)
        config.pluginmanager.register(self._workers)
        self.checkout = None if self._workers.is_worker else checkout_at(config.rootpath)
        self._ctrl_c = CtrlC(self._workers.are_told_to_stop)
        self._helping = Helping(self._comparisons, self._settings.style.allow, self._ctrl_c)
        config.pluginmanager.register(self._helping if self._workers.is_worker else Lender())
        self._minimized: list[PendingExport] = []
        self._own_run: tuple[pytest.Item, ItemRun] | None = None

    def pytest_collection_finish(self) -> None:
        self._config.pluginmanager.register(Endings(self._note_ending))

    # Innermost, so that pytest-timeout's timer is set by now and the test's warning filters apply.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, Any]:
        is_own_run = not (self._config.option.setuponly or self._helping.is_at_work)
        if not (is_own_run and isinstance(item, pytest.Function) and self._may_be_minimized(item)):
            return (yield)
        self._own_run = (item, ItemRun())
        with self._ctrl_c.watched(), wider_fixtures_kept(item, nextitem):
            try:
                done = yield
            except KeyboardInterrupt:
                self._ctrl_c.pressed = True
                if self._is_minimized(item, ItemRun()):
                    self._run_job(item, ItemRun())
                raise
            (_, own_run), self._own_run = self._own_run, None
            if self._is_minimized(item, own_run):
                self._run_job(item, own_run)
            self._ctrl_c.check()
        return done

    def _may_be_minimized(self, item: pytest.Item) -> bool:
        takes_others = self._settings.select != "marked" and not item.path.name.endswith("_minimized.py")
        return _asks_for_it(item) or (takes_others and isinstance(item, pytest.Function))

    def _is_minimized(self, item: pytest.Item, own_run: ItemRun) -> bool:
        settings = self._settings
        fails_elsewhere = (
            settings.bad or (settings.report_dir / folder_name(item.nodeid) / FAILED_STATE).exists()
        )
        is_wanted = _asks_for_it(item) or settings.select == "all" or own_run.call or fails_elsewhere
        return bool(is_wanted) and not _was_skipped(own_run)

    def _run_job(self, item: pytest.Function, own_run: ItemRun) -> None:
        job = Job(
            ItemRunner(item, self._ctrl_c, ExitStack()),
            own_run,
            self._history,
            self._comparisons,
            self._settings,
            self._ctrl_c,
        )
        self._workers.leave(job.unfinished(), has_ended=False)
        self._minimized.append(job.run())
        self._workers.leave(self._minimized[-1], has_ended=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        is_own = self._own_run and item is self._own_run[0]
        if self._own_run and is_own and call.when == "teardown" and self._is_minimized(*self._own_run):
            self._ci.announce(item, self._settings.report_dir / folder_name(item.nodeid))
        return (yield)

    def _note_ending(
        self, item: pytest.Item, call: pytest.CallInfo[None], error: BaseException | None
    ) -> None:
        if self._own_run and item is self._own_run[0]:
            # pytest-rerunfailures may run the item several times, and the last run is the one reported.
            ending = ItemRun(began=self._own_run[1].began) if call.when == "setup" else self._own_run[1]
            changes: dict[str, Any] = {call.when: error}
            self._own_run = (item, replace(ending, seconds=ending.seconds + call.duration, **changes))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Its subclasses are how pytest and xdist stop for -x and for collection errors.
        self._ctrl_c.pressed |= excinfo.type is KeyboardInterrupt
        if self._ctrl_c.pressed:
            self._workers.tell_to_stop()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if self._workers.is_worker:
            self._workers.send(self._minimized)
        try:
            # The suite's fixtures end here at the latest.
            return (yield)
        finally:
            if not self._workers.is_worker:
                self._minimized += self._workers.gathered()
                self._finish()
                if self._ctrl_c.pressed:
                    session.exitstatus = pytest.ExitCode.INTERRUPTED

    def _finish(self) -> None:
        config, settings = self._config, self._settings
        if config.option.reproseed_repair and not self._ctrl_c.pressed:
            self._apply_repairs()
        for minimized in self._minimized:
            minimized.report.checkout = self.checkout
            finished = export(config, minimized, self._ctrl_c, force=settings.force)
            self.finished.append(finished)
            if minimized.test and "Test" in finished.paths:
                self._keep_for_bundles(minimized.test, minimized.folder)
            if there := instructions_of(config).minimize:
                answer = minimized.model_copy(update={"report": finished.report})
                Path(there.result_file).write_text(answer.model_dump_json(), encoding="utf-8")
        self._troubles += self._ci.tell(self.finished)
        if self.finished:
            prune(settings.report_dir, settings.keep_days)

    def _apply_repairs(self) -> None:
        reports = {
            run.folder / REPAIR: run.report for run in self._minimized if (run.folder / REPAIR).is_file()
        }
        for patch, refusal in apply_patches(self._config.rootpath, list(reports)).items():
            if refusal:
                reports[patch].warnings.append(f"The repair was not applied. {refusal}")
            elif repair := reports[patch].repair:
                repair.applied = True

    def _keep_for_bundles(self, test: EmittedTest, folder: Path) -> None:
        """Only this session knows how the test is run and must end, and `reproseed export` needs that later."""
        from pytest_reproseed.extras.bundle.recipe import write_recipe

        check = {"expect": asdict(test.expected), "browser": test.browser, "runs": test.runs}
        try:
            write_recipe(
                self._config,
                folder,
                check | ({"regression": test.regression} if test.regression else {}),
                test.folder,
            )
        except OSError as error:
            self._troubles.append(f"reproseed: {folder} cannot be exported as a bundle: {error}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._config.option.collectonly:
            return
        start, width = self._config.invocation_params.dir, self._config.get_terminal_writer().fullwidth
        flags = flags_to_repeat(options_given(self._config))

        def as_shown(path: Path) -> str:
            return str(path.relative_to(start) if path.is_relative_to(start) else path)

        if not self.finished:
            terminalreporter.write_line(
                "reproseed: nothing to minimize. No scenario or test marked `reproseed` ran. "
                "--reproseed-select=failed takes any test that fails."
                if self._settings.select == "marked"
                else "reproseed: nothing to minimize, since no test failed."
            )
        for run in self.finished:
            verified = run.report.status.verified
            terminalreporter.write_sep("=", "reproseed", green=verified, yellow=not verified)
            # The commands are to work where pytest was started, which need not be the rootdir.
            file, colons, name = run.report.node_id.partition("::")
            node_id = f"{as_shown(self._config.rootpath / file)}{colons}{name}"
            terminalreporter.write_line(node_id, bold=True)
            shown = {label: as_shown(path) for label, path in run.paths.items()}
            for line in summary(run.report.model_copy(update={"node_id": node_id}), shown, width, flags):
                terminalreporter.write_line(line)
        if len(self.finished) > 1:
            terminalreporter.write_sep("=", f"reproseed: {len(self.finished)} tests")
            for line in table_of([run.report for run in self.finished]):
                terminalreporter.write_line(line)
        if groups := list(groups_summary([run.report for run in self.finished])):
            terminalreporter.write_sep("=", f"reproseed: {groups[0]}")
        for line in [*groups[1:], *self._troubles]:
            terminalreporter.write_line(line)


def _was_skipped(ending: ItemRun) -> bool:
    return any(
        isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
        for error in (ending.setup, ending.call)
    )


def _asks_for_it(item: pytest.Item) -> bool:
    is_marked = isinstance(item, pytest.Function) and item.get_closest_marker("reproseed")
    return isinstance(item.parent, ScenarioModule) or bool(is_marked)
