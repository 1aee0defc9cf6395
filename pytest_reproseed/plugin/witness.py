"""Inside a child pytest: keep it from touching the parent's files, and tell how its test ended."""

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.marked.failure import Comparisons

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

    With none of these, this only keeps files safe.
    """

    def __init__(self, config: pytest.Config, orders: Path) -> None:
        self._scratch = orders.parent
        self._orders: dict[str, Any] = json.loads(orders.read_text())
        self._complaints: list[str | None] = []
        self._comparisons = Comparisons()
        config.pluginmanager.register(self._comparisons)
        options = vars(config.option)
        options.update(reproseed_minimize=False, reproseed_github=None, reproseed_github_close=False)
        # Both folders are erased when pytest starts.
        options.update(output=str(self._scratch / "output"), basetemp=str(self._scratch / "tmp"))
        if file := self._orders.get("file"):
            options.update({name: value for name, value in _NEUTRAL.items() if name in options})
            options["log_file"] = str(self._scratch / "log")
            if browser := self._orders.get("browser"):
                options["browser"] = [browser]
            config.args = [file]

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if self._orders.get("must_pass") and call.when == "call":
            self._complaints.append(f"its call ended with {type(error).__name__}" if error else None)
        elif "expect" in self._orders and call.when == "call":
            self._complaints.append(self._judge(item, error) if error else "it passed")
            if self._complaints[-1] is None:
                item.session.shouldfail = "it failed as it must"  # A flaky test's other repeats add nothing.
        elif error:
            self._complaints.append(f"its {call.when} did not go through")
        return report

    def _judge(self, item: pytest.Item, error: BaseException) -> str | None:
        expected = self._orders["expect"]
        if expected["kind"] == "marked":
            from pytest_reproseed.marked.verdict import judge_emitted as judge_marked

            return judge_marked(expected, item, error, self._comparisons)
        from pytest_reproseed.scenario.emitter import judge_emitted

        return judge_emitted(expected, item, error)

    def pytest_sessionfinish(self) -> None:
        (self._scratch / "testimony.json").write_text(json.dumps({"complaints": self._complaints}))
