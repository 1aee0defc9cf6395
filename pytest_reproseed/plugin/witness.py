"""Inside a child pytest: keep it from touching the parent's files, and tell how its test ended."""

import json
import sys
import traceback
from collections.abc import Generator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.marked.failure import Comparisons, first_failure, portable
from pytest_reproseed.marked.verdict import failing_statement, judge_emitted
from pytest_reproseed.plugin import withdraw_fixtures
from pytest_reproseed.plugin.children import ORDERS
from pytest_reproseed.plugin.footprint import Footprint, use_own_test_databases
from pytest_reproseed.scrub.secret_values import learned_secrets
from pytest_reproseed.subject.file_run import End, FileRun
from pytest_reproseed.subject.standalone import has_runtime_copy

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
}


class Witness:
    """The orders name a `file`, and the failure to `expect` of it or that it `must_pass`.

    With none of these, this only keeps files safe. A child may also be told to `watch` what its test uses, to keep
    to `caps` on timeouts and a `database` of its own, or to `minimize` the test `node` of that file itself.
    """

    def __init__(self, config: pytest.Config, orders: Path) -> None:
        self.orders: dict[str, Any] = json.loads(orders.read_text())
        self.scratch = orders.parent
        self._complaints: list[str | None] = []
        self._run = FileRun(End.NOT_RUN)
        self._comparisons = Comparisons()
        self._footprint = Footprint(**watch) if (watch := self.orders.get("watch")) else None
        config.pluginmanager.register(self._comparisons)
        config.stash[ORDERS] = (self.orders, self.scratch)
        options = vars(config.option)
        options.update(reproseed_minimize=False, reproseed_github=None, reproseed_github_close=False)
        options.update(self.orders.get("minimize", {}))
        # Both folders are erased when pytest starts.
        options.update(output=str(self.scratch / "output"), basetemp=str(self.scratch / "tmp"))
        if file := self.orders.get("file"):
            options.update({name: value for name, value in _NEUTRAL.items() if name in options})
            options["log_file"] = str(self.scratch / "log")
            if browser := self.orders.get("browser"):
                options["browser"] = [browser]
            config.args = [f"{file}::{node}" if (node := self.orders.get("node")) else file]
            if has_runtime_copy(Path(file)):
                withdraw_fixtures()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if suffix := self.orders.get("database"):
            use_own_test_databases(session.config, suffix)
        # A child that minimizes has this plugin anyway.
        if _has_playwright() and "minimize" not in self.orders:
            from pytest_reproseed.plugin.secrets import Secrets

            session.config.pluginmanager.register(Secrets(session.config, lambda item: True))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._run = FileRun(
                End.NOT_RUN, message=report.longreprtext.strip().rpartition("\n")[2].lstrip("E ")
            )

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not (self._footprint and _has_playwright()):
            return (yield)
        from pytest_reproseed.browser.calls import Calls, Caps

        calls: Calls[pytest.Item] = Calls()
        calls.place = lambda: item
        calls.caps = Caps(*caps) if (caps := self.orders.get("caps")) else None
        try:
            with calls.installed():
                return (yield)
        finally:
            fixtures = getattr(item, "funcargs", {})
            pages = [*calls.addresses, *(call.page for call in calls.made), fixtures.get("reproseed_app")]
            self._footprint.note_addresses(pages if calls.made else [], of_pages=True)
            self._footprint.note_addresses([fixtures.get("base_url")], of_pages=False)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if "minimize" in self.orders:
            return report
        error = call.excinfo.value if call.excinfo else None
        if self.orders.get("must_pass") and call.when == "call":
            self._complaints.append(f"its call ended with {type(error).__name__}" if error else None)
        elif "expect" in self.orders and call.when == "call":
            self._complaints.append(self._judge(item, error) if error else "it passed")
            if self._complaints[-1] is None:
                item.session.shouldfail = "it failed as it must"  # A flaky test's other repeats add nothing.
        elif error:
            self._complaints.append(f"its {call.when} did not go through")
        if error and (self._run.end is End.PASSED or not self._run.error):
            self._run = self._described(item, first_failure(error), call.when)
        elif call.when == "call" and not self._run.error:
            self._run = FileRun(End.PASSED)
        return report

    def _described(self, item: pytest.Item, error: BaseException, stage: str | None) -> FileRun:
        run = FileRun(End.FAILED, type(error).__name__, str(error).strip().partition("\n")[0])
        if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
            return replace(run, end=End.NOT_RUN)
        if stage != "call":
            # A fixture may check at its end what the test did, so only a failed set-up is no fault of the steps.
            return replace(run, end=End.FIXTURE_FAILED) if stage == "setup" else run
        expected = self.orders.get("expect", {})
        name = getattr(item, "originalname", "")
        frames = traceback.walk_tb(error.__traceback__)
        lines = [
            n
            for frame, n in frames
            if (frame.f_code.co_filename, frame.f_code.co_name) == (str(item.path), name)
        ]
        statement, repeat = failing_statement(item.path, lines[0]) if lines else ("", 0)
        as_expected = bool(expected) and self._complaints[-1] is None
        # A scenario's test has one assertion, and so names none.
        wanted = (
            statement == expected["statement"] if "statement" in expected else statement.startswith("assert ")
        )
        return replace(
            run,
            facts={name: portable(text) for name, text in self._comparisons.facts_of(error).items()},
            statement=statement,
            repeat=repeat,
            at_expected_statement=as_expected
            or (wanted and run.error == expected.get("type", "AssertionError")),
            as_expected=as_expected,
        )

    def _judge(self, item: pytest.Item, error: BaseException) -> str | None:
        expected = self.orders["expect"]
        if expected["kind"] == "marked":
            return judge_emitted(expected, item, error, self._comparisons)
        from pytest_reproseed.scenario import emitter

        return emitter.judge_emitted(expected, item, error)

    def pytest_sessionfinish(self) -> None:
        run = self._run
        if footprint := self._footprint:
            run = replace(
                run,
                page_ports=sorted(footprint.page_ports),
                client_ports=sorted(footprint.client_ports),
                leftovers=sorted(footprint.leftovers),
            )
        (self.scratch / "testimony.json").write_text(
            json.dumps({"complaints": self._complaints, "run": asdict(run), "secrets": learned_secrets()})
        )


def _has_playwright() -> bool:
    """A run starts many children, and importing Playwright would double the time of one that needs no browser."""
    return "playwright.sync_api" in sys.modules
