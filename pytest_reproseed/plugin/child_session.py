"""Inside a child pytest: follow the instructions, keep off the parent's files, and answer how the test ended."""

import gc
import importlib
import json
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_reproseed.files import write_atomically
from pytest_reproseed.marked import failure
from pytest_reproseed.plugin.footprint import Footprint
from pytest_reproseed.runner import internals
from pytest_reproseed.runner.endings import Endings
from pytest_reproseed.runner.messages import (
    ANSWER,
    HEARD,
    INSTRUCTIONS,
    NEXT,
    POLL_SECONDS,
    CheckKind,
    CheckResult,
    End,
    Expected,
    ExpectedException,
    FileRun,
    Instructions,
    address_of,
)
from pytest_reproseed.scrub.secret_values import learned_secrets
from pytest_reproseed.scrub.volatile import portable

if TYPE_CHECKING:
    from pytest_reproseed.browser.calls import Calls

# Options that select, spread, repeat or pause tests, or that write where the parent writes.
_NEUTRAL: dict[str, object] = {
    "keyword": "",
    "markexpr": "",
    "deselect": None,
    "pyargs": False,
    "lf": False,
    "failedfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "maxfail": 0,
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "reruns": None,
    "force_reruns": None,
    "count": 1,
    "splits": None,
    "group": None,
    "usepdb": False,
    "trace": False,
    "xmlpath": None,
    "htmlpath": None,
    "json_report": False,
    "report_log": None,
    "allure_report_dir": None,
    "tracing": "off",
    "screenshot": "off",
    "video": "off",
    "verbose": -1,
    "tbstyle": "short",
    # The short summary repeats the error, cut off at the terminal's edge and perhaps inside a secret.
    "reportchars": "N",
    "showlocals": False,
    "showcapture": "all",
}


class ChildSession:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self.instructions = told = config.stash[INSTRUCTIONS] = Instructions.from_json(path.read_bytes())
        self._scratch = path.parent
        self._checks: list[CheckResult] = []
        self._run = FileRun(End.NOT_RUN)
        self._cut_short = False
        self._is_reordered = False
        self._calls: Calls[pytest.Item] | None = None
        self._comparisons = failure.Comparisons()
        self._footprint = (
            Footprint(self._scratch / HEARD, told.written_between) if told.written_between else None
        )
        config.pluginmanager.register(self._comparisons)
        options = vars(config.option)
        options.update(
            reproseed_minimize=bool(told.minimize),
            reproseed_repair=False,
            reproseed_github=None,
            reproseed_github_close=False,
        )
        # Both folders are erased when pytest starts.
        options.update(output=str(self._scratch / "output"), basetemp=str(self._scratch / "tmp"))
        if told.minimize:
            options.update(reproseed_force=True, reproseed_bad=None, reproseed_bisect=False)
            options.update(
                reproseed_report_dir=told.minimize.report_dir, reproseed_resume=told.minimize.resume
            )
            options.update(reproseed_select="all")
        if told.file:
            options.update({name: value for name, value in _NEUTRAL.items() if name in options})
            options["log_file"] = str(self._scratch / "log")
        if told.selection:
            config.args = list(told.selection.arguments)
        elif told.file:
            if told.browser:
                options["browser"] = [told.browser]
            config.args = [f"{told.file}::{told.minimize.node}" if told.minimize else told.file]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # What has been imported stays. pytest would search it for garbage ten times as it ends.
        gc.freeze()
        told, config = self.instructions, session.config
        config.pluginmanager.register(Endings(self._note_ending))
        if selection := told.selection:
            collected = {address_of(item): item for item in session.items}
            session.items[:] = [collected[test] for test in selection.tests if test in collected]
            named = [argument for argument in selection.arguments if argument in collected]
            self._is_reordered = named != [address for address in collected if address in named]
        if told.database:
            _use_own_test_databases(config, told.database)
        # A child that minimizes has this plugin anyway.
        if _has_playwright() and not told.minimize:
            from pytest_reproseed.plugin.secrets import Secrets

            config.pluginmanager.register(Secrets(config, lambda item: True))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        module = (
            session.items[0].getparent(pytest.Module) if self.instructions.stays and session.items else None
        )
        if not (module and module.parent):
            return (yield)
        with internals.fixtures_kept_in(module.parent):
            done = yield
            stays, items = self._run.end is End.PASSED, session.items
            while stays:
                _end_shared_pages(items)
                self._answer(stays=True)
                if stays := self._await_instructions():
                    items = _run_file(module, Path(str(self.instructions.file)))
        return done

    def _await_instructions(self) -> bool:
        """Return whether there is another file to run."""
        while not (path := self._scratch / NEXT).exists():
            time.sleep(POLL_SECONDS)
        told = Instructions.from_json(path.read_bytes())
        path.unlink()
        if told.file:
            self.instructions, self._run, self._checks, self._cut_short = (
                told,
                FileRun(End.NOT_RUN),
                [],
                False,
            )
        return bool(told.file)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._run = FileRun(
                End.NOT_RUN, message=report.longreprtext.strip().rpartition("\n")[2].lstrip("E ")
            )

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        told = self.instructions
        if not (self._footprint and (_has_playwright() or "playwright" in getattr(item, "fixturenames", ()))):
            return (yield)
        from pytest_reproseed.browser.activity import WATCH_ACTIVITY
        from pytest_reproseed.browser.calls import Calls, Caps
        from pytest_reproseed.browser.idle import Idleness, ample_ms
        from pytest_reproseed.runtime.network import Routing

        with ExitStack() as stack:
            idleness = None
            if told.gateway_allows is not None:
                network = stack.enter_context(Routing.for_every_test(list(told.gateway_allows)))
                network.watchers.append(lambda context: context.add_init_script(WATCH_ACTIVITY))
                idleness = Idleness(
                    network, float("inf") if told.longest_wait is None else ample_ms(told.longest_wait)
                )
            self._calls = calls = Calls[pytest.Item]()
            calls.caps = Caps(*told.caps, idleness) if told.caps else None
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not ((calls := self._calls) and self._footprint):
            return (yield)
        calls.place = lambda: item
        try:
            with calls.installed():
                return (yield)
        finally:
            self._cut_short = bool(calls.made and calls.made[-1].cut_short)
            fixtures = getattr(item, "funcargs", {})
            pages = [*calls.addresses, *(call.page for call in calls.made), fixtures.get("reproseed_app")]
            self._footprint.note_addresses([*(pages if calls.made else []), fixtures.get("base_url")])

    def _note_ending(
        self, item: pytest.Item, call: pytest.CallInfo[None], error: BaseException | None
    ) -> None:
        selection = self.instructions.selection
        if self.instructions.minimize or (selection and address_of(item) != selection.tests[-1]):
            return
        if self._footprint and self.instructions.expected and call.when == "call":
            self._footprint.note_connections()
        error = failure.first_failure(error) if error else None
        if check := self._check(item, error, call.when):
            self._checks.append(check)
            if check.kind is CheckKind.AS_EXPECTED and error:
                # A flaky test's other repeats add nothing.
                item.session.shouldfail = "it failed as it must"
            elif self.instructions.must_pass and error:
                item.session.shouldfail = "it must pass every time"
        if error and not self._run.error:
            self._run = self._described(item, error, call.when)
        elif call.when == "call" and not self._run.error:
            self._run = FileRun(End.PASSED, file=str(item.path))

    def _check(self, item: pytest.Item, error: BaseException | None, stage: str | None) -> CheckResult | None:
        told = self.instructions
        if stage == "call" and told.must_pass:
            complaint = f"its call ended with {type(error).__name__}"
            return CheckResult(CheckKind.ERROR, complaint) if error else CheckResult(CheckKind.AS_EXPECTED)
        if stage == "call" and told.expected:
            difference = self._difference(told.expected, item, error) if error else "it passed"
            return (
                CheckResult(CheckKind.MISSED, difference)
                if difference
                else CheckResult(CheckKind.AS_EXPECTED)
            )
        return CheckResult(CheckKind.ERROR, f"its {stage} did not go through") if error else None

    def _difference(self, expected: Expected, item: pytest.Item, error: BaseException) -> str | None:
        if isinstance(expected, ExpectedException):
            return failure.difference_from(expected, item, error, self._comparisons)
        from pytest_reproseed.scenario.emitter import difference_from

        return difference_from(expected, item, error)

    def _described(self, item: pytest.Item, error: BaseException, stage: str | None) -> FileRun:
        run = FileRun(End.FAILED, type(error).__name__, str(error).strip().partition("\n")[0])
        if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
            return replace(run, end=End.NOT_RUN)
        if stage != "call":
            # A fixture may check at its end what the test did, so only a failed set-up is no fault of the steps.
            return replace(run, end=End.FIXTURE_FAILED) if stage == "setup" else run
        expected, line = self.instructions.expected, failure.line_in_the_test(item, error)
        statement, repeat = failure.failing_statement(item.path, line) if line else ("", 0)
        if isinstance(expected, ExpectedException):
            is_there = (statement, run.error) == (expected.statement, expected.type)
        else:
            # A scenario's test has one assertion, and so names none.
            is_there = statement.startswith("assert ") and run.error == "AssertionError"
        return replace(
            run,
            facts={name: portable(text) for name, text in self._comparisons.facts_of(error).items()},
            statement=statement,
            repeat=repeat,
            at_expected_statement=is_there or self._checks[-1].kind is CheckKind.AS_EXPECTED,
        )

    def pytest_sessionfinish(self) -> None:
        self._answer(stays=False)

    def _answer(self, *, stays: bool) -> None:
        run = replace(
            self._run,
            checks=self._checks,
            stays=stays,
            cut_short=self._cut_short,
            longest_wait=self._calls.longest_wait() if self._calls else None,
            is_reordered=self._is_reordered,
            secrets=list(learned_secrets()),
        )
        run = self._footprint.added_to(run) if self._footprint else run
        write_atomically(self._scratch / ANSWER, json.dumps(asdict(run)))


def _run_file(first: pytest.Module, path: Path) -> list[pytest.Item]:
    """Run a file that stands beside the first one, in the same session."""
    session, hook = first.session, first.ihook
    importlib.invalidate_caches()
    items = list(session.genitems(hook.pytest_pycollect_makemodule(module_path=path, parent=first.parent)))
    hook.pytest_collection_modifyitems(session=session, config=session.config, items=items)
    for item in items:
        hook.pytest_runtest_protocol(item=item, nextitem=None)
    return items


def _end_shared_pages(items: list[pytest.Item]) -> None:
    """A page in a session's fixture would carry one file's state into the next."""
    if _has_playwright() and items and isinstance(item := items[-1], pytest.Function):
        from pytest_reproseed.runner.item import shares_a_page

        if shares_a_page(item):
            internals.end_all_fixtures(item)


def _use_own_test_databases(config: pytest.Config, suffix: str) -> None:
    """Another revision's migrations must not reach the database that the user keeps with --reuse-db."""
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    if not (settings and settings.configured):
        return
    vars(config.option).update(reuse_db=False, create_db=True)
    for database in settings.DATABASES.values():
        test = database.setdefault("TEST", {})
        name = str(test.get("NAME") or "")
        in_memory = "sqlite" in database.get("ENGINE", "") and (not name or "memory" in name)
        if not in_memory:
            test["NAME"] = f"{name or 'test_' + str(database.get('NAME', ''))}_{suffix}"


def _has_playwright() -> bool:
    """A run starts many children, and importing Playwright would double the time of one that needs no browser."""
    return not {"playwright.sync_api", "playwright.async_api"}.isdisjoint(sys.modules)
